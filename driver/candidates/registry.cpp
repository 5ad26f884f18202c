#include "driver/candidates/registry.h"

#include <algorithm>

#include "engine/support/text.h"
#include "engine/trial/packer.h"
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
class Strict final : public Executor, public Packer {
 public:
  explicit Strict(std::unique_ptr<Executor> inner) : inner_(std::move(inner)) {}

  ExecutorTraits traits() const override {
    ExecutorTraits traits = inner_->traits();
    traits.strict = true;
    return traits;
  }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    return inner_->prepare(window, inputs, constants);
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    auto* packer = dynamic_cast<Packer*>(inner_.get());
    return packer != nullptr ? packer->run_together(windows, loads)
                             : std::vector<std::optional<Outputs>>(windows.size());
  }

 private:
  std::unique_ptr<Executor> inner_;
};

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

bool runs_apart(const Spec& spec) {
  return std::ranges::any_of(registry(),
                             [&](const ExecutorEntry& entry) { return entry.name == spec.name && entry.start; });
}

std::unique_ptr<Executor> make_executor(const Spec& spec, double timeout) {
  if (spec.get("math") == "strict") {
    Spec rest = spec;
    rest.keys.erase("math");
    return std::make_unique<Strict>(make_executor(rest, timeout));
  }
  std::vector<std::string> names;
  for (const ExecutorEntry& entry : known_executors()) {
    if (entry.name == spec.name) return entry.start ? entry.start(spec, timeout) : entry.make(spec);
    names.push_back(entry.name);
  }
  fail("there is no executor '{}' (there are {}){}", spec.name, join(names, ", "), suggestion(spec.name, names));
}

}  // namespace nodediff
