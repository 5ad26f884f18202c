#include "driver/candidates/candidates.h"

#include <algorithm>
#include <set>

#include "driver/candidates/registry.h"
#include "driver/isolation/supervisor.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

std::unique_ptr<Executor> refuse_dump(const Spec& /*spec*/) {
  fail("a dump can only be read, so it is no executor to run; give it to 'check' as a candidate");
}

const ExecutorEntries kEntries{{"dump", "tensors that any runtime saved earlier: dump:dir=PATH", refuse_dump, true}};

}  // namespace

void NamedCandidate::add_sample(Ledger sample, int number) {
  if (samples++ > 0) return ledger.add_sample(std::move(sample), number);
  for (const Annotation& annotation : sample.annotations()) annotation.sample = number;
  add_samples(std::move(sample), 1);
}

void NamedCandidate::add_samples(Ledger all, int count) {
  all.set_names(result());
  ledger = std::move(all);
  samples = count;
}

std::vector<NamedCandidate> name_candidates(const CheckRequest& request) {
  const std::vector<std::string> specs =
      request.candidates.empty() ? std::vector<std::string>{"ort"} : request.candidates;
  std::set<std::string> labels{std::string(kStoredLabel)};
  for (const std::string& words : specs) {
    const Spec spec = Spec::parse(words);
    if (!spec.keys.contains("label")) continue;
    const std::string label = spec.get("label");
    require(!label.empty(), "executor '{}': its label is empty", words);
    require(label != kStoredLabel, "executor '{}': the label '{}' is kept for stored outputs", words, label);
    require(labels.insert(label).second, "two candidates have the label '{}'", label);
  }
  std::vector<NamedCandidate> candidates;
  for (const std::string& words : specs) {
    const Spec spec = Spec::parse(words);
    std::string label = spec.get("label");
    for (int repeat = 1; label.empty(); ++repeat) {
      const std::string numbered = repeat == 1 ? spec.name : text("{}-{}", spec.name, repeat);
      require(!numbered.empty(), "executor '{}' has no name", words);
      if (labels.insert(numbered).second) label = numbered;
    }
    candidates.push_back({.spec = spec, .ledger = Ledger({.label = label, .spec = words})});
  }
  return candidates;
}

void start_candidates(std::vector<NamedCandidate>& candidates, const CheckRequest& request, const Stop& stop) {
  for (NamedCandidate& candidate : candidates) {
    if (candidate.is_dump()) continue;
    try {
      candidate.executor = make_candidate(candidate.spec, request.inject, request.timeout, stop);
    } catch (const Unsupported& error) {
      candidate.ledger.problem() = error.what();
    }
  }
}

}  // namespace nodediff
