#include "driver/explain.h"

#include <algorithm>

#include "engine/support/text.h"
#include "executors/faulty/faulty.h"

namespace nodediff {
namespace {

void warn_of_idle_faults(const CheckRequest& request, CandidateResult& result) {
  for (const std::string& word : request.inject) {
    const std::string node = faulty::Fault::parse(word).node;
    const auto names_it = [&](const Finding& finding) {
      return std::ranges::count(finding.nodes, node) + std::ranges::count(finding.candidate_nodes, node) > 0;
    };
    const auto entry = std::ranges::find(result.nodes, node, &NodeResult::name);
    if (result.runs > 0 && entry != result.nodes.end() && entry->verdict != Verdict::Unchecked &&
        std::ranges::none_of(result.findings, names_it))
      result.warnings.push_back(text("--inject {} changed nothing, or no more than is allowed, on these inputs", word));
  }
}

}  // namespace

void explain_findings(const CheckRequest& request, const Graph& /*graph*/, CandidateResult& result) {
  warn_of_idle_faults(request, result);
}

}  // namespace nodediff
