#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nodediff {

/// The files, relative to its folder, in which a serialised model may keep tensors: sorted, and none left out.
/// The model is searched and not parsed, so it may be damaged, and some of the names may be false.
std::vector<std::string> external_files(std::string_view model);

}  // namespace nodediff
