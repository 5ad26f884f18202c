#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/trial/question.h"
#include "importers/onnx/slice.h"

namespace nodediff::process {

/// How many lone nodes one of nodediff's own executors takes in a model, if its loads are dear.
inline constexpr int kPackWidth = 256;

/// Whether the window is there to check nodes alone: it is one, or a pack in which none reads another's result.
bool holds_lone_nodes(const Window& window);

/// Windows as the parts of one model.
class PackedWindows {
 public:
  explicit PackedWindows(std::span<const Evidence* const> windows);

  std::span<const SlicePart> parts() const { return parts_; }
  /// Those of each part in turn.
  const Values& inputs() const { return inputs_; }

 private:
  std::vector<std::vector<Type>> types_;
  std::vector<SlicePart> parts_;
  Values inputs_;
};

/// Decides which windows share a model. One that a runtime refuses spoils its whole pack, so this finds such windows
/// in few loads, and keeps their like out of later packs.
class Packing {
 public:
  /// Loads and runs one model of these windows, and gives their answers in order.
  /// A Timeout says that the pack took too much time or memory.
  using Attempt = std::function<Result<std::vector<std::optional<Outputs>>>(const PackedWindows&)>;

  Packing(int width, Attempt attempt) : width_(width), attempt_(std::move(attempt)) {}

  /// As `Executor::run_together`.
  std::vector<std::optional<Outputs>> run(std::span<const Evidence* const> windows, int& loads);

 private:
  struct Member;
  /// What is known of some windows side by side.
  enum class State { Untried, Runs, Fails, TooHeavy };

  void run_pack(std::span<Member> members, int& loads);
  /// Answers as many as it can, and gives the state of the whole.
  State run_or_divide(std::span<Member> members, State state, int& loads);
  /// Gives the failure, if there is one.
  std::optional<Failure> attempt(std::span<Member> members, int& loads);
  /// For members that fail together. False if the message points to none of them, or to all.
  bool divide_by_message(std::span<Member> members, const std::string& message, int& loads);
  /// The same for windows of several nodes, some of which hold one that has failed alone. Those are left to run alone.
  bool divide_by_history(std::span<Member> members, int& loads);
  void divide_by_likeness(std::span<Member> members, int& loads);
  bool is_refused(const Member& member) const;

  int width_;
  Attempt attempt_;
  std::mutex mutex_;
  /// Whether windows of this signature or form ran.
  std::map<std::string, bool> ran_;
  /// The names of the nodes that have failed alone.
  std::set<std::string> failed_nodes_;
};

}  // namespace nodediff::process
