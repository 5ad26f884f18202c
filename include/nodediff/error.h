#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

namespace nodediff {

/// Bad usage or input. The message names the cause; the program prints it and exits with 2.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Valid input that this build or machine cannot handle. It leaves a node unchecked or a result inconclusive.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Why an executor gave no answer.
struct Failure {
  enum class Kind { Unsupported, Error, Crash, Timeout };
  Kind kind = Kind::Error;
  std::string message;
};

/// A value, or the failure that took its place.
template <class T>
class Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Failure failure) : state_(std::move(failure)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Failure& failure() const { return std::get<1>(state_); }

 private:
  std::variant<T, Failure> state_;
};

}  // namespace nodediff
