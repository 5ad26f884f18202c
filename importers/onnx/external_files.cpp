#include "importers/onnx/external_files.h"

#include <cstring>
#include <set>

namespace nodediff {

std::vector<std::string> external_files(std::string_view model) {
  // A StringStringEntryProto on the wire: field 1 is the key, then field 2 is a varint length and the value.
  constexpr std::string_view kEntry = "\x0a\x08location\x12";
  std::set<std::string> files;
  while (const void* found = memmem(model.data(), model.size(), kEntry.data(), kEntry.size())) {
    model.remove_prefix(static_cast<const char*>(found) - model.data() + kEntry.size());
    if (model.size() < 2) break;
    std::size_t length = static_cast<unsigned char>(model[0]);
    const bool two_bytes = length >= 0x80;
    if (two_bytes) length = (length & 0x7fU) | std::size_t{static_cast<unsigned char>(model[1])} << 7U;
    files.emplace(model.substr(two_bytes ? 2 : 1, length));
  }
  return {files.begin(), files.end()};
}

}  // namespace nodediff
