#include "engine/support/names.h"

#include <algorithm>

#include "engine/support/text.h"

namespace nodediff {

std::string first_few(std::vector<std::string> names) {
  constexpr std::size_t kShown = 5;
  const std::size_t more = names.size() - std::min(names.size(), kShown);
  names.resize(names.size() - more);
  return "'" + join(names, "', '") + "'" + (more > 0 ? text(" and {} more", more) : "");
}

}  // namespace nodediff
