#include "driver/candidates/registry.h"

#include <algorithm>

#include "driver/candidates/wrapper.h"
#include "driver/isolation/supervisor.h"
#include "engine/support/text.h"
#include "executors/cpu/cpu.h"
#include "executors/ort/ort.h"

namespace nodediff {
namespace {

std::vector<ExecutorEntry>& registry() {
  static std::vector<ExecutorEntry> entries;
  return entries;
}

std::unique_ptr<Executor> make_cpu(const Spec& spec) {
  spec.require_keys({});
  return cpu::make_executor();
}

/// Another executor, held to the error of the plain formulas.
struct Strict final : ExecutorWrapper {
  using ExecutorWrapper::ExecutorWrapper;

  ExecutorTraits traits() const override {
    ExecutorTraits traits = inner_->traits();
    traits.strict = true;
    return traits;
  }
};

const ExecutorEntries kEntries{
    {"cpu", "the float64 reference", make_cpu},
    {.name = "ort",
     .summary = "ONNX Runtime",
     .make = [](const Spec& spec) { return ort::make_executor(spec, leave_faulted_process); },
     .start = ort::start_elsewhere},
};

bool starts_process(const ExecutorEntry& entry, const Spec& spec) {
  return entry.start && (!entry.make || spec.keys.contains("via"));
}

}  // namespace

ExecutorEntries::ExecutorEntries(std::initializer_list<ExecutorEntry> entries) {
  registry().insert(registry().end(), entries);
}

std::vector<ExecutorEntry> known_executors() {
  std::vector<ExecutorEntry> entries = registry();
  std::ranges::sort(entries, {}, &ExecutorEntry::name);
  return entries;
}

bool runs_apart(const Spec& spec) {
  return std::ranges::any_of(
      registry(), [&](const ExecutorEntry& entry) { return entry.name == spec.name && starts_process(entry, spec); });
}

std::unique_ptr<Executor> make_executor(const Spec& spec, double timeout) {
  if (spec.get("math") == "strict") {
    Spec rest = spec;
    rest.keys.erase("math");
    return std::make_unique<Strict>(make_executor(rest, timeout));
  }
  std::vector<std::string> names;
  for (const ExecutorEntry& entry : known_executors()) {
    if (entry.name == spec.name) return starts_process(entry, spec) ? entry.start(spec, timeout) : entry.make(spec);
    names.push_back(entry.name);
  }
  fail("there is no executor '{}' (there are {}){}", spec.name, join(names, ", "), suggestion(spec.name, names));
}

}  // namespace nodediff
