#include "engine/check/export_inputs.h"

#include <algorithm>
#include <cmath>

#include "engine/evaluate/replay.h"
#include "engine/generate/settings.h"
#include "engine/ir/elements.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

/// The cost of a choice that nothing makes up for.
constexpr int kNever = 1 << 20;
/// Each costs a run of the reference.
constexpr std::size_t kMostReorderings = 16;
/// One order is clearly better than another that leaves the outputs so many times further off.
constexpr double kClearly = 2;

class Arguments {
 public:
  Arguments(const Graph& graph, const ProgramTrace::Run& run) : graph_(graph), run_(run) {
    for (const ProgramTrace::Argument& argument : run.arguments) values_.push_back(run.tensors[argument.call].load());
  }

  /// What it costs to feed an input with an argument.
  int misfit(std::size_t input, std::size_t position) const {
    const Type& type = graph_.edges[graph_.inputs[input]].type;
    const Tensor& tensor = values_[position].tensor();
    if (type.dimensions && std::ssize(*type.dimensions) != tensor.rank()) return kNever;
    if (is_real(tensor.dtype()) && !is_real(type.dtype)) return kNever;
    return (is_real(tensor.dtype()) != is_real(type.dtype) ? 8 : 0) + (inputs::suits(tensor.shape(), type) ? 0 : 4) +
           (tensor.dtype() == type.dtype ? 0 : 2) + (is_read(run_.arguments[position].call) ? 0 : 1);
  }

  /// Feeds the inputs that are still at -1 with the other arguments, in order. Nothing if they do not suffice.
  std::optional<ArgumentOrder> completed(ArgumentOrder chosen) const {
    std::vector<std::size_t> open;
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (chosen[i] < 0) open.push_back(i);
    }
    // The least cost of feeding the open inputs from i on with the arguments from j on.
    std::vector costs(open.size() + 1, std::vector<int>(values_.size() + 1, kNever));
    std::ranges::fill(costs.back(), 0);
    const auto taking = [&](std::size_t i, std::size_t j) {
      return std::ranges::count(chosen, j) > 0 ? kNever : misfit(open[i], j) + costs[i + 1][j + 1];
    };
    for (std::size_t i = open.size(); i-- > 0;) {
      for (std::size_t j = values_.size(); j-- > 0;) costs[i][j] = std::min(costs[i][j + 1], taking(i, j));
    }
    if (costs[0][0] >= kNever) return std::nullopt;
    for (std::size_t i = 0, j = 0; i < open.size(); ++j) {
      if (taking(i, j) == costs[i][j]) chosen[open[i++]] = static_cast<int>(j);
    }
    return chosen;
  }

  bool suit(const ArgumentOrder& feeds) const {
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      const Tensor& tensor = values_[feeds[i]].tensor();
      const Type& type = graph_.edges[graph_.inputs[i]].type;
      if (is_real(tensor.dtype()) != is_real(type.dtype) || !inputs::suits(tensor.shape(), type)) return false;
    }
    return true;
  }

  /// How far the graph's outputs lie from the nearest of the run's results, summed.
  double distance(const Oracle& oracle, const ArgumentOrder& feeds) const {
    if (!suit(feeds)) return HUGE_VAL;
    Values fed;
    for (std::size_t i = 0; i < feeds.size(); ++i) {
      const DType dtype = graph_.edges[graph_.inputs[i]].type.dtype;
      fed.push_back(convert(values_[feeds[i]].tensor(), dtype));
    }
    Replay replay(graph_, oracle, fed);
    double total = 0;
    for (const ValueId output : graph_.outputs) {
      // No two tensors of one shape are further apart than 2.
      double nearest = 4;
      for (const int result : run_.results)
        nearest = std::min(nearest, separation(replay.value(output), run_.tensors[result].load()));
      total += nearest;
    }
    return total;
  }

  std::string described() const {
    std::vector<std::string> given;
    for (std::size_t i = 0; i < values_.size(); ++i)
      given.push_back(text("{} {}", run_.arguments[i].name, describe(values_[i])));
    return given.empty() ? "no tensors" : join(given, ", ");
  }

 private:
  bool is_read(int call) const {
    return std::ranges::count(run_.results, call) > 0 ||
           std::ranges::any_of(run_.tensors,
                               [&](const Observation& each) { return std::ranges::count(each.reads, call) > 0; });
  }

  const Graph& graph_;
  const ProgramTrace::Run& run_;
  Values values_;
};

/// The argument that has an input's name, or -1.
int namesake(const Graph& graph, const ProgramTrace::Run& run, std::size_t input) {
  const auto named =
      std::ranges::find(run.arguments, graph.edges[graph.inputs[input]].name, &ProgramTrace::Argument::name);
  return named != run.arguments.end() ? static_cast<int>(named - run.arguments.begin()) : -1;
}

}  // namespace

ArgumentOrder arguments_for(const Graph& graph, const ProgramTrace::Run& run) {
  const Arguments arguments(graph, run);
  ArgumentOrder named;
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const int position = namesake(graph, run, i);
    named.push_back(position >= 0 && arguments.misfit(i, position) < kNever ? position : -1);
  }
  std::optional<ArgumentOrder> feeds = arguments.completed(std::move(named));
  // One name on the wrong input may have taken the only argument that suits another.
  if (!feeds) feeds = arguments.completed(ArgumentOrder(graph.inputs.size(), -1));
  require(feeds.has_value(), "the export takes {}, which cannot be fed from the module's arguments ({})",
          wanted_inputs(graph), arguments.described());
  return *feeds;
}

std::optional<Reordering> better_feeds(const Graph& graph, const Oracle& oracle, const ProgramTrace::Run& run,
                                       const ArgumentOrder& feeds) {
  const Arguments arguments(graph, run);
  std::vector<Reordering> others;
  const auto consider = [&](Reordering other) {
    if (other.feeds != feeds && others.size() < kMostReorderings && arguments.suit(other.feeds) &&
        std::ranges::count(others, other.feeds, &Reordering::feeds) == 0)
      others.push_back(std::move(other));
  };
  if (const auto ordered = arguments.completed(ArgumentOrder(feeds.size(), -1))) consider({*ordered, true});
  for (std::size_t apart = 1; apart < feeds.size(); ++apart) {
    for (std::size_t i = 0; i + apart < feeds.size(); ++i) {
      ArgumentOrder swapped = feeds;
      std::swap(swapped[i], swapped[i + apart]);
      consider({std::move(swapped)});
    }
  }
  std::optional<Reordering> best;
  double least = others.empty() ? 0 : arguments.distance(oracle, feeds);
  for (const Reordering& other : others) {
    const double distance = arguments.distance(oracle, other.feeds);
    if (distance * kClearly >= least) continue;
    least = distance;
    best = other;
  }
  return best;
}

std::vector<std::string> swapped_inputs(const Graph& graph, const ProgramTrace::Run& run, const ArgumentOrder& usual,
                                        const ArgumentOrder& feeds) {
  std::vector<std::string> swapped;
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const std::string& fed = run.arguments[feeds[i]].name;
    const int named = namesake(graph, run, i);
    const bool misnamed = named >= 0 && named != feeds[i] && std::ranges::count(feeds, named) > 0;
    if (misnamed || feeds[i] != usual[i])
      swapped.push_back(text("'{}' stands for the argument {}", graph.edges[graph.inputs[i]].name, fed));
  }
  return swapped;
}

}  // namespace nodediff
