#include "driver/report/zoo_summary.h"

#include <algorithm>
#include <map>
#include <set>

#include "driver/report/causes.h"
#include "driver/report/escape.h"
#include "engine/support/remarks.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

using Pairs = std::vector<std::pair<std::string, std::string>>;

std::string state_of(const ZooModel& model) {
  return std::string(model.change ? name_of(*model.change) : name_of(model.result.status));
}

/// The message with its quoted names left out, so that one cause makes one group.
std::string without_names(const std::string& message) {
  const std::vector<std::string> parts = split(message, '\'');
  if (parts.size() % 2 == 0) return message;
  std::string general;
  for (std::size_t i = 0; i < parts.size(); ++i) general += i % 2 == 0 ? parts[i] : "'...'";
  return general;
}

/// A warning without its particulars. One that is a remark goes by its code.
std::string in_general(const std::string& warning, const std::vector<Remark>& remarks) {
  const auto known = std::ranges::find(remarks, warning, words_of);
  if (known == remarks.end()) return without_names(warning);
  return words_of({known->code, std::vector<std::string>(known->parameters.size(), "...")});
}

void add_once(Pairs& pairs, const std::set<std::string>& keys, const std::string& model) {
  for (const std::string& key : keys) pairs.emplace_back(key, model);
}

Cell cell_of(const ZooModel& model, const std::string& label) {
  const auto candidate = std::ranges::find(model.result.candidates, label, &CandidateResult::label);
  if (candidate == model.result.candidates.end()) {
    const bool failed = model.result.status == Status::Error && model.change != Change::Missing;
    return failed ? Cell{"error", Status::Error} : Cell{"-", Status::Inconclusive};
  }
  std::vector<std::string> parts;
  if (!candidate->findings.empty()) parts.push_back(counted(std::ssize(candidate->findings), "finding"));
  if (candidate->findings.empty()) parts.emplace_back(name_of(candidate->status));
  if (const auto accepted = std::ranges::count(model.accepted, label, &AcceptedFinding::label); accepted > 0) {
    parts.push_back(text("{} accepted", accepted));
  }
  if (const auto unchecked = count_nodes(*candidate, Verdict::Unchecked); unchecked > 0) {
    parts.push_back(text("{} of {} unchecked", unchecked, candidate->nodes.size()));
  }
  return {join(parts, ", "), candidate->status};
}

}  // namespace

std::string status_word(const ZooResult& zoo) {
  return zoo.gate && zoo.status == Status::Diverged ? "REGRESSED" : status_word(zoo.status);
}

std::string totals_text(const ZooResult& zoo) {
  std::vector<std::string> states;
  for (const ZooModel& model : zoo.models) states.push_back(state_of(model));
  std::string totals = counted(std::ssize(zoo.models), "model");
  if (zoo.shards && zoo.shards->held.size() == 1)
    totals += text(" in shard {}/{}", zoo.shards->held[0], zoo.shards->count);
  if (zoo.gate) totals += " against the baseline";
  if (!states.empty()) totals += ": " + tally_text(states, 6);
  const auto quick = std::ranges::count_if(zoo.models, [](const ZooModel& model) { return model.result.quick; });
  return quick > 0 ? text("{}; fusions were not tested in {} (--quick)", totals, quick) : totals;
}

std::vector<Group> finding_groups(const ZooResult& zoo) {
  struct Seen {
    const Finding* worst = nullptr;
    std::set<std::string> patterns;
    std::set<std::string> labels;
  };
  Pairs pairs;
  std::map<std::string, Seen> causes;
  for (const ZooModel& model : zoo.models) {
    std::set<std::string> keys;
    for (const CandidateResult& candidate : model.result.candidates) {
      for (const Cause& cause : ranked_causes(candidate.findings)) {
        Seen& seen = causes[*keys.insert(group_of(*cause.worst)).first];
        if (seen.worst == nullptr || outranks(*cause.worst, *seen.worst)) seen.worst = cause.worst;
        for (const Finding* finding : cause.findings) seen.patterns.insert(pattern_text(*finding));
        seen.labels.insert(candidate.label);
      }
    }
    add_once(pairs, keys, model.result.model);
  }
  std::vector<Group> groups = grouped(pairs);
  std::ranges::stable_sort(
      groups, [&](const Group& a, const Group& b) { return outranks(*causes[a.key].worst, *causes[b.key].worst); });
  for (Group& group : groups) {
    const auto& [worst, patterns, labels] = causes[group.key];
    group.key = text("{}: {}, on {}", list_text({patterns.begin(), patterns.end()}, 3), fault_text(*worst),
                     list_text({labels.begin(), labels.end()}, 4));
    const std::string effect = effect_text(*worst);
    std::vector<std::string> details{brief(worst->hint, 160), trigger_text(*worst), pass_text(*worst),
                                     effect.empty() ? "" : "worst effect: " + effect};
    std::erase(details, "");
    group.detail = join(details, "; ");
  }
  return groups;
}

std::vector<Group> warning_groups(const ZooResult& zoo) {
  Pairs pairs;
  for (const ZooModel& model : zoo.models) {
    std::set<std::string> keys;
    for (const std::string& warning : model.result.warnings) keys.insert(brief(without_names(warning), 160));
    for (const CandidateResult& candidate : model.result.candidates) {
      for (const std::string& warning : candidate.warnings) {
        keys.insert(text("{}: {}", brief(candidate.label, 40), brief(in_general(warning, candidate.remarks), 160)));
      }
    }
    add_once(pairs, keys, model.result.model);
  }
  return grouped(pairs);
}

std::vector<Group> obstacle_groups(const ZooResult& zoo) {
  Pairs errors;
  Pairs others;
  for (const ZooModel& model : zoo.models) {
    if (!model.result.error.empty()) errors.emplace_back(brief(model.result.error, 240), model.result.model);
    std::set<std::string> keys;
    for (const CandidateResult& candidate : model.result.candidates) {
      if (is_stored(candidate)) continue;
      const auto add = [&](const std::string& why) {
        keys.insert(text("{}: {}", brief(candidate.label, 40), brief(why, 300)));
      };
      if (!candidate.problem.empty()) add(candidate.problem);
      for (const NodeResult& node : candidate.nodes) {
        if (node.verdict == Verdict::Unchecked && candidate.problem.empty())
          add(brief(without_names(node.reason), 160));
      }
    }
    add_once(others, keys, model.result.model);
  }
  std::vector<Group> groups = grouped(errors);
  std::ranges::move(grouped(others), std::back_inserter(groups));
  return groups;
}

std::vector<ModelDifference> ranked_differences(const ZooResult& zoo) {
  std::vector<ModelDifference> all;
  for (const ZooModel& model : zoo.models) {
    for (const Difference& difference : model.differences) all.push_back({&model, &difference});
  }
  std::ranges::stable_sort(all, {}, [](const ModelDifference& item) {
    const Change change = item.difference->change;
    return std::tuple(rank_of(item.difference->status), change == Change::New, change != Change::Regressed);
  });
  return all;
}

ZooTable zoo_table(const ZooResult& zoo, std::size_t limit) {
  std::vector<const ZooModel*> models;
  std::vector<std::string> labels;
  for (const ZooModel& model : zoo.models) {
    models.push_back(&model);
    for (const CandidateResult& candidate : model.result.candidates) {
      if (std::ranges::count(labels, candidate.label) == 0) labels.push_back(candidate.label);
    }
  }
  if (labels.empty()) labels.emplace_back("result");
  const auto rank = [](const ZooModel* model) {
    const bool notable = model->change ? model->change != Change::Same : !model->accepted.empty();
    return rank_of(outcome_of(*model)) + (outcome_of(*model) == Status::Pass && !notable ? 1 : 0);
  };
  std::ranges::stable_sort(models, {}, rank);

  ZooTable table{.rows = {{{"model"}}}};
  if (zoo.gate) table.rows[0].push_back({"change"});
  for (const std::string& label : labels) table.rows[0].push_back({brief(label, 40)});
  std::vector<std::string> rest;
  for (const ZooModel* model : models) {
    if (models.size() > limit && (table.rows.size() > limit || rank(model) > rank_of(Status::Pass))) {
      rest.push_back(state_of(*model));
      continue;
    }
    std::vector<Cell>& row = table.rows.emplace_back(1, Cell{brief(model->result.model, 70)});
    if (zoo.gate) row.push_back({state_of(*model), outcome_of(*model)});
    for (const std::string& label : labels) row.push_back(cell_of(*model, label));
  }
  table.rest = tally_text(rest, 6);
  if (table.rows.size() == 1) table = {};
  return table;
}

}  // namespace nodediff
