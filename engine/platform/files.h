#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace nodediff {

/// A whole file, mapped read-only.
class MappedFile {
 public:
  /// Throws Error, naming the file and the cause.
  explicit MappedFile(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view contents() const { return {static_cast<const char*>(data_), size_}; }
  /// Lets the system take these pages back. They are read again on use.
  void release(std::string_view part) const;

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

/// A text file without its byte-order mark.
std::string read_text(const std::string& path);

/// Standard output ("-"), a descriptor, a pipe or a device, which is appended to because it cannot be replaced.
bool is_stream(const std::string& path);

/// Replaces the file in one step, making its folder if need be, so that a reader sees the old contents or the new. It
/// keeps its permissions.
void write_file(const std::string& path, std::string_view contents);

/// Gives a file the permissions of another, if that exists, and its owner and group as far as this process may.
void copy_access(const std::string& from, const std::string& to);

/// Throws the Error that writing this file, or into this folder, would.
void require_writable(const std::string& path, bool folder = false);

/// The folder that holds nodediff's own library, beside which its modules and bundled libraries lie.
std::string library_folder();

}  // namespace nodediff
