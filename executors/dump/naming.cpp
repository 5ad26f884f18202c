#include "executors/dump/naming.h"

#include <algorithm>
#include <set>

namespace nodediff::dump {
namespace {

/// Two tensors under each other's names are a fault of the runtime. It takes more to discredit all names.
constexpr int kFewestMisnamed = 3;

using Pairs = std::map<ValueId, Similarity>;

class Assignment {
 public:
  Assignment(const Graph& graph, const Observations& files, const PairingPriors& priors, const Matches& matches)
      : graph_(graph), files_(files), priors_(priors), matches_(matches) {}

  Pairs run(const std::vector<Layout>& input_layouts) const {
    Pairs pairs;
    std::set<int> taken;
    for (const auto& [edge, file] : priors_.inputs) taken.insert(file);
    const bool misnamed = names_are_wrong();
    for (const auto& [edge, file] : priors_.hints) {
      const auto match = matches_.pairs.find(edge);
      const bool confirmed = match != matches_.pairs.end() && match->second.observation == file;
      const bool displaced = !confirmed && (match != matches_.pairs.end() || matches_.placed[file] != 0);
      if (misnamed && displaced && !is_output(edge)) continue;
      pairs[edge] = confirmed ? match->second : Similarity{file};
      taken.insert(file);
    }
    const Pairs named = pairs;
    for (const auto& [file, edges] : claims()) {
      std::vector<ValueId> free;
      std::ranges::copy_if(edges, std::back_inserter(free), [&](ValueId edge) { return !named.contains(edge); });
      if (taken.contains(file) || free.empty()) continue;
      const ValueId edge = likeliest(file, free);
      pairs[edge] = matches_.pairs.at(edge);
    }
    drop_lone_layouts(pairs, named, input_layouts);
    return pairs;
  }

 private:
  bool is_output(ValueId edge) const { return std::ranges::count(graph_.outputs, edge) > 0; }
  bool is_moved(ValueId edge) const { return graph_.nodes[graph_.edges[edge].producer].op.traits().moves; }

  /// By file, the edges that it was paired with, in the order of their nodes.
  std::map<int, std::vector<ValueId>> claims() const {
    std::map<int, std::vector<ValueId>> claims;
    for (const auto& [edge, like] : matches_.pairs) claims[like.observation].push_back(edge);
    for (auto& [file, edges] : claims)
      std::ranges::stable_sort(edges, {}, [&](ValueId edge) { return graph_.edges[edge].producer; });
    return claims;
  }

  /// Whether more named files hold the right values of another node than of their own.
  bool names_are_wrong() const {
    std::map<int, std::vector<ValueId>> all = claims();
    int right = 0;
    int wrong = 0;
    for (const auto& [named, file] : priors_.hints) {
      if (!files_[file].distinctive) continue;
      std::vector<ValueId>& holds = all[file];
      std::erase_if(holds, [&](ValueId edge) { return matches_.pairs.at(edge).separation > priors_.tolerance; });
      if (std::ranges::count(holds, named) > 0) {
        ++right;
      } else if (!holds.empty() && !is_output(named)) {
        ++wrong;
      }
    }
    return wrong >= kFewestMisnamed && wrong > right;
  }

  /// A file is rather a tensor's right values than its wrong ones, and rather has its shape than another. Of equals it
  /// is the first, or else an output, unless a spare file could be that output's wrong value.
  ValueId likeliest(int file, const std::vector<ValueId>& edges) const {
    const auto has_spare = [&] {
      for (int other = 0; other < files_.size(); ++other) {
        if (matches_.placed[other] == 0 && element_count(files_[other].shape) == element_count(files_[file].shape))
          return true;
      }
      return false;
    };
    const bool spare =
        edges.size() > 1 && std::ranges::any_of(edges, [&](ValueId edge) { return is_output(edge); }) && has_spare();
    return std::ranges::min(edges, {}, [&](ValueId edge) {
      const Similarity& like = matches_.pairs.at(edge);
      return std::tuple(like.separation > priors_.tolerance, like.layout.has_value(), is_output(edge) == spare);
    });
  }

  /// To move elements to other places, or give them another shape, is just how a Transpose or a Reshape goes wrong. So
  /// its file has another layout only if some tensor that was computed has too. The same goes for any file that has
  /// its tensor's shape.
  void drop_lone_layouts(Pairs& pairs, const Pairs& named, const std::vector<Layout>& input_layouts) const {
    // How often each order of axes occurs.
    std::map<std::vector<int>, int> orders;
    for (const Layout& layout : input_layouts) ++orders[layout.order];
    for (const auto& [edge, like] : pairs) {
      if (like.layout && !is_moved(edge)) ++orders[like.layout->order];
    }
    const bool transposes =
        std::ranges::any_of(orders, [](const auto& order) { return !std::ranges::is_sorted(order.first); });
    for (auto& [edge, like] : pairs) {
      if (!like.layout || (!named.contains(edge) && !is_output(edge))) continue;
      const Layout& layout = *like.layout;
      const Shape& stored = files_[like.observation].shape;
      const int others = orders.contains(layout.order) ? orders.at(layout.order) - (is_moved(edge) ? 0 : 1) : 0;
      const bool is_flat = stored.size() == 1 && !named.contains(edge);
      const bool usual = layout.is_transposed() ? transposes : !orders.empty() || is_flat;
      if (stored == layout.shape ? others == 0 : is_moved(edge) && !usual) like.layout.reset();
    }
  }

  const Graph& graph_;
  const Observations& files_;
  const PairingPriors& priors_;
  const Matches& matches_;
};

}  // namespace

std::map<ValueId, Similarity> assign_files(const Graph& graph, const Observations& files, const PairingPriors& priors,
                                           const Matches& matches, const std::vector<Layout>& input_layouts) {
  return Assignment(graph, files, priors, matches).run(input_layouts);
}

}  // namespace nodediff::dump
