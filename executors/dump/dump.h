#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "engine/evaluate/oracle.h"
#include "executors/spec.h"
#include "importers/tensors/binding.h"

namespace nodediff::dump {

/// The tensors that `dump:dir=PATH` names, one binding per run of the model. Throws Error for a bad spec.
std::vector<Binding> open(const Spec& spec, const Graph& graph);

/// Whether any node's output is there.
bool holds_results(const Binding& binding, const Graph& graph);
/// Throws Error if none is.
void require_results(const Binding& binding, const Graph& graph);

/// Stored tensors, read when they are judged.
class StoredRecording final : public Recording {
 public:
  StoredRecording(const Binding& binding, const Graph& graph) : binding_(binding), graph_(graph) {}

  bool has(ValueId edge) const override;
  Value observed(ValueId edge) const override;

  /// What was converted on the way.
  std::vector<std::string> notes() const;
  /// Which tensors were left out.
  std::vector<std::string> warnings() const;

 private:
  const Binding& binding_;
  const Graph& graph_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> notes_;
};

}  // namespace nodediff::dump
