#include "driver/check/check_state.h"

#include <algorithm>

#include "engine/platform/interrupt.h"
#include "engine/support/errors.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

void append_new(std::vector<std::string>& to, const std::vector<std::string>& messages) {
  for (const std::string& message : messages) {
    if (std::ranges::count(to, message) == 0) to.push_back(message);
  }
}

std::string forms_of(const Sample& sample) {
  std::string forms;
  for (const Value& input : sample.inputs) forms += describe(input);
  return forms;
}

}  // namespace

CheckState::CheckState(CheckRequest asked, std::vector<NamedCandidate> named, Progress shown, Stop stop)
    : request(std::move(asked)),
      progress(std::move(shown)),
      candidates(std::move(named)),
      stored{.ledger = Ledger({.label = std::string(kStoredLabel), .spec = std::string(kStoredLabel)})},
      result{
          .model = request.model, .seed = request.inputs.seed, .reference = request.reference, .quick = request.quick},
      tried{.windows = !request.quick},
      stop_(std::move(stop)) {}

bool CheckState::must_stop() const {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  return was_interrupted() || (request.time > 0 && spent.count() >= request.time) || (stop_ && stop_()) ||
         !trouble().empty();
}

void CheckState::stop_for_trouble(const std::string& cause) {
  const std::scoped_lock lock(trouble_mutex_);
  if (trouble_.empty()) trouble_ = cause;
  stopped_ = true;
}

std::string CheckState::trouble() const {
  const std::scoped_lock lock(trouble_mutex_);
  return trouble_;
}

bool CheckState::is_stopped() {
  if (must_stop()) stopped_ = true;
  return stopped_;
}

std::vector<NamedCandidate*> CheckState::live() {
  std::vector<NamedCandidate*> running;
  for (NamedCandidate& candidate : candidates) {
    if (candidate.executor) running.push_back(&candidate);
  }
  return running;
}

std::vector<Executor*> CheckState::executors() {
  std::vector<Executor*> all;
  for (const NamedCandidate* candidate : live()) all.push_back(candidate->executor.get());
  return all;
}

CheckSettings CheckState::settings_for(const std::string& stage) {
  CheckSettings staged = settings;
  staged.stopped = [this] { return is_stopped(); };
  if (!progress) return staged;
  staged.progress = [this, stage](std::string_view step, std::int64_t done, std::int64_t total) {
    progress(text("{}{}{}", step, stage.empty() ? "" : ", ", stage), done, total);
  };
  return staged;
}

SampleResult CheckState::check_executors(const Sample& sample, const CheckSettings& for_sample, SampleOptions options,
                                         const Oracle& right) try {
  options.converted = copy.graph.get();
  for (const NamedCandidate* candidate : live()) options.so_far.push_back(&candidate->ledger);
  SampleResult checked = check_sample(*graph, sample.inputs, right, executors(), for_sample, options);
  ++tried.sets;
  tried.shapes += shapes_.insert(forms_of(sample)).second ? 1 : 0;
  return checked;
} catch (const OutOfMemory& error) {
  throw OutOfMemory(text("{}: {}", request.model, error.what()));
}

bool CheckState::has_tried_shapes_of(const Sample& sample) const { return shapes_.contains(forms_of(sample)); }

void CheckState::note(const std::vector<std::string>& notes, const std::vector<std::string>& warnings) {
  append_new(result.notes, notes);
  append_new(result.warnings, warnings);
}

}  // namespace nodediff
