#include "executors/dump/dump.h"

#include <algorithm>

#include "engine/support/text.h"
#include "importers/tensors/samples.h"

namespace nodediff::dump {

bool holds_results(const Binding& binding, const Graph& graph) {
  return std::ranges::any_of(binding.entries,
                             [&](const auto& entry) { return graph.edges[entry.first].producer != kAbsent; });
}

std::vector<Binding> open(const Spec& spec, const Graph& graph) {
  spec.require_keys({"dir", "runner"});
  const std::string path = spec.get("dir");
  require(!path.empty(), "executor 'dump' needs the folder of its tensors: dump:dir=PATH");
  std::vector<Binding> bindings;
  for (const TensorSet& set : open_tensors(path, {.graph = &graph, .runner = spec.get("runner")})) {
    for (const TensorSet& run : split_dumped_runs(set, graph)) bindings.push_back(bind_tensors(run, graph));
  }
  return bindings;
}

void require_results(const Binding& binding, const Graph& graph) {
  if (holds_results(binding, graph)) return;
  std::vector<std::string> wanted;
  for (const Edge& edge : graph.edges) {
    if (edge.producer != kAbsent && !edge.constant) wanted.push_back(edge.name);
  }
  fail(
      "{}: the dump holds no output of any node{}; save the model's inputs with it, or name each file after its "
      "tensor, such as {}",
      binding.source,
      binding.unknown.empty() ? "" : text(", by name or by value (it has {})", first_few(binding.unknown)),
      first_few(wanted));
}

bool StoredRecording::has(ValueId edge) const {
  return binding_.entries.contains(edge) && graph_.edges[edge].producer != kAbsent;
}

Value StoredRecording::observed(ValueId edge) const {
  const Type& type = graph_.edges[edge].type;
  Value stored = binding_.entries.at(edge).load(type);
  if (!stored.is_tensor()) return convert_stored(stored, type);
  // numpy.ascontiguousarray makes a vector of a scalar.
  if (type.dimensions && type.dimensions->empty() && stored.tensor().size() == 1) stored = stored.tensor().reshaped({});
  Value value = convert_stored(stored, type);
  if (value.dtype() == stored.dtype()) return value;
  const bool as_bits = width_of(stored.dtype()) == width_of(value.dtype()) && !is_signed(stored.dtype());
  if (is_real(value.dtype()) && !is_real(stored.dtype()) && !as_bits) return stored;
  const std::scoped_lock lock(mutex_);
  notes_.insert(text("tensors stored as {} were converted to {}", name_of(stored.dtype()), name_of(value.dtype())));
  return value;
}

std::vector<std::string> StoredRecording::notes() const {
  const std::scoped_lock lock(mutex_);
  return {notes_.begin(), notes_.end()};
}

std::vector<std::string> StoredRecording::warnings() const {
  std::vector<std::string> warnings;
  if (!binding_.unknown.empty()) warnings.push_back(text("the model has no tensor {}", first_few(binding_.unknown)));
  if (!binding_.ambiguous.empty())
    warnings.push_back(
        text("{} could be any of several tensors; say which in a manifest.json", first_few(binding_.ambiguous)));
  return warnings;
}

}  // namespace nodediff::dump
