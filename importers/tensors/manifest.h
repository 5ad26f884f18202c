#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "importers/tensors/formats.h"

// The optional manifest.json of a folder of tensors.

namespace nodediff {

inline constexpr std::string_view kManifestFile = "manifest.json";
inline constexpr int kManifestSchema = 1;

struct ManifestEntry {
  /// As the model names it.
  std::string name;
  /// Relative to the folder.
  std::string file;
  /// Its name in a file that holds several tensors.
  std::string key;
  /// For a raw buffer.
  std::optional<RawLayout> raw;
  /// The stored order of the axes, such as "NHWC". Empty when it is the model's.
  std::string layout;
};

/// Throws Error, without the file's name, for an unknown key and for a newer schema.
std::vector<ManifestEntry> read_manifest(std::string_view json);
/// Writes names and files only.
std::string write_manifest(const std::vector<ManifestEntry>& entries);

/// A tensor stored in this layout, with its axes in the model's order: N, C, D, H, W.
Tensor to_model_layout(const Tensor& tensor, std::string_view layout);

}  // namespace nodediff
