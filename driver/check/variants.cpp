#include <algorithm>

#include "driver/check/check_state.h"
#include "engine/evaluate/forced_branches.h"
#include "engine/search/range_pass.h"
#include "engine/support/errors.h"

namespace nodediff {
namespace {

/// Whether a good run of the whole file may stand for a check of each node.
enum class Depth { Brief, Full };
/// What a variant is tried for. Sizes that have been tried are passed over, unless other values are wanted.
enum class Purpose { Sizes, Values };

class Variants {
 public:
  explicit Variants(CheckState& check)
      : check_(check), graph_(*check.graph), source_(*check.inputs), settings_(check.settings_for("other inputs")) {
    settings_.measure_drift = false;
  }

  void try_generated() {
    const bool quick = check_.request.quick;
    const bool was_blind = sees_nothing();
    if (check_.request.steps > 0) try_one({.sizes = {inputs::Sizes()}}, Depth::Brief);
    if (!quick)
      try_one(inputs::opposite_of(source_.sizes()), Depth::Brief, is_unreached() ? Purpose::Values : Purpose::Sizes);
    for (const inputs::Variant& variant : inputs::threshold_variants(graph_, source_.sizes())) {
      if (quick || !try_one(variant, Depth::Brief, Purpose::Values)) break;
    }
    for (const inputs::Variant& variant : inputs::other_values()) {
      if (sees_nothing() || (!quick && is_unreached() && branches_on_values(graph_)))
        try_one(variant, sees_nothing() ? Depth::Full : Depth::Brief);
    }
    if (was_blind && !sees_nothing())
      check_.note({"other values were drawn too, for the nodes that saw only NaN or zeros"});
    if (!quick && is_unreached()) try_untaken_branches();
    if (!quick && !check_.copy.graph) try_ranges();
  }

  /// Gives whether the variant applies.
  bool try_one(const inputs::Variant& variant, Depth depth, Purpose purpose = Purpose::Sizes) {
    bool applies = false;
    bool done = false;
    for (std::size_t choice = 0;
         choice < std::max<std::size_t>(variant.sizes.size(), 1) && !done && !check_.is_stopped(); ++choice) {
      attempt([&] {
        const std::optional<Sample> sample = source_.variant(variant, choice);
        applies = applies || sample;
        if (!sample || (!variant.sizes.empty() && purpose == Purpose::Sizes && check_.has_tried_shapes_of(*sample)))
          return;
        add(run(*sample, depth, *check_.oracle), *sample, variant.trigger);
        done = true;
      });
    }
    return applies;
  }

 private:
  bool is_unreached() const {
    return std::ranges::any_of(
        check_.live(), [&](const NamedCandidate* each) { return has_unreached_branches(graph_, each->result()); });
  }

  bool sees_nothing() const {
    return std::ranges::any_of(check_.live(), [](const NamedCandidate* each) {
      return std::ranges::any_of(each->result().nodes, &NodeResult::blind);
    });
  }

  std::vector<Ledger> run(const Sample& sample, Depth depth, const Oracle& oracle) const {
    return check_.check_executors(sample, settings_, {.repeated = false, .brief = depth == Depth::Brief}, oracle)
        .candidates;
  }

  void add(std::vector<Ledger> ledgers, const Sample& sample, std::string_view trigger) const {
    for (std::size_t i = 0; NamedCandidate* candidate : check_.live()) {
      for (const Annotation& annotation : ledgers[i].annotations()) {
        annotation.trigger = trigger;
        annotation.inputs = sample.summaries;
      }
      candidate->ledger.add_variant(std::move(ledgers[i++]), 0);
    }
  }

  /// Passes over inputs that the reference rejects, or that there is no memory for.
  void attempt(const std::function<void()>& work) const try { work(); } catch (const InvalidInputs&) {
    return;
  } catch (const OutOfMemory&) {
    check_.note({}, {"some other shapes or values were not tried, for want of memory"});
  }

  void try_untaken_branches() {
    std::vector<const CandidateResult*> so_far;
    for (const NamedCandidate* candidate : check_.live()) so_far.push_back(&candidate->result());
    const ForcedBranches forced(graph_, *check_.oracle, so_far);
    if (!forced.has_work() || check_.is_stopped()) return;
    attempt([&] {
      const Sample sample = source_.sample(0);
      add(run(sample, Depth::Brief, forced), sample, "branch");
    });
  }

  void try_ranges() {
    RangePass pass(graph_, *check_.oracle, check_.executors(), settings_);
    for (const inputs::Variant& variant : inputs::scaled_variants()) {
      const auto scale = variant.style == inputs::Style::Tiny ? RangePass::Scale::Small : RangePass::Scale::Large;
      if (!pass.wants(scale) || check_.is_stopped()) continue;
      attempt([&] {
        if (const auto sample = source_.variant(variant, 0))
          add(pass.run(sample->inputs, scale), *sample, variant.trigger);
      });
    }
  }

  CheckState& check_;
  const Graph& graph_;
  const InputSource& source_;
  CheckSettings settings_;
};

}  // namespace

void check_variants(CheckState& check) {
  if (check.live().empty()) return;
  Variants variants(check);
  if (check.inputs->is_generated()) variants.try_generated();
  if (!check.request.inputs.thorough) return;
  for (const inputs::Variant& variant : inputs::thorough_variants(check.inputs->sizes()))
    variants.try_one(variant, variant.sizes.empty() ? Depth::Full : Depth::Brief);
}

}  // namespace nodediff
