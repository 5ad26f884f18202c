#pragma once

#include <functional>
#include <string>
#include <vector>

#include "nodediff/result.h"

namespace nodediff {

/// In the reproducer of a finding in a converted copy, the copy's nodes.
inline constexpr std::string_view kConvertedFile = "converted.onnx";

/// Writes each finding that has evidence as an ONNX test-data folder under `folder`, checks that it fails there too,
/// and fills in its `reproduce`. `options` are the words that a check needs beside the model and the candidate.
/// `fails(path)` runs such a check.
void write_reproducers(CandidateResult& candidate, const std::string& folder, const std::string& model,
                       const std::vector<std::string>& options, const std::function<bool(const std::string&)>& fails);

}  // namespace nodediff
