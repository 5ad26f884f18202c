#include "engine/search/window_pass.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "engine/analysis/repeats.h"
#include "engine/analysis/work.h"
#include "engine/search/resolve.h"
#include "engine/support/parallel.h"

namespace nodediff {
namespace {

using Outcome = Trial::Outcome;

/// A file that passes, and shows that no fault of this size reaches its outputs, vouches for the bands that only repeat
/// others.
constexpr double kVouchingDoubt = 1e-3;
/// If no smaller window leaves more, the file will likely do that.
constexpr double kPromisingDoubt = kVouchingDoubt / 10;

/// One planned window, and its trial on each candidate that did not pass it.
struct Planned {
  enum class Kind {
    Part,
    /// All that is not bypassed.
    All,
    /// The user's own file, or the whole of a body.
    File,
  };
  Members members;
  Kind kind = Kind::Part;
  KnownFaults known_faults = KnownFaults::LeftOut;
  /// Each is tried only if those before it leave a doubt.
  enum class Round {
    /// A piece between discretisers. Its fault would fail each larger window that holds it, at a far higher cost.
    Pieces,
    First,
    /// A band whose patterns all lie in earlier ones too.
    Repeats,
    /// A whole layer, for a file that passed although its outputs are far off.
    Layers,
    /// A large piece, unless the layers stand for it, together with its nodes that lie near discretisers.
    LargePieces,
  };
  Round round = Round::First;
  /// What is still to be run. Only the file's stay.
  std::vector<std::optional<Subgraph>> subgraphs;
  std::vector<std::optional<Trial>> failures;
  /// It is cut and run once the failures so far are resolved, since their faults would likely fail it too.
  std::vector<bool> postponed;

  void postpone(std::size_t candidate) {
    if (std::exchange(subgraphs[candidate], std::nullopt)) postponed[candidate] = true;
  }
};

using Round = Planned::Round;

/// Nothing where it would tell this candidate nothing new.
std::optional<Subgraph> subgraph_for(const Context& context, const Planned& planned, const Candidate& candidate,
                                     bool deployed) {
  const SampleLedger& ledger = *candidate.ledger;
  const auto is_bypassed = [&](NodeId node) { return ledger.bypassed()[node] != 0; };
  const bool intact = std::ranges::count(ledger.bypassed(), 1) == 0;
  if (planned.kind == Planned::Kind::File) {
    // Another crash or wait would tell nothing.
    const bool runs = deployed ? !ledger.has_finding(FindingKind::Crash) : intact;
    return runs ? std::optional(candidate.source->whole(context.graph)) : std::nullopt;
  }
  if (planned.kind == Planned::Kind::All ? intact : !candidate.source->traits.fuses) return std::nullopt;
  if (planned.known_faults == KnownFaults::Kept && std::ranges::none_of(planned.members, is_bypassed))
    return std::nullopt;
  Subgraph subgraph = WindowSearch{context, candidate, planned.known_faults}.cut(planned.members, Quantisers::Together);
  if (subgraph.window.nodes.size() < 2 || subgraph.window.outputs.empty() ||
      (subgraph.copy && planned.known_faults == KnownFaults::Kept))
    return std::nullopt;
  return subgraph;
}

std::vector<bool> repeating_among(const Context& context, const std::vector<Members>& banded) {
  return repeating_bands(context.structure, banded, [&](ValueId edge) {
    return context.reference.fingerprint(edge, context.structure.is_fixed(edge));
  });
}

std::vector<Planned> plan_parts(const Context& context, bool deployed) {
  const Structure& structure = context.structure;
  const auto is_discretiser = [&](NodeId node) { return context.is_discretiser(node); };
  std::vector<Planned> plan;
  const auto add = [&](Members members, Round round) {
    plan.push_back({.members = std::move(members), .round = round});
  };
  const std::vector<Members> pieces = pieces_between_discretisers(structure, is_discretiser);
  std::vector<Members> deep = deployed ? layers(structure) : std::vector<Members>();
  for (const Members& piece : pieces) {
    const bool large = !deep.empty() && piece.size() > kLargeWindow;
    const Members near = large ? near_discretisers(structure, piece, is_discretiser) : piece;
    add(piece, near == piece ? Round::Pieces : Round::LargePieces);
    if (near != piece) deep.push_back(near);
  }
  for (Members& run : deployed ? neighbouring_pieces(structure, pieces) : std::vector<Members>())
    add(std::move(run), Round::First);
  const std::vector<Members> banded = bands(structure);
  const std::vector<bool> repeating = repeating_among(context, banded);
  for (std::size_t i = 0; i < banded.size(); ++i) add(banded[i], repeating[i] ? Round::Repeats : Round::First);
  for (Members& members : deep) add(std::move(members), Round::Layers);
  return plan;
}

/// The smallest kind of window first.
std::vector<Planned> plan_windows(const Context& context, std::span<const Candidate> candidates, bool deployed) {
  const bool fuses = std::ranges::any_of(candidates, [](const Candidate& each) { return each.source->traits.fuses; });
  std::vector<Planned> plan = fuses ? plan_parts(context, deployed) : std::vector<Planned>();
  const std::size_t parts = plan.size();
  plan.push_back({all_members(context.structure), Planned::Kind::All});
  for (std::size_t i = 0; i < parts && deployed; ++i) {
    if (plan[i].round != Round::Layers) plan.push_back({plan[i].members, Planned::Kind::Part, KnownFaults::Kept});
  }
  plan.push_back(
      {all_members(context.structure), Planned::Kind::File, deployed ? KnownFaults::Kept : KnownFaults::LeftOut});
  for (const Candidate& candidate : candidates) {
    std::set<std::vector<NodeId>> seen;
    for (Planned& planned : plan) {
      std::optional<Subgraph> subgraph = subgraph_for(context, planned, candidate, deployed);
      if (subgraph && !subgraph->window.untouched && !seen.insert(subgraph->window.nodes).second) subgraph.reset();
      planned.subgraphs.push_back(std::move(subgraph));
      planned.failures.emplace_back();
      planned.postponed.push_back(false);
    }
  }
  return plan;
}

void postpone_around_failures(std::vector<Planned>& plan, std::size_t candidate) {
  for (const Planned& piece : plan) {
    if (!piece.failures[candidate] || !piece.failures[candidate]->is_faulty()) continue;
    for (Planned& other : plan) {
      if (other.kind == Planned::Kind::Part && other.round != Round::Layers && other.subgraphs[candidate] &&
          std::ranges::includes(other.subgraphs[candidate]->window.nodes, piece.members))
        other.postpone(candidate);
    }
  }
}

/// The question that an earlier candidate was asked, if this one would be asked the same.
std::shared_ptr<Question> asked_before(const Planned& planned, std::span<const Candidate> candidates,
                                       std::span<const std::shared_ptr<Question>> asked) {
  const Subgraph& subgraph = *planned.subgraphs[asked.size()];
  const Window& window = subgraph.window;
  const auto is_plain = [&](std::size_t candidate) {
    return std::ranges::none_of(window.nodes,
                                [&](NodeId node) { return candidates[candidate].ledger->bypassed()[node] != 0; });
  };
  for (std::size_t i = 0; i < asked.size() && !subgraph.copy; ++i) {
    if (asked[i] && asked[i]->evidence.window.nodes == window.nodes &&
        asked[i]->evidence.window.outputs == window.outputs && is_plain(i) && is_plain(asked.size()) &&
        candidates[i].source->conditions(window.nodes) == candidates[asked.size()].source->conditions(window.nodes))
      return asked[i];
  }
  return nullptr;
}

/// Takes the windows that run side by side out of the plan.
void try_packed(const Context& context, std::span<Planned* const> plan, const Candidate& candidate,
                std::size_t position) {
  const WindowSearch search{context, candidate};
  if (search.pack_width() == 1) return;
  std::vector<Planned*> parts;
  std::vector<Subgraph> subgraphs;
  for (Planned* planned : plan) {
    if (planned->kind != Planned::Kind::Part || !planned->subgraphs[position]) continue;
    parts.push_back(planned);
    subgraphs.push_back(*planned->subgraphs[position]);
  }
  search.run_packed(subgraphs, Effort::Hurried, [&](std::size_t i, Trial trial) {
    parts[i]->subgraphs[position].reset();
    if (trial.passed()) return candidate.ledger->enter_together(trial);
    parts[i]->failures[position] = std::move(trial);
  });
}

/// A compiler may have no tensors for shapes. Its users run a simplifier first, so that is a limit and not a fault.
/// Gives the trial of the model in that form, if it loads.
std::optional<Trial> try_with_shapes_folded(const Context& context, const Candidate& candidate) {
  Members members = all_members(context.structure);
  const auto is_derived = [&](NodeId node) { return context.structure.role(node) == Structure::Role::ShapeDerived; };
  if (!candidate.source->traits.compiles || std::erase_if(members, is_derived) == 0) return std::nullopt;
  const WindowSearch search{context, candidate, KnownFaults::Kept};
  Subgraph subgraph = search.cut(members, Quantisers::Together);
  if (subgraph.copy || subgraph.window.outputs.empty()) return std::nullopt;
  Trial folded = search.run(std::move(subgraph), Effort::Hurried);
  return folded.passed() || folded.is_faulty() ? std::optional(std::move(folded)) : std::nullopt;
}

/// Runs the subgraphs that these have.
using TryWindows = std::function<void(std::span<Planned* const>)>;

/// Takes one candidate's failures in order, so that findings do not depend on timing.
class Resolver {
 public:
  Resolver(const Context& context, std::vector<Planned>& plan, const Candidate& candidate, std::size_t position,
           const Deployment* deployment, const TryWindows& try_windows)
      : context_(context),
        plan_(plan),
        candidate_(candidate),
        position_(position),
        deployment_(deployment),
        try_windows_(try_windows) {}

  void run() {
    std::optional<Trial>& file = plan_.back().failures[position_];
    if (deployment_ != nullptr && plan_.back().subgraphs[position_]) weigh_refusals(file);
    for (auto first = plan_.begin(); first->kind != Planned::Kind::File;) {
      const auto end =
          std::find_if(first, plan_.end(), [&](const Planned& other) { return other.kind != first->kind; });
      const std::span alike(std::exchange(first, end), end);
      while (resolve_current(alike) || try_outdated(alike)) continue;
    }
    if (file) context_.settings.report("bisecting", std::ssize(plan_) - 1, std::ssize(plan_));
    if (deployment_ != nullptr) {
      resolve_file(context_, candidate_, *deployment_, std::exchange(file, std::nullopt));
    } else if (file) {
      resolve(search_of(plan_.back()), plan_.back().members, std::exchange(file, std::nullopt));
    }
  }

 private:
  WindowSearch search_of(const Planned& planned) const { return {context_, candidate_, planned.known_faults}; }

  void weigh_refusals(const std::optional<Trial>& file) {
    SampleLedger& ledger = *candidate_.ledger;
    const bool loads = !file || file->outcome() != Outcome::Refused;
    ledger.set_refusals(loads                       ? Refusals::Ignored
                        : ledger.has_refused_node() ? Refusals::Unchecked
                                                    : Refusals::Findings);
    const std::optional<Trial> folded = loads ? std::nullopt : try_with_shapes_folded(context_, candidate_);
    if (!folded) return;
    ledger.fold_shapes(file->reason());
    if (folded->passed()) passed_folded_ = folded->window().nodes;
  }

  /// Resolves the failures that no finding has touched since they were run, and postpones the others. Gives whether
  /// there were any of either kind.
  bool resolve_current(std::span<Planned> windows) {
    bool any = false;
    for (Planned& planned : windows) {
      std::optional<Trial> failure = std::exchange(planned.failures[position_], std::nullopt);
      if (!failure) continue;
      any = true;
      const WindowSearch search = search_of(planned);
      // A copy's window may hold excluded nodes however it is cut.
      if (search.holds_excluded(failure->window()) &&
          search.cut(planned.members, Quantisers::Together).window.nodes != failure->window().nodes) {
        planned.postponed[position_] = true;
        continue;
      }
      context_.settings.report("bisecting", &planned - plan_.data(), std::ssize(plan_));
      resolve(search, planned.members, std::move(failure));
    }
    return any;
  }

  /// Runs the postponed windows, without what has been blamed. Gives whether there were any.
  bool try_outdated(std::span<Planned> windows) {
    std::vector<Planned*> due;
    std::set<std::vector<NodeId>> seen{passed_folded_};
    for (Planned& planned : windows) {
      if (!planned.postponed[position_]) continue;
      planned.postponed[position_] = false;
      Subgraph subgraph = search_of(planned).cut(planned.members, Quantisers::Together);
      const Window& window = subgraph.window;
      if (window.nodes.size() < 2 || window.outputs.empty() || !seen.insert(window.nodes).second) continue;
      planned.subgraphs[position_] = std::move(subgraph);
      due.push_back(&planned);
    }
    try_windows_(due);
    return !due.empty();
  }

  const Context& context_;
  std::vector<Planned>& plan_;
  const Candidate& candidate_;
  std::size_t position_;
  const Deployment* deployment_;
  const TryWindows& try_windows_;
  /// The nodes of the model with its shapes folded, if that has passed.
  std::vector<NodeId> passed_folded_;
};

}  // namespace

std::vector<bool> edges_of_first_bands(const Context& context) {
  const std::vector<Members> banded = bands(context.structure);
  const std::vector<bool> repeating = repeating_among(context, banded);
  std::vector<bool> edges(context.graph.edges.size());
  for (std::size_t i = 0; i < banded.size(); ++i) {
    if (repeating[i]) continue;
    const Window window = window_of(context.graph, banded[i]);
    for (const ValueId edge : window.inputs) edges[edge] = true;
    for (const ValueId edge : window.outputs) edges[edge] = true;
  }
  return edges;
}

std::vector<WholeRun> run_window_pass(const Context& context, std::span<const Candidate> candidates,
                                      const Deployment* deployment) {
  std::vector<Planned> plan = plan_windows(context, candidates, deployment != nullptr);
  std::vector<WholeRun> wholes(candidates.size());
  std::mutex mutex;
  std::int64_t done = 0;
  double most_doubt = 0;
  const auto try_window = [&](Planned& planned) {
    const bool is_file = planned.kind == Planned::Kind::File;
    std::vector<std::shared_ptr<Question>> asked(candidates.size());
    double doubt = 0;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (!planned.subgraphs[i]) continue;
      const WindowSearch search{is_file && deployment != nullptr ? deployment->warm() : context, candidates[i],
                                planned.known_faults};
      const auto shared = asked_before(planned, candidates, std::span(asked).first(i));
      Trial trial = shared ? run_trial(*candidates[i].source, shared, Effort::Hurried)
                           : search.run(*planned.subgraphs[i], Effort::Hurried);
      asked[i] = trial.question();
      if (!is_file) planned.subgraphs[i].reset();
      if (is_file) wholes[i] = WholeRun(context, *candidates[i].source, trial);
      if (is_file && trial.passed()) candidates[i].ledger->cover_refused_shapes(trial.window());
      doubt = std::max(doubt, trial.is_clean() ? trial.judgement().doubt() : 1);
      if (trial.is_clean()) {
        candidates[i].ledger->enter_together(trial);
      } else {
        planned.failures[i] = std::move(trial);
      }
    }
    const std::scoped_lock lock(mutex);
    most_doubt = std::max(most_doubt, doubt);
    context.settings.report("windows", std::min<std::int64_t>(++done, std::ssize(plan)), std::ssize(plan));
  };
  const auto has_failed = [&](std::size_t i) {
    return std::ranges::any_of(plan, [&](const Planned& planned) { return planned.failures[i].has_value(); });
  };
  const TryWindows try_windows = [&](std::span<Planned* const> due) {
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      try_packed(context, due, candidates[i], i);
      for (Planned* planned : due) {
        if (planned->kind == Planned::Kind::All && due.size() > 1 && has_failed(i)) planned->postpone(i);
      }
    }
    std::atomic<std::size_t> next = 0;
    parallel_for(thread_count(), 1, [&](std::int64_t, std::int64_t) {
      for (std::size_t i = next++; i < due.size(); i = next++) try_window(*due[i]);
    });
  };

  // All windows are tried at once, as if none would fail. The whole graph takes longest, so it starts first, unless it
  // is large: then it comes last, and gets the memory of the others. It gets that of the reference's values too, if no
  // later round is likely to ask for them.
  const auto try_all = [&](Round round) {
    std::vector<Planned*> due;
    for (std::size_t i = 0; i < plan.size(); ++i) {
      Planned& planned = plan[(i + plan.size() - 1) % plan.size()];
      if (planned.round == round) due.push_back(&planned);
    }
    if (due.empty() || due[0] != &plan.back() || bytes_of_weights(context.graph) < kLargeModel) return try_windows(due);
    try_windows(std::span(due).subspan(1));
    if (most_doubt < kPromisingDoubt) context.reference.clear();
    try_windows(std::span(due).first(1));
  };
  const auto try_in_doubt = [&](Round round, const auto& is_in_doubt) {
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (is_in_doubt(i)) continue;
      for (Planned& planned : plan) {
        if (planned.round == round) planned.subgraphs[i].reset();
      }
    }
    try_all(round);
  };
  std::vector<bool> recurs;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    recurs.push_back(try_earlier_fusions({context, candidates[i]}));
    for (Planned& planned : plan) {
      if (recurs[i] && planned.kind != Planned::Kind::File && planned.round != Round::Layers) planned.postpone(i);
    }
  }
  try_all(Round::Pieces);
  for (std::size_t i = 0; i < candidates.size(); ++i) postpone_around_failures(plan, i);
  try_all(Round::First);
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (recurs[i] || !has_failed(i)) continue;
    for (Planned& planned : plan) {
      if (planned.round == Round::Repeats) planned.postpone(i);
    }
  }
  try_in_doubt(Round::Repeats, [&](std::size_t i) {
    return wholes[i].doubt > kVouchingDoubt || std::ranges::count(candidates[i].ledger->bypassed(), 1) > 0;
  });
  std::vector<bool> layered;
  for (std::size_t i = 0; i < candidates.size(); ++i)
    layered.push_back(!recurs[i] && !has_failed(i) && wholes[i].has_drifted(context));
  try_in_doubt(Round::Layers, [&](std::size_t i) { return layered[i]; });
  try_in_doubt(Round::LargePieces, [&](std::size_t i) { return !layered[i]; });

  context.reference.widen();
  for (std::size_t i = 0; i < candidates.size(); ++i)
    Resolver(context, plan, candidates[i], i, deployment, try_windows).run();
  return wholes;
}

}  // namespace nodediff
