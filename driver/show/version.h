#pragma once

#include <string_view>

namespace nodediff {

std::string_view version();

}  // namespace nodediff
