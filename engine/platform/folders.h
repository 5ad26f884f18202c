#pragma once

#include <string>
#include <vector>

namespace nodediff {

/// In lower case, with its dot.
std::string extension_of(const std::string& path);

/// All that lies under a folder but for folders and what is hidden, relative to it, with "2" before "10". Links are
/// followed, and a broken one is listed. Throws Error if a folder cannot be read.
std::vector<std::string> files_under(const std::string& folder);

}  // namespace nodediff
