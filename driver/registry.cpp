#include "driver/registry.h"

#include <algorithm>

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

const ExecutorEntries kEntries{
    {"cpu", "the float64 reference", make_cpu},
    {"ort", "ONNX Runtime", ort::make_executor},
};

}  // namespace

ExecutorEntries::ExecutorEntries(std::initializer_list<ExecutorEntry> entries) {
  registry().insert(registry().end(), entries);
}

std::vector<ExecutorEntry> known_executors() {
  std::vector<ExecutorEntry> entries = registry();
  std::ranges::sort(entries, {}, &ExecutorEntry::name);
  return entries;
}

std::unique_ptr<Executor> make_executor(const Spec& spec) {
  std::vector<std::string> names;
  for (const ExecutorEntry& entry : known_executors()) {
    if (entry.name == spec.name) return entry.make(spec);
    names.push_back(entry.name);
  }
  fail("there is no executor '{}' (there are {}){}", spec.name, join(names, ", "), suggestion(spec.name, names));
}

}  // namespace nodediff
