#include "importers/tensors/save.h"

#include <cctype>
#include <set>

#include "engine/platform/files.h"
#include "engine/support/text.h"
#include "importers/tensors/manifest.h"

namespace nodediff {
namespace {

constexpr std::size_t kLongestStem = 180;

/// A name that any file system takes, and tells from those `taken` even if it ignores case.
std::string file_stem(const std::string& name, std::set<std::string>& taken) {
  std::string stem;
  std::string folded;
  for (const unsigned char letter : name.substr(0, kLongestStem)) {
    const bool plain = std::isalnum(letter) != 0 || (!stem.empty() && (letter == '.' || letter == '-'));
    stem += plain ? static_cast<char>(letter) : '_';
    folded += static_cast<char>(std::tolower(stem.back()));
  }
  std::string suffix;
  for (int repeat = 2; !taken.insert(folded + suffix).second; ++repeat) suffix = text("~{}", repeat);
  return stem + suffix;
}

}  // namespace

void save_test_data(const std::string& folder, std::string_view role, const Graph& graph,
                    std::span<const ValueId> edges, std::span<const Value> values) {
  for (std::size_t i = 0; i < edges.size(); ++i) {
    const Edge& edge = graph.edges[edges[i]];
    write_file(text("{}/{}_{}.pb", folder, role, i),
               write_value_proto(edge.name, values[i].dense(), edge.type.optional));
  }
}

bool is_test_data_name(const std::string& name) {
  const std::size_t number = name.starts_with("input_") ? 6 : name.starts_with("output_") ? 7 : 0;
  return number > 0 && name.ends_with(".pb") && name.find_first_not_of("0123456789", number) == name.size() - 3;
}

std::set<std::string> dump_names(const Graph& graph, std::span<const ValueId> edges) {
  std::set<std::string> names{std::string(kManifestFile)};
  std::set<std::string> taken;
  std::set<ValueId> seen;
  for (const ValueId edge : edges) {
    if (!seen.insert(edge).second) continue;
    const std::string stem = file_stem(graph.edges[edge].name, taken);
    names.insert({stem + ".npy", stem + ".pb"});
  }
  return names;
}

void save_dump(const std::string& folder, const Graph& graph, std::span<const ValueId> edges,
               std::span<const Value> values) {
  std::vector<ManifestEntry> manifest;
  std::set<std::string> taken;
  std::set<ValueId> written;
  for (std::size_t i = 0; i < edges.size(); ++i) {
    if (!written.insert(edges[i]).second) continue;
    const Edge& edge = graph.edges[edges[i]];
    const Value value = values[i].dense();
    const bool npy = value.is_tensor() && fits_npy(value.tensor().declared());
    manifest.push_back({.name = edge.name, .file = file_stem(edge.name, taken) + (npy ? ".npy" : ".pb")});
    write_file(text("{}/{}", folder, manifest.back().file),
               npy ? write_npy(value.tensor()) : write_value_proto(edge.name, value, edge.type.optional));
  }
  write_file(text("{}/{}", folder, kManifestFile), write_manifest(manifest));
}

}  // namespace nodediff
