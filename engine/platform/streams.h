#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace nodediff {

/// An open file, pipe or socket.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

/// The descriptor that a path such as /dev/stdout or /dev/fd/63 stands for; -1 for any other path.
int descriptor_named(const std::string& path);

/// Appends what one read gives. False at the end, or if there is nothing and the descriptor does not wait.
bool read_some(int descriptor, std::string& bytes);
/// False, with errno set, if not all could be written.
bool write_all(int descriptor, std::string_view contents);

/// A file in memory with all that comes through the pipe at `path`, which is open as `pipe`. A pipe is read once, and
/// gives the same file ever after. Where the path names a descriptor, that holds in processes started later too.
Descriptor contents_of_pipe(const std::string& path, const Descriptor& pipe);

/// Throws Error: "`what`: the system's words for errno". It is MachineTrouble if disk, memory or descriptors ran out.
[[noreturn]] void fail_with_errno(const std::string& what, int code);

}  // namespace nodediff
