#pragma once

#include <string>
#include <vector>

namespace nodediff {

/// For messages: "'a', 'b', 'c', 'd', 'e' and 2 more"
std::string first_few(std::vector<std::string> names);

}  // namespace nodediff
