#pragma once

#include <functional>
#include <optional>

#include "importers/synthesis/sketch.h"

namespace nodediff::synthesis {

class Dice;
struct Recipe;

/// Every operator that can be generated, sorted: "Conv", or "com.microsoft::Gelu" outside the default domain.
Names known_operators();

/// Makes valid graphs, each from a seed alone.
class Generator {
 public:
  /// Whether to use the version of an operator that came with this opset, on this type.
  using Filter = std::function<bool(const std::string& op_type, int opset, DType dtype)>;

  /// Graphs hold only `op_types`, or any operator if that is empty. Throws Error for an unknown one. With `nodes`, each
  /// graph has at least so many; without, half are single nodes.
  Generator(const Oracle& oracle, Names op_types, int nodes);

  /// Nothing if the filter leaves too little.
  std::optional<Sketch> draw(std::uint64_t seed, const Filter& filter);
  /// One plain node of a kind that the filter is asked about.
  std::optional<Sketch> draw_node(std::uint64_t seed, const std::string& op_type, int opset, DType dtype) const;

 private:
  bool is_wanted(const std::string& op_type) const;
  std::optional<Sketch> draw_lone(Dice& dice, const Filter& filter) const;
  std::optional<Sketch> draw_several(Dice& dice, const Filter& filter, std::int64_t nodes, double pattern_share);
  std::int64_t places_in(const Recipe& pattern);

  const Oracle& oracle_;
  Names op_types_;
  bool is_restricted_;
  int nodes_;
  /// Each as often as its weight.
  std::vector<const Recipe*> patterns_;
  std::map<const Recipe*, std::int64_t> places_;
};

}  // namespace nodediff::synthesis
