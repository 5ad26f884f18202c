#pragma once

#include "engine/trial/copy.h"
#include "engine/trial/trial.h"

// What a stretch's settled trial says of the conversion, rather than of the executor.

namespace nodediff {

class CopyFaults {
 public:
  CopyFaults(const Context& context, Copy& copy) : context_(context), copy_(copy) {}

  /// Makes a finding of a stretch that is invalid, or that the executor takes only in the original, and says where an
  /// output changed its shape. Gives those of the `working` nodes that the finding lies on.
  Members examine(Trial& trial, const Subgraph& stretch, Members working);

 private:
  std::optional<std::string> flaw_in(const Subgraph& stretch) const;
  bool is_refused_for_its_conversion(const Subgraph& stretch);
  std::optional<ValueId> misfolded_in(const Finding& finding) const;

  const Context& context_;
  Copy& copy_;
  std::optional<bool> file_refused_;
};

}  // namespace nodediff
