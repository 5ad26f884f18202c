#include "engine/trial/sample_ledger.h"

#include <algorithm>

#include "engine/ir/ops/control.h"
#include "engine/platform/memory.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// A result that would pass at half or twice its values proves nothing.
constexpr double kBlind = 0.5;
/// Evidence that only serves to explain findings gets one part in so many of the memory.
constexpr std::size_t kEvidenceInMemory = 8;

void raise_figures(NodeResult& node, const Comparison& comparison) {
  node.score = std::max(node.score, comparison.score);
  if (!comparison.mismatch.empty()) return;
  node.max_abs = std::max(node.max_abs.value_or(0), comparison.max_abs);
  node.max_rel = std::max(node.max_rel.value_or(0), comparison.max_rel);
}

}  // namespace

SampleLedger::SampleLedger(const Structure& structure, const CheckSettings& settings, const std::string& unreached)
    : structure_(structure),
      graph_(structure.graph),
      settings_(settings),
      nodes_(graph_.nodes.size(), {.reason = unreached}),
      bypassed_(graph_.nodes.size()),
      unusable_(graph_.nodes.size()) {}

void SampleLedger::enter(const Stretch& stretch) {
  const Trial& trial = stretch.trial;
  const std::vector<NodeId>& nodes = trial.window().nodes;
  const auto leave_all = [&](const std::string& reason) {
    for (const NodeId node : nodes) {
      if (verdict(node) == Verdict::Unchecked) leave_unchecked(node, reason);
    }
  };
  // A fault before a tensor that was not observed shows in every stretch that reads the tensor.
  const auto is_blamed = [&](NodeId node) {
    return verdict(node) == Verdict::Diverged && structure_.role(node) == Structure::Role::Varying;
  };
  nodes_[nodes.back()].kernel = trial.kernel();
  if (stretch.loss && std::ranges::count(rest_.losses(), stretch.loss->tensor, &StretchLoss::tensor) == 0)
    rest_.losses().push_back(*stretch.loss);
  if (trial.outcome() == Outcome::Refused) refused_alone_ = true;

  if (stretch.finding && std::ranges::any_of(stretch.responsible, is_blamed)) {
    leave_all("it could be checked only together with a node that is wrong");
  } else if (stretch.finding) {
    cover(nodes);
    if (trial.outcome() == Outcome::Wrong) raise_figures(nodes_[nodes.back()], trial.judgement().comparison);
    enter_fault(stretch.responsible, *stretch.finding);
  } else if (trial.outcome() == Outcome::Refused) {
    leave_all("refused: " + trial.reason());
    if (nodes.size() > 1 || structure_.role(nodes[0]) == Structure::Role::Varying) return;
    const std::scoped_lock lock(mutex_);
    refused_shapes_.push_back(nodes[0]);
    unusable_[nodes[0]] = 0;
  } else if (!trial.passed()) {
    leave_all(trial.reason());
  } else if (!trial.judgement().alone && trial.judgement().resolution >= kBlind) {
    leave_all(
        "rounding since the last tensor that was compared could explain an error as large as the values; save tensors "
        "nearer to it");
  } else {
    enter_pass(trial);
  }
}

void SampleLedger::enter_fault(const std::vector<NodeId>& nodes, Finding finding) {
  finding.scope = nodes.size() == 1 ? Scope::Node : Scope::Stretch;
  blame(nodes, std::move(finding));
}

void SampleLedger::cover(const std::vector<NodeId>& nodes) {
  for (const NodeId node : nodes) {
    if (verdict(node) == Verdict::Unchecked)
      nodes_[node] = {.verdict = Verdict::Covered, .kernel = nodes_[node].kernel};
  }
}

void SampleLedger::enter_pass(const Trial& trial) {
  const Judgement& judgement = trial.judgement();
  const NodeId last = trial.window().nodes.back();
  if (verdict(last) == Verdict::Diverged) return;
  const bool matches = judgement.alone && verdict(last) == Verdict::Unchecked;
  cover(trial.window().nodes);
  if (matches) nodes_[last].verdict = Verdict::Match;
  raise_figures(nodes_[last], judgement.comparison);
  if (judgement.beyond_shadows) bypass(last, !structure_.is_random(last) && !judgement.unsettled_shape);
  if (judgement.alone) nodes_[last].resolution = judgement.resolution;
  add_names(nodes_[last].arithmetic, judgement.arithmetic);
  note_arithmetic(judgement);
  if (judgement.note && !judgement.benign_reason) note(*judgement.note);
  if (!judgement.benign_reason) return;
  nodes_[last].reason = words_of(*judgement.benign_reason);
  const std::scoped_lock lock(mutex_);
  benign_[last] = *judgement.benign_reason;
}

void SampleLedger::enter_together(const Trial& trial) {
  const Window& window = trial.window();
  if (trial.passed()) {
    note_arithmetic(trial.judgement());
    if (trial.judgement().note) note(*trial.judgement().note);
    if (trial.judgement().carried_wider) note(remark(Code::CarriedWider));
    if (trial.judgement().comparison.ties > 0) note(remark(Code::TiesTogether));
    if (trial.judgement().unsettled_shape) note(remark(Code::ShapesTogether));
  } else if (trial.outcome() == Outcome::Refused && refusals_ != Refusals::Findings) {
    for (const NodeId node : window.nodes)
      leave_unchecked(node, "right alone, but refused together with others: " + trial.reason());
    if (window.nodes.empty()) rest_.problem() = "the model was refused: " + trial.reason();
  } else if (trial.finding() && window.nodes.size() == 1 && verdict(window.nodes[0]) == Verdict::Diverged &&
             has_finding(trial.finding()->kind)) {
    // It has its finding. Erring in yet another way only makes it useless in windows.
    bypass(window.nodes[0], false);
  } else if (trial.finding()) {
    Finding finding = *trial.finding();
    // A search that was cut short has not shown that the fault needs the file.
    const bool needs_file = window.untouched && !settings_.is_stopped();
    const bool narrowed = window.nodes.size() <= kLargestFusion && !needs_file;
    finding.scope = window.nodes.size() == 1 ? Scope::Node : narrowed ? Scope::Fused : Scope::Stretch;
    if (needs_file && window.nodes.size() > 1) end_with(finding, remark(Code::OwnFile));
    if (finding.scope == Scope::Fused) return enter_fusion(window.nodes, std::move(finding));
    blame(window.nodes, std::move(finding));
    for (const NodeId node : window.nodes) bypass(node, false);
  }
}

Members SampleLedger::core_of(const std::vector<NodeId>& nodes) const {
  const auto is_core = [&](NodeId node) {
    const OpTraits& traits = graph_.nodes[node].op.traits();
    return structure_.role(node) == Structure::Role::Varying && !traits.quantize && !traits.dequantize && !traits.cast;
  };
  Members core;
  std::ranges::copy_if(nodes, std::back_inserter(core), is_core);
  return core.empty() ? nodes : core;
}

void SampleLedger::break_fusion(const std::vector<NodeId>& nodes) {
  bypass(fusions_.emplace_back(core_of(nodes)).front(), false);
}

/// Bypassing one node breaks a fusion, and leaves the others to any second fusion that they are part of.
void SampleLedger::enter_fusion(const std::vector<NodeId>& nodes, Finding finding) {
  Members core = core_of(nodes);
  const bool known = std::ranges::any_of(fusions_, [&](const Members& other) {
    const auto shared =
        std::ranges::count_if(core, [&](NodeId node) { return std::ranges::binary_search(other, node); });
    // A kernel that is wrong when fused with one operand is likely so with the other.
    return 2 * shared + (other.back() == core.back() ? 1 : 0) > std::ssize(core);
  });
  const std::vector<char> before = bypassed_;
  if (!known) blame(nodes, std::move(finding));
  bypassed_ = before;
  // Mostly the same nodes again are the same fault, reached by another way.
  for (const NodeId node : std::span(core).first(known ? core.size() : 1)) bypass(node, false);
  fusions_.push_back(std::move(core));
}

void SampleLedger::bypass(NodeId node, bool usable) {
  bypassed_[node] = 1;
  if (!usable) unusable_[node] = 1;
}

void SampleLedger::enter_body(NodeId owner, Ledger found, std::int64_t iteration) {
  const Node& node = graph_.nodes[owner];
  const bool loops = node.op.get_if<op::Loop>() || node.op.get_if<op::Scan>() || node.op.get_if<op::SequenceMap>();
  for (Finding& finding : found.result_.findings) {
    finding.path.insert(finding.path.begin(), node.name);
    if (loops && !finding.iteration) finding.iteration = iteration;
  }
  if (!found.findings().empty()) {
    findings_.erase(owner);
    nodes_[owner] = {.verdict = Verdict::Diverged, .reason = "a node inside it is wrong"};
    bypass(owner, false);
  }
  bodies_[owner].add_sample(std::move(found), 0);
}

void SampleLedger::blame(const std::vector<NodeId>& blamed, Finding finding) {
  for (const NodeId node : blamed) {
    finding.nodes.push_back(graph_.nodes[node].name);
    finding.ops.push_back(graph_.nodes[node].op_type);
    nodes_[node].verdict = Verdict::Diverged;
    nodes_[node].score = finding.score;
    nodes_[node].reason.clear();
    bypass(node, finding.scope == Scope::Fused || finding.kind == FindingKind::Values ||
                     finding.kind == FindingKind::Precision);
  }
  for (const ValueId output : blamed.empty() ? std::vector<ValueId>() : graph_.nodes[blamed.back()].outputs) {
    if (finding.tensor.empty() && output != kAbsent) finding.tensor = graph_.edges[output].name;
  }
  // A stretch may reach far back, past the nodes of other findings.
  const NodeId place = blamed.empty() ? kAbsent : finding.scope == Scope::Stretch ? blamed.back() : blamed.front();
  const std::scoped_lock lock(mutex_);
  if (finding.evidence && !settings_.keep_evidence) {
    for (const Values* values : {&finding.evidence->inputs, &finding.evidence->expected, &finding.evidence->actual}) {
      for (const Value& value : *values) evidence_bytes_ += value.byte_size();
    }
    if (evidence_bytes_ > memory_limit() / kEvidenceInMemory) finding.evidence.reset();
  }
  findings_.emplace(place, std::move(finding));
}

void SampleLedger::leave_unchecked(NodeId node, const std::string& reason) {
  nodes_[node] = {.verdict = Verdict::Unchecked, .reason = reason};
  bypass(node, false);
}

void SampleLedger::set_refusals(Refusals refusals) {
  refusals_ = refusals;
  for (const NodeId node : refused_shapes_) unusable_[node] = refusals == Refusals::Ignored ? 0 : 1;
}

void SampleLedger::cover_refused_shapes(const Window& passed) {
  // Behind an unusable node it was not judged.
  if (std::ranges::any_of(passed.nodes, [&](NodeId node) { return unusable_[node] != 0; })) return;
  for (const NodeId node : refused_shapes_) {
    if (verdict(node) == Verdict::Unchecked && std::ranges::binary_search(passed.nodes, node))
      nodes_[node] = {.verdict = Verdict::Covered};
  }
}

void SampleLedger::fold_shapes(const std::string& refusal) {
  note(remark(Code::ShapesFolded, {refusal}));
  refusals_ = Refusals::Ignored;
  for (NodeId node = 0; node < std::ssize(nodes_); ++node) {
    if (structure_.role(node) == Structure::Role::ShapeDerived) bypass(node, false);
  }
  for (const NodeId node : refused_shapes_) {
    nodes_[node] = {.verdict = Verdict::Covered, .reason = "it was folded into its readers"};
    bypass(node, false);
  }
}

void SampleLedger::call_blind(NodeId node) { call_blind(node, "it saw only NaN or zeros, which would hide any fault"); }

void SampleLedger::call_blind(NodeId node, const std::string& reason) {
  if (verdict(node) == Verdict::Match) nodes_[node] = {.verdict = Verdict::Unchecked, .reason = reason, .blind = true};
}

bool SampleLedger::has_finding(FindingKind kind) const {
  return std::ranges::any_of(findings_, [&](const auto& entry) { return entry.second.kind == kind; });
}

void SampleLedger::add_drift(NodeId node, double drift) {
  nodes_[node].drift = std::max(nodes_[node].drift.value_or(0), drift);
}

void SampleLedger::note_arithmetic(const Judgement& judgement) {
  const std::scoped_lock lock(mutex_);
  add_names(rest_.result_.arithmetic, judgement.arithmetic);
}

void SampleLedger::note(Remark remark) {
  const std::scoped_lock lock(mutex_);
  remarks_.push_back(std::move(remark));
}

bool SampleLedger::gives_nothing(NodeId node) const {
  const auto found = findings_.find(node);
  return verdict(node) == Verdict::Unchecked || (found != findings_.end() && found->second.total == 0);
}

/// One note for each kind of benign difference, at the first node that has it.
void SampleLedger::note_benign() {
  std::map<std::string, std::vector<NodeId>> groups;
  for (const auto& [node, why] : benign_) {
    if (verdict(node) == Verdict::Match) groups[why.code].push_back(node);
  }
  for (const auto& [code, group] : groups) {
    Remark why = benign_[group[0]];
    const Node& first = graph_.nodes[group[0]];
    why.place =
        text("{} ({}){}", first.name, first.op_type, group.size() > 1 ? text(" and {} more", group.size() - 1) : "");
    rest_.note(std::move(why));
  }
}

Ledger SampleLedger::close(const Source* source) {
  for (NodeId node = 0; node < std::ssize(nodes_); ++node) {
    // What is fixed would be the same on any other inputs.
    if (nodes_[node].resolution >= kBlind && structure_.role(node) == Structure::Role::Varying &&
        !settings_.tolerances.of(graph_.nodes[node]))
      call_blind(node, "its values are so small that rounding could explain an error as large");
  }
  // They came from several threads, in any order.
  std::ranges::stable_sort(remarks_, {}, &Remark::code);
  note_benign();
  for (Remark& noted : remarks_) rest_.note(std::move(noted));
  if (source != nullptr) rest_.version() = source->traits.version;
  if (source != nullptr) rest_.count(source->runs, source->loads);
  list_nodes();
  return std::move(rest_);
}

/// Names and links the nodes, and lists each body's nodes and findings behind its owner.
void SampleLedger::list_nodes() {
  std::vector<NodeResult>& listed = rest_.result_.nodes;
  std::vector<int> positions(nodes_.size(), -1);
  auto finding = findings_.begin();
  for (NodeId id = kAbsent; id < std::ssize(nodes_); ++id) {
    for (; finding != findings_.end() && finding->first == id; ++finding) rest_.add(std::move(finding->second));
    if (id == kAbsent || graph_.is_constant(id)) continue;
    positions[id] = static_cast<int>(listed.size());
    NodeResult& node = listed.emplace_back(std::move(nodes_[id]));
    node.name = graph_.nodes[id].name;
    node.op = graph_.nodes[id].op_type;
    for (const ValueId input : graph_.nodes[id].inputs) {
      const NodeId producer = input == kAbsent ? kAbsent : graph_.edges[input].producer;
      if (producer != kAbsent && positions[producer] >= 0 &&
          std::ranges::count(node.producers, positions[producer]) == 0)
        node.producers.push_back(positions[producer]);
    }
    if (auto body = bodies_.extract(id)) rest_.append(std::move(body.mapped()));
  }
}

Ledger::Ledger(const Graph& graph, const std::string& reason)
    : Ledger(SampleLedger(Structure(graph), {}, reason).close()) {}

}  // namespace nodediff
