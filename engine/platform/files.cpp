#include "engine/platform/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <tuple>

#include "engine/platform/file_log.h"
#include "engine/platform/streams.h"
#include "engine/platform/system.h"
#include "engine/support/text.h"

namespace nodediff {

namespace fs = std::filesystem;

MappedFile::MappedFile(const std::string& path) {
  note_file(path);
  Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) fail_with_errno(path, errno);
  if (S_ISFIFO(status.st_mode)) {
    file = contents_of_pipe(path, file);
    if (fstat(file.number(), &status) != 0) fail_with_errno(path, errno);
  }
  require(S_ISREG(status.st_mode), "{}: is {}", path,
          S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  size_ = status.st_size;
  if (size_ == 0) return;
  data_ = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (data_ == MAP_FAILED) fail_with_errno(path + ": cannot be mapped", errno);
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::release(std::string_view part) const {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto begin = static_cast<std::size_t>(part.data() - contents().data()) / page * page;
  madvise(static_cast<char*>(data_) + begin, part.data() + part.size() - contents().data() - begin, MADV_DONTNEED);
}

std::string read_text(const std::string& path) {
  const MappedFile file(path);
  std::string_view contents = file.contents();
  require(!contents.starts_with("\xff\xfe") && !contents.starts_with("\xfe\xff"), "{}: is UTF-16; save it as UTF-8",
          path);
  if (contents.starts_with("\xef\xbb\xbf")) contents.remove_prefix(3);
  return std::string(contents);
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return path == "-" || descriptor_named(path) >= 0 || fs::is_other(fs::status(path, ignored));
}

void copy_access(const std::string& from, const std::string& to) {
  struct stat status{};
  if (stat(from.c_str(), &status) != 0) return;
  std::ignore = chown(to.c_str(), -1, status.st_gid);
  chmod(to.c_str(), status.st_mode & ACCESSPERMS);
  std::ignore = chown(to.c_str(), status.st_uid, -1);
}

void write_file(const std::string& path, std::string_view contents) {
  const std::string failure = path == "-" ? "cannot write to standard output" : path + ": cannot be written";
  // Opening the descriptor's file again would write at its start, over what it holds.
  if (const int descriptor = path == "-" ? STDOUT_FILENO : descriptor_named(path); descriptor >= 0) {
    std::fflush(stdout);
    if (!write_all(descriptor, contents)) fail_with_errno(failure, errno);
    return;
  }
  if (is_stream(path)) {
    const Descriptor stream{open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
    if (stream.number() < 0 || !write_all(stream.number(), contents)) fail_with_errno(failure, errno);
    return;
  }
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (!error) fs::create_directories(target.parent_path(), error);
  if (error) fail_with_errno(failure, error.value());
  static std::atomic<unsigned> serial{0};
  const fs::path partial = target.parent_path() / text(".nodediff-{}-{}.partial", getpid(), serial++);
  const Descriptor file{open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
  copy_access(target, partial);
  if (file.number() < 0 || !write_all(file.number(), contents) || rename(partial.c_str(), target.c_str()) != 0) {
    const int code = errno;
    unlink(partial.c_str());
    fail_with_errno(failure, code);
  }
}

void require_writable(const std::string& path, bool folder) {
  const bool is_closed = descriptor_named(path) >= 0 && fcntl(descriptor_named(path), F_GETFD) < 0;
  if (!folder && is_stream(path) && !is_closed) return;
  require(!path.empty(), "an output path is empty");
  std::error_code ignored;
  require(folder || !fs::is_directory(path, ignored), "{}: cannot be written: it is a folder", path);
  fs::path existing = folder ? fs::absolute(path) : fs::absolute(path).parent_path();
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) existing = existing.parent_path();
  require(fs::is_directory(existing, ignored), "{}: cannot be written: {} is not a folder", path, existing.string());
  std::string probe = (existing / ".nodediff-XXXXXX").string();
  const Descriptor file{mkstemp(probe.data())};
  if (file.number() < 0) fail_with_errno(path + ": cannot be written", errno);
  unlink(probe.c_str());
}

std::string library_folder() {
  static const char anchor = 0;
  return fs::weakly_canonical(fs::absolute(file_holding(&anchor))).parent_path().string();
}

}  // namespace nodediff
