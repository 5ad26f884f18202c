#include <algorithm>
#include <future>

#include "driver/candidates/troubled.h"
#include "driver/check/check_state.h"
#include "driver/inputs/stored_inputs.h"
#include "driver/isolation/supervisor.h"
#include "driver/options/config.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "engine/trial/outside_reference.h"
#include "executors/faulty/faulty.h"
#include "importers/onnx/import.h"

namespace nodediff {
namespace {

void start_reference(CheckState& check, const Stop& stop) try {
  const CheckRequest& request = check.request;
  check.own_reference = std::make_unique<OwnReference>(request.reference_device);
  if (request.reference == "cpu") {
    check.oracle = check.own_reference.get();
  } else {
    check.reference = make_candidate(Spec::parse(request.reference), {}, request.timeout, stop);
  }
} catch (const Unsupported& error) {
  for (NamedCandidate& candidate : check.candidates)
    candidate.ledger.problem() = text("the reference cannot run: {}", error.what());
}

/// Reading the model and loading the executors' libraries take about as long as each other.
void read_and_start(CheckState& check) {
  const CheckRequest& request = check.request;
  const bool has_dump = std::ranges::any_of(check.candidates, &NamedCandidate::is_dump);
  const bool converted = !request.candidate_model.empty();
  require(!has_dump || !converted, "a dump cannot run --candidate-model; check it against the model that made it");
  // Inferring types forks, which must not meet a library that is half loaded.
  const bool at_once = thread_count() > 1 && !has_dump && !converted;
  auto models = std::async(at_once ? std::launch::async : std::launch::deferred, [&] {
    check.graph = import_model(model_file(request.model), {.infer_types = has_dump || converted});
    if (converted) check.copy = Converted(request.candidate_model);
  });
  const Stop stop = [&check] { return check.is_stopped(); };
  start_candidates(check.candidates, request, stop);
  for (NamedCandidate* candidate : check.live()) {
    const auto on_trouble = [&check, label = candidate->result().label](const std::string& message) {
      check.stop_for_trouble(text("{} cannot go on, through no fault of a node: {}", label, message));
    };
    candidate->executor = reporting_trouble(candidate->executor, on_trouble);
  }
  start_reference(check, stop);
  models.get();
  check.graph = check.copy.fitted(check.graph);
  for (NamedCandidate& candidate : check.candidates) {
    if (check.copy.is_broken()) candidate.executor.reset();
  }
  if (check.own_reference) check.own_reference->expect(*check.graph);
  if (!check.reference) return;
  check.outside_oracle = outside_reference(*check.reference, *check.own_reference, *check.graph);
  check.oracle = check.outside_oracle.get();
}

void require_plantable_faults(const CheckState& check) {
  const CheckRequest& request = check.request;
  require(request.inject.empty() || !std::ranges::all_of(check.candidates, &NamedCandidate::is_dump),
          "--inject cannot plant a fault in a dump");
  for (const std::string& word : request.inject) {
    const faulty::Fault fault = faulty::Fault::parse(word);
    if (!request.inputs.many_models) fault.require_plantable(check.copy.graph ? *check.copy.graph : *check.graph);
  }
}

/// The first dump's inputs feed the executors too. False if the search for a dump's inputs was stopped.
bool open_inputs(CheckState& check) {
  const CheckRequest& request = check.request;
  for (NamedCandidate& candidate : check.candidates) {
    if (!candidate.is_dump()) continue;
    const Recorded& dump =
        check.dumps.try_emplace(&candidate, candidate.spec, *check.graph, request, check.settings_for(""))
            .first->second;
    if (!dump.source) return false;
    if (!check.inputs) check.inputs = dump.source;
  }
  if (!check.inputs) check.inputs = std::make_shared<InputSource>(*check.graph, request.model, request.inputs);
  check.result.samples = check.inputs->count();
  return true;
}

}  // namespace

bool load(CheckState& check) {
  read_and_start(check);
  check.settings = settings_of(check.request, *check.graph);
  for (const auto& graph : {check.graph, check.copy.graph}) {
    if (graph) check.note({}, import_warnings(*graph));
  }
  require_plantable_faults(check);
  return open_inputs(check) && check.oracle != nullptr;
}

}  // namespace nodediff
