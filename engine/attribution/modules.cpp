#include "engine/attribution/modules.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <unordered_map>

#include "engine/arithmetic/masks.h"
#include "engine/attribution/size_changes.h"
#include "engine/evaluate/chunks.h"
#include "engine/evaluate/replay.h"
#include "engine/ir/statistics.h"
#include "engine/support/names.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Calls = std::set<int>;

/// Each costs a run of the stretch.
constexpr int kMostSubstitutions = 64;
constexpr std::size_t kFunctionsNamed = 4;
/// What is left of a right channel once a line is fitted to it.
constexpr double kOnALine = 1e-4;

bool holds(const std::string& outer, const std::string& inner) {
  return outer.empty() || inner == outer || inner.starts_with(outer + ".");
}

/// y = slope x + intercept, for each index of axis 1.
struct Lines {
  std::vector<double> slopes;
  std::vector<double> intercepts;
  /// The RMS of what they leave, over the spread of y.
  double residual = 0;
};

Lines fit_lines(const Tensor& from, const Tensor& to) {
  const std::vector<double> x = from.to_reals();
  const std::vector<double> y = to.to_reals();
  const std::int64_t channels = from.shape()[1];
  const std::int64_t inner = from.size() / from.shape()[0] / channels;
  const double count = static_cast<double>(from.size()) / static_cast<double>(channels);
  Lines lines;
  double left = 0;
  double spread = 0;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    double sx = 0, sy = 0, xx = 0, xy = 0, yy = 0;
    for (std::int64_t begin = channel * inner; begin < from.size(); begin += channels * inner) {
      for (std::int64_t i = begin; i < begin + inner; ++i) {
        sx += x[i];
        sy += y[i];
        xx += x[i] * x[i];
        xy += x[i] * y[i];
        yy += y[i] * y[i];
      }
    }
    xx -= sx * sx / count;
    xy -= sx * sy / count;
    yy -= sy * sy / count;
    const double slope = xx > 0 ? xy / xx : 0;
    lines.slopes.push_back(slope);
    lines.intercepts.push_back((sy - slope * sx) / count);
    left += std::max(0.0, yy - slope * xy);
    spread += yy;
  }
  lines.residual = spread > 0 ? std::sqrt(left / spread) : 0;
  return lines;
}

class Placement {
 public:
  Placement(const ModuleAttribution& attribution, Finding& finding, const Window& stretch, Reference& reference)
      : attribution_(attribution),
        graph_(attribution.structure.graph),
        calls_(attribution.run.calls),
        finding_(finding),
        stretch_(stretch) {
    const ValueId wrong = graph_.find_edge(finding.tensor);
    if (wrong != kAbsent) stretch_.outputs = {wrong};
    last_ = attribution.matches.pairs.at(stretch_.outputs.front()).observation;
    for (const NodeId id : stretch.nodes) {
      for (const ValueId input : graph_.nodes[id].inputs) {
        const bool from_outside =
            input != kAbsent && !std::ranges::binary_search(stretch.nodes, graph_.edges[input].producer);
        if (from_outside && reference.holds(input)) fed_[input] = reference.get(input);
      }
    }
  }

  void decide() {
    Calls suspects = is_fed(last_) ? Calls() : unplaced_before(last_);
    if (const std::optional<NodeId> extra = suspects.empty() ? std::nullopt : extra_node()) {
      stretch_.nodes = {*extra};
      suspects.clear();
    }
    if (suspects.size() > 1) suspects = narrowed(suspects);
    if (std::ranges::any_of(suspects, [&](int call) { return !calls_[call].moves; }) &&
        finding_.kind != FindingKind::Shape)
      std::erase_if(suspects, [&](int call) { return calls_[call].moves; });
    const std::optional<int> partner = settle_fold(suspects);
    int module = suspects.empty() ? module_of_extra_nodes() : calls_[*suspects.begin()].module;
    for (const int call : suspects) module = around(module, calls_[call].module);
    if (!partner) module = at_branch(module, suspects.empty() ? last_ : *suspects.begin());

    const ProgramTrace::Module& blamed = attribution_.trace.modules[module];
    finding_.module = blamed.name;
    finding_.source = suspects.empty() ? blamed.source : calls_[*suspects.begin()].source;
    const auto own = std::ranges::find(suspects, module, [&](int call) { return calls_[call].module; });
    if (own != suspects.end()) finding_.source = calls_[*own].source;
    if (blamed.training) lead_with(finding_, remark(Code::InTraining));
    end_with(finding_, suspects.empty() ? remark(Code::OnlyInExport) : remark(Code::InCalls, {functions_of(suspects)}));
    if (partner) end_with(finding_, remark(Code::FoldedWith, {first_few({name_of(calls_[*partner].module)})}));
    if (const auto* decision = decision_in(module, suspects.empty() ? last_ + 1 : last_))
      end_with(finding_, remark(Code::AfterDecision, {decision->source}));
    if (attribution_.right_run != nullptr) end_with(finding_, since_first_inputs(suspects));
  }

 private:
  const std::string& name_of(int module) const { return attribution_.trace.modules[module].name; }

  /// The innermost module that ran and holds both. Containers such as lists never run.
  int around(int a, int b) const {
    int found = 0;
    for (int module = 0; module < std::ssize(attribution_.trace.modules); ++module) {
      if (attribution_.run.entered[module] != 0 && holds(name_of(module), name_of(a)) &&
          holds(name_of(module), name_of(b)) && name_of(module).size() > name_of(found).size())
        found = module;
    }
    return found;
  }

  /// The nearest one around it that has code of the user's.
  int caller_of(int module) const {
    int found = 0;
    for (int outer = 0; outer < std::ssize(attribution_.trace.modules); ++outer) {
      if (outer != module && attribution_.run.entered[outer] != 0 && !attribution_.trace.modules[outer].builtin &&
          holds(name_of(outer), name_of(module)) && name_of(outer).size() > name_of(found).size())
        found = outer;
    }
    return found;
  }

  /// Whether the stretch starts from the very tensor that it should end with.
  bool is_fed(int call) const {
    return std::ranges::any_of(fed_, [&](const auto& input) {
      const auto pair = attribution_.matches.pairs.find(input.first);
      const auto argument = attribution_.priors.inputs.find(input.first);
      return (pair != attribution_.matches.pairs.end() && pair->second.observation == call) ||
             (argument != attribution_.priors.inputs.end() && argument->second == call);
    });
  }

  /// Whether the graph holds its tensor as a constant.
  bool is_folded_rightly(int call) const {
    return std::ranges::any_of(fed_, [&](const auto& input) {
      return graph_.edges[input.first].constant && input.second.is_tensor() &&
             input.second.tensor().shape() == attribution_.observed[call].shape &&
             separation(input.second, attribution_.observed.load({call})) <= attribution_.priors.tolerance;
    });
  }

  /// The call, and those that lead to it from tensors that the graph has too.
  Calls unplaced_before(int last) const {
    Calls found;
    for (std::vector<int> due{last}; !due.empty();) {
      const int call = due.back();
      due.pop_back();
      if (!found.insert(call).second) continue;
      std::ranges::copy_if(attribution_.observed.reads(call), std::back_inserter(due), [&](int read) {
        return attribution_.matches.placed[read] == 0 && !is_folded_rightly(read);
      });
    }
    return found;
  }

  /// An elementwise node without which the stretch comes out right.
  std::optional<NodeId> extra_node() const {
    const Value wanted = attribution_.observed.load({last_});
    const double before = separation(outcome_of(stretch_, oracle(), fed_), wanted);
    for (int tried = 0; const NodeId id : stretch_.nodes) {
      const Node& node = graph_.nodes[id];
      if (!node.op.traits().elementwise || node.inputs.size() != 1 || attribution_.structure.is_fixed(node.inputs[0]))
        continue;
      if (tried++ == kMostSubstitutions) break;
      auto given = fed_;
      const Window source = window_to(graph_, node.inputs, [&](ValueId edge) { return fed_.contains(edge); });
      given[node.outputs[0]] =
          fed_.contains(node.inputs[0]) ? fed_.at(node.inputs[0]) : outcome_of(source, oracle(), fed_);
      const double after = separation(outcome_of(stretch_, oracle(), given), wanted);
      if (after <= attribution_.priors.tolerance && 2 * after < before) return id;
    }
    return std::nullopt;
  }

  /// What the stretch is fed, and what it makes of constants alone.
  std::map<ValueId, Value> operands() const {
    std::map<ValueId, Value> places(fed_.begin(), fed_.end());
    for (const NodeId id : stretch_.nodes) {
      const ValueId made = graph_.nodes[id].outputs.front();
      if (made == kAbsent || !attribution_.structure.is_fixed(made) || made == stretch_.outputs.front()) continue;
      places[made] =
          outcome_of(window_to(graph_, {made}, [&](ValueId edge) { return fed_.contains(edge); }), oracle(), fed_);
    }
    return places;
  }

  /// An operator may simply be wrong on other values, so tracing is blamed only for what changed between the runs.
  Remark since_first_inputs(const Calls& suspects) const {
    const ProgramTrace::Run& first = *attribution_.right_run;
    const auto is_made_as_often = [&](int call) {
      const auto is_same = [&](const ProgramTrace::Call& other) {
        return other.function == calls_[call].function && other.source == calls_[call].source;
      };
      return std::ranges::count_if(first.calls, is_same) == std::ranges::count_if(calls_, is_same);
    };
    if (suspects.empty() || !std::ranges::all_of(suspects, is_made_as_often))
      return remark(Code::Frozen, {"a branch or a loop"});
    const SizeChanges changes = size_changes(first, attribution_.run);
    const bool misfits = finding_.kind == FindingKind::Shape || finding_.kind == FindingKind::Crash;
    if (!changes.empty() && (misfits || is_mended_by(changes))) return remark(Code::Frozen, {"a size"});
    return remark(Code::RightOnFirstInputs);
  }

  /// Whether the stretch comes out right once a number that was made from an old size is made from the new one.
  bool is_mended_by(const SizeChanges& changes) const {
    const Value wanted = attribution_.observed.load({last_});
    for (const auto& [edge, value] : operands()) {
      if (!attribution_.structure.is_fixed(edge) || !value.is_tensor() || !is_numeric(value.dtype()) ||
          value.tensor().size() != 1)
        continue;
      for (const double number : resized(value.tensor().to_reals()[0], changes, attribution_.priors.tolerance)) {
        auto given = fed_;
        given[edge] = Tensor::of_reals(value.dtype(), value.tensor().shape(), std::vector{number});
        if (separation(outcome_of(stretch_, oracle(), given), wanted) <= attribution_.priors.tolerance) return true;
      }
    }
    return false;
  }

  /// If the stretch comes out right with one of these tensors in place of something that it reads, the difference lies
  /// before that tensor.
  Calls narrowed(const Calls& suspects) const {
    const std::map<ValueId, Value> places = operands();
    const Value wanted = attribution_.observed.load({last_});
    const double before = separation(outcome_of(stretch_, oracle(), fed_), wanted);
    int tried = 0;
    for (const int call : suspects) {
      const Shape& shape = attribution_.observed[call].shape;
      for (const auto& [edge, value] : places) {
        if (call == last_ || !value.is_tensor() || value.tensor().shape().size() != shape.size() ||
            (value.tensor().shape() != shape && std::isfinite(before)) || tried++ >= kMostSubstitutions)
          continue;
        auto given = fed_;
        given[edge] = attribution_.observed.load({call}, value.dtype());
        const double after = separation(outcome_of(stretch_, oracle(), given), wanted);
        if (after <= attribution_.priors.tolerance && 2 * after < before) return unplaced_before(call);
      }
    }
    return suspects;
  }

  /// Of a product and the normalisation that was folded into it, keeps the likelier, and gives the other. Only the
  /// product can bend the line from its result to the graph's; its weights can tilt all channels alike, but move none.
  std::optional<int> settle_fold(Calls& suspects) const {
    if (suspects.size() < 2 || !calls_[*suspects.rbegin()].folds || *suspects.rbegin() != last_) return std::nullopt;
    const int product = *std::next(suspects.rbegin());
    // Its module may call more, such as a padding.
    const auto is_of_product = [&](int call) { return call != last_ && calls_[call].module == calls_[product].module; };
    if (std::ranges::count_if(suspects, is_of_product) + 1 < std::ssize(suspects)) return std::nullopt;
    const auto is_product = [&](NodeId node) { return graph_.nodes[node].op.traits().product; };
    if (std::ranges::none_of(stretch_.nodes, is_product) || attribution_.trace.modules[calls_[last_].module].training) {
      suspects = {last_};
      return std::nullopt;
    }
    const Value plain = attribution_.observed.load({product});
    const Value wanted = attribution_.observed.load({last_});
    const Value given = outcome_of(stretch_, oracle(), fed_);
    bool in_product = true;
    if (std::isfinite(separation(plain, given)) && std::isfinite(separation(plain, wanted)) &&
        plain.tensor().rank() > 1) {
      const Lines right = fit_lines(plain.tensor(), wanted.tensor());
      const Lines made = fit_lines(plain.tensor(), given.tensor().dense());
      const auto apart = [](const std::vector<double>& a, const std::vector<double>& b) {
        return separation(Tensor::of_reals(DType::Float64, {std::ssize(a)}, a),
                          Tensor::of_reals(DType::Float64, {std::ssize(b)}, b));
      };
      std::vector<double> tilted = right.slopes;
      const double factor =
          std::inner_product(tilted.begin(), tilted.end(), made.slopes.begin(), 0.0) / squares_of(tilted);
      for (double& slope : tilted) slope *= factor;
      const double changed = std::max(apart(right.intercepts, made.intercepts), apart(tilted, made.slopes));
      in_product = made.residual > std::max(kOnALine, attribution_.priors.tolerance) ||
                   changed * 100 < separation(wanted, given);
    }
    std::erase_if(suspects, [&](int call) { return (call == last_) == in_product; });
    return in_product ? last_ : product;
  }

  std::vector<int> scopes_of_stretch() const {
    std::vector<int> scopes;
    for (const NodeId node : stretch_.nodes) {
      if (attribution_.structure.role(node) == Structure::Role::Varying && attribution_.scopes[node] >= 0)
        scopes.push_back(attribution_.scopes[node]);
    }
    return scopes;
  }

  /// Where the exporter puts them, or else between the call before them and those after.
  int module_of_extra_nodes() const {
    std::vector<int> modules = scopes_of_stretch();
    if (modules.empty()) {
      modules = {calls_[last_].module};
      for (const int reader : attribution_.observed[last_].readers) modules.push_back(calls_[reader].module);
      if (modules.size() == 1) modules.push_back(0);
    }
    int module = modules.front();
    for (const int other : modules) module = around(module, other);
    return module;
  }

  /// A module that only one side runs is not at fault. The one that chose is.
  int at_branch(int module, int first_call) const {
    for (const int scope : scopes_of_stretch()) {
      if (attribution_.run.entered[scope] == 0) module = around(module, scope);
    }
    while (attribution_.right_run != nullptr && module != 0 && attribution_.right_run->entered[module] == 0)
      module = caller_of(module);
    const auto is_exported = [&](int outer) {
      return std::ranges::any_of(attribution_.scopes,
                                 [&](int scope) { return scope >= 0 && holds(name_of(outer), name_of(scope)); });
    };
    for (int inner = module; inner != 0 && is_exported(0) && !is_exported(inner); inner = caller_of(inner)) {
      if (decision_in(caller_of(inner), first_call) != nullptr) return caller_of(inner);
    }
    return module;
  }

  /// The last that the module's own code made before this call.
  const ProgramTrace::Decision* decision_in(int module, int call) const {
    const ProgramTrace::Decision* last = nullptr;
    for (const ProgramTrace::Decision& decision : attribution_.run.decisions) {
      // What only computes the condition comes between the last tensor that both sides have and the decision.
      const auto is_condition = [&](int between) { return attribution_.matches.placed[between] == 0; };
      bool before = decision.module == module;
      for (int between = call; before && between < decision.after; ++between) before = is_condition(between);
      if (before) last = &decision;
    }
    return last;
  }

  std::string functions_of(const Calls& suspects) const {
    std::vector<std::string> names;
    for (const int call : suspects) {
      if (std::ranges::count(names, calls_[call].function) == 0) names.push_back(calls_[call].function);
    }
    if (names.size() <= kFunctionsNamed) return join(names, ", ");
    return text("{} and {} more", join(std::span(names).first(kFunctionsNamed), ", "), names.size() - kFunctionsNamed);
  }

  const Oracle& oracle() const { return attribution_.oracle; }

  const ModuleAttribution& attribution_;
  const Graph& graph_;
  const std::vector<ProgramTrace::Call>& calls_;
  Finding& finding_;
  Window stretch_;
  /// The call whose tensor the stretch should give.
  int last_ = 0;
  std::unordered_map<ValueId, Value> fed_;
};

}  // namespace

bool ModuleAttribution::is_rounding_of_a_fold(const Finding& finding, ValueId wrong) const {
  const int call = matches.pairs.at(wrong).observation;
  return run.calls[call].folds && finding.kind == FindingKind::Values &&
         finding.max_abs <= priors.tolerance * typical_unmasked(observed.load({call}).tensor());
}

void ModuleAttribution::place(Finding& finding, const Window& stretch, Reference& reference) const {
  Placement(*this, finding, stretch, reference).decide();
}

std::vector<int> modules_named(const ProgramTrace& trace, const std::vector<std::string>& paths) {
  std::unordered_map<std::string, int> modules;
  for (const ProgramTrace::Module& module : trace.modules)
    modules.emplace(module.name, static_cast<int>(modules.size()));
  // The wrappers' names are the same in every path, so they are what explains the most paths.
  std::map<std::string, int> prefixes;
  const auto module_at = [&](std::string path, const std::string& prefix) {
    if (path + "." == prefix) return 0;
    if (!path.starts_with(prefix) || path.empty()) return -1;
    path.erase(0, prefix.size());
    // A module's second call gets a suffix.
    const auto found = modules.contains(path) ? modules.find(path) : modules.find(path.substr(0, path.rfind('_')));
    return found != modules.end() ? found->second : -1;
  };
  for (const std::string& path : paths) {
    for (std::size_t end = 0; end < path.size(); end = std::min(path.find('.', end), path.size()) + 1)
      prefixes[path.substr(0, end)] += module_at(path, path.substr(0, end)) > 0 ? 1 : 0;
  }
  const auto best = std::ranges::max_element(prefixes, {}, &std::pair<const std::string, int>::second);
  const bool scoped = best != prefixes.end() && best->second > 0;
  std::vector<int> found;
  for (const std::string& path : paths)
    found.push_back(!scoped ? -1 : path == "." && best->first.empty() ? 0 : module_at(path, best->first));
  return found;
}

}  // namespace nodediff
