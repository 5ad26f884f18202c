#pragma once

#include <string>
#include <string_view>

namespace nodediff {

/// 128 bits, in hexadecimal.
std::string digest(std::string_view bytes);

}  // namespace nodediff
