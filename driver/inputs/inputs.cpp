#include "driver/inputs/inputs.h"

#include <algorithm>
#include <set>

#include "engine/analysis/work.h"
#include "engine/evaluate/reference.h"
#include "engine/generate/symbols.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "importers/tensors/samples.h"

namespace nodediff {
namespace {

/// A fault that needs earlier runs needs the first of them, or the last few.
constexpr int kRecentSamples = 7;

Values right_outputs(const Node& node, const Values& operands) {
  const Result<Expected> expected = cpu::oracle().evaluate(node, operands, {.values_only = true});
  return expected ? expected->values : Values();
}

/// A check may take this many multiply-adds for each run, or else so many for each weight, as a transformer needs.
constexpr double kAffordableWork = 3e9;
constexpr double kWorkPerWeight = 256;
/// Batches and lengths for a model that makes much of each position, as a vocoder does.
constexpr std::pair<std::int64_t, std::int64_t> kSmallerSizes[]{{2, 35}, {2, 19}, {2, 9}, {1, 9}, {1, 5}};

/// The reference in float32, counting its work. It refuses to go on once that is over a limit.
class Counter final : public Oracle {
 public:
  explicit Counter(double limit) : limit_(limit) {}

  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs,
                            const Rounding& /*rounding*/) const override {
    if (is_over()) return Failure{Failure::Kind::Unsupported, "it is too much work"};
    Result<Expected> expected = cpu::oracle().evaluate(node, inputs, {.carrier = DType::Float32, .values_only = true});
    if (expected) work += work_of(node, inputs, expected->values);
    return expected;
  }

  bool is_over() const { return work > limit_; }

  mutable double work = 0;

 private:
  double limit_;
};

std::string options_to_give(const Graph& graph, const std::vector<std::size_t>& generated) {
  std::vector<std::string> options;
  const auto add = [&](const std::string& option) {
    if (std::ranges::count(options, option) == 0) options.push_back(option);
  };
  for (const std::size_t i : generated) {
    const Edge& input = graph.edges[graph.inputs[i]];
    for (const Dimension& dimension : input.type.dimensions.value_or(std::vector<Dimension>(1))) {
      if (!dimension.is_open()) continue;
      for (const std::string& name : inputs::names_in(dimension.symbol))
        add(name.empty() ? "--shape " + shell_quote(input.name + "=AxBxC") : "--dim " + shell_quote(name + "=N"));
    }
    if (!is_real(input.type.dtype)) add("--range " + shell_quote(input.name + "=LO:HI"));
  }
  options.resize(std::min<std::size_t>(options.size(), 6));
  return options.empty() ? "give real inputs with --inputs"
                         : text("give {}, or real inputs with --inputs", join(options, ", "));
}

}  // namespace

std::optional<std::string> reference_rejection(const Graph& graph, const Values& inputs) {
  const Window window = whole_window(graph);
  Values constants;
  for (const ValueId edge : window.constants) constants.push_back(graph.edges[edge].constant);
  const Result<Outputs> outputs = execute(*cpu::make_executor(), window, inputs, constants);
  if (outputs || outputs.failure().kind == Failure::Kind::Unsupported) return std::nullopt;
  return outputs.failure().message;
}

InputSource::InputSource(const Graph& graph, const std::string& model, const InputRequest& request,
                         const std::vector<Binding>& dump)
    : graph_(graph), model_(model), generator_(graph, inputs::Settings(graph, request), request.seed, right_outputs) {
  const auto holds = [&](ValueId input) { return dump.front().entries.contains(input); };
  const bool dump_suffices = !dump.empty() && std::ranges::all_of(graph.inputs, holds);
  const std::string path = !request.path.empty() || dump_suffices ? request.path : inputs_beside(model, graph, request);
  if (!path.empty()) files_ = open_samples(path, graph);
  if (!dump.empty()) files_.resize(dump.size(), {.source = dump.front().source});
  for (std::size_t i = 0; i < dump.size(); ++i) {
    // Outputs stored with other inputs say nothing of the dump's.
    if (dump_suffices) files_[i] = {.source = dump[i].source};
    for (const ValueId input : graph.inputs) {
      if (dump[i].entries.contains(input)) files_[i].entries[input] = dump[i].entries.at(input);
      // A dump means nothing beside inputs other than its own.
      require(files_[i].entries.contains(input) || graph.edges[input].type.optional,
              "{}: the dump lacks input '{}'; save it there too, or give --inputs. The model wants {}", dump[i].source,
              graph.edges[input].name, wanted_inputs(graph));
    }
  }
  // Stored inputs would not have the sizes that were asked for.
  if (request.path.empty() && dump.empty() && !request.many_models && !request.dims.empty()) files_.clear();
  require(dump.empty() || (request.shapes.empty() && request.ranges.empty()),
          "a dump brings its own inputs, so --shape and --range do not apply");
  if (!files_.empty() && !request.many_models && !request.dims.empty()) {
    // This throws if a stored input contradicts --dim.
    const Sample first = read(0);
    generator_.shapes({first.inputs, first.summaries}, sizes_);
  }
  count_ = request.samples.value_or(std::max(1, static_cast<int>(files_.size())));
  require(dump.empty() || count_ <= dump.size(), "--samples {}: the dump holds only {}", count_, dump.size());
  if (files_.empty()) keep_affordable();
}

InputSource::InputSource(const Graph& graph, std::string name, const InputRequest& request, const Values* given)
    : graph_(graph),
      model_(std::move(name)),
      generator_(graph, inputs::Settings(graph, request), request.seed, right_outputs) {
  if (given != nullptr) given_ = *given;
  if (is_generated()) keep_affordable();
}

/// Work is measured at the smallest sizes, and taken to grow as the largest input does.
void InputSource::keep_affordable() try {
  const Sample open = read(0);
  const auto with = [&](std::pair<std::int64_t, std::int64_t> smaller) {
    inputs::Sizes sizes = sizes_;
    std::tie(sizes.batch, sizes.length) = smaller;
    return sizes;
  };
  const auto shapes_at = [&](const inputs::Sizes& sizes) {
    return generator_.shapes({open.inputs, open.summaries}, sizes);
  };
  const inputs::Sizes smallest = with(*std::rbegin(kSmallerSizes));
  const std::vector<Shape> least = shapes_at(smallest);
  if (least == shapes_at(with({smallest.batch, sizes_.length}))) return;
  double weights = 0;
  for (const Edge& edge : graph_.edges)
    weights += edge.constant.is_tensor() ? static_cast<double>(edge.constant.tensor().size()) : 0;
  // At the smallest sizes.
  const auto most_work_for = [&](const inputs::Sizes& sizes) {
    double growth = 1;
    for (std::size_t i = 0; const Shape& shape : shapes_at(sizes))
      growth = std::max(growth, static_cast<double>(element_count(shape)) /
                                    std::max(1.0, static_cast<double>(element_count(least[i++]))));
    return std::max(kAffordableWork, kWorkPerWeight * weights) / growth;
  };
  const Counter counter(most_work_for(with(std::rbegin(kSmallerSizes)[1])));
  Reference reference(graph_, counter);
  reference.pin(graph_.inputs, generator_.complete({open.inputs, open.summaries}, smallest, 0).values);
  try {
    reference.get(graph_.outputs);
  } catch (const Unsupported&) {
    if (!counter.is_over()) throw;
  }
  for (const auto& smaller : kSmallerSizes) {
    if (counter.work > most_work_for(sizes_)) sizes_ = with(smaller);
  }
} catch (const std::runtime_error&) {
  // The model takes no such sizes, or the reference cannot run it. The check itself will say so, if it matters.
  return;
}

Sample InputSource::read(int number) const {
  Sample sample{.inputs = Values(graph_.inputs.size()), .summaries = std::vector<InputSummary>(graph_.inputs.size())};
  if (given_) {
    sample.inputs = *given_;
    for (std::size_t i = 0; i < given_->size(); ++i)
      sample.summaries[i] = {graph_.edges[graph_.inputs[i]].name, describe(sample.inputs[i]), "given"};
  }
  if (number >= files_.size()) {
    if (!files_.empty())
      sample.notes.push_back(
          text("the files hold {}; the others were generated", counted(std::ssize(files_), "sample")));
    return sample;
  }
  const Binding& files = files_[number];
  sample.stored = files;
  std::vector<std::string> missing;
  bool replaced = false;
  for (std::size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Edge& input = graph_.edges[graph_.inputs[i]];
    const auto found = files.entries.find(graph_.inputs[i]);
    sample.stored.entries.erase(graph_.inputs[i]);
    if (generator_.settings().mentions(graph_.inputs[i])) {
      replaced = true;
    } else if (found != files.entries.end()) {
      sample.inputs[i] = load_input(graph_, input, found->second, sample.notes);
      sample.summaries[i] = {input.name, describe(sample.inputs[i]), found->second.file};
    } else if (input.type.optional) {
      sample.inputs[i] = Value::none();
      sample.summaries[i] = {input.name, describe(sample.inputs[i]), "left out"};
    } else {
      missing.push_back(input.name);
    }
  }
  if (!missing.empty()) {
    fail("{}: has no input {}{}; the model wants {}", files.source, first_few(missing),
         files.unknown.empty() ? "" : text(" (it has {})", first_few(files.unknown)), wanted_inputs(graph_));
  }
  sample.stored.unknown.clear();
  if (!files.unknown.empty())
    sample.warnings.push_back(text("{}: the model has no tensor {}", files.source, first_few(files.unknown)));
  if (replaced && !sample.stored.entries.empty()) {
    sample.notes.emplace_back("the stored outputs were left out, since --shape or --range replaced an input");
    sample.stored.entries.clear();
  }
  return sample;
}

Sample InputSource::sample(int number) const {
  Sample sample = read(number);
  auto [values, summaries] = generator_.complete({sample.inputs, sample.summaries}, sizes_, number);
  sample.inputs = std::move(values);
  sample.summaries = std::move(summaries);
  return sample;
}

std::vector<Values> InputSource::earlier(int number, const Sample& sample) const {
  std::vector<Values> runs;
  if (given_ || number < std::ssize(files_)) {
    for (int before = 0; before < number; before = std::max(before + 1, number - kRecentSamples))
      runs.push_back(this->sample(before).inputs);
    return runs;
  }
  // Past the samples, and of the other parity, so that flags differ.
  const int other = number + 2 * count_ + 1;
  const inputs::InputSet open{Values(graph_.inputs.size()), sample.summaries};
  const inputs::Sizes smaller = inputs::opposite_of(sizes_).sizes[1];
  if (generator_.shapes(open, smaller) != generator_.shapes(open, sizes_))
    runs.push_back(generator_.complete(open, smaller, other + 2).values);
  runs.insert(runs.end(), 2, generator_.complete(open, sizes_, other).values);
  return runs;
}

std::optional<Sample> InputSource::variant(const inputs::Variant& variant, std::size_t choice) const {
  std::optional<inputs::InputSet> set;
  if (variant.sizes.empty()) {
    const Sample first = sample(0);
    set = generator_.restyle({first.inputs, first.summaries}, variant.style);
  } else if (is_generated()) {
    const Sample open = read(0);
    set = generator_.complete({open.inputs, open.summaries}, variant.sizes[choice], 2 * count_ + 1);
    if (variant.round) set = generator_.at_thresholds(std::move(*set), *variant.round);
  }
  return set ? std::optional(Sample{std::move(set->values), std::move(set->summaries)}) : std::nullopt;
}

void InputSource::recover(int number, const std::string& cause) {
  const Sample stored = read(number);
  const inputs::InputSet given{stored.inputs, stored.summaries};
  std::vector<std::size_t> generated;
  for (std::size_t i = 0; i < given.values.size(); ++i) {
    if (!given.values[i]) generated.push_back(i);
  }
  require(!generated.empty(), "{}: {}", model_, cause);

  std::set<std::vector<Shape>> tried{generator_.shapes(given, sizes_)};
  for (const inputs::Sizes& sizes :
       std::exchange(searched_, true) ? std::vector<inputs::Sizes>() : inputs::sizes_to_try(sizes_)) {
    try {
      if (!tried.insert(generator_.shapes(given, sizes)).second) continue;
      if (reference_rejection(graph_, generator_.complete(given, sizes, number).values)) continue;
    } catch (const OutOfMemory&) {
      continue;
    }
    sizes_ = sizes;
    return;
  }
  std::vector<std::string> made;
  for (const InputSummary& input : sample(number).summaries) made.push_back(input.name + " " + input.type);
  made.resize(std::min<std::size_t>(made.size(), 6));
  fail("{}: {}. The inputs were generated ({}). If the model is sound, {}.", model_, cause, join(made, ", "),
       options_to_give(graph_, generated));
}

}  // namespace nodediff
