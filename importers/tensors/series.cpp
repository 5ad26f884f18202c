#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "engine/generate/settings.h"
#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/support/digest.h"
#include "engine/support/text.h"
#include "importers/tensors/samples.h"

namespace nodediff {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kSeparators = "_-./ ";
/// What people call a model's only input and only output, and the folders that hold those.
constexpr std::string_view kInputWords[]{"in", "input", "inputs"};
constexpr std::string_view kOutputWords[]{"out", "output", "outputs", "expected", "golden"};

bool is_among(std::span<const std::string_view> words, std::string_view word) {
  return std::ranges::count(words, word) > 0;
}

bool is_role(std::string_view word) { return is_among(kInputWords, word) || is_among(kOutputWords, word); }

bool ends_in_digit(std::string_view name) { return !name.empty() && kDigits.find(name.back()) != kDigits.npos; }

/// Such as 3 and run3, but not conv3 or layer3.
bool names_a_run(std::string_view label) {
  return label.find_first_not_of(kDigits) == std::string_view::npos ||
         inputs::mentions(label, {"run", "sample", "step", "iter", "batch", "case", "test", "frame", "seed"});
}

/// One way to take a name apart.
struct Reading {
  std::string run;
  std::string name;
};

/// The longest name first. inputs/x and outputs/y are of one run.
std::vector<Reading> by_folders(const std::string& path) {
  std::vector<Reading> readings{{"", path}};
  for (std::size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    const Reading& above = readings.back();
    const std::string folder = above.name.substr(0, above.name.find('/'));
    readings.push_back({is_role(folder) ? above.run : above.run + folder + "/", path.substr(slash + 1)});
  }
  return readings;
}

/// x0, x_0, x_run0, 0_x and run0_x.
std::vector<Reading> by_numbers(const std::string& name) {
  std::vector<Reading> readings{{"", name}};
  for (std::size_t cut = 1; cut < name.size(); ++cut) {
    const std::string head = name.substr(0, cut);
    if (kSeparators.find(name[cut]) != kSeparators.npos) {
      if (ends_in_digit(name)) readings.push_back({name.substr(cut + 1), head});
      if (ends_in_digit(head)) readings.push_back({head, name.substr(cut + 1)});
    } else if (cut == name.find_last_not_of(kDigits) + 1 && kSeparators.find(head.back()) == kSeparators.npos) {
      readings.push_back({name.substr(cut), head});
    }
  }
  std::ranges::stable_sort(readings, std::greater(), [](const Reading& reading) { return reading.name.size(); });
  return readings;
}

/// What an entry was taken for.
struct Place {
  Reading reading;
  ValueId edge = kAbsent;
  /// By a word such as "output".
  bool guessed = false;
};

class Splitter {
 public:
  explicit Splitter(const Graph& graph) : graph_(graph) {
    for (ValueId edge = 0; edge < std::ssize(graph.edges); ++edge) names_[graph.edges[edge].name] = edge;
    for (ValueId edge = 0; edge < std::ssize(graph.edges); ++edge)
      names_.emplace(loose_name(graph.edges[edge].name), edge);
  }

  std::vector<TensorSet> split(const TensorSet& set) const {
    std::vector<TensorSet> runs;
    for (const TensorSet& folder : grouped(set, places_in(set, Mark::Folder))) {
      const std::vector<Place> places = places_in(folder, Mark::Number);
      std::ranges::move(is_series(places) ? grouped(folder, places) : std::vector{folder}, std::back_inserter(runs));
    }
    return runs;
  }

 private:
  enum class Mark { Folder, Number };

  bool is_input(ValueId edge) const { return std::ranges::count(graph_.inputs, edge) > 0; }
  bool is_output(ValueId edge) const { return std::ranges::count(graph_.outputs, edge) > 0; }

  ValueId named(const std::string& name) const {
    auto found = names_.find(name);
    if (found == names_.end()) found = names_.find(loose_name(name));
    return found != names_.end() ? found->second : kAbsent;
  }

  /// The only input or output, by a word for it.
  ValueId called(const Reading& reading, Mark mark) const {
    if (mark == Mark::Number && !names_a_run(reading.run)) return kAbsent;
    const bool is_x = reading.name == "x" && mark == Mark::Number && !reading.run.empty();
    if (graph_.inputs.size() == 1 && (is_x || is_among(kInputWords, reading.name))) return graph_.inputs[0];
    return graph_.outputs.size() == 1 && is_among(kOutputWords, reading.name) ? graph_.outputs[0] : kAbsent;
  }

  /// The first rule that applies, over all entries, so that a word such as "output" yields to the tensor's own name.
  std::vector<Place> places_in(const TensorSet& set, Mark mark) const {
    std::vector<Place> places(set.entries.size());
    std::vector<std::vector<Reading>> readings;
    for (const TensorEntry& entry : set.entries) {
      const bool numbered = mark == Mark::Number && named(entry.inner_name) == kAbsent;
      readings.push_back(mark == Mark::Folder ? by_folders(entry.name)
                         : numbered           ? by_numbers(entry.name)
                                              : std::vector<Reading>{{"", entry.name}});
    }
    std::vector<char> done(places.size());
    const auto apply = [&](const auto& rule) {
      for (std::size_t i = 0; i < places.size(); ++i) {
        for (const Reading& reading : readings[i]) {
          const std::optional<Place> place = done[i] != 0 ? std::nullopt : rule(set.entries[i], reading);
          if (place) places[i] = *place;
          if (place) done[i] = 1;
        }
      }
    };
    apply([&](const TensorEntry& entry, const Reading& reading) {
      const bool is_leaf = reading.name.find('/') == std::string::npos;
      ValueId edge = named(reading.name);
      if (edge == kAbsent && is_leaf && !entry.inner_name.empty()) edge = named(entry.inner_name);
      // The 1 of input_1 is a position only where there are several inputs.
      const bool counts_runs =
          mark == Mark::Number && (reading.name.starts_with("output") ? graph_.outputs : graph_.inputs).size() == 1;
      if (edge == kAbsent && !counts_runs) edge = edge_at_position(reading.name, graph_);
      return edge != kAbsent ? std::optional(Place{reading, edge}) : std::nullopt;
    });
    std::set<ValueId> found;
    for (const Place& place : places) found.insert(place.edge);
    apply([&](const TensorEntry& /*entry*/, const Reading& reading) {
      const ValueId edge = called(reading, mark);
      return edge != kAbsent && !found.contains(edge)
                 ? std::optional(Place{{reading.run, graph_.edges[edge].name}, edge, /*guessed=*/true})
                 : std::nullopt;
    });
    std::set<std::string> runs;
    for (const Place& place : places) runs.insert(place.reading.run);
    runs.erase("");
    apply([&](const TensorEntry& /*entry*/, const Reading& reading) {
      return runs.contains(reading.run) ? std::optional(Place{reading}) : std::nullopt;
    });
    apply([](const TensorEntry& /*entry*/, const Reading& reading) { return std::optional(Place{reading}); });
    return places;
  }

  /// A runtime's own names end in numbers too, so those count runs only on the model's inputs and outputs.
  bool is_series(const std::vector<Place>& places) const {
    std::set<ValueId> numbered;
    for (const Place& place : places) {
      if (!place.reading.run.empty() && place.edge != kAbsent) numbered.insert(place.edge);
    }
    const bool inputs = std::ranges::any_of(numbered, [&](ValueId edge) { return is_input(edge); });
    const bool outputs = std::ranges::any_of(numbered, [&](ValueId edge) { return is_output(edge); });
    if (inputs && outputs) return true;
    // A runtime may well call its tensors output_0, output_1 and so on.
    const bool guessed = std::ranges::any_of(places, &Place::guessed);
    const auto speaks_against = [&](const Place& place) {
      if (!place.reading.run.empty()) return false;
      return numbered.contains(place.edge) || (inputs ? place.edge == kAbsent : guessed);
    };
    return (inputs || outputs) && has_repeats(places) && std::ranges::none_of(places, speaks_against);
  }

  static bool has_repeats(const std::vector<Place>& places) {
    std::unordered_map<ValueId, std::string> runs;
    return std::ranges::any_of(places, [&](const Place& place) {
      return place.edge != kAbsent && runs.emplace(place.edge, place.reading.run).first->second != place.reading.run;
    });
  }

  std::vector<TensorSet> grouped(const TensorSet& set, const std::vector<Place>& places) const {
    const bool several = has_repeats(places);
    std::set<ValueId> in_runs;
    for (const Place& place : places) {
      if (!place.reading.run.empty()) in_runs.insert(place.edge);
    }
    std::map<std::string, TensorSet> runs;
    std::vector<TensorEntry> shared;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const auto& [reading, edge, guessed] = places[i];
      TensorEntry entry = set.entries[i];
      if (several || edge != kAbsent) entry.name = reading.name;
      const bool is_shared = edge == kAbsent || (graph_.edges[edge].producer == kAbsent && !in_runs.contains(edge));
      if (!several || (reading.run.empty() && is_shared)) {
        shared.push_back(std::move(entry));
        continue;
      }
      TensorSet& run = runs[natural_order(reading.run)];
      run.source = reading.run.ends_with('/') ? text("{}/{}", set.source, reading.run.substr(0, reading.run.size() - 1))
                   : reading.run.empty()      ? set.source
                                              : text("{} (sample '{}')", set.source, reading.run);
      run.entries.push_back(std::move(entry));
    }
    if (!several) return {{set.source, std::move(shared), set.unread}};
    std::vector<TensorSet> sets;
    for (auto& [order, run] : runs) {
      run.entries.insert(run.entries.end(), shared.begin(), shared.end());
      sets.push_back(std::move(run));
    }
    return sets;
  }

  const Graph& graph_;
  std::unordered_map<std::string, ValueId> names_;
};

/// The tensors that lie in folders, by folder and in order.
std::vector<TensorSet> folders_of(const TensorSet& set) {
  std::map<std::string, TensorSet> by_order;
  for (TensorEntry entry : set.entries) {
    const std::size_t slash = entry.name.rfind('/');
    if (slash == std::string::npos) continue;
    TensorSet& folder = by_order[natural_order(entry.name.substr(0, slash))];
    folder.source = text("{}/{}", set.source, entry.name.substr(0, slash));
    entry.name.erase(0, slash + 1);
    folder.entries.push_back(std::move(entry));
  }
  std::vector<TensorSet> folders;
  folders.reserve(by_order.size());
  for (auto& [order, folder] : by_order) folders.push_back(std::move(folder));
  return folders;
}

bool is_run(const TensorSet& folder) { return names_a_run(folder.source.substr(folder.source.rfind('/') + 1)); }

/// Hooks save each layer's output in a folder of its name, alone or with its input, which is another's output.
bool are_layers(const std::vector<TensorSet>& folders) {
  const auto has_roles = [](const TensorSet& folder) {
    return std::ranges::all_of(folder.entries, is_role, &TensorEntry::name);
  };
  if (folders.size() < 2 || !std::ranges::all_of(folders, has_roles) || std::ranges::all_of(folders, is_run))
    return false;
  std::set<std::string> inputs;
  std::set<std::string> outputs;
  for (const TensorSet& folder : folders) {
    for (const TensorEntry& entry : folder.entries)
      (is_among(kInputWords, entry.name) ? inputs : outputs).insert(digest(MappedFile(entry.file).contents()));
  }
  return inputs.empty() || std::ranges::find_first_of(inputs, outputs) != inputs.end();
}

}  // namespace

std::vector<TensorSet> split_runs(const TensorSet& set, const Graph& graph) { return Splitter(graph).split(set); }

std::vector<TensorSet> split_dumped_runs(const TensorSet& set, const Graph& graph) {
  const std::vector<TensorSet> folders = folders_of(set);
  if (are_layers(folders)) return {set};
  std::vector<TensorSet> runs = split_runs(set, graph);
  // A series of nothing but inputs is one of the runtime's own, as x_1 and x_2 are of a traced program.
  const auto has_only_inputs = [&](const TensorSet& run) {
    const Binding binding = bind_tensors(run, graph);
    return binding.unplaced.empty() && std::ranges::all_of(binding.entries, [&](const auto& entry) {
             return graph.edges[entry.first].producer == kAbsent;
           });
  };
  if (runs.size() > 1) return std::ranges::all_of(runs, has_only_inputs) ? std::vector{set} : runs;
  const auto is_in_folder = [](const TensorEntry& entry) { return entry.name.find('/') != std::string::npos; };
  const bool nameless_runs = folders.size() > 1 && std::ranges::all_of(folders, is_run) &&
                             std::ranges::all_of(set.entries, is_in_folder) &&
                             bind_tensors(runs.front(), graph).entries.empty();
  return nameless_runs ? folders : runs;
}

}  // namespace nodediff
