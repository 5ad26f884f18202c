#include "driver/show/version.h"

namespace nodediff {

std::string_view version() { return NODEDIFF_VERSION; }

}  // namespace nodediff
