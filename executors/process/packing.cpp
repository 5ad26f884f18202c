#include "executors/process/packing.h"

#include <algorithm>

#include "engine/support/text.h"
#include "engine/support/words.h"

namespace nodediff::process {
namespace {

/// Of a pack's weights, inputs and outputs, all of which the runtime holds at once.
constexpr std::size_t kMostBytes = std::size_t{256} << 20U;
/// A pack that is too heavy is tried in so many shares. Each may cost the wait for a hang, so few may be too heavy
/// again.
constexpr std::size_t kShares = 8;
constexpr int kMostHeavyShares = 2;

std::string prefix_of(std::size_t position) { return text("w{}_", position); }

std::string operators_of(const Window& window) {
  std::string operators;
  for (const NodeId node : window.nodes) operators += window.graph->nodes[node].op_type + " ";
  return operators;
}

/// What a refusal most often depends on: the operators, and the types and ranks of what they read and write.
std::string signature_of(const Evidence& evidence) {
  std::string signature = operators_of(evidence.window);
  for (const Values* values : {&evidence.inputs, &evidence.constants, &evidence.expected}) {
    signature += "|";
    for (const Value& value : *values)
      signature += text("{}:{} ", static_cast<int>(value.dtype()), value.is_tensor() ? value.tensor().rank() : -1);
  }
  return signature;
}

/// What else it may depend on: attributes and shapes.
std::string form_of(const Evidence& evidence) {
  std::string form = signature_of(evidence) + "|";
  for (const NodeId node : evidence.window.nodes) form += text("{} ", evidence.window.graph->nodes[node].fingerprint);
  for (const Values* values : {&evidence.inputs, &evidence.constants, &evidence.expected}) {
    for (const Value& value : *values) form += value.is_tensor() ? to_string(value.tensor().shape()) : "";
  }
  return form;
}

/// Whether the message holds one of the names that the window has at this position in a pack.
bool is_named_in(const std::string& message, const Window& window, std::size_t position) {
  const std::string prefix = prefix_of(position);
  if (message.find(prefix) == std::string::npos) return false;
  const auto names_edge = [&](ValueId edge) {
    return edge != kAbsent && holds_word(message, prefix + window.graph->edges[edge].name);
  };
  return std::ranges::any_of(window.nodes, [&](NodeId id) {
    const Node& node = window.graph->nodes[id];
    return holds_word(message, prefix + node.name) || std::ranges::any_of(node.outputs, names_edge);
  });
}

bool has_operator_in(const std::string& message, const Window& window) {
  return std::ranges::any_of(window.nodes,
                             [&](NodeId node) { return holds_word(message, window.graph->nodes[node].op_type); });
}

std::size_t bytes_of(const Evidence& evidence) {
  std::size_t bytes = 0;
  for (const Values* values : {&evidence.inputs, &evidence.constants, &evidence.expected}) {
    for (const Value& value : *values) bytes += value.byte_size();
  }
  return bytes;
}

}  // namespace

bool holds_lone_nodes(const Window& window) {
  const auto is_made_inside = [&](ValueId edge) {
    return edge != kAbsent && std::ranges::binary_search(window.nodes, window.graph->edges[edge].producer);
  };
  const auto reads_another = [&](NodeId node) {
    return std::ranges::any_of(window.graph->nodes[node].inputs, is_made_inside);
  };
  return window.nodes.size() == 1 ||
         (!window.nodes.empty() && !window.as_deployed && std::ranges::none_of(window.nodes, reads_another));
}

PackedWindows::PackedWindows(std::span<const Evidence* const> windows) : types_(windows.size()) {
  for (std::size_t i = 0; i < windows.size(); ++i) {
    std::ranges::transform(windows[i]->inputs, std::back_inserter(types_[i]), type_of);
    parts_.push_back({&windows[i]->window, types_[i], windows[i]->constants, prefix_of(i)});
    inputs_.insert(inputs_.end(), windows[i]->inputs.begin(), windows[i]->inputs.end());
  }
}

struct Packing::Member {
  const Evidence* evidence;
  std::optional<Outputs>* answer;
  /// Ever finer kinds of likeness.
  std::string operators = operators_of(evidence->window);
  std::string signature = signature_of(*evidence);
  std::string form = form_of(*evidence);
};

std::vector<std::optional<Outputs>> Packing::run(std::span<const Evidence* const> windows, int& loads) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::optional<Outputs>> answers(windows.size());
  std::vector<Member> pack;
  std::size_t bytes = 0;
  const auto flush = [&] {
    if (pack.size() > 1) run_pack(pack, loads);
    pack.clear();
    bytes = 0;
  };
  for (std::size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i]->window;
    if (window.untouched || window.as_deployed || window.nodes.empty() || !window.graph->origin) continue;
    const std::size_t size = bytes_of(*windows[i]);
    if (size > kMostBytes) continue;
    if (std::ssize(pack) == width_ || bytes + size > kMostBytes ||
        (!pack.empty() && !are_from_one_file(pack[0].evidence->window, window)))
      flush();
    Member member{windows[i], &answers[i]};
    if (is_refused(member)) continue;
    pack.push_back(std::move(member));
    bytes += size;
  }
  flush();
  return answers;
}

bool Packing::is_refused(const Member& member) const {
  const auto known = ran_.contains(member.form) ? ran_.find(member.form) : ran_.find(member.signature);
  return known != ran_.end() && !known->second;
}

void Packing::run_pack(std::span<Member> members, int& loads) {
  if (run_or_divide(members, State::Untried, loads) != State::TooHeavy || members.size() < 2 * kShares) return;
  std::ranges::stable_sort(members, {}, &Member::form);
  int heavy = 0;
  for (std::size_t share = 0; share < kShares && heavy < kMostHeavyShares; ++share) {
    const std::size_t begin = share * members.size() / kShares;
    const std::size_t end = (share + 1) * members.size() / kShares;
    heavy += run_or_divide(members.subspan(begin, end - begin), State::Untried, loads) == State::TooHeavy ? 1 : 0;
  }
}

std::optional<Failure> Packing::attempt(std::span<Member> members, int& loads) {
  std::vector<const Evidence*> windows;
  for (const Member& member : members) windows.push_back(member.evidence);
  ++loads;
  auto answers = attempt_(PackedWindows(windows));
  if (!answers) return answers.failure();
  for (std::size_t i = 0; i < members.size(); ++i) {
    *members[i].answer = std::move((*answers)[i]);
    ran_[members[i].signature] = ran_[members[i].form] = true;
  }
  return std::nullopt;
}

Packing::State Packing::run_or_divide(std::span<Member> members, State state, int& loads) {
  if (state == State::Untried) {
    const std::optional<Failure> failure = attempt(members, loads);
    if (!failure) return State::Runs;
    // Dividing would wait out a hang at every step.
    if (failure->kind == Failure::Kind::Timeout) return State::TooHeavy;
    if (divide_by_history(members, loads) || divide_by_message(members, failure->message, loads)) return State::Fails;
  }
  divide_by_likeness(members, loads);
  return State::Fails;
}

/// A message is only a hint. If it misleads, that costs loads, and no window goes without its own run.
bool Packing::divide_by_message(std::span<Member> members, const std::string& message, int& loads) {
  std::set<std::string> suspects;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (is_named_in(message, members[i].evidence->window, i)) suspects.insert(members[i].signature);
  }
  const bool is_named = !suspects.empty();
  for (const Member& member : members) {
    if (!is_named && has_operator_in(message, member.evidence->window)) suspects.insert(member.signature);
  }
  const auto is_clear = [&](const Member& member) { return !suspects.contains(member.signature); };
  if (suspects.empty() || std::ranges::none_of(members, is_clear)) return false;
  const std::span<Member> suspected = std::ranges::stable_partition(members, is_clear);
  const State others = run_or_divide(members.first(members.size() - suspected.size()), State::Untried, loads);
  run_or_divide(suspected, is_named || others == State::Runs ? State::Fails : State::Untried, loads);
  return true;
}

bool Packing::divide_by_history(std::span<Member> members, int& loads) {
  const auto is_clear = [&](const Member& member) {
    const Window& window = member.evidence->window;
    const auto has_failed = [&](NodeId node) { return failed_nodes_.contains(window.graph->nodes[node].name); };
    return window.nodes.size() == 1 || std::ranges::none_of(window.nodes, has_failed);
  };
  const std::size_t clear = std::ranges::count_if(members, is_clear);
  if (clear == members.size()) return false;
  std::ranges::stable_partition(members, is_clear);
  if (clear > 1) run_or_divide(members.first(clear), State::Untried, loads);
  return true;
}

void Packing::divide_by_likeness(std::span<Member> members, int& loads) {
  const auto is_new = [&](const Member& member) { return !ran_.contains(member.signature); };
  std::ranges::stable_sort(members, {}, [&](const Member& member) { return std::pair(is_new(member), member.form); });
  const auto borders_of = [&](std::string Member::* likeness) {
    std::vector<std::size_t> borders;
    for (std::size_t i = 1; i < members.size(); ++i) {
      if (members[i - 1].*likeness != members[i].*likeness) borders.push_back(i);
    }
    return borders;
  };
  const auto divide_at = [&](std::size_t border) {
    const State first = run_or_divide(members.first(border), State::Untried, loads);
    run_or_divide(members.subspan(border), first == State::Runs ? State::Fails : State::Untried, loads);
  };
  const Member& first = members.front();
  if (is_new(first) != is_new(members.back()))
    return divide_at(std::ranges::find_if(members, is_new) - members.begin());
  for (const auto likeness : {&Member::operators, &Member::signature}) {
    if (const auto borders = borders_of(likeness); !borders.empty()) return divide_at(borders[borders.size() / 2]);
  }
  const std::vector<std::size_t> borders = borders_of(&Member::form);
  if (borders.empty()) {
    ran_.emplace(first.signature, false);
    ran_[first.form] = false;
    for (const Member& member : members) {
      const Window& window = member.evidence->window;
      if (window.nodes.size() == 1) failed_nodes_.insert(window.graph->nodes[window.nodes[0]].name);
    }
  } else if (!is_new(first)) {
    divide_at(borders[borders.size() / 2]);
  } else if (run_or_divide(members.first(borders[0]), State::Untried, loads) == State::Runs) {
    // Otherwise the runtime most likely lacks the operator, and each further form would fail too.
    run_or_divide(members.subspan(borders[0]), State::Fails, loads);
  }
}

}  // namespace nodediff::process
