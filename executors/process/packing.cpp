#include "executors/process/packing.h"

#include <algorithm>

#include "engine/support/text.h"
#include "importers/onnx/slice.h"

namespace nodediff::process {
namespace {

/// Of a pack's weights, inputs and outputs, all of which the runtime holds at once.
constexpr std::size_t kMostBytes = std::size_t{256} << 20U;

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

std::size_t bytes_of(const Evidence& evidence) {
  std::size_t bytes = 0;
  for (const Values* values : {&evidence.inputs, &evidence.constants, &evidence.expected}) {
    for (const Value& value : *values) bytes += value.byte_size();
  }
  return bytes;
}

}  // namespace

struct Packing::Member {
  const Evidence* evidence;
  std::optional<Outputs>* answer;
  std::string operators;
  std::string signature;
};

std::vector<std::optional<Outputs>> Packing::run(std::span<const Evidence* const> windows, int& loads) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::optional<Outputs>> answers(windows.size());
  std::vector<Member> pack;
  std::size_t bytes = 0;
  const auto flush = [&] {
    if (pack.size() > 1) run_or_divide(pack, false, loads);
    pack.clear();
    bytes = 0;
  };
  for (std::size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i]->window;
    if (window.untouched || window.as_deployed || window.nodes.empty() || !window.graph->origin) continue;
    const std::size_t size = bytes_of(*windows[i]);
    if (std::ssize(pack) == width_ || bytes + size > kMostBytes ||
        (!pack.empty() && !are_from_one_file(pack[0].evidence->window, window)))
      flush();
    std::string signature = signature_of(*windows[i]);
    if (ran_.contains(signature) && !ran_[signature]) continue;
    pack.push_back({windows[i], &answers[i], operators_of(window), std::move(signature)});
    bytes += size;
  }
  flush();
  return answers;
}

bool Packing::run_or_divide(std::span<Member> members, bool known_to_fail, int& loads) {
  const std::size_t middle = arrange(members);
  if (!known_to_fail || middle == 0) {
    std::vector<const Evidence*> windows;
    for (const Member& member : members) windows.push_back(member.evidence);
    ++loads;
    auto answers = attempt_(windows);
    for (std::size_t i = 0; answers && i < members.size(); ++i) {
      *members[i].answer = std::move((*answers)[i]);
      ran_[members[i].signature] = true;
    }
    if (answers) return true;
    // Dividing would wait out a hang at every step.
    if (answers.failure().kind == Failure::Kind::Timeout) return false;
  }
  if (middle == 0) {
    ran_.emplace(members[0].signature, false);
  } else {
    const bool first_ran = run_or_divide(members.first(middle), false, loads);
    run_or_divide(members.subspan(middle), first_ran, loads);
  }
  return false;
}

std::size_t Packing::arrange(std::span<Member> members) const {
  const auto is_new = [&](const Member& member) { return !ran_.contains(member.signature); };
  std::ranges::stable_sort(members, {},
                           [&](const Member& member) { return std::pair(is_new(member), member.signature); });
  if (is_new(members.front()) != is_new(members.back())) return std::ranges::find_if(members, is_new) - members.begin();
  for (const auto likeness : {&Member::operators, &Member::signature}) {
    std::vector<std::size_t> borders;
    for (std::size_t i = 1; i < members.size(); ++i) {
      if (members[i - 1].*likeness != members[i].*likeness) borders.push_back(i);
    }
    if (!borders.empty()) return borders[borders.size() / 2];
  }
  return 0;
}

}  // namespace nodediff::process
