// The worker's side of worker.h.
#include "driver/check/check.h"
#include "driver/isolation/supervisor.h"
#include "driver/report/report.h"
#include "driver/zoo/job.h"
#include "driver/zoo/worker.h"
#include "engine/platform/file_log.h"
#include "engine/support/memory.h"
#include "engine/support/text.h"

namespace nodediff::zoo {
namespace {

CheckResult version_of(const std::string& spec) {
  CheckResult result{.status = Status::Pass, .candidates = {{}}};
  try {
    result.candidates[0].version = make_candidate(Spec::parse(spec))->traits().version;
  } catch (const Unsupported& error) {
    result.candidates[0].problem = error.what();
  }
  return result;
}

Message answer(const CheckRequest& request) {
  CheckResult result{.seed = request.inputs.seed, .status = Status::Error};
  try {
    result = request.model.empty() ? version_of(request.candidates.at(0)) : run_check(request);
  } catch (const OutOfMemory& error) {
    return {Message::Kind::OutOfMemory, error.what()};
  } catch (const MachineTrouble& error) {
    return {Message::Kind::Trouble, error.what()};
  } catch (const std::bad_alloc&) {
    return {Message::Kind::OutOfMemory, "out of memory"};
  } catch (const Unsupported& error) {
    result.status = Status::Inconclusive;
    result.error = error.what();
  } catch (const std::exception& error) {
    result.error = error.what();
  }
  return {Message::Kind::Result, json_report(result)};
}

}  // namespace

int serve_checks() {
  return serve_requests([](const std::string& request) {
    const FileLog log;
    const Message reply = answer(decode(request));
    std::string files;
    for (const std::string& file : log.files()) files += file + '\0';
    send_message(kChannel, Message::Kind::Files, files);
    send_message(kChannel, reply.kind, reply.body);
  });
}

}  // namespace nodediff::zoo
