#include <algorithm>
#include <map>

#include "engine/ir/ops/linear.h"
#include "engine/support/text.h"
#include "executors/cuda/executor.h"
#include "executors/cuda/ops/arguments.h"
#include "executors/cudnn/graph.h"
#include "executors/cudnn/layers.h"

namespace nodediff::cudnn {
namespace {

using cuda::Call;
using cuda::Index;

std::string library_version() {
  const std::size_t number = cudnnGetVersion();
  return text("cuDNN {}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

/// The node as cuDNN sees it, or nothing where it has no such form.
std::optional<Convolution> convolution_of(const Call& call, std::vector<op::SlidingAxis> axes, bool transposed) {
  if (axes.size() > 3 || !cuda::is_float(call.dtype(0)) || call.tensor(0).size() == 0) return std::nullopt;
  Convolution c{
      .dtype = call.dtype(0), .x = call.shape(0), .w = call.shape(1), .y = call.output_shape(), .backward = transposed};
  if (transposed) std::swap(c.x, c.y);
  if (axes.size() == 1) {
    axes.insert(axes.begin(), op::SlidingAxis{});
    for (Shape* shape : {&c.x, &c.w, &c.y}) shape->insert(shape->begin() + 2, 1);
  }
  for (const op::SlidingAxis& axis : axes) {
    Index after = axis.pad_end;
    if (transposed) {
      // Output padding takes away from the end padding. Less than a stride of it is implied by the shapes.
      const Index least =
          (axis.input - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1 - axis.output - axis.pad_begin;
      after =
          axis.pad_begin >= least && axis.pad_begin < least + axis.stride ? axis.pad_begin : std::max<Index>(least, 0);
      if (after >= least + axis.stride) return std::nullopt;
    }
    c.strides.push_back(axis.stride);
    c.dilations.push_back(axis.dilation);
    c.pads_before.push_back(axis.pad_begin);
    c.pads_after.push_back(after);
  }
  return c;
}

class CudnnLibrary final : public cuda::Library {
 public:
  CudnnLibrary(std::shared_ptr<const cuda::Runtime> runtime, const cuda::Options& options)
      : runtime_(std::move(runtime)), choice_{options.tensor_cores, options.engine} {
    auto* const stream = static_cast<cudaStream_t>(runtime_->backend().bind());
    handle_ = create<cudnnDestroy>(cudnnCreate, "cudnnCreate");
    check(cudnnSetStream(handle_.get(), stream), "cudnnSetStream");
  }

  std::string version() const override { return library_version(); }

  bool run(const Op& op, Call& call) override {
    call.backend().bind();
    std::optional<Convolution> convolution;
    if (const auto* conv = op.get_if<op::Conv>()) {
      convolution = convolution_of(call, conv->sliding.resolve(call.shape(0), call.shape(1)), false);
    } else if (const auto* transposed = op.get_if<op::ConvTranspose>()) {
      convolution = convolution_of(call, transposed->resolve(call.shape(0), call.shape(1)), true);
    }
    if (!convolution) return run_layer(handle_.get(), op, call);
    convolve(*convolution, call);
    return true;
  }

 private:
  void convolve(Convolution convolution, Call& call) {
    // No engine gives float32 sums of half operands, and a bias added afterwards would round a second time.
    convolution.accumulates = call.has(2) && is_half(convolution.dtype);
    const ConvolutionPlan& plan = plans_.try_emplace(convolution, handle_.get(), convolution, choice_).first->second;
    const bool adds_bias = call.has(2) && !convolution.accumulates;
    const cuda::Ref sums = adds_bias ? call.scratch(DType::Float32, call.output_shape()) : call.output();
    call.note(text("cuDNN {} {}", convolution.backward ? "backward-data" : "convolution", plan.engine()));
    if (convolution.accumulates)
      call.launch(call.output_size(), cuda::Copy{call.input(2), sums, cuda::channel_walk(call)});
    void* given = call.input(0).data;
    plan.run(handle_.get(), convolution.backward ? sums.data : given, call.input(1).data,
             convolution.backward ? given : sums.data, call.workspace(plan.workspace_bytes()));
    if (adds_bias)
      call.launch(call.output_size(), cuda::AddBias{sums, call.input(2), call.output(), cuda::channel_walk(call)});
  }

  std::shared_ptr<const cuda::Runtime> runtime_;
  EngineChoice choice_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<Convolution, ConvolutionPlan> plans_;
};

}  // namespace
}  // namespace nodediff::cudnn

void nodediff::cuda::nodediff_make_cudnn(const Options& options, std::unique_ptr<Executor>& executor) {
  try {
    const auto runtime = std::make_shared<Runtime>(make_gpu_backend(options.device));
    executor = std::make_unique<DeviceExecutor>(runtime, options.tensor_cores,
                                                std::make_unique<cudnn::CudnnLibrary>(runtime, options));
  } catch (const Unsupported& error) {
    unsupported("{}, {}", error.what(), cudnn::library_version());
  } catch (const Error& error) {
    unsupported("{}; loaded {}", error.what(), cudnn::library_version());
  }
}
