#pragma once

#include <memory>
#include <string>

#include "engine/trial/ledger.h"
#include "nodediff/graph.h"

namespace nodediff {

/// The model that --candidate-model names.
class Converted {
 public:
  Converted() = default;
  /// Throws Error if the file is no model. One that is invalid is a finding.
  explicit Converted(std::string path);

  /// The original, with the dimensions of its inputs fixed wherever the copy fixes them. Throws Error unless its inputs
  /// can feed the copy, and the two have an output in common.
  std::shared_ptr<const Graph> fitted(std::shared_ptr<const Graph> original);
  /// Adds what holds of the copy whoever runs it.
  void add_to(Ledger& ledger) const;
  /// It is invalid in a way that leaves nothing to run.
  bool is_broken() const { return !graph && !flaw_.empty(); }

  /// Null if there is none, or it is broken.
  std::shared_ptr<const Graph> graph;

 private:
  std::string path_;
  std::string flaw_;
  std::vector<std::string> fixed_dimensions_;
  std::vector<std::string> fixed_sizes_;
};

}  // namespace nodediff
