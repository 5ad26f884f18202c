#include "driver/diff/diff.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "driver/report/report.h"
#include "engine/ir/elements.h"
#include "engine/platform/folders.h"
#include "engine/support/text.h"
#include "engine/trial/copy/loss.h"
#include "engine/trial/recorded.h"
#include "engine/trial/sample_ledger.h"
#include "importers/tensors/binding.h"

namespace nodediff {
namespace {

constexpr std::size_t kFindingsShown = 5;

/// How many units in the last place of its largest element a tensor may be off by. Half types are summed in float32,
/// so they gather less error for their precision.
double units_allowed(DType dtype) { return precision_of(dtype) >= 24 ? 128 : is_half(dtype) ? 8 : 1; }

Tolerance tolerance_for(const Value& expected, const Value& actual, const DiffRequest& request) {
  if (request.atol || request.rtol) return {request.atol.value_or(0), request.rtol.value_or(0)};
  if (!expected.is_tensor() || !actual.is_tensor() || !is_real(expected.dtype()) || !is_real(actual.dtype()) ||
      expected.tensor().shape() != actual.tensor().shape())
    return {};
  double largest = 0;
  std::vector<double> chunk;
  for (std::int64_t begin = 0; begin < expected.tensor().size(); begin += kChunk) {
    chunk.resize(std::min(kChunk, expected.tensor().size() - begin));
    read_reals(expected.tensor(), begin, chunk);
    for (std::int64_t i = begin; const double wanted : chunk) {
      if (std::isfinite(wanted) && (wanted > kLargestSentinel || wanted != real_at(actual.tensor(), i)))
        largest = std::max(largest, std::abs(wanted));
      ++i;
    }
  }
  const DType coarser =
      precision_of(actual.dtype()) < precision_of(expected.dtype()) ? actual.dtype() : expected.dtype();
  return {units_allowed(coarser) * spacing_of(coarser, std::min(largest, highest_of(coarser)))};
}

/// A type that holds the values of both, if they are of one family; otherwise the first.
DType common_type(DType a, DType b) {
  if (a != b && is_integer(a) && is_integer(b)) return DType::Int64;
  if (a == b || !is_real(a) || !is_real(b)) return a;
  return a == DType::Float64 || b == DType::Float64 ? DType::Float64 : DType::Float32;
}

/// The result for a graph of one node, which makes this tensor. A sequence's items are its outputs.
Ledger compare_values(const std::string& name, const Value& expected, const Value& actual, const DiffRequest& request) {
  const Graph graph{.nodes = {{.name = name, .op_type = "tensor", .outputs = {0}}},
                    .edges = {{.name = name, .producer = 0}}};
  const bool itemwise = expected.kind() == Value::Kind::Sequence && actual.kind() == expected.kind() &&
                        expected.items().size() == actual.items().size();
  Evidence evidence{window_of(graph, {0})};
  Values given;
  std::vector<Criterion> criteria;
  for (std::size_t i = 0; i < (itemwise ? expected.items().size() : 1); ++i) {
    const Value wanted = itemwise ? expected.items()[i] : expected;
    const Value got = itemwise ? actual.items()[i] : actual;
    const DType common = common_type(wanted.dtype(), got.dtype());
    criteria.push_back({.fixed = tolerance_for(wanted, got, request)});
    evidence.expected.push_back(retyped(wanted, common));
    given.push_back(retyped(got, common));
  }
  evidence.window.outputs.resize(given.size());
  Trial trial = run_trial(given, ask_within(evidence, criteria));
  trial.conclude();
  const Structure structure(graph);
  SampleLedger ledger(structure, {});
  ledger.enter(trial);
  return ledger.close();
}

/// For each entry of `expected`, the one of `actual` that goes with it, or null.
std::vector<const TensorEntry*> partners(const TensorSet& expected, const TensorSet& actual) {
  std::vector<const TensorEntry*> found(expected.entries.size());
  if (found.size() == 1 && actual.entries.size() == 1) return {actual.entries.data()};
  std::vector<bool> taken(actual.entries.size());
  for (const bool loose : {false, true}) {
    const auto key = [&](const TensorEntry& entry) {
      return loose ? loose_name(entry.inner_name.empty() ? entry.name : entry.inner_name) : entry.name;
    };
    std::map<std::string, std::size_t> positions;
    for (std::size_t i = 0; i < taken.size(); ++i) {
      if (!taken[i]) positions.emplace(key(actual.entries[i]), i);
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      const auto partner = positions.find(key(expected.entries[i]));
      if (found[i] != nullptr || partner == positions.end() || taken[partner->second]) continue;
      found[i] = &actual.entries[partner->second];
      taken[partner->second] = true;
    }
  }
  return found;
}

void compare_sets(const TensorSet& expected, const TensorSet& actual, int sample, const DiffRequest& request,
                  Ledger& ledger) {
  const auto leave_unpaired = [&](const std::string& name, const std::string& side) {
    ledger.append(Ledger({.nodes = {{.name = name, .op = "tensor", .reason = "only in " + side}}}));
  };
  const std::vector<const TensorEntry*> found = partners(expected, actual);
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::string& name = expected.entries[i].name;
    if (found[i] == nullptr) {
      leave_unpaired(name, request.expected);
      continue;
    }
    // A raw buffer takes its type and shape from the other side.
    const std::string extension = extension_of(expected.entries[i].file);
    const bool raw_first = extension == ".raw" || extension == ".bin";
    const Value first = (raw_first ? *found[i] : expected.entries[i]).load({});
    const Value second = (raw_first ? expected.entries[i] : *found[i]).load(type_of(first));
    const Value& wanted = raw_first ? second : first;
    const Value& got = raw_first ? first : second;
    Ledger compared = compare_values(name, wanted, got, request);
    const std::string note = text("{} was compared with {}", name_of(wanted.dtype()), name_of(got.dtype()));
    if (wanted.dtype() != got.dtype() &&
        std::ranges::count(compared.findings(), FindingKind::Type, &Finding::kind) == 0 &&
        std::ranges::count(ledger.notes(), note) == 0)
      ledger.notes().push_back(note);
    for (const Annotation& annotation : compared.annotations()) {
      annotation.type = describe(wanted);
      annotation.sample = sample;
    }
    ledger.append(std::move(compared));
  }
  for (const TensorEntry& entry : actual.entries) {
    if (std::ranges::count(found, &entry) == 0) leave_unpaired(entry.name, request.actual);
  }
}

std::string finding_text(const Finding& finding) {
  std::vector<std::string> facts;
  if (finding.wrong > 0)
    facts.push_back(text("{} of {} wrong ({:.3g}%)", finding.wrong, counted(finding.total, "element"),
                         100.0 * finding.wrong / finding.total));
  if (finding.max_abs > 0) facts.push_back(text("largest error {:.3g}", *finding.max_abs));
  if (!finding.hint.empty()) facts.push_back(finding.hint);
  if (finding.sample > 0) facts.push_back(text("on sample {}", finding.sample));
  std::string out = text("  {}  {}  {}\n", printable(finding.tensor), finding.type, printable(join(facts, ", ")));
  for (const WrongElement& element : finding.worst) {
    out += text("      {}   expected {}   got {}   allowed {:.3g}\n", to_string(element.index),
                printable(element.expected), printable(element.actual), element.allowed);
  }
  return out;
}

}  // namespace

CheckResult run_diff(const DiffRequest& request) {
  std::vector<TensorSet> expected = open_tensors(request.expected);
  std::vector<TensorSet> actual = open_tensors(request.actual);
  const std::size_t samples = std::max(expected.size(), actual.size());
  expected.resize(samples);
  actual.resize(samples);
  Ledger ledger({.label = request.actual, .spec = request.actual});
  for (int i = 0; i < samples; ++i) compare_sets(expected[i], actual[i], i, request, ledger);
  const CandidateResult candidate = std::move(ledger).conclude(request.allow_unchecked);
  const auto unchecked = std::ranges::count(candidate.nodes, Verdict::Unchecked, &NodeResult::verdict);
  require(unchecked < std::ssize(candidate.nodes), "{} and {} have no tensor name in common", request.expected,
          request.actual);
  return {.model = request.expected,
          .samples = static_cast<int>(samples),
          .reference = request.expected,
          .status = candidate.status,
          .candidates = {candidate}};
}

std::string diff_text(const CheckResult& result) {
  const CandidateResult& candidate = result.candidates.front();
  std::map<std::string, std::vector<std::string>> unpaired;
  std::int64_t compared = 0;
  double largest = 0;
  for (const NodeResult& node : candidate.nodes) {
    if (node.verdict == Verdict::Unchecked) unpaired[node.reason].push_back(node.name);
    compared += node.verdict != Verdict::Unchecked;
    largest = std::max(largest, node.max_abs.value_or(0));
  }
  const std::size_t wrong = candidate.findings.size();
  const char* word = result.status == Status::Pass ? "PASS" : wrong > 0 ? "DIVERGED" : "INCONCLUSIVE";
  std::string out = text("{}  {} against {}: ", word, printable(candidate.label), printable(result.reference));
  out += wrong > 0 ? text("differences in {} of {}\n\n", wrong, counted(compared, "tensor"))
                   : text("{} compared, largest error {:.3g}\n", counted(compared, "tensor"), largest);
  for (std::size_t i = 0; i < std::min(wrong, kFindingsShown); ++i) out += finding_text(candidate.findings[i]);
  if (wrong > kFindingsShown) out += text("  and {} more; --json lists them all\n", wrong - kFindingsShown);
  for (const auto& [reason, names] : unpaired) out += printable(text("  {}: {}", reason, first_few(names))) + "\n";
  for (const std::string& note : candidate.notes) out += text("  note: {}\n", note);
  return out;
}

}  // namespace nodediff
