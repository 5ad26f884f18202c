#pragma once

#include <cstdio>
#include <string>
#include <vector>

#include "nodediff/error.h"

// The environment, the terminal and the dynamic loader.

namespace nodediff {

/// An empty variable counts as unset.
std::string environment_variable(const char* name, const std::string& otherwise = "");
void set_environment_variable(const char* name, const char* value);

bool is_terminal(std::FILE* stream);
/// It is a terminal that takes escape sequences.
bool is_smart_terminal(std::FILE* stream);
std::size_t columns_of(std::FILE* terminal);

/// The paths that match a shell's pattern, sorted.
std::vector<std::string> paths_matching(const std::string& pattern);

enum class Binding { Lazy, Now };

/// A library is never unloaded, and gives the same handle each time. A failure's message is the loader's.
Result<void*> load_library(const std::string& path, Binding binding);
/// Null if the library has none of this name.
void* find_symbol(void* library, const char* name);
/// The library or program in which the address lies.
std::string file_holding(const void* address);

}  // namespace nodediff
