#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nodediff/error.h"
#include "nodediff/graph.h"

namespace nodediff {

/// Arithmetic that is narrower than a model declares.
struct Arithmetic {
  /// Products may round their operands to TF32.
  bool tf32 = false;
  /// Any operator may work in this type.
  bool f16 = false;
  bool bf16 = false;
  /// Sums may accumulate in float16.
  bool f16_accumulate = false;
  /// Sums may round toward zero, as tensor cores do.
  bool truncating = false;
  /// Subnormal values of float16 may become zero.
  bool flush = false;
  /// GELU may use tanh in place of erf.
  bool gelu_tanh = false;
  /// Elementary functions may be approximate.
  bool fast_math = false;
  /// A matrix product with quantised weights may quantise its other operand to int8 as it runs.
  bool int8_activations = false;
  /// Products of float8 operands may keep only 14 significant bits of their sums, as tensor cores do.
  bool fp8_accumulate = false;

  bool operator==(const Arithmetic&) const = default;
  Arithmetic operator|(const Arithmetic& other) const {
    return {tf32 || other.tf32,
            f16 || other.f16,
            bf16 || other.bf16,
            f16_accumulate || other.f16_accumulate,
            truncating || other.truncating,
            flush || other.flush,
            gelu_tanh || other.gelu_tanh,
            fast_math || other.fast_math,
            int8_activations || other.int8_activations,
            fp8_accumulate || other.fp8_accumulate};
  }
};

struct ExecutorTraits {
  std::string version;
  Arithmetic arithmetic;
  /// Whether nodes can behave differently together than alone.
  bool fuses = true;
  /// How many threads may prepare and run at once; 0 for any number.
  int concurrency = 1;
  /// It uses no algorithm whose error exceeds that of the plain formula, such as Winograd's, and is held to that.
  bool strict = false;
  /// How many independent windows it would rather be given in one model, because a load costs far more than a run.
  int packing = 1;
  /// It compiles its models, so what a node reads from shapes and constants is best given to it as constants.
  bool compiles = false;
};

/// Something that an executor saw while it ran a node.
struct Event {
  enum class Kind {
    /// `text` names the library or kernel that ran.
    Kernel,
    Unwritten,
    OutOfBounds,
    /// The run changed the caller's input that `text` names.
    Overwritten,
    /// It has a further kernel for this window, which the next run uses. Every answer is judged.
    AnotherKernel,
  };
  Kind kind = Kind::Kernel;
  NodeId node = kAbsent;
  std::string text;
};

struct Outputs {
  /// One per output of the window. They may be strided or on a device, and must outlive the plan.
  Values values;
  std::vector<Event> events;
};

/// A window that an executor is ready to run.
class Plan {
 public:
  virtual ~Plan() = default;
  /// Takes one value per input of the window.
  virtual Result<Outputs> run(std::span<const Value> inputs) = 0;
};

struct Evidence;

/// Anything that can be fed inputs and run a part of a graph.
class Executor {
 public:
  virtual ~Executor() = default;
  virtual ExecutorTraits traits() const = 0;
  /// Takes one type per input and one value per constant of the window, which outlives the plan. Unsupported, from
  /// here or from the plan, and Error from here leave the nodes unchecked. Any other failure is a finding.
  virtual Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                                std::span<const Value> constants) = 0;
  /// For nodediff's own executors that pack. Runs windows side by side in as few models as it can, and adds those to
  /// `loads`. Gives nothing for a window that is to be run alone.
  virtual std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> /*windows*/,
                                                           int& /*loads*/) {
    return {};
  }
};

/// Prepares a window and runs it once. An Error while preparing comes back as Unsupported: the window was refused.
Result<Outputs> execute(Executor& executor, const Window& window, std::span<const Value> inputs,
                        std::span<const Value> constants);

}  // namespace nodediff
