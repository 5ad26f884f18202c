#include "driver/candidates/own_reference.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "driver/candidates/gpu_executors.h"
#include "engine/analysis/work.h"
#include "engine/ir/packed.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "executors/cpu/product/multiplier.h"

namespace nodediff {
namespace {

constexpr std::array<std::string_view, 4> kDevices{"auto", "cpu", "cuda", "cuda-host"};

// What "auto" goes by. It looks at sizes and never at the clock, so that the same command gives the same report.

/// Multiply-adds that take 16 cores about a tenth of the second in which CUDA starts. A check repeats each product
/// several times.
constexpr double kWorthAStart = 0x1p33;
/// A large model repays the start with its smaller products, down to these.
constexpr double kWorthACall = 0x1p28;
/// With fewer terms, a sum costs less than fetching it.
constexpr std::size_t kLeastDepth = 32;

}  // namespace

/// A device that was named takes every product. Otherwise a GPU, if there is one, takes those that are worth it.
class OwnReference::Chosen final : public Multiplier {
 public:
  explicit Chosen(std::unique_ptr<Multiplier> named) : automatic_(named == nullptr), device_(std::move(named)) {}

  void expect_large_model() { least_work_ = kWorthACall; }
  bool was_used() const { return used_; }
  std::string name() const override { return device_->name(); }

  bool multiply(const cpu::Product& product, std::span<const cpu::Pass> passes) const override {
    if (automatic_) {
      const std::size_t depth = product.left.depth.size();
      const double work = static_cast<double>(passes[0].result.size()) * static_cast<double>(depth);
      if (depth < kLeastDepth || work < least_work_) return false;
      std::call_once(sought_, [&] { device_ = find_gpu_multiplier(); });
    }
    if (device_ == nullptr || !device_->multiply(product, passes)) return false;
    used_ = true;
    return true;
  }

 private:
  bool automatic_;
  double least_work_ = kWorthAStart;
  mutable std::once_flag sought_;
  mutable std::unique_ptr<Multiplier> device_;
  mutable std::atomic<bool> used_ = false;
};

std::string parse_reference_device(const std::string& word, const std::string& what) {
  require(std::ranges::find(kDevices, word) != kDevices.end(), "{} must be auto, cpu, cuda or cuda-host, not '{}'",
          what, word);
  return word;
}

OwnReference::OwnReference(const std::string& device) {
  if (parse_reference_device(device, "the reference's device") == "cpu") return;
  try {
    chosen_ = std::make_unique<Chosen>(device == "auto" ? nullptr : make_multiplier(device));
  } catch (const Unsupported& error) {
    unsupported("--reference-device {}: {}", device, error.what());
  }
}

OwnReference::OwnReference(std::unique_ptr<Multiplier> multiplier)
    : chosen_(std::make_unique<Chosen>(std::move(multiplier))) {}

OwnReference::~OwnReference() = default;

void OwnReference::expect(const Graph& graph) {
  if (chosen_ && bytes_of_weights(graph) >= kLargeModel) chosen_->expect_large_model();
}

Result<Expected> OwnReference::evaluate(const Node& node, std::span<const Value> inputs,
                                        const Rounding& rounding) const {
  // A device keeps a weight for as long as the host does.
  if (chosen_ && chosen_->was_used() && node.op.traits().product) std::ranges::for_each(inputs, keep_aligned);
  Rounding on_device = rounding;
  on_device.multiplier = chosen_.get();
  return cpu::oracle().evaluate(node, inputs, on_device);
}

std::vector<std::string> OwnReference::notes() const {
  if (!chosen_ || !chosen_->was_used()) return {};
  return {text("the reference multiplied on {}", chosen_->name())};
}

}  // namespace nodediff
