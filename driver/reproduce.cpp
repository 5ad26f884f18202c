#include "driver/reproduce.h"

#include <algorithm>

#include "driver/check.h"
#include "driver/options/words.h"
#include "driver/reproducer.h"

namespace nodediff {
namespace {

/// What checks a reproducer. A config is left out, since it names nodes that the reproducer lacks.
CheckRequest request_for_reproducers(CheckRequest request, const CheckSettings& settings) {
  request.inputs = {.many_models = true};
  request.quick = request.measure_drift = false;
  request.repro.clear();
  request.config.clear();
  if (const std::optional<Tolerance>& tolerance = settings.tolerances.all) {
    request.atol = tolerance->atol;
    request.rtol = tolerance->rtol;
  }
  return request;
}

}  // namespace

void reproduce(const CheckRequest& request, const CheckSettings& settings, std::span<NamedCandidate> candidates,
               NamedCandidate& /*stored*/) {
  const auto has_findings = [](const NamedCandidate& candidate) { return !candidate.result.findings.empty(); };
  const bool several = std::ranges::count_if(candidates, has_findings) > 1;
  CheckRequest again = request_for_reproducers(request, settings);
  for (NamedCandidate& candidate : candidates) {
    if (!has_findings(candidate)) continue;
    again.candidates = {candidate.result.spec};
    again.inject = candidate.is_dump() ? std::vector<std::string>() : request.inject;
    const auto fails = [&](const std::string& path) {
      again.model = path;
      if (!request.candidate_model.empty()) again.candidate_model = path + "/" + std::string(kConvertedFile);
      return !run_check(again).candidates.front().findings.empty();
    };
    std::string folder = candidate.result.label;
    std::ranges::replace_if(folder, [](char letter) { return letter == '/' || letter == '.'; }, '_');
    write_reproducers(candidate.result, several ? request.repro + "/" + folder : request.repro, request.model,
                      reproducer_options(again), fails);
  }
}

}  // namespace nodediff
