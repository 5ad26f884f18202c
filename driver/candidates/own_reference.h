#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/evaluate/oracle.h"

namespace nodediff {

/// The word, if --reference-device takes it. Otherwise throws an Error that names `what`.
std::string parse_reference_device(const std::string& word, const std::string& what);

/// The float64 reference, with its products on the device that --reference-device names.
class OwnReference final : public Oracle {
 public:
  /// Throws Unsupported if the device cannot be used. "auto" opens none before a product is worth it.
  explicit OwnReference(const std::string& device);
  explicit OwnReference(std::unique_ptr<Multiplier> multiplier);
  ~OwnReference() override;

  /// Tells "auto" of a model: in a large one, smaller products repay the start of a GPU. Call it before `evaluate`.
  void expect(const Graph& graph);
  /// Throws MachineTrouble if the device fails or gives a wrong result.
  Result<Expected> evaluate(const Node& node, std::span<const Value> inputs, const Rounding& rounding) const override;
  /// For the report: the device that it has multiplied on, if there is one.
  std::vector<std::string> notes() const;

 private:
  class Chosen;

  std::unique_ptr<Chosen> chosen_;
};

}  // namespace nodediff
