#include "engine/support/text.h"
#include "executors/cudnn/routines.h"

namespace nodediff::cudnn {
namespace {

using cuda::Call;

std::string library_version() {
  const std::size_t number = cudnnGetVersion();
  return text("cuDNN {}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

Owned<cudnnHandle_t, cudnnDestroy> make_handle(cuda::Backend& backend) {
  auto* const stream = static_cast<cudaStream_t>(backend.bind());
  auto handle = create<cudnnDestroy>(cudnnCreate, "cudnnCreate");
  check(cudnnSetStream(handle.get(), stream), "cudnnSetStream");
  return handle;
}

/// For a routine that may be refused. What it did so far is undone, and `cuda`'s kernels take over.
template <class Routine>
bool unless_refused(Call& call, const Routine& routine) try {
  return routine();
} catch (const Unsupported&) {
  call.undo();
  return false;
}

class CudnnLibrary final : public cuda::Library {
 public:
  CudnnLibrary(std::shared_ptr<const cuda::Runtime> runtime, const cuda::Options& options)
      : runtime_(std::move(runtime)),
        options_(options),
        layout_{options.channels_last},
        handle_(make_handle(runtime_->backend())),
        convolutions_(handle_.get(), {options.tensor_cores, options.engine, options.every_engine}),
        fusions_(handle_.get(), {options.tensor_cores}) {}

  std::string version() const override { return library_version(); }
  bool overrides_math() const override { return options_.engine.has_value(); }
  /// A fused graph has other engines than the one that was asked for.
  bool fuses() const override { return !options_.engine; }

  void fuse(const Window& window, std::vector<cuda::Unit>& units) const override {
    if (fuses()) fuse_convolutions(window, units);
  }

  bool run(const Op& op, Call& call) override {
    call.backend().bind();
    // No other kernel may pass for the engine that was asked for.
    if (options_.engine && convolve(convolutions_, layout_, op, call)) return true;
    return unless_refused(call, [&] {
      return convolve(convolutions_, layout_, op, call) || (fuses() && convolve_fused(fusions_, layout_, op, call)) ||
             attend(fusions_, op, call) || run_layer(handle_.get(), layout_, op, call);
    });
  }

 private:
  std::shared_ptr<const cuda::Runtime> runtime_;
  cuda::Options options_;
  Layout layout_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
  Planner convolutions_;
  Planner fusions_;
};

}  // namespace
}  // namespace nodediff::cudnn

void nodediff::cuda::nodediff_make_cudnn(const Options& options, std::unique_ptr<Executor>& executor) {
  try {
    const auto runtime = std::make_shared<Runtime>(make_gpu_backend(options.device), options.on_fault);
    executor = std::make_unique<DeviceExecutor>(runtime, options.tensor_cores,
                                                std::make_unique<cudnn::CudnnLibrary>(runtime, options));
  } catch (const Unsupported& error) {
    unsupported("{}, {}", error.what(), cudnn::library_version());
  } catch (const Error& error) {
    unsupported("{}; loaded {}", error.what(), cudnn::library_version());
  }
}
