#include <cstring>
#include <type_traits>

#include "driver/zoo/job.h"
#include "engine/support/text.h"

// Both ends are the same program, so values travel as their bytes. Paths need not be UTF-8, which rules out JSON.

namespace nodediff::zoo {
namespace {

/// The bindings stop compiling when a request gains a field that is not listed here.
template <class Request, class Visit>
void visit_fields(Request& request, Visit& visit) {
  auto& [model, candidates, reference, candidate_model, inputs, atol, rtol, config, allow, quick, allow_unchecked,
         inject, repro, measure_drift, threads, memory, timeout] = request;
  auto& [path, dims, shapes, ranges, seed, samples, many_models] = inputs;
  [&](auto&... fields) { (visit(fields), ...); }(
      model, candidates, reference, candidate_model, atol, rtol, config, allow, quick, allow_unchecked, inject, repro,
      measure_drift, threads, memory, timeout, path, dims, shapes, ranges, seed, samples, many_models);
}

struct Encoder {
  std::string bytes;

  template <class T>
    requires std::is_arithmetic_v<T>
  void operator()(T value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void operator()(const std::string& value) {
    (*this)(value.size());
    bytes += value;
  }
  void operator()(const std::vector<std::string>& values) {
    (*this)(values.size());
    for (const std::string& value : values) (*this)(value);
  }
  template <class T>
  void operator()(const std::optional<T>& value) {
    (*this)(value.has_value());
    if (value) (*this)(*value);
  }
};

struct Decoder {
  std::string_view rest;

  std::string_view take(std::size_t size) {
    require(size <= rest.size(),
            "a worker was sent a request that it cannot read; was nodediff replaced while it ran?");
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  }
  template <class T>
  T next() {
    T value{};
    (*this)(value);
    return value;
  }
  template <class T>
    requires std::is_arithmetic_v<T>
  void operator()(T& value) {
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
  }
  void operator()(std::string& value) { value = take(next<std::size_t>()); }
  void operator()(std::vector<std::string>& values) {
    for (auto count = next<std::size_t>(); count > 0; --count) values.push_back(next<std::string>());
  }
  template <class T>
  void operator()(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }
};

}  // namespace

std::string encode(const CheckRequest& request) {
  Encoder encoder;
  visit_fields(request, encoder);
  return std::move(encoder.bytes);
}

CheckRequest decode(std::string_view bytes) {
  CheckRequest request;
  Decoder decoder{bytes};
  visit_fields(request, decoder);
  return request;
}

}  // namespace nodediff::zoo
