#include "engine/platform/system.h"

#include <dlfcn.h>
#include <glob.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>

namespace nodediff {

std::string environment_variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

void set_environment_variable(const char* name, const char* value) { setenv(name, value, 1); }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool is_smart_terminal(std::FILE* stream) { return is_terminal(stream) && environment_variable("TERM") != "dumb"; }

std::size_t columns_of(std::FILE* terminal) {
  winsize size{};
  return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::vector<std::string> paths_matching(const std::string& pattern) {
  glob_t matches{};
  glob(pattern.c_str(), 0, nullptr, &matches);
  std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  globfree(&matches);
  return paths;
}

Result<void*> load_library(const std::string& path, Binding binding) {
  if (void* library = dlopen(path.c_str(), RTLD_LOCAL | (binding == Binding::Now ? RTLD_NOW : RTLD_LAZY)))
    return library;
  return Failure{.message = dlerror()};
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::string file_holding(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info.dli_fname;
}

}  // namespace nodediff
