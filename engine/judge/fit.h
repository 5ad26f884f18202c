#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "engine/arithmetic/allowances.h"
#include "engine/judge/shadow_judge.h"

namespace nodediff {

/// What is plain to see in a wrong tensor.
struct Symptoms {
  /// It is the right one scaled, shifted or the like.
  bool transformed = false;
  /// The wrong elements lie in one place.
  bool confined = false;
};

/// The judge of a node or a window. It looks for the tightest permitted arithmetic whose residual passes every test:
/// first among those that can be emulated exactly, then among those whose errors are only bounded. Thread-safe.
class Fitter {
 public:
  /// For sorted nodes that get the reference's inputs.
  Fitter(const Context& context, std::vector<NodeId> nodes, std::vector<ValueId> outputs, Conditions conditions);
  /// For one node, whose outputs are all of its own. `expected` is what the reference makes of it.
  Fitter(const Context& context, NodeId node, Expected expected, Conditions conditions);

  /// Takes one value per output. A lone node's may be absent.
  Judgement judge(const Values& actual, Effort effort);
  /// For a failed judgement: the approximation that is not permitted, and under which the same search passes; or null.
  const Allowance* diagnose(const Judgement& failed, const Symptoms& symptoms);

 private:
  class Search;

  Site site_of(const Arithmetics& arithmetics, NodeId node) const;
  bool takes_shadows(const Arithmetics& arithmetics) const;
  Result<Expected> evaluate(const Site& site, const Values& actual);
  ShadowJudge& shadows_of(const Arithmetics& arithmetics);
  Judgement attempt(const Arithmetics& arithmetics, const Values& actual, Effort effort, double tolerance);

  Context context_;
  std::vector<NodeId> nodes_;
  std::vector<ValueId> edges_;
  Conditions conditions_;
  bool alone_ = false;
  /// A lone node's results by what is determined of its arithmetic, the plain one first.
  std::list<std::pair<NodeArithmetic, Expected>> evaluated_;
  std::list<ShadowJudge> shadows_;
  std::mutex mutex_;
};

}  // namespace nodediff
