#include "engine/search/export.h"

#include <algorithm>

#include "engine/diagnose/describe.h"
#include "engine/generate/settings.h"
#include "engine/search/blame.h"
#include "engine/search/recording.h"
#include "engine/support/names.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// Paired observations, in the types of their edges.
class PairedRecording final : public Recording {
 public:
  PairedRecording(const Graph& graph, const Catalogue& catalogue, const Twins& twins)
      : graph_(graph), catalogue_(catalogue), twins_(twins) {}

  bool has(ValueId edge) const override { return twins_.pairs.contains(edge); }
  Value observed(ValueId edge) const override {
    const DType seen = twins_.types.at(edge);
    return catalogue_.load(twins_.pairs.at(edge), seen != DType::Undefined ? seen : graph_.edges[edge].type.dtype);
  }

 private:
  const Graph& graph_;
  const Catalogue& catalogue_;
  const Twins& twins_;
};

class ExportCheck {
 public:
  ExportCheck(const Graph& graph, const std::vector<std::string>& paths, const ProgramTrace& trace,
              const Oracle& oracle, CheckSettings settings)
      : graph_(graph),
        structure_(graph),
        trace_(trace),
        oracle_(oracle),
        settings_(std::move(settings)),
        scopes_(modules_named(trace, paths)) {}

  CandidateResult run() {
    CandidateResult all;
    for (int number = 0; const ProgramTrace::Run& run : trace_.runs) {
      CandidateResult result = check(run);
      if (number == 0 && result.findings.empty()) right_run_ = &run;
      merge_sample(all, std::move(result), number++);
    }
    all.notes.push_back("the module ran in PyTorch " + trace_.version);
    one_for_each_place(all.findings);
    std::vector<std::string> training;
    for (const ProgramTrace::Module& module : trace_.modules) {
      if (module.training) training.push_back(module.name);
    }
    if (!training.empty())
      add_remark(all, remark(Code::TrainingMode, {training[0].empty() ? "the top module" : first_few(training)}));
    return all;
  }

 private:
  CandidateResult check(const ProgramTrace::Run& run) const {
    const Catalogue catalogue(run.tensors, Layouts::Same);
    Clues clues{.results = run.results, .shapes_may_differ = true, .stopped = settings_.stopped};
    Values inputs;
    for (std::size_t i = 0; const int position : arguments_for(graph_, run)) {
      const ValueId input = graph_.inputs[i++];
      const Edge& edge = graph_.edges[input];
      clues.inputs[input] = run.arguments[position].call;
      const Value& value = inputs.emplace_back(catalogue.load({clues.inputs[input]}, edge.type.dtype));
      if (inputs::suits(value.tensor().shape(), edge.type)) continue;
      Finding finding = of_whole(FindingKind::Shape, edge);
      set_diagnoses(finding, {remark(Code::FixedInput, {edge.name, to_string(edge.type), describe(value)})});
      return {.findings = {std::move(finding)},
              .nodes = right_run_ ? std::vector<NodeResult>() : unchecked_nodes(graph_, "")};
    }
    for (std::size_t i = 0; i < std::min(run.results.size(), graph_.outputs.size()); ++i)
      clues.hints.emplace(graph_.outputs[i], run.results[i]);

    CheckSettings settings = settings_;
    // Where either side has a half type, the other may have kept more.
    const auto uses = [&](DType half) {
      return std::ranges::any_of(graph_.edges, [&](const Edge& edge) { return edge.type.dtype == half; }) ||
             std::ranges::count(run.types, half) > 0;
    };
    settings.allowed = settings.allowed | Arithmetic{.f16 = uses(DType::Float16), .bf16 = uses(DType::BFloat16)};
    clues.drift = drift_in(graph_, settings.allowed);
    const Twins twins = pair_by_value(structure_, inputs, oracle_, catalogue, clues);
    const Blame blame{structure_, oracle_, trace_, run, catalogue, clues, twins, scopes_, right_run_};
    CandidateResult result = check_against_recording(graph_, inputs, oracle_, PairedRecording(graph_, catalogue, twins),
                                                     settings, std::bind_front(&Blame::review, &blame));
    check_uncomputed_outputs(inputs, catalogue, clues, result);
    if (run.results.size() > graph_.outputs.size()) {
      result.warnings.push_back(text("the module gives {}, and the export only {}",
                                     counted(std::ssize(run.results), "tensor"), graph_.outputs.size()));
    }
    return result;
  }

  Finding of_whole(FindingKind kind, const Edge& edge) const {
    return {.kind = kind, .scope = Scope::Stretch, .tensor = edge.name, .source = trace_.modules[0].source};
  }

  /// Tracing makes a constant of a result that left PyTorch on its way, and no node stands for that.
  void check_uncomputed_outputs(const Values& inputs, const Catalogue& catalogue, const Clues& clues,
                                CandidateResult& result) const {
    for (const auto& [output, hint] : clues.hints) {
      const Edge& edge = graph_.edges[output];
      const Value given = edge.constant ? edge.constant : pick({&output, 1}, graph_.inputs, inputs)[0];
      const auto is_given = [&](int call) { return separation(given, catalogue.load({call})) <= clues.drift; };
      if (!given || std::ranges::any_of(clues.results, is_given)) continue;
      const Judge judge(catalogue.load({hint}, given.dtype()), {.fixed = Tolerance{.rtol = clues.drift}});
      if (judge.compare(given).passed()) continue;
      Finding& finding = result.findings.emplace_back(describe_failure(judge, given));
      finding.scope = Scope::Stretch;
      finding.tensor = edge.name;
      finding.source = trace_.modules[0].source;
      if (right_run_ != nullptr) end_with(finding, remark(Code::RightOnFirstInputs));
    }
  }

  /// A module that runs several times, or a tensor that several read, is still one thing to mend.
  static void one_for_each_place(std::vector<Finding>& findings) {
    std::vector<Finding> kept;
    for (Finding& finding : findings) {
      finding.group = text("module={} source={}", finding.module, finding.source);
      const auto first = std::ranges::find(kept, finding.group, &Finding::group);
      if (first == kept.end() || first->nodes.empty() != finding.nodes.empty()) {
        kept.push_back(std::move(finding));
        continue;
      }
      first->nodes.insert(first->nodes.end(), finding.nodes.begin(), finding.nodes.end());
      first->ops.insert(first->ops.end(), finding.ops.begin(), finding.ops.end());
    }
    findings = std::move(kept);
  }

  const Graph& graph_;
  Structure structure_;
  const ProgramTrace& trace_;
  const Oracle& oracle_;
  CheckSettings settings_;
  std::vector<int> scopes_;
  const ProgramTrace::Run* right_run_ = nullptr;
};

}  // namespace

std::vector<int> arguments_for(const Graph& graph, const ProgramTrace::Run& run) {
  const std::vector<ProgramTrace::Argument>& arguments = run.arguments;
  Values values;
  std::vector<std::string> given;
  for (const ProgramTrace::Argument& argument : arguments) {
    values.push_back(run.tensors[argument.call].load());
    given.push_back(text("{} {}", argument.name, describe(values.back())));
  }
  const auto is_read = [&](int call) {
    return std::ranges::count(run.results, call) > 0 || std::ranges::any_of(run.tensors, [&](const Observation& each) {
             return std::ranges::count(each.reads, call) > 0;
           });
  };
  // What a choice costs. Nothing makes up for another rank.
  constexpr int kNever = 1 << 20;
  const auto misfit = [&](ValueId input, std::size_t position) {
    const Type& type = graph.edges[input].type;
    const Tensor& tensor = values[position].tensor();
    if (type.dimensions && std::ssize(*type.dimensions) != tensor.rank()) return kNever;
    if (is_real(tensor.dtype()) && !is_real(type.dtype)) return kNever;
    return (is_real(tensor.dtype()) != is_real(type.dtype) ? 8 : 0) + (inputs::suits(tensor.shape(), type) ? 0 : 4) +
           (tensor.dtype() == type.dtype ? 0 : 2) + (is_read(arguments[position].call) ? 0 : 1);
  };

  std::vector<int> chosen;
  std::vector<std::size_t> open;
  for (const ValueId input : graph.inputs) {
    const auto named = std::ranges::find(arguments, graph.edges[input].name, &ProgramTrace::Argument::name);
    const bool fits = named != arguments.end() && misfit(input, named - arguments.begin()) < kNever;
    if (!fits) open.push_back(chosen.size());
    chosen.push_back(fits ? static_cast<int>(named - arguments.begin()) : -1);
  }
  // The least cost of feeding the open inputs from i on with the arguments from j on.
  std::vector costs(open.size() + 1, std::vector<int>(arguments.size() + 1, kNever));
  std::ranges::fill(costs.back(), 0);
  const auto taking = [&](std::size_t i, std::size_t j) {
    return std::ranges::count(chosen, j) > 0 ? kNever : misfit(graph.inputs[open[i]], j) + costs[i + 1][j + 1];
  };
  for (std::size_t i = open.size(); i-- > 0;) {
    for (std::size_t j = arguments.size(); j-- > 0;) costs[i][j] = std::min(costs[i][j + 1], taking(i, j));
  }
  require(costs[0][0] < kNever, "the export takes {}, which cannot be fed from the module's arguments ({})",
          wanted_inputs(graph), given.empty() ? "no tensors" : join(given, ", "));
  for (std::size_t i = 0, j = 0; i < open.size(); ++j) {
    if (taking(i, j) == costs[i][j]) chosen[open[i++]] = static_cast<int>(j);
  }
  return chosen;
}

CandidateResult check_export(const Graph& graph, const std::vector<std::string>& paths, const ProgramTrace& trace,
                             const Oracle& oracle, const CheckSettings& settings) {
  return ExportCheck(graph, paths, trace, oracle, settings).run();
}

}  // namespace nodediff
