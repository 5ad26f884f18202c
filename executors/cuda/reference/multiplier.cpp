#include "executors/cuda/reference/multiplier.h"

#include <algorithm>
#include <climits>

#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff::cuda {
namespace {

using cpu::Pass;
using Table = std::span<const Index>;

/// Resident factors may fill a third of the device. Candidates need the rest.
constexpr std::size_t kResidentShare = 3;
/// Three panels of float64 take about a hundredth of it. Beyond the cap, BLAS gets no faster.
constexpr std::size_t kBytesPerPanelElement = 2048;
constexpr Index kLeastPanel = Index{1} << 12;
constexpr Index kLargestPanel = Index{1} << 25;

/// Matrices and lines of a factor.
struct Range {
  Index first;
  Index count;
};

template <class T>
Tensor upload_all(const Runtime& runtime, DType dtype, std::span<const T> values) {
  return runtime.upload(Tensor::borrow(dtype, {std::ssize(values)}, values.data()));
}

/// One factor of one pass, on the device.
class Operand {
 public:
  Operand(const Runtime& runtime, const cpu::Factor& factor, Table depth, Tensor data, Pass::Kind kind)
      : runtime_(runtime),
        data_(std::move(data)),
        batch_(upload_all<Index>(runtime, DType::Int64, factor.batch)),
        lines_(upload_all<Index>(runtime, DType::Int64, factor.lines)),
        depth_(upload_all(runtime, DType::Int64, depth)),
        kind_(kind),
        lines_inside_(factor.lines.size() > 1 && factor.lines[1] - factor.lines[0] == 1) {}

  /// Fills the panel, and gives it as column-major matrices of depth by lines.
  BlasGemm::Matrix widen(const Range& batch, const Range& lines, const Tensor& panel) const {
    const Index depth = depth_.size();
    const Index* line_offsets = lines_.span<const Index>().data() + lines.first;
    const Index* depth_offsets = depth_.span<const Index>().data();
    const Index inner = lines_inside_ ? lines.count : depth;
    runtime_.launch(batch.count * lines.count * depth,
                    reference::WidenPanel{
                        .factor = ref_of(data_),
                        .batch = batch_.span<const Index>().data() + batch.first,
                        .outer = lines_inside_ ? depth_offsets : line_offsets,
                        .inner = lines_inside_ ? line_offsets : depth_offsets,
                        .outer_count = static_cast<std::uint32_t>(lines_inside_ ? depth : lines.count),
                        .inner_count = static_cast<std::uint32_t>(inner),
                        .panel = ref_of(panel),
                        .least_square = kind_ == Pass::Kind::Squares ? cpu::kLeastSquare : 0,
                    });
    return {panel.bytes(), panel.dtype(), lines_inside_, static_cast<int>(inner), lines.count * depth};
  }

 private:
  const Runtime& runtime_;
  Tensor data_;
  Tensor batch_;
  Tensor lines_;
  Tensor depth_;
  Pass::Kind kind_;
  /// Neighbouring threads read neighbouring elements, so a panel is laid out as the factor is.
  bool lines_inside_;
};

/// How much of a product one BLAS call takes.
struct BlockSize {
  Index matrices;
  Index rows;
  Index columns;
};

/// The largest whose two panels and sums each have at most `most` elements, or one line.
BlockSize block_size(const cpu::Product& product, Index depth, Index most) {
  const auto fitting = [&](const cpu::Offsets& all, Index each) {
    return std::clamp<Index>(most / each, 1, std::ssize(all));
  };
  const Index rows = fitting(product.left.lines, depth);
  const Index columns = fitting(product.right.lines, std::max(depth, rows));
  return {fitting(product.left.batch, std::max({rows * depth, columns * depth, rows * columns})), rows, columns};
}

template <class Visit>
void for_ranges(const cpu::Offsets& all, Index most, const Visit& visit) {
  for (Index first = 0; first < std::ssize(all); first += most)
    visit(Range{first, std::min(most, std::ssize(all) - first)});
}

void run_pass(const Runtime& runtime, const cpu::Product& product, const Pass& pass, const Tensor& left_data,
              const Tensor& right_data) {
  const Operand left(runtime, product.left, pass.left_depth, left_data, pass.kind);
  const Operand right(runtime, product.right, pass.right_depth, right_data, pass.kind);
  const bool squares = pass.kind == Pass::Kind::Squares;
  const Tensor bias =
      squares || product.bias.empty() ? Tensor() : upload_all<double>(runtime, DType::Float64, product.bias);
  const auto depth = std::ssize(pass.left_depth);
  const auto affordable = static_cast<Index>(runtime.backend().memory() / kBytesPerPanelElement);
  const BlockSize size = block_size(product, depth, std::clamp(affordable, kLeastPanel, kLargestPanel));
  const DType wide = pass.kind == Pass::Kind::Double ? DType::Float64 : DType::Float32;
  const Tensor left_panel = runtime.allocate(wide, {size.matrices, size.rows, depth});
  const Tensor right_panel = runtime.allocate(wide, {size.matrices, size.columns, depth});
  const Tensor sums = runtime.allocate(wide, {size.matrices, size.rows, size.columns});
  const Tensor result = runtime.allocate(pass.result.dtype(), pass.result.shape());

  for_ranges(product.left.batch, size.matrices, [&](const Range& batch) {
    for_ranges(product.left.lines, size.rows, [&](const Range& rows) {
      const BlasGemm::Matrix left_matrices = left.widen(batch, rows, left_panel);
      for_ranges(product.right.lines, size.columns, [&](const Range& columns) {
        // Row-major sums are column-major with the right factor first.
        BlasGemm::Matrix right_matrices = right.widen(batch, columns, right_panel);
        right_matrices.transposed = !right_matrices.transposed;
        runtime.backend().gemm({
            .m = static_cast<int>(columns.count),
            .n = static_cast<int>(rows.count),
            .k = static_cast<int>(depth),
            .a = right_matrices,
            .b = left_matrices,
            .c = {sums.bytes(), wide, false, static_cast<int>(columns.count), rows.count * columns.count},
            .batch = static_cast<int>(batch.count),
        });
        runtime.launch(batch.count * rows.count * columns.count,
                       reference::PlaceSums{
                           .sums = ref_of(sums),
                           .rows = static_cast<std::uint32_t>(rows.count),
                           .columns = static_cast<std::uint32_t>(columns.count),
                           .alpha = squares ? product.alpha * product.alpha : product.alpha,
                           .bias = bias.span<const double>().data(),
                           .bias_matrix = product.bias_batch,
                           .bias_row = product.bias_row,
                           .bias_column = product.bias_column,
                           .result = ref_of(result),
                           .layout = {batch.first, rows.first, columns.first, std::ssize(product.left.batch),
                                      std::ssize(product.left.lines), static_cast<std::uint32_t>(product.run)},
                       });
      });
    });
  });
  runtime.backend().download({pass.result.bytes(), pass.result.byte_size()}, result.bytes());
}

}  // namespace

std::string DeviceMultiplier::name() const {
  return text("{} ({})", runtime_->backend().name(), runtime_->backend().version());
}

Tensor DeviceMultiplier::resident(const Tensor& data) const {
  std::erase_if(residents_, [](const auto& entry) { return entry.second.original.expired(); });
  const std::pair key(data.bytes(), data.byte_size());
  if (const auto found = residents_.find(key); found != residents_.end() && found->second.copy.dtype() == data.dtype())
    return found->second.copy;
  Tensor copy = runtime_->upload(data);
  std::size_t held = data.byte_size();
  for (const auto& [place, kept] : residents_) held += kept.copy.byte_size();
  // Each pass over a model reads its weights in the same order, so the oldest are the best to keep.
  if (held <= runtime_->backend().memory() / kResidentShare) residents_[key] = {data.storage(), copy};
  return copy;
}

bool DeviceMultiplier::multiply(const cpu::Product& product, std::span<const Pass> passes) const {
  const auto can_store = [](const Pass& pass) { return bits_of(pass.result.dtype()) >= 16; };
  if (std::max(product.left.depth.size(), product.right.lines.size()) > INT_MAX ||
      !std::ranges::all_of(passes, can_store))
    return false;
  const auto trouble = [&](const Error& error) {
    return MachineTrouble(
        text("the reference's device, {}, failed: {}; use --reference-device cpu", name(), error.what()));
  };
  const std::scoped_lock lock(mutex_);
  try {
    const Tensor left = resident(product.left.data);
    const Tensor right = resident(product.right.data);
    for (const Pass& pass : passes) run_pass(*runtime_, product, pass, left, right);
    return true;
  } catch (const Unsupported&) {
    residents_.clear();
    return false;
  } catch (const MachineTrouble&) {
    throw;
  } catch (const DeviceFault& fault) {
    // A candidate in this process may have caused it.
    runtime_->report_fault(fault.what());
    throw trouble(fault);
  } catch (const Error& error) {
    throw trouble(error);
  }
}

void nodediff_make_cuda_host_multiplier(const Options& /*options*/, std::unique_ptr<Multiplier>& multiplier) {
  multiplier = std::make_unique<DeviceMultiplier>(std::make_shared<Runtime>(make_host_backend()));
}

}  // namespace nodediff::cuda
