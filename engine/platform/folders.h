#pragma once

#include <string>
#include <vector>

namespace nodediff {

/// In lower case, with its dot.
std::string extension_of(const std::string& path);

/// What sorts a name with "2" before "10".
std::string natural_order(const std::string& name);

/// The names in a folder, sorted; none if it cannot be read.
std::vector<std::string> names_in(const std::string& folder);

/// All that lies under a folder but for folders and what is hidden, relative to it, in natural order. Links are
/// followed, and a broken one is listed. Throws Error if a folder cannot be read.
std::vector<std::string> files_under(const std::string& folder);

}  // namespace nodediff
