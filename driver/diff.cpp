#include "driver/diff.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "driver/report/report.h"
#include "engine/ir/elements.h"
#include "engine/support/text.h"
#include "importers/tensors/binding.h"

namespace nodediff {
namespace {

constexpr std::size_t kWorstElements = 3;
constexpr std::size_t kFindingsShown = 5;
/// A mask's stand-in for minus infinity would make the budget of every other element huge.
constexpr double kLargestSentinel = -1e8;

/// How many units in the last place of its largest element a tensor may be off by. Half types are summed in float32,
/// so they gather less error for their precision.
double units_allowed(DType dtype) { return precision_of(dtype) >= 24 ? 128 : is_half(dtype) ? 8 : 1; }

template <class Visit>
void for_each_pair(const Tensor& expected, const Tensor& actual, const Visit& visit) {
  std::array<double, kChunk> wanted;
  std::array<double, kChunk> got;
  for (std::int64_t begin = 0; begin < expected.size(); begin += kChunk) {
    const std::int64_t count = std::min(kChunk, expected.size() - begin);
    read_reals(expected, begin, std::span(wanted).first(count));
    read_reals(actual, begin, std::span(got).first(count));
    for (std::int64_t i = 0; i < count; ++i) visit(begin + i, wanted[i], got[i]);
  }
}

/// Gathers the differences of one tensor into a finding, which counts only if an element is wrong.
class Differ {
 public:
  Differ(const Tensor& expected, const Tensor& actual, const DiffRequest& request)
      : expected_(expected), actual_(actual) {
    finding_.total = expected.size();
    if (is_real(expected.dtype())) {
      compare_reals(request);
    } else {
      compare_exactly();
    }
  }

  Finding take() { return std::move(finding_); }

 private:
  double derived_budget() const {
    double largest = 0;
    for_each_pair(expected_, actual_, [&](std::int64_t /*index*/, double wanted, double got) {
      if (std::isfinite(wanted) && (wanted > kLargestSentinel || wanted != got))
        largest = std::max(largest, std::abs(wanted));
    });
    const DType coarser =
        precision_of(actual_.dtype()) < precision_of(expected_.dtype()) ? actual_.dtype() : expected_.dtype();
    return units_allowed(coarser) * spacing_of(coarser, std::min(largest, highest_of(coarser)));
  }

  void compare_reals(const DiffRequest& request) {
    const double absolute = request.atol || request.rtol ? request.atol.value_or(0) : derived_budget();
    finding_.score = finding_.max_abs = finding_.max_rel = 0;
    for_each_pair(expected_, actual_, [&](std::int64_t index, double wanted, double got) {
      if (wanted == got || (std::isnan(wanted) && std::isnan(got))) return;
      if (!std::isfinite(wanted) || !std::isfinite(got)) {
        finding_.kind = FindingKind::NonFinite;
        return add_wrong(index, INFINITY, 0);
      }
      const double error = std::abs(got - wanted);
      const double allowed = absolute + request.rtol.value_or(0) * std::abs(wanted);
      finding_.max_abs = std::max(*finding_.max_abs, error);
      if (wanted != 0) finding_.max_rel = std::max(*finding_.max_rel, error / std::abs(wanted));
      finding_.score = std::max(*finding_.score, error / allowed);
      if (error > allowed) add_wrong(index, error, allowed);
    });
    if (finding_.kind == FindingKind::NonFinite || std::isinf(*finding_.score)) finding_.score.reset();
  }

  void compare_exactly() {
    const bool same_type = expected_.dtype() == actual_.dtype();
    const Tensor a = same_type ? expected_ : convert(expected_, DType::Int64);
    const Tensor b = same_type ? actual_ : convert(actual_, DType::Int64);
    const auto width = static_cast<std::int64_t>(width_of(a.dtype()));
    for (std::int64_t i = 0; i < a.size(); ++i) {
      if (std::equal(a.bytes() + i * width, a.bytes() + (i + 1) * width, b.bytes() + i * width)) continue;
      const double error = is_integer(a.dtype()) ? std::abs(real_at(a, i) - real_at(b, i)) : 0;
      if (error > 0) finding_.max_abs = std::max(finding_.max_abs.value_or(0), error);
      add_wrong(i, error, 0);
    }
  }

  void add_wrong(std::int64_t index, double error, double allowed) {
    ++finding_.wrong;
    const auto place = std::ranges::find_if(errors_, [&](double other) { return other < error; }) - errors_.begin();
    if (place >= kWorstElements) return;
    errors_.insert(errors_.begin() + place, error);
    finding_.worst.insert(
        finding_.worst.begin() + place,
        {unravel(index, expected_.shape()), element_text(expected_, index), element_text(actual_, index), allowed});
    errors_.resize(std::min(errors_.size(), kWorstElements));
    finding_.worst.resize(errors_.size());
  }

  const Tensor& expected_;
  const Tensor& actual_;
  Finding finding_;
  std::vector<double> errors_;
};

bool is_wrong(const Finding& finding) { return finding.wrong > 0 || !finding.hint.empty(); }

Finding compare_values(const Value& expected, const Value& actual, const DiffRequest& request) {
  const auto mismatch = [&](FindingKind kind) {
    return Finding{.kind = kind, .hint = text("expected {}, got {}", describe(expected), describe(actual))};
  };
  const DType a = expected.dtype();
  const DType b = actual.dtype();
  if (expected.kind() != actual.kind() || !(a == b || (is_real(a) && is_real(b)) || (is_integer(a) && is_integer(b))))
    return mismatch(FindingKind::Type);
  if (expected.is_tensor()) {
    if (expected.tensor().shape() != actual.tensor().shape()) return mismatch(FindingKind::Shape);
    return Differ(expected.tensor(), actual.tensor(), request).take();
  }
  if (expected.kind() != Value::Kind::Sequence) return {};
  if (expected.items().size() != actual.items().size()) return mismatch(FindingKind::Shape);
  for (std::size_t i = 0; i < expected.items().size(); ++i) {
    Finding item = compare_values(expected.items()[i], actual.items()[i], request);
    if (!is_wrong(item)) continue;
    item.hint = text("in item {}{}", i, item.hint.empty() ? "" : ": " + item.hint);
    return item;
  }
  return {};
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
                  CandidateResult& result) {
  const std::vector<const TensorEntry*> found = partners(expected, actual);
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::string& name = expected.entries[i].name;
    if (found[i] == nullptr) {
      result.nodes.push_back({.name = name, .op = "tensor", .reason = "only in " + request.expected});
      continue;
    }
    // A raw buffer takes its type and shape from the other side.
    const bool raw_first = expected.entries[i].file.ends_with(".raw") || expected.entries[i].file.ends_with(".bin");
    const Value first = (raw_first ? *found[i] : expected.entries[i]).load({});
    const Value second = (raw_first ? expected.entries[i] : *found[i]).load(type_of(first));
    const Value& wanted = raw_first ? second : first;
    const Value& got = raw_first ? first : second;
    Finding finding = compare_values(wanted, got, request);
    result.nodes.push_back({name, "tensor", is_wrong(finding) ? Verdict::Diverged : Verdict::Match, finding.score,
                            finding.max_abs, finding.max_rel});
    const std::string note = text("{} was compared with {}", name_of(wanted.dtype()), name_of(got.dtype()));
    if (wanted.dtype() != got.dtype() && finding.kind != FindingKind::Type &&
        std::ranges::count(result.notes, note) == 0)
      result.notes.push_back(note);
    if (!is_wrong(finding)) continue;
    finding.nodes = {name};
    finding.ops = {"tensor"};
    finding.tensor = name;
    finding.type = describe(wanted);
    finding.sample = sample;
    result.findings.push_back(std::move(finding));
  }
  for (const TensorEntry& entry : actual.entries) {
    if (std::ranges::count(found, &entry) == 0)
      result.nodes.push_back({.name = entry.name, .op = "tensor", .reason = "only in " + request.actual});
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
  std::string out = text("  {}  {}  {}\n", printable(finding.tensor), finding.type, join(facts, ", "));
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
  CandidateResult candidate{.label = request.actual, .spec = request.actual};
  for (int i = 0; i < samples; ++i) compare_sets(expected[i], actual[i], i, request, candidate);
  const auto unchecked = std::ranges::count(candidate.nodes, Verdict::Unchecked, &NodeResult::verdict);
  require(unchecked < std::ssize(candidate.nodes), "{} and {} have no tensor name in common", request.expected,
          request.actual);
  candidate.status = !candidate.findings.empty()                 ? Status::Diverged
                     : unchecked > 0 && !request.allow_unchecked ? Status::Inconclusive
                                                                 : Status::Pass;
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
  std::string out = text("{}  {} against {}: ", word, candidate.label, result.reference);
  out += wrong > 0 ? text("differences in {} of {}\n\n", wrong, counted(compared, "tensor"))
                   : text("{} compared, largest error {:.3g}\n", counted(compared, "tensor"), largest);
  for (std::size_t i = 0; i < std::min(wrong, kFindingsShown); ++i) out += finding_text(candidate.findings[i]);
  if (wrong > kFindingsShown) out += text("  and {} more; --json lists them all\n", wrong - kFindingsShown);
  for (const auto& [reason, names] : unpaired) out += printable(text("  {}: {}", reason, first_few(names))) + "\n";
  for (const std::string& note : candidate.notes) out += text("  note: {}\n", note);
  return out;
}

}  // namespace nodediff
