#include "driver/torch/session.h"

#include <algorithm>
#include <map>

#include "driver/candidates/own_reference.h"
#include "driver/check/coverage.h"
#include "driver/options/config.h"
#include "driver/report/causes.h"
#include "driver/report/summary.h"
#include "driver/torch/judge_trace.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"
#include "engine/trial/ledger.h"
#include "importers/aten/import.h"

namespace nodediff::torch {
namespace {

class Session {
 public:
  Session(const CheckRequest& request, std::FILE* from, std::FILE* to)
      : request_(request), reference_(request.reference_device), from_(from), to_(to) {}

  CheckResult run() {
    settings_of(request_, Graph());
    JsonWriter greeting;
    greeting.object(JsonWriter::Layout::Compact).key("protocol").integer(kProtocol);
    greeting.key("operators").strings(aten::operator_names());
    send(to_, greeting.end());
    for (;;) {
      const Message message = receive(from_);
      if (message.json["end"]) return conclude(message.json["end"]);
      Ledger found = judge_trace(message, request_, reference_);
      if (message.json["alone"].boolean()) {
        ledger_.append(std::move(found));
      } else {
        enter_sample(message.json, std::move(found));
      }
    }
  }

 private:
  void say(std::string_view key, const Items& calls) {
    JsonWriter json;
    json.object(JsonWriter::Layout::Compact).key(key).array(JsonWriter::Layout::Compact);
    for (const std::int32_t call : calls) json.integer(call);
    send(to_, json.end().end());
  }

  /// Answers with the calls that are blamed.
  void enter_sample(const JsonValue& trace, Ledger found) {
    const Shape parts = aten::read_integers(trace["parts"]);
    if (!found.findings().empty() && !parts.empty()) bisect(trace, {parts.begin(), parts.end()}, found);
    Items blamed;
    for (std::int32_t call = 0; call < std::ssize(found.result().nodes); ++call) {
      if (found.result().nodes[call].verdict == Verdict::Diverged) blamed.push_back(call);
    }
    const int number = static_cast<int>(trace["sample"].integer());
    if (trace["variant"].boolean()) {
      // It may take a path that the samples did not, and must leave nothing unchecked there.
      found.drop_unchecked();
      ledger_.add_variant(std::move(found), number);
    } else {
      ledger_.add_sample(std::move(found), number);
    }
    say("blamed", blamed);
  }

  void bisect(const JsonValue& trace, const Items& parts, Ledger& found) {
    std::map<Items, std::optional<Finding>> tried;
    const StillFails fails = [&](const Items& calls) {
      const auto [entry, is_new] = tried.try_emplace(calls);
      if (is_new) {
        say("run", calls);
        const Message answer = receive(from_);
        const Ledger part = answer.json["calls"] ? judge_trace(answer, request_, reference_) : Ledger();
        if (!part.findings().empty()) entry->second = part.findings()[0];
      }
      return entry->second.has_value();
    };
    // The reducer takes it that the whole list fails, which needs a compilation only if no shorter one does.
    Items kept = shortest_prefix(parts, fails);
    kept = shortest_suffix(kept, fails);
    if (!fails(kept)) {
      found.notes().emplace_back("the program is wrong as it is written, but not when its ATen calls are compiled");
      return;
    }
    kept = without_spares(std::move(kept), fails);
    Finding finding = *tried.at(kept);
    finding.scope = kept.size() > 1 ? Scope::Fused : Scope::Node;
    finding.bisection_runs = static_cast<int>(tried.size());
    finding.reproduce = trace["reproduce"].string();
    found.retract_findings();
    lay_on(kept, trace, std::move(finding), found);
    found.count(0, static_cast<int>(tried.size()));
  }

  CheckResult conclude(const JsonValue& end) {
    const std::string label = end["label"].string();
    const int sets = static_cast<int>(end["sets"].integer());
    ledger_.set_names({.label = label, .spec = std::string(kTorchSpec)});
    ledger_.version() = end["version"].string();
    std::ranges::copy(end["notes"].strings(), std::back_inserter(ledger_.notes()));
    if (ledger_.result().nodes.empty()) ledger_.problem() = "the reference made no call that computes anything";
    for (const Annotation& each : ledger_.annotations()) each.group = group_of(each.finding);
    if (ledger_.status(request_.allow_unchecked) == Status::Pass)
      note_coverage({sets}, settings_of(request_, Graph()).tolerances, ledger_);
    CheckResult result{.model = end["model"].string(), .seed = request_.inputs.seed};
    result.notes = reference_.notes();
    result.candidates.push_back(std::move(ledger_).conclude(request_.allow_unchecked));
    result.status = status_of(result.candidates);
    return result;
  }

  const CheckRequest& request_;
  OwnReference reference_;
  std::FILE* from_;
  std::FILE* to_;
  Ledger ledger_;
};

}  // namespace

CheckResult run_session(const CheckRequest& request, std::FILE* from, std::FILE* to) {
  return Session(request, from, to).run();
}

}  // namespace nodediff::torch
