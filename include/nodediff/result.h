#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nodediff/tensor.h"

namespace nodediff {

enum class Status { Pass, Diverged, Inconclusive, Error };
enum class Verdict { Match, Diverged, Covered, Unchecked };
enum class FindingKind {
  Values,
  Precision,
  NonFinite,
  Shape,
  Type,
  Nondeterministic,
  Unwritten,
  OutOfBounds,
  Crash,
  State,
  Refused
};
enum class Scope { Node, Fused, Stretch };

struct WrongElement {
  Shape index;
  /// As text, which holds every 64-bit integer, string and NaN.
  std::string expected;
  std::string actual;
  double allowed = 0;
  /// The inputs at this index, for an elementwise node.
  std::vector<std::string> operands;
};

/// Where a tensor is wrong and by how much, coarse enough to store and draw.
struct ErrorMap {
  /// The share of wrong elements per cell, row by row, over the last two axes with the others folded together.
  int rows = 0;
  int columns = 0;
  std::vector<float> cells;
  /// Bin i counts the wrong elements whose error is 10^i to 10^(i+1) times the allowed one. The last bin is open.
  std::vector<std::int64_t> histogram;
};

struct InputSummary {
  std::string name;
  std::string type;
  /// How it was generated, or the file that it came from.
  std::string source;
};

/// A diagnosis or a note, for programs to read.
struct Remark {
  std::string code;
  std::vector<std::string> parameters;
  /// The nodes that a note is about, in words.
  std::string place;
};

/// How closely an output of the whole model agrees with the reference's. Masked positions are left out.
struct Agreement {
  /// The output.
  std::string name;
  /// Signal to noise in decibels; nothing where the two are equal.
  std::optional<double> sqnr;
  std::optional<double> cosine;
  /// The share of rows whose largest element is the same one, where the output looks like scores.
  std::optional<double> top1;
};

/// What a reproducer is made from. It lives only as long as the check's graph and is not stored.
struct Evidence;

struct Finding {
  FindingKind kind = FindingKind::Values;
  Scope scope = Scope::Node;
  std::vector<std::string> nodes;
  std::vector<std::string> ops;
  std::string tensor;
  /// "float32[1,4,8,8]"
  std::string type;
  int sample = 0;
  /// Error over budget, so above 1 fails.
  std::optional<double> score;
  /// The diagnosis, or what went wrong where there are no elements to show.
  std::string hint;

  std::int64_t wrong = 0;
  std::int64_t total = 0;
  std::optional<double> max_abs;
  std::optional<double> max_rel;
  std::vector<WrongElement> worst;
  ErrorMap map;

  /// Inside control flow or a function: the enclosing nodes, outermost first, and the innermost iteration.
  std::vector<std::string> path;
  std::optional<std::int64_t> iteration;
  /// The nodes of a converted model that stand for `nodes`.
  std::vector<std::string> candidate_nodes;
  /// Tensors that, if saved too, would narrow a stretch.
  std::vector<std::string> save_next;
  /// Candidate runs spent on bisecting to this finding.
  int bisection_runs = 0;
  /// A command that shows this finding on its own.
  std::string reproduce;
  std::shared_ptr<const Evidence> evidence;
  /// What `hint` says.
  std::vector<Remark> diagnoses;

  /// At the output that suffers most, with this fault alone.
  std::optional<Agreement> effect;
  /// Equal for findings of one cause.
  std::string group;
  /// The name for --allow that accepts it.
  std::string allow;
  /// The kind of input that it needs, if only --thorough tries that.
  std::string trigger;
  /// The optimiser pass without which it goes away.
  std::string pass;
  /// The inputs of its sample, unless that is the first.
  std::vector<InputSummary> inputs;
  /// The first decoding step at which it shows. The prompt is step 0.
  std::optional<int> step;
  /// The PyTorch module whose export differs, and the FILE:LINE of its code.
  std::string module;
  std::string source;
};

struct NodeResult {
  std::string name;
  std::string op;
  Verdict verdict = Verdict::Unchecked;
  std::optional<double> score;
  std::optional<double> max_abs;
  std::optional<double> max_rel;
  /// The relative RMS error here when the candidate runs on its own results, where that was measured.
  std::optional<double> drift;
  /// Why the node is unchecked, or why a difference is benign.
  std::string reason;
  /// The library or kernel that ran it, where the executor says.
  std::string kernel;
  /// Positions in the same list of the nodes that feed it.
  std::vector<int> producers;
  /// The smallest relative error in its result that the check would have seen.
  std::optional<double> resolution;
  /// What its result fitted, as names of --allow and of formulas. Empty for the plain arithmetic of its types.
  std::vector<std::string> arithmetic;
  /// It is unchecked because it ran only on values that would have hidden any fault. Not stored.
  bool blind = false;
};

/// The error that one stretch of a lossy conversion introduces.
struct StretchLoss {
  std::vector<std::string> nodes;
  std::string tensor;
  /// Signal to noise in decibels; nothing where the stretch is exact or overflows.
  std::optional<double> sqnr;
  bool overflow = false;
  bool keep_precise = false;
  /// The SQNR of the worst output with this stretch alone lossy; nothing where the outputs stay the same.
  std::optional<double> effect;
  /// That SQNR with this stretch and all before it in the list kept precise.
  std::optional<double> restored;
  /// Its share of the model's arithmetic, from 0 to 1.
  double work = 0;
  /// What loses most here: "weights", "ranges", "clipping", "overflow" or "rounding".
  std::string cause;
  /// The nodes of the converted model that stand for `nodes`.
  std::vector<std::string> candidate_nodes;
};

struct CandidateResult {
  std::string label;
  std::string spec;
  std::string version;
  Status status = Status::Inconclusive;
  /// How often the candidate ran a node or window.
  int runs = 0;
  std::vector<Finding> findings;
  std::vector<NodeResult> nodes;
  /// Worst first.
  std::vector<StretchLoss> losses;
  /// Why the result is inconclusive, other than for unchecked nodes.
  std::string problem;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  /// Those of the warnings and notes that are about verdicts.
  std::vector<Remark> remarks;
  std::vector<Agreement> outputs;
  /// How many models it was given.
  int loads = 0;
  /// All that its nodes and windows fitted, named as in NodeResult.
  std::vector<std::string> arithmetic;
};

struct CheckResult {
  std::string model;
  std::uint64_t seed = 0;
  int samples = 1;
  std::string reference = "cpu";
  /// The node pass alone, so fusions were not tested.
  bool quick = false;
  Status status = Status::Inconclusive;
  /// Set with Status::Error.
  std::string error;
  std::vector<InputSummary> inputs;
  std::vector<CandidateResult> candidates;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

}  // namespace nodediff
