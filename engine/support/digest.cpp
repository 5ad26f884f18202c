#include "engine/support/digest.h"

#define XXH_INLINE_ALL
// Forced inlining does not compile at -Og.
#define XXH_NO_INLINE_HINTS 1
#include <xxhash.h>

#include "engine/support/text.h"

namespace nodediff {

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return text("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace nodediff
