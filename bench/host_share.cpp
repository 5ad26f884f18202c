// Usage: nodediff-host-share MODEL cpu|cuda-host quick|full strict|tf32
//
// Checks a model on `cuda-host`, with the reference on the given device, and prints as JSON how the CPU time divides.
// The stand-in's kernels, BLAS, fills and page faults count as the device's. All else is the host's, uploads and
// downloads included.

#include <atomic>
#include <cstdio>
#include <ctime>

#include "driver/check/check_state.h"
#include "engine/platform/memory.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "executors/cuda/executor.h"
#include "executors/cuda/reference/multiplier.h"

namespace nodediff::cuda {
namespace {

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

/// With one thread allowed, the stand-in works on the thread that calls it.
class TimedBackend final : public Backend {
 public:
  explicit TimedBackend(std::atomic<double>& seconds) : seconds_(seconds) {}

  std::string name() const override { return inner_->name(); }
  std::string version() const override { return inner_->version(); }
  std::string blas_name() const override { return inner_->blas_name(); }
  Device device() const override { return inner_->device(); }
  std::size_t memory() const override { return inner_->memory(); }
  void upload(void* to, std::span<const std::byte> from) override { inner_->upload(to, from); }
  void download(std::span<std::byte> to, const void* from) override { inner_->download(to, from); }
  void synchronize() override { inner_->synchronize(); }
  void* bind() override { return inner_->bind(); }

  /// A device's memory costs the host no page faults, so they are taken here and not in an upload.
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    constexpr std::size_t kPage = 4096;
    std::shared_ptr<std::byte> block = inner_->allocate(bytes);
    timed([&](Backend& /*backend*/) {
      for (std::size_t at = 0; at < bytes; at += kPage) block.get()[at] = {};
    });
    return block;
  }
  void fill(void* to, std::uint8_t byte, std::size_t count) override { timed(&Backend::fill, to, byte, count); }
  void copy(void* to, const void* from, std::size_t count) override { timed(&Backend::copy, to, from, count); }
  void launch(const Launch& launch) override { timed(&Backend::launch, launch); }
  void gemm(const BlasGemm& gemm) override { timed(&Backend::gemm, gemm); }

 private:
  template <class Work, class... Arguments>
  void timed(Work work, const Arguments&... arguments) {
    const double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    std::invoke(work, *inner_, arguments...);
    seconds_ += seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
  }

  std::unique_ptr<Backend> inner_ = make_host_backend();
  std::atomic<double>& seconds_;
};

void measure(const std::string& model, const std::string& device, const std::string& mode, const std::string& math) {
  require((device == "cpu" || device == "cuda-host") && (mode == "quick" || mode == "full") &&
              (math == "strict" || math == "tf32"),
          "usage: nodediff-host-share MODEL cpu|cuda-host quick|full strict|tf32");
  const ThreadLimit one_thread(1);
  std::atomic<double> candidate = 0;
  std::atomic<double> reference = 0;
  const auto timed_runtime = [](std::atomic<double>& seconds) {
    return std::make_shared<Runtime>(std::make_unique<TimedBackend>(seconds));
  };
  const CheckRequest request{
      .model = model, .candidates = {"cuda-host"}, .reference_device = device, .quick = mode == "quick"};
  CheckState check(request, name_candidates(request));
  require(load(check), "{} cannot be checked", model);
  check.candidates[0].executor = std::make_shared<DeviceExecutor>(timed_runtime(candidate), math == "tf32");
  if (device != "cpu") {
    check.own_reference = std::make_unique<OwnReference>(std::make_unique<DeviceMultiplier>(timed_runtime(reference)));
    check.oracle = check.own_reference.get();
  }
  check_samples(check);
  check_variants(check);
  require(conclude(check).status == Status::Pass, "{} did not pass", model);
  std::printf("{\"host\": %.2f, \"candidate_device\": %.2f, \"reference_device\": %.2f}\n",
              seconds_on(CLOCK_PROCESS_CPUTIME_ID) - candidate - reference, candidate.load(), reference.load());
}

}  // namespace
}  // namespace nodediff::cuda

int main(int count, char** arguments) try {
  const auto word = [&](int place) { return count == 5 ? arguments[place] : ""; };
  nodediff::cuda::measure(word(1), word(2), word(3), word(4));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
