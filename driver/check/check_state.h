#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <set>

#include "driver/candidates/own_reference.h"
#include "driver/check/check.h"
#include "driver/check/converted.h"
#include "driver/check/coverage.h"
#include "driver/check/recorded.h"
#include "engine/check/sample.h"

namespace nodediff {

/// One check under way. The program and the C++ library each fill it in, and then take it through the same stages.
class CheckState {
 public:
  CheckState(CheckRequest asked, std::vector<NamedCandidate> named, Progress shown = {}, Stop stop = {});

  /// Whether time has run out, the user has asked to stop, or an executor's machine is in trouble.
  bool must_stop() const;
  /// The same, asked before each piece of work, so that `was_cut_short` holds once some was left out.
  bool is_stopped();
  bool was_cut_short() const { return stopped_; }
  /// Stops the check, so that what the trouble makes an executor refuse is held against no node.
  void stop_for_trouble(const std::string& cause);
  /// The first such cause; empty if there was none.
  std::string trouble() const;

  /// The candidates that have an executor.
  std::vector<NamedCandidate*> live();
  std::vector<Executor*> executors();
  /// The settings, with the progress of this stage of the check.
  CheckSettings settings_for(const std::string& stage);
  /// Gives a ledger for each of `live`. Throws InvalidInputs if the reference rejects the sample.
  SampleResult check_executors(const Sample& sample, const CheckSettings& for_sample, SampleOptions options,
                               const Oracle& right);
  bool has_tried_shapes_of(const Sample& sample) const;
  /// Each is kept once.
  void note(const std::vector<std::string>& notes, const std::vector<std::string>& warnings = {});

  const CheckRequest request;
  const Progress progress;
  std::shared_ptr<const Graph> graph;
  Converted copy;
  std::vector<NamedCandidate> candidates;
  NamedCandidate stored;
  std::map<NamedCandidate*, Recorded> dumps;
  /// nodediff's own reference, on its device.
  std::unique_ptr<OwnReference> own_reference;
  /// For a --reference other than nodediff's own.
  std::unique_ptr<Executor> reference;
  std::unique_ptr<Oracle> outside_oracle;
  /// Null if the reference cannot run here.
  const Oracle* oracle = nullptr;
  std::shared_ptr<InputSource> inputs;
  CheckSettings settings;
  /// All but the candidates and the status.
  CheckResult result;
  Tried tried;
  /// Why the model itself is of no use on the samples, if it is not.
  std::optional<std::string> dead;

 private:
  Stop stop_;
  std::set<std::string> shapes_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<bool> stopped_ = false;
  mutable std::mutex trouble_mutex_;
  std::string trouble_;
};

// The stages, in order.

/// Reads the models and starts the executors. False if no sample can be checked.
bool load(CheckState& check);
/// Checks each candidate on the samples, and decodes from them.
void check_samples(CheckState& check);
/// Tries the inputs that the samples leave out, as far as the user has not fixed them.
void check_variants(CheckState& check);
/// Explains the findings, writes their reproducers and sets each status.
CheckResult conclude(CheckState& check);

}  // namespace nodediff
