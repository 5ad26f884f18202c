#include "engine/judge/screen.h"

#include <algorithm>

#include "engine/support/text.h"
#include "executors/cuda/runtime.h"

namespace nodediff::cuda {
namespace {

constexpr Index kLeastShare = 16384;
constexpr Index kMostBlocks = 2048;

struct UploadedTarget {
  Tensor expected;
  Tensor allowed;
};

std::shared_ptr<UploadedTarget> upload_once(const Runtime& runtime, const Target& target) {
  const Device device = runtime.backend().device();
  const std::scoped_lock lock(target.mutex);
  for (const auto& [where, upload] : target.uploads) {
    if (where == device) return std::static_pointer_cast<UploadedTarget>(upload);
  }
  auto upload = std::make_shared<UploadedTarget>(runtime.upload(target.expected),
                                                 target.allowed ? runtime.upload(target.allowed) : Tensor());
  // Other candidates read it from their own streams.
  runtime.backend().synchronize();
  target.uploads.emplace_back(device, upload);
  return upload;
}

bool is_aligned(const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.bytes()) % 16 == 0; }

Screening compare(const Runtime& runtime, const Tensor& actual, const Tensor& expected, const Tensor& allowed,
                  double tolerance) {
  require(ref_of(actual).is_float() && actual.dtype() == expected.dtype() && actual.size() == expected.size() &&
              (!allowed || (allowed.dtype() == DType::Float32 && allowed.size() == actual.size())),
          "cannot compare {} with {} on the device", describe(actual), describe(expected));
  const Index count = actual.size();
  if (count == 0) return {};
  const Index share = std::max(kLeastShare, (count / kMostBlocks / 1024 + 1) * 1024);
  const Index blocks = (count + share - 1) / share;
  const Index most_suspects = std::min(count, Screening::kMostSuspects);

  const auto zeroed = [&](std::size_t bytes) { return runtime.allocate(DType::UInt8, {static_cast<Index>(bytes)}, 0); };
  const Tensor summaries = zeroed(blocks * sizeof(Summary) + sizeof(Counter));
  const Tensor suspects = zeroed(most_suspects * sizeof(Suspect));
  const Comparison comparison{
      .actual = actual.bytes(),
      .expected = expected.bytes(),
      .allowed = reinterpret_cast<const float*>(allowed.bytes()),
      .tolerance = tolerance,
      .count = count,
      .share = share,
      .aligned = is_aligned(actual) && is_aligned(expected) && is_aligned(allowed),
      .summaries = reinterpret_cast<Summary*>(summaries.bytes()),
      .suspects = reinterpret_cast<Suspect*>(suspects.bytes()),
      .suspect_count = reinterpret_cast<Counter*>(summaries.bytes() + blocks * sizeof(Summary)),
      .most_suspects = most_suspects,
  };
  if (actual.dtype() == DType::Float32) {
    runtime.launch_blocks(blocks, count, Compare<DType::Float32>{comparison});
  } else if (actual.dtype() == DType::Float16) {
    runtime.launch_blocks(blocks, count, Compare<DType::Float16>{comparison});
  } else {
    runtime.launch_blocks(blocks, count, Compare<DType::BFloat16>{comparison});
  }

  std::vector<Summary> parts(blocks);
  runtime.backend().download(std::as_writable_bytes(std::span(parts)), summaries.bytes());
  Summary total;
  for (const Summary& part : parts) total = Summary::merge(total, part);
  Screening screening{.suspect_count = total.suspects,
                      .worst = {total.worst.index, total.worst.actual},
                      .farthest = {total.farthest.index, total.farthest.actual},
                      .max_rel = total.max_rel,
                      .largest_magnitude = total.largest_magnitude,
                      .all_zero = total.all_zero};
  if (total.suspects == 0) return screening;
  std::vector<Suspect> found(std::min(total.suspects, most_suspects));
  runtime.backend().download(std::as_writable_bytes(std::span(found)), suspects.bytes());
  // They arrive in the order in which threads ran.
  std::ranges::sort(found, {}, &Suspect::index);
  for (const Suspect& suspect : found) screening.suspects.push_back({suspect.index, suspect.actual});
  return screening;
}

}  // namespace

Screening Runtime::screen(const Tensor& actual, const Target& target) const try {
  const std::shared_ptr<UploadedTarget> uploaded = upload_once(*this, target);
  return compare(*this, upload(actual), uploaded->expected, uploaded->allowed, 0);
} catch (const Unsupported&) {
  return screen_on_host(actual, target);
} catch (const DeviceFault& fault) {
  report_fault(fault.what());
  throw;
}

Screening Runtime::screen(const Tensor& actual, const Tensor& expected, double allowed) const try {
  const auto* owner = dynamic_cast<const Runtime*>(expected.storage()->judge());
  if (owner == nullptr || owner->backend().device() != backend_->device()) {
    return compare(*this, upload(actual), upload(expected), {}, allowed);
  }
  // It may come from another executor's stream.
  const Tensor in_place = owner->upload(expected);
  owner->backend().synchronize();
  return compare(*this, upload(actual), in_place, {}, allowed);
} catch (const Unsupported&) {
  return screen_on_host(actual, {.expected = expected.dense()}, allowed);
} catch (const DeviceFault& fault) {
  report_fault(fault.what());
  throw;
}

}  // namespace nodediff::cuda
