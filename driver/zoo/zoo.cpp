#include "driver/zoo/zoo.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <map>
#include <mutex>

#include "driver/candidates/gpu_executors.h"
#include "driver/candidates/registry.h"
#include "driver/report/summary.h"
#include "driver/zoo/store.h"
#include "driver/zoo/worker.h"
#include "engine/platform/memory.h"
#include "engine/support/digest.h"
#include "engine/support/parallel.h"
#include "engine/support/text.h"
#include "engine/trial/ledger.h"

namespace nodediff::zoo {
namespace {

std::vector<std::string> specs_of(const CheckRequest& request) {
  std::vector<std::string> specs = request.candidates.empty() ? std::vector<std::string>{"ort"} : request.candidates;
  if (request.reference != CheckRequest().reference) specs.push_back(request.reference);
  return specs;
}

/// Every worker would open the same GPUs, and one model's verdict would depend on the memory that others leave it.
/// So there is one, whose reference gets all the threads.
int default_workers(const std::vector<const Job*>& jobs, int threads) {
  for (const Job* job : jobs) {
    for (const std::string& spec : specs_of(job->request)) {
      if (uses_gpu(Spec::parse(spec))) return 1;
    }
  }
  return threads;
}

/// The version of each executor, by spec. A bad spec is found here, once, and not by every model.
std::map<std::string, std::string> find_versions(const std::vector<const Job*>& jobs) {
  constexpr double kLoadTimeout = 300;
  std::set<std::string> known_by_files;
  for (const ExecutorEntry& entry : known_executors()) {
    if (entry.needs_keys) known_by_files.insert(entry.name);
  }
  std::map<std::string, std::string> versions;
  Worker worker({kWorkerCommand});
  for (const Job* job : jobs) {
    for (const std::string& spec : specs_of(job->request)) {
      if (!versions.emplace(spec, "").second || known_by_files.contains(Spec::parse(spec).name)) continue;
      const Checked checked = check_in(worker, {.candidates = {spec}, .threads = 1, .timeout = kLoadTimeout});
      if (checked.kind != Reply::Kind::Answer) continue;
      require(checked.result.error.empty(), "{}", checked.result.error);
      versions[spec] = checked.result.candidates.at(0).version + checked.result.candidates.at(0).problem;
    }
  }
  return versions;
}

/// What tells this run from others whose results are saved in the same place.
std::string identity_of(const ZooRequest& request) {
  std::vector<std::string> parts = request.check.candidates;
  for (const std::string& path : request.paths) parts.push_back(std::filesystem::absolute(path).lexically_normal());
  return text("{}/{}\n{}", request.shard.index, request.shard.count, join(parts, "\n"));
}

ZooModel with_acceptances(CheckResult result, const Job& job) {
  ZooModel model{.result = std::move(result)};
  Status status = Status::Pass;
  for (CandidateResult& candidate : model.result.candidates) {
    Ledger ledger(candidate);
    const auto rule_for = [&](const Finding& finding) { return find_acceptance(job.accept, candidate.label, finding); };
    const std::vector<Finding> accepted = ledger.accept(rule_for);
    for (const Finding& finding : accepted)
      model.accepted.push_back({candidate.label, rule_for(finding)->reason, finding});
    if (!accepted.empty()) candidate = std::move(ledger).conclude(job.request.allow_unchecked);
    status = worse(status, deciding_status(candidate));
  }
  if (!model.accepted.empty()) model.result.status = status;
  return model;
}

class Run {
 public:
  Run(const ZooRequest& request, std::vector<const Job*> jobs, const ZooProgress& progress)
      : jobs_(std::move(jobs)),
        progress_(progress),
        threads_(request.check.threads > 0 ? request.check.threads : thread_count()),
        memory_(request.check.memory > 0 ? request.check.memory : memory_limit()),
        workers_(std::min<int>(request.jobs > 0 ? request.jobs : default_workers(jobs_, threads_), std::ssize(jobs_))),
        versions_(find_versions(jobs_)),
        store_(request.state, identity_of(request), request.resume) {}

  ZooResult finish() {
    work_through(jobs_, workers_);
    work_through(std::exchange(too_large_, {}), 1);
    if (const std::string problem = store_.problem(); !problem.empty()) {
      zoo_.warnings.push_back("results were not saved for --resume; choose a folder with --state. " + problem);
    }
    return std::move(zoo_);
  }

 private:
  /// The workers share the threads and the memory equally.
  void work_through(const std::vector<const Job*>& jobs, int workers) {
    std::atomic<std::size_t> next = 0;
    run_workers(workers, {kWorkerCommand}, [&](Worker& worker) {
      const std::size_t taken = next++;
      if (taken < jobs.size()) check(*jobs[taken], worker, workers);
      return taken < jobs.size();
    });
  }

  void check(const Job& job, Worker& worker, int workers) {
    std::string versions;
    for (const std::string& spec : specs_of(job.request)) versions += versions_.at(spec) + "\n";
    const std::string key = store_.key_of(job.request, versions);
    // A model that met a limit is tried again under other limits.
    const std::string limited_key = digest(text("{} {} {}", key, job.request.timeout, memory_));
    for (const std::string& saved : {key, limited_key}) {
      if (std::optional<CheckResult> result = store_.load(saved)) return record(job, std::move(*result), true);
    }
    CheckRequest request = job.request;
    request.threads = std::max(1, threads_ / workers);
    request.memory = std::max<std::size_t>(1, memory_ / workers);
    Checked checked = check_in(worker, request);
    const bool lost = checked.kind == Reply::Kind::OutOfMemory || checked.kind == Reply::Kind::Died;
    if (lost && workers > 1) {
      const std::scoped_lock lock(mutex_);
      too_large_.push_back(&job);
      return;
    }
    // These say more of the machine at that moment than of the model.
    const bool transient = checked.kind == Reply::Kind::Died || checked.kind == Reply::Kind::Trouble ||
                           std::ranges::any_of(checked.result.candidates, failed_to_start) ||
                           std::ranges::any_of(checked.result.candidates, was_cut_short);
    std::erase(checked.files, job.request.model);
    if (!transient) store_.save(checked.kind == Reply::Kind::Answer ? key : limited_key, checked.result, checked.files);
    record(job, std::move(checked.result), false);
  }

  void record(const Job& job, CheckResult result, bool resumed) {
    result.model = job.name;
    const std::scoped_lock lock(mutex_);
    zoo_.models.push_back(with_acceptances(std::move(result), job));
    if (progress_) progress_(zoo_.models.back().result, resumed, zoo_.models.size(), jobs_.size());
  }

  const std::vector<const Job*> jobs_;
  const ZooProgress& progress_;
  const int threads_;
  const std::size_t memory_;
  const int workers_;
  const std::map<std::string, std::string> versions_;
  Store store_;
  std::mutex mutex_;
  /// Those that ran out of their share of the memory, or were killed as if they had. They get it all at the end.
  std::vector<const Job*> too_large_;
  ZooResult zoo_;
};

}  // namespace

Shard Shard::parse(const std::string& typed, const std::string& what) {
  const std::vector<std::string> parts = split(typed, '/');
  require(parts.size() == 2, "{}: '{}' is not I/N, such as 1/4", what, typed);
  const long long index = parse_integer(parts[0], what);
  const long long count = parse_integer(parts[1], what);
  require(count >= 1 && count <= kMaxShards, "{} {}: N must be from 1 to {}", what, typed, kMaxShards);
  require(index >= 1 && index <= count, "{0} {1}: shards are counted from 1/{2} to {2}/{2}", what, typed, count);
  return {static_cast<int>(index), static_cast<int>(count)};
}

std::vector<std::string> as_typed(const Shard& shard) { return {text("{}/{}", shard.index, shard.count)}; }

ZooResult run_zoo(const ZooRequest& request, const Collection& collection, const ZooProgress& progress) {
  std::vector<const Job*> jobs;
  for (std::size_t i = 0; i < collection.jobs.size(); ++i) {
    if (request.shard.holds(i)) jobs.push_back(&collection.jobs[i]);
  }
  ZooResult zoo = Run(request, std::move(jobs), progress).finish();
  if (request.shard.count > 1) zoo.shards = Shards{request.shard.count, {request.shard.index}};
  conclude(zoo);
  return zoo;
}

}  // namespace nodediff::zoo
