// A hunt's worker: for each number that it is given, it generates a graph, judges it and narrows what is wrong.
#include <algorithm>
#include <filesystem>

#include "driver/candidates/candidates.h"
#include "driver/check/optimiser_passes.h"
#include "driver/hunt/shrink.h"
#include "driver/hunt/task.h"
#include "driver/isolation/supervisor.h"
#include "driver/isolation/worker.h"
#include "driver/options/config.h"
#include "driver/options/scoped_limits.h"
#include "driver/report/summary.h"
#include "driver/reproduce/reproduce.h"
#include "driver/reproduce/reproducer.h"
#include "engine/platform/output_files.h"
#include "engine/support/random.h"
#include "executors/cpu/cpu.h"
#include "executors/faulty/faulty.h"
#include "importers/synthesis/generator.h"

namespace nodediff::hunt {
namespace {

using Outcome = Trial::Outcome;

/// An operator and type count as unsupported if so many nodes of them are all refused.
constexpr int kProbes = 3;

/// Exact in any runtime that keeps all the digits of this type.
Sketch negated_tenth(DType dtype) {
  Sketch sketch{.sources = {{"x"}}, .steps = {{"Neg", "Neg", {"x"}, {"y"}}}, .outputs = {"y"}};
  sketch.values["x"] = Tensor::of_reals(dtype, {1}, std::vector{0.1});
  evaluate(sketch, cpu::oracle());
  return sketch;
}

Words operators_of(const Request& request) {
  Words ops;
  for (const std::string& list : request.ops) std::ranges::move(split(list, ','), std::back_inserter(ops));
  return ops;
}

Words errors_of(const Finding& finding) {
  Words lines{extent_text(finding)};
  for (const WrongElement& element : std::span(finding.worst).first(std::min<std::size_t>(3, finding.worst.size())))
    lines.push_back(
        text("{}{} expected {}, got {}", finding.tensor, to_string(element.index), element.expected, element.actual));
  std::erase(lines, "");
  return lines;
}

class Hunter {
 public:
  explicit Hunter(const Request& request)
      : request_(request),
        check_(request_.zoo.check),
        limits_(1, check_.memory),
        settings_(settings_of(check_, Graph())),
        generator_(cpu::oracle(), operators_of(request), request.nodes),
        candidates_(name_candidates(check_)) {
    settings_.keep_evidence = true;
    const synthesis::Names known = synthesis::known_operators();
    for (const std::string& word : check_.inject) {
      const std::string op_type = faulty::Fault::parse(word).node;
      require(std::ranges::count(known, op_type) > 0, "--inject: there is no operator '{}' that can be generated{}",
              op_type, suggestion(op_type, known));
    }
    start_candidates(candidates_, check_);
  }

  Answer hunt(const Task& task) {
    cache_.add(task.learned);
    answer_ = {.result = {.graphs = 1}};
    number_ = task.graph;
    for (NamedCandidate& candidate : candidates_) {
      answer_.result.candidates.push_back({.label = candidate.result().label, .problem = candidate.result().problem});
      if (candidate.executor) hunt_in(candidate, answer_.result.candidates.back());
    }
    if (!restart_cause().empty() && std::ranges::count(answer_.result.groups, FindingKind::Crash, &Group::kind) == 0 &&
        !probe_failed_)
      answer_.result.problems.push_back(
          text("{} at graph {}, but not when that was run again", restart_cause(), number_));
    return std::move(answer_);
  }

 private:
  /// Found by nodes of a fixed seed, so that a graph depends on its number alone and not on those before it.
  bool supports(const Examiner& examiner, const std::string& label, const std::string& op_type, int opset,
                DType dtype) {
    const std::string key = text("{} {} {} {}", label, op_type, opset, name_of(dtype));
    if (const auto known = cache_.supported.find(key); known != cache_.supported.end()) return known->second;
    bool supported = false;
    for (int probe = 0; probe < kProbes && !supported; ++probe) {
      const std::optional<Sketch> node = generator_.draw_node(probe, op_type, opset, dtype);
      const Outcome outcome = node ? examiner.probe(*node).outcome : Outcome::Unjudged;
      probe_failed_ = probe_failed_ || outcome == Outcome::Failed;
      supported = outcome != Outcome::Refused;
    }
    return cache_.supported[key] = answer_.learned.supported[key] = supported;
  }

  /// Such a runtime is wrong in every operator, for one cause.
  bool loses_float64(const Examiner& examiner, const std::string& label) {
    const std::string key = label + " float64";
    if (const auto known = cache_.supported.find(key); known != cache_.supported.end()) return !known->second;
    const auto is_wrong = [&](DType dtype) {
      const Outcome outcome = examiner.probe(negated_tenth(dtype)).outcome;
      probe_failed_ = probe_failed_ || outcome == Outcome::Failed;
      return outcome == Outcome::Wrong;
    };
    const bool loses = is_wrong(DType::Float64) && !is_wrong(DType::Float32);
    cache_.supported[key] = answer_.learned.supported[key] = !loses;
    return loses;
  }

  /// This task's graph, which is saved if that is asked for.
  std::optional<Sketch> draw(const Examiner& examiner, const std::string& label,
                             const synthesis::Generator::Filter& filter) {
    std::optional<Sketch> sketch = generator_.draw(mix(check_.inputs.seed, number_), filter);
    if (!sketch) return std::nullopt;
    const auto is_float64 = [](const auto& named) { return named.second.dtype() == DType::Float64; };
    if (request_.ops.empty() && std::ranges::any_of(sketch->values, is_float64) && loses_float64(examiner, label))
      sketch = negated_tenth(DType::Float64);
    if (!request_.save.empty()) save(*sketch, label);
    return sketch;
  }

  void hunt_in(NamedCandidate& candidate, Candidate& tallies) {
    tallies.version = candidate.ledger.version() = candidate.executor->traits().version;
    const Examiner examiner(*candidate.executor, settings_);
    const auto tally = [&](const std::string& op_type, DType dtype) -> Tally& {
      return tallies.operators[op_type][std::string(name_of(dtype))];
    };
    bool is_filtered = false;
    const auto filter = [&](const std::string& op_type, int opset, DType dtype) {
      if (supports(examiner, tallies.label, op_type, opset, dtype)) return true;
      ++tally(op_type, dtype).unsupported;
      is_filtered = true;
      return false;
    };
    // Asking a compiler about each operator takes more loads than the graph, so it is asked only after a refusal.
    std::optional<Sketch> sketch;
    std::optional<Probe> probe;
    if (examiner.compiles()) {
      sketch = draw(examiner, tallies.label, [](const std::string&, int, DType) { return true; });
      if (sketch) probe = examiner.probe(*sketch);
    }
    if (!probe || probe->outcome == Outcome::Refused) {
      sketch = draw(examiner, tallies.label, filter);
      if (!sketch) return;
      if (!probe || is_filtered) probe = examiner.probe(*sketch);
    }
    const Probe& seen = *probe;
    const bool is_refused_node = seen.outcome == Outcome::Refused && sketch->steps.size() == 1;
    Examination examination =
        seen.outcome == Outcome::Passed || is_refused_node ? Examination() : examiner.examine(*sketch, seen);
    for (const synthesis::Step& step : sketch->steps) {
      const auto blames_it = [&](const Finding& finding) { return finding.nodes == Words{step.name}; };
      const auto node = std::ranges::find(examination.result.nodes, step.name, &NodeResult::name);
      const bool ran = node != examination.result.nodes.end() ? node->verdict != Verdict::Unchecked : !is_refused_node;
      Tally& counts = tally(step.op_type, sketch->dtype_of(step));
      ++(std::ranges::any_of(examination.result.findings, blames_it) ? counts.wrong
         : ran                                                       ? counts.right
                                                                     : counts.unsupported);
      tallies.nodes += ran ? 1 : 0;
    }
    tallies.judged = tallies.nodes > 0 ? 1 : 0;
    for (Finding& finding : examination.result.findings)
      enter(examiner, candidate, isolated(examiner, {*sketch, examination.graph, std::move(finding)}, seen));
  }

  void enter(const Examiner& examiner, NamedCandidate& candidate, Case found) {
    blame_passes(check_, candidate.spec, {Annotation(found.finding)});
    for (const std::string& kernel : found.kernels.empty() ? Words{""} : found.kernels)
      enter_group(examiner, candidate, found, kernel);
  }

  void enter_group(const Examiner& examiner, NamedCandidate& candidate, Case found, const std::string& kernel) {
    const std::string& label = candidate.result().label;
    const std::string key = key_of({.kind = found.finding.kind,
                                    .scope = found.finding.scope,
                                    .ops = found.finding.ops,
                                    .pass = found.finding.pass,
                                    .kernel = kernel,
                                    .needs = found.needs});
    const auto is_same = [&](const Group& group) { return group.key == key && group.label == label; };
    if (std::ranges::any_of(answer_.result.groups, is_same)) return;

    const auto [first, added] = cache_.first_graphs.try_emplace(label + " " + key, number_);
    const bool is_example = added || number_ <= first->second;
    if (is_example) {
      first->second = answer_.learned.first_graphs[first->first] = number_;
      found = shrunk(examiner, std::move(found), kernel);
    }
    const Finding& finding = found.finding;
    Group& group = answer_.result.groups.emplace_back(Group{.label = label,
                                                            .kind = finding.kind,
                                                            .scope = finding.scope,
                                                            .ops = finding.ops,
                                                            .pass = finding.pass,
                                                            .kernel = kernel,
                                                            .needs = found.needs,
                                                            .key = key,
                                                            .seed = check_.inputs.seed,
                                                            .graph = number_,
                                                            .fault = fault_text(finding)});
    if (!is_example) return;
    group.errors = errors_of(finding);
    group.listing = listing_of(found.sketch);
    if (check_.repro.empty()) return;
    group.reproducer = reproduce_generated(check_, candidate, found.finding,
                                           {text("{}.{}", group.seed, number_), group.listing, group.needs, kernel});
    std::ranges::move(std::exchange(candidate.ledger.warnings(), {}), std::back_inserter(answer_.result.notes));
  }

  void save(const Sketch& sketch, const std::string& label) const {
    std::filesystem::path folder =
        std::filesystem::path(request_.save) / (candidates_.size() > 1 ? plain_name(label) : "");
    folder /= text("{}.{}", check_.inputs.seed, number_);
    const auto graph = graph_of(sketch);
    const Evidence evidence = evidence_of(sketch, *graph);
    try {
      OutputFiles(folder, "hunt --save").replace([&](const auto& stage) { write_case(stage, evidence); });
    } catch (const Error& error) {
      // It ends the hunt, where another error costs one graph.
      throw MachineTrouble(error.what());
    }
  }

  const Request request_;
  const CheckRequest& check_;
  const ScopedLimits limits_;
  CheckSettings settings_;
  synthesis::Generator generator_;
  std::vector<NamedCandidate> candidates_;
  Cache cache_;
  bool probe_failed_ = false;
  std::int64_t number_ = 0;
  Answer answer_;
};

}  // namespace

int serve_hunts(const Request& request) {
  std::optional<Hunter> hunter;
  return serve_requests([&](const std::string& task) {
    try {
      return reply_from([&] {
        if (!hunter) hunter.emplace(request);
        return document_of(hunter->hunt(read_json<Task>(JsonValue::parse(task, "a hunt's task"))));
      });
    } catch (const std::exception& error) {
      // Before there is a hunter it is bad usage. After that, it costs the graph.
      if (hunter) throw;
      return Reply{Reply::Kind::Trouble, error.what()};
    }
  });
}

}  // namespace nodediff::hunt
