#include "driver/candidates/candidates.h"

#include <algorithm>
#include <set>

#include "driver/candidates/registry.h"
#include "driver/isolation/supervisor.h"
#include "engine/check/sample.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

std::unique_ptr<Executor> refuse_dump(const Spec& /*spec*/) {
  fail("a dump can only be read, so it is no executor to run; give it to 'check' as a candidate");
}

const ExecutorEntries kEntries{{"dump", "tensors that any runtime saved earlier: dump:dir=PATH", refuse_dump, true}};

}  // namespace

void NamedCandidate::add_sample(CandidateResult sample, int number) {
  if (samples++ > 0) return merge_sample(result, std::move(sample), number);
  for (Finding& finding : sample.findings) finding.sample = number;
  add_samples(std::move(sample), 1);
}

void NamedCandidate::add_samples(CandidateResult all, int count) {
  all.label = result.label;
  all.spec = result.spec;
  result = std::move(all);
  samples = count;
}

std::vector<NamedCandidate> name_candidates(const CheckRequest& request) {
  std::vector<NamedCandidate> candidates;
  std::set<std::string> labels{std::string(kStoredLabel)};
  for (const std::string& spec : request.candidates.empty() ? std::vector<std::string>{"ort"} : request.candidates) {
    candidates.push_back({.spec = Spec::parse(spec), .result = {.spec = spec}});
    if (!candidates.back().spec.keys.contains("label")) continue;
    const std::string label = candidates.back().spec.get("label");
    require(!label.empty(), "executor '{}': its label is empty", spec);
    require(label != kStoredLabel, "executor '{}': the label '{}' is kept for stored outputs", spec, label);
    require(labels.insert(label).second, "two candidates have the label '{}'", label);
    candidates.back().result.label = label;
  }
  for (NamedCandidate& candidate : candidates) {
    for (int repeat = 1; candidate.result.label.empty(); ++repeat) {
      const std::string label = repeat == 1 ? candidate.spec.name : text("{}-{}", candidate.spec.name, repeat);
      require(!label.empty(), "executor '{}' has no name", candidate.result.spec);
      if (labels.insert(label).second) candidate.result.label = label;
    }
  }
  return candidates;
}

void start_candidates(std::vector<NamedCandidate>& candidates, const CheckRequest& request, const Stop& stop) {
  for (NamedCandidate& candidate : candidates) {
    if (candidate.is_dump()) continue;
    try {
      candidate.executor = make_candidate(candidate.spec, request.inject, request.timeout, stop);
    } catch (const Unsupported& error) {
      candidate.result.problem = error.what();
    }
  }
}

}  // namespace nodediff
