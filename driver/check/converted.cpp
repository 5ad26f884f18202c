#include "driver/check/converted.h"

#include <algorithm>

#include "driver/inputs/stored_inputs.h"
#include "engine/pairing/by_name.h"
#include "engine/support/errors.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/ledger.h"
#include "importers/onnx/import.h"
#include "importers/onnx/mend.h"

namespace nodediff {

Converted::Converted(std::string path) : path_(std::move(path)) {
  const std::string file = model_file(path_);
  try {
    graph = import_model(file, {.infer_types = true});
  } catch (const MachineTrouble&) {
    throw;
  } catch (const Error& rejection) {
    try {
      graph = import_mended(file);
    } catch (const std::runtime_error&) {
      throw rejection;
    }
    flaw_ = rejection.what();
  }
}

std::shared_ptr<const Graph> Converted::fitted(std::shared_ptr<const Graph> original) try {
  if (!graph) return original;
  const Pairing pairing(*original, *graph);
  auto fitted = std::make_shared<Graph>(*original);
  for (const ValueId input : graph->inputs) {
    const auto& fixed = graph->edges[input].type.dimensions;
    Edge& edge = fitted->edges[pairing.original_of(input)];
    if (!edge.type.dimensions) edge.type.dimensions = fixed;
    for (std::size_t axis = 0; fixed && axis < fixed->size(); ++axis) {
      Dimension& dimension = (*edge.type.dimensions)[axis];
      if ((*fixed)[axis].is_open() || !dimension.is_open()) continue;
      const std::string name =
          dimension.symbol.empty() ? text("axis {} of '{}'", axis, edge.name) : text("'{}'", dimension.symbol);
      dimension = (*fixed)[axis];
      if (std::ranges::count(fixed_dimensions_, name) > 0) continue;
      fixed_dimensions_.push_back(name);
      fixed_sizes_.push_back(std::to_string(dimension.size));
    }
  }
  return fitted;
} catch (const Error& error) {
  fail("{}: {}", path_, error.what());
}

void Converted::add_to(Ledger& ledger) const {
  if (!fixed_dimensions_.empty())
    ledger.note(remark(Code::FixedDimension, {join(fixed_dimensions_, " and "), join(fixed_sizes_, " and ")}));
  const auto says_so = [](const Finding& finding) {
    return std::ranges::any_of(finding.diagnoses, [](const Remark& each) { return is(each, Code::InvalidCopy); });
  };
  if (flaw_.empty() || std::ranges::any_of(ledger.findings(), says_so)) return;
  Finding invalid{.kind = FindingKind::Refused, .scope = Scope::Stretch};
  set_diagnoses(invalid, {remark(Code::InvalidCopy, {flaw_})});
  ledger.add(std::move(invalid));
}

}  // namespace nodediff
