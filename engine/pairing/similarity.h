#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "engine/pairing/neighbours.h"
#include "nodediff/value.h"

// Whether two tensors hold the same elements, and in what order.

namespace nodediff {

/// How a tensor of a graph was stored.
struct Layout {
  /// The graph's shape.
  Shape shape;
  /// The same without its ones, and with the channels in blocks if they were stored so.
  Shape extents;
  /// Those axes as they were stored, outermost first.
  std::vector<int> order;

  bool is_transposed() const;
  /// The stored elements in the graph's order and shape.
  Tensor restore(const Tensor& stored) const;
  auto operator<=>(const Layout&) const = default;
};

/// The ways in which a tensor may have been stored under another shape of as many elements. The first is a mere
/// reshape.
std::vector<Layout> layouts_between(const Shape& shape, const Shape& stored);

/// The RMS of the difference over that of the larger elements, from 0 to 2. Masks and infinities that agree do not
/// count. Infinite unless both are numeric tensors of one shape.
double separation(const Value& a, const Value& b);

/// A tensor that was computed elsewhere, and goes by its position in a list.
struct Observation {
  /// May be empty, or give no tensor.
  std::function<Value()> load;
  /// The earlier observations that it was computed from, if that is known.
  std::vector<int> reads;
};

/// How like an observation is to a tensor, as far as a few of their elements tell.
struct Similarity {
  int observation = -1;
  /// Nothing if it is taken in its own shape.
  std::optional<Layout> layout;
  double separation = 2;
  /// No more than that, and less where one is a multiple of the other.
  double dissimilarity = 2;
};

enum class Layouts { Same, Any };

/// Observations, by a sketch of each. They are loaded once to make it, and are not held.
class Observations {
 public:
  Observations(std::vector<Observation> observations, Layouts layouts);

  struct Sketch {
    /// Undefined if it is no numeric tensor with elements.
    DType dtype = DType::Undefined;
    Shape shape;
    std::vector<double> elements;
    /// It holds values that another tensor would hardly have by chance.
    bool distinctive = false;
    std::vector<int> readers;
  };

  int size() const { return static_cast<int>(sketches_.size()); }
  const Sketch& operator[](int observation) const { return sketches_[observation]; }
  const std::vector<int>& reads(int observation) const { return observations_[observation].reads; }
  /// Whether it is known what was computed from what.
  bool has_flow() const { return has_flow_; }

  /// More than a layer's worth of tensors, and few enough that comparing them costs about as much as a small node.
  static constexpr std::size_t kMany = 128;

  /// Whether the observation has the shape of the value, or could be given it.
  bool has_size(int observation, const Value& value) const;
  /// Those that do, each in its best layout, the nearest first. Of one shape it compares about `most`, the likeliest.
  std::vector<Similarity> compare(const Value& value, std::size_t most = kMany) const;
  std::optional<Similarity> compare_with(const Value& value, int observation) const;
  /// In the graph's layout, and in `dtype` unless that is undefined or would change its meaning.
  Value load(const Similarity& similarity, DType dtype = DType::Undefined) const;

 private:
  /// The observations of one shape.
  struct Bucket {
    std::vector<int> ids;
    Neighbours neighbours;
  };
  /// Which to compare with these elements.
  using Choice = std::function<std::vector<int>(std::span<const double> elements)>;
  std::vector<Similarity> compare_each(const Tensor& tensor, const Shape& stored, const Choice& choose) const;

  std::vector<Observation> observations_;
  Layouts layouts_;
  std::vector<Sketch> sketches_;
  /// By size, then shape.
  std::map<std::int64_t, std::map<Shape, Bucket>> buckets_;
  bool has_flow_ = false;
};

}  // namespace nodediff
