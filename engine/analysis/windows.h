#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/analysis/structure.h"

// Which nodes run together, and how they are cut out of the graph.

namespace nodediff {

/// Twice the deepest fusion that optimisers make, attention with its mask and scale, so that half a band holds one.
inline constexpr int kBandDepth = 24;

/// A window with more nodes costs about as much as the model, and its rounding hides about as much.
inline constexpr std::size_t kLargeWindow = 16 * std::size_t{kBandDepth};

/// Sorted nodes.
using Members = std::vector<NodeId>;

/// A window, and for a converted copy the window that stands for it.
struct Subgraph {
  Window window;
  std::optional<Window> copy;
  /// The copy's window passes through paired tensors.
  bool joined = false;
};

/// Makes constants of those inputs for which this holds.
void fix_inputs(Window& window, const std::function<bool(ValueId)>& is_fixed);

/// Two sets of bands by depth, so that any group that spans 13 depths or fewer lies within one band.
std::vector<Members> bands(const Structure& structure);
/// What hangs together once the graph is cut behind each step; nothing if it has none.
std::vector<Members> pieces_between_discretisers(const Structure& structure,
                                                 const std::function<bool(NodeId)>& is_discretiser);
/// Those of a piece's nodes that may share a band with a discretiser.
Members near_discretisers(const Structure& structure, const Members& piece,
                          const std::function<bool(NodeId)>& is_discretiser);
/// The pieces in runs of three, by their distance from the outputs. Over many more steps, rounding hides too much.
std::vector<Members> neighbouring_pieces(const Structure& structure, const std::vector<Members>& pieces);
/// Runs of two blocks, such as attention and its feed-forward, where they are too deep for a band to hold. A block
/// lies between two necks: depths that fewer tensors cross than any nearby.
std::vector<Members> layers(const Structure& structure);
/// Every node that is not merely a constant input of another.
Members all_members(const Structure& structure);

/// By edge, whether windows and their shadows will ask for its value.
std::vector<bool> edges_wanted(const Structure& structure, bool with_bands);
/// The edges at which a band begins or ends.
std::vector<bool> edges_between_bands(const Structure& structure);

/// Whether each Quantize and its Dequantizes stay together, and with the products that read them, as optimisers look
/// for them.
enum class Quantisers { Together, Apart };

/// The window of the members that are not bypassed, with the unbypassed constant-only nodes that feed them.
Window cut_window(const Structure& structure, const Members& members, const std::vector<char>& bypassed,
                  Quantisers quantisers);

}  // namespace nodediff
