// Plants faults in one model and scores nodediff and the usual fixed rules on them. Prints one line per fault and per
// healthy tensor, which detection.py adds up.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <map>
#include <mutex>

#include "driver/candidates/registry.h"
#include "driver/inputs/inputs.h"
#include "engine/analysis/structure.h"
#include "engine/check/sample.h"
#include "engine/judge/criterion.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "executors/faulty/faulty.h"
#include "importers/onnx/import.h"

namespace nodediff {
namespace {

/// Whether each rule objects: abs and rel 1e-5, abs and rel 1e-3, allclose(1e-5, 1e-8), normalised MSE 1e-7.
using Objections = std::array<bool, 4>;

Objections apply_rules(const std::vector<double>& right, const std::vector<double>& given) {
  Objections objects{};
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    if (given[i] == right[i] || (std::isnan(given[i]) && std::isnan(right[i]))) {
      squares += std::isfinite(right[i]) ? right[i] * right[i] : 0;
      continue;
    }
    const double error = std::fabs(given[i] - right[i]);
    const double size = std::fabs(right[i]);
    objects[0] = objects[0] || !(error <= 1e-5 * std::max(1.0, size));
    objects[1] = objects[1] || !(error <= 1e-3 * std::max(1.0, size));
    objects[2] = objects[2] || !(error <= 1e-8 + 1e-5 * size);
    errors += error * error;
    squares += size * size;
  }
  objects[3] = !(errors <= 1e-7 * squares);
  return objects;
}

/// By measurement, and not by nodediff's budgets: the fault moves some element by more than 8 times the healthy
/// executor's largest error in that tensor, and by more than 8 ulps of float32 or 2 of a half type.
bool exceeds_rounding(DType dtype, const std::vector<double>& right, const std::vector<double>& healthy,
                      const std::vector<double>& faulty) {
  double rounding = 0;
  for (std::size_t i = 0; i < right.size(); ++i) {
    if (std::isfinite(healthy[i] - right[i])) rounding = std::max(rounding, std::fabs(healthy[i] - right[i]));
  }
  for (std::size_t i = 0; i < right.size(); ++i) {
    const double least = std::max(8 * rounding, (is_half(dtype) ? 2 : 8) * ulp_of(dtype, right[i]));
    if (std::isfinite(healthy[i]) && !(std::fabs(faulty[i] - healthy[i]) <= least)) return true;
  }
  return false;
}

/// What the node pass feeds each node, kept so that the rules can be given the same tensors.
class Remembering final : public Oracle {
 public:
  struct Seen {
    Values inputs;
    Value right;
    bool is_sum = false;
  };

  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override {
    auto expected = cpu::oracle().evaluate(node, inputs, rounding);
    if (!expected || rounding.shadow || rounding.values_only) return expected;
    const std::scoped_lock lock(mutex_);
    seen.try_emplace(&node, Values(inputs.begin(), inputs.end()), expected->values[0],
                     static_cast<bool>(expected->budgets[0].terms));
    return expected;
  }

  mutable std::map<const Node*, Seen> seen;

 private:
  mutable std::mutex mutex_;
};

class Bench {
 public:
  Bench(const std::string& model, std::size_t faults)
      : graph_(import_model(model)), structure_(*graph_), faults_(faults) {
    inputs_ = InputSource(*graph_, model, {}).sample(0).inputs;
  }

  void run_healthy() {
    const CandidateResult result = check(*ort_, oracle_, false);
    for (NodeId id = 0; id < std::ssize(graph_->nodes); ++id) {
      const Node& node = graph_->nodes[id];
      if (structure_.role(id) != Structure::Role::Varying || !is_real(oracle_.seen.at(&node).right.dtype())) continue;
      targets_.push_back(id);
      const bool alarm = std::ranges::any_of(
          result.findings, [&](const Finding& finding) { return std::ranges::count(finding.nodes, node.name) > 0; });
      print("healthy", node, alarm ? "alarm" : "quiet", apply_rules(right_of(id), run_alone(*ort_, id)));
    }
  }

  void run_faults(const std::string& kind) {
    const bool fused = kind == "fused";
    const std::vector<NodeId> chosen = choose(kind);
    const CandidateResult result = check(*planted(kind, chosen), cpu::oracle(), !fused && kind != "flaky");
    for (const NodeId id : chosen) {
      const Node& node = graph_->nodes[id];
      const std::vector<double> right = right_of(id);
      const std::vector<double> faulty = run_alone(*planted(fused ? "scale=1.25" : kind, {id}), id);
      std::vector<std::string> exact{node.name};
      if (fused) exact.insert(exact.begin(), graph_->nodes[producer_of(id)].name);
      const bool placed =
          std::ranges::any_of(result.findings, [&](const Finding& finding) { return varying(finding.nodes) == exact; });
      const bool touched = std::ranges::any_of(
          result.findings, [&](const Finding& finding) { return std::ranges::count(finding.nodes, node.name) > 0; });
      const bool exceeds = exceeds_rounding(oracle_.seen.at(&node).right.dtype(), right, run_alone(*ort_, id), faulty);
      // Tensor by tensor, the rules see a node alone, where a fused fault does not show.
      print(kind, node,
            !exceeds  ? "slight"
            : placed  ? "placed"
            : touched ? "misplaced"
                      : "missed",
            apply_rules(right, fused ? run_alone(*ort_, id) : faulty));
    }
    for (const Finding& finding : result.findings) {
      if (std::ranges::any_of(chosen,
                              [&](NodeId id) { return std::ranges::count(finding.nodes, graph_->nodes[id].name) > 0; }))
        continue;
      print(kind, graph_->nodes[graph_->find_node(finding.nodes.back())], "stray", {});
    }
  }

 private:
  CandidateResult check(Executor& executor, const Oracle& oracle, bool quick) const {
    return check_sample(*graph_, inputs_, oracle, std::array{&executor}, {.quick = quick}).candidates[0].result();
  }

  std::vector<double> right_of(NodeId id) const {
    return oracle_.seen.at(&graph_->nodes[id]).right.tensor().to_reals();
  }

  std::vector<std::string> varying(std::vector<std::string> names) const {
    std::erase_if(names, [&](const std::string& name) {
      return structure_.role(graph_->find_node(name)) == Structure::Role::Constant;
    });
    return names;
  }

  NodeId producer_of(NodeId id) const { return faulty::producer_of(*graph_, graph_->nodes[id]); }

  /// Seeded, among the nodes where this kind of fault can be.
  std::vector<NodeId> choose(const std::string& kind) const {
    std::vector<NodeId> order = targets_;
    std::ranges::sort(order, {}, [&](NodeId id) { return mix(mix(0, kind), id); });
    std::vector<NodeId> chosen;
    for (const NodeId id : order) {
      const Node& node = graph_->nodes[id];
      const Remembering::Seen& seen = oracle_.seen.at(&node);
      bool fits = kind != "transpose" || seen.right.tensor().rank() >= 2;
      if (kind == "tf32" || kind == "f16-accumulate") fits = node.op.traits().product && seen.is_sum;
      if (kind == "fused") {
        // Two faults that share a node would be one finding.
        const NodeId producer = producer_of(id);
        const auto overlaps = [&](NodeId other) {
          return other == producer || producer_of(other) == id || producer_of(other) == producer;
        };
        fits = producer != kAbsent && structure_.role(producer) == Structure::Role::Varying &&
               std::ranges::none_of(chosen, overlaps);
      }
      if (fits && chosen.size() < (kind == "fused" ? faults_ / 4 : faults_)) chosen.push_back(id);
    }
    return chosen;
  }

  std::unique_ptr<Executor> planted(const std::string& kind, const std::vector<NodeId>& nodes) const {
    std::vector<faulty::Fault> faults;
    faults.reserve(nodes.size());
    for (const NodeId id : nodes) faults.push_back(faulty::Fault::parse(graph_->nodes[id].name + ":" + kind));
    return faulty::wrap(make_executor({"ort"}), std::move(faults));
  }

  std::vector<double> run_alone(Executor& executor, NodeId id) const {
    const Node& node = graph_->nodes[id];
    const Window window = window_of(*graph_, {id});
    const auto values_of = [&](const std::vector<ValueId>& edges) {
      Values values;
      for (const ValueId edge : edges)
        values.push_back(oracle_.seen.at(&node).inputs[std::ranges::find(node.inputs, edge) - node.inputs.begin()]);
      return values;
    };
    const auto run = execute(executor, window, values_of(window.inputs), values_of(window.constants));
    if (!run) fail("node '{}': {}", node.name, run.failure().message);
    return run->values[0].tensor().to_reals();
  }

  static void print(std::string_view kind, const Node& node, std::string_view outcome, const Objections& rules) {
    std::puts(text("{}\t{}\t{}\t{}\t{:d}\t{:d}\t{:d}\t{:d}", kind, node.name, node.op_type, outcome, rules[0], rules[1],
                   rules[2], rules[3])
                  .c_str());
  }

  std::shared_ptr<const Graph> graph_;
  Structure structure_;
  std::size_t faults_;
  Values inputs_;
  std::unique_ptr<Executor> ort_ = make_executor({"ort"});
  Remembering oracle_;
  std::vector<NodeId> targets_;
};

}  // namespace
}  // namespace nodediff

int main(int count, char** arguments) {
  try {
    nodediff::require(count >= 3, "usage: nodediff-detection MODEL FAULTS_PER_KIND KIND...");
    nodediff::Bench bench(arguments[1], nodediff::parse_integer(arguments[2], "FAULTS_PER_KIND"));
    bench.run_healthy();
    for (int i = 3; i < count; ++i) bench.run_faults(arguments[i]);
    return 0;
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "%s\n", error.what()));
    return 2;
  }
}
