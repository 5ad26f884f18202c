#include "importers/tensors/tensor_set.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "engine/platform/files.h"
#include "engine/platform/folders.h"
#include "engine/platform/memory.h"
#include "engine/support/text.h"
#include "importers/tensors/manifest.h"

namespace nodediff {
namespace {

namespace fs = std::filesystem;

enum class Format { Unknown, Npy, Npz, Proto, Safetensors, Polygraphy, Raw };

Format format_by_name(const fs::path& path) {
  static const std::map<std::string, Format> kExtensions{
      {".npy", Format::Npy},         {".npz", Format::Npz},
      {".pb", Format::Proto},        {".safetensors", Format::Safetensors},
      {".json", Format::Polygraphy}, {".raw", Format::Raw},
      {".bin", Format::Raw}};
  const auto found = kExtensions.find(extension_of(path));
  return found != kExtensions.end() ? found->second : Format::Unknown;
}

/// Why a file that people keep data in is not read, and what to do; empty for any other file.
std::string advice_on(const std::string& path) {
  struct Unread {
    std::vector<std::string> extensions;
    std::string_view what;
    std::string_view loader;
  };
  static const std::vector<Unread> kFormats{
      {{".txt", ".csv", ".tsv"}, "text", "numpy.loadtxt, or a tokenizer for prose,"},
      {{".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"}, "an image", "Pillow, preprocess it"},
      {{".pt", ".pth"}, "PyTorch's format", "torch.load"},
      {{".pkl", ".pickle"}, "a Python pickle", "pickle.load"},
      {{".h5", ".hdf5"}, "HDF5", "h5py"},
      {{".mat"}, "MATLAB's format", "scipy.io.loadmat"}};
  for (const Unread& format : kFormats) {
    if (std::ranges::count(format.extensions, extension_of(path)) == 0) continue;
    return text("this is not a tensor file but {}; load it with {} and save it as .npy with numpy.save", format.what,
                format.loader);
  }
  return "";
}

/// Other JSON files often lie among tensors.
bool mentions_polygraphy(std::string_view bytes) {
  return bytes.find("\"polygraphy_class\"") != std::string_view::npos;
}

Format format_of(const std::string& path, std::string_view bytes) {
  require(!bytes.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the data; fetch it with 'git lfs pull'");
  const Format format = format_by_name(path);
  if (bytes.starts_with("\x93NUMPY")) return Format::Npy;
  if (bytes.starts_with("PK\x03\x04") && format != Format::Raw) return Format::Npz;
  if (const std::string advice = advice_on(path); !advice.empty()) throw Error(advice);
  if (format == Format::Unknown && mentions_polygraphy(bytes)) return Format::Polygraphy;
  require(format != Format::Unknown, "this is not a tensor file (.npy, .npz, .pb, .safetensors, .json, .raw or .bin)");
  require(!bytes.empty() || format == Format::Raw || format == Format::Proto, "the file is empty");
  return format;
}

/// Runs `work`, and puts the place in front of any error.
template <class Work>
auto at(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(text("{}: {}", place, error.what()));
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()).starts_with(place + ": ")) throw;
    fail("{}: {}", place, error.what());
  }
}

TensorSet set_of(const std::string& path, const StoredValues& values) {
  TensorSet set{path, {}};
  for (const StoredValue& value : values) {
    const auto load = [place = text("{}: tensor '{}'", path, value.name), read = value.load](const Type& expected) {
      return at(place, [&] { return read(expected); });
    };
    set.entries.push_back({.name = value.name, .file = path, .load = load});
  }
  return set;
}

/// The file is mapped again on each load, so that a folder may hold more files than a process may map.
TensorSet single_value(const std::string& path, Format format, std::string_view bytes) {
  const auto load = [path, format](const Type& expected) {
    return at(path, [&]() -> Value {
      const auto file = std::make_shared<MappedFile>(path);
      if (format == Format::Npy) return read_npy(file->contents(), file, expected.dtype);
      if (format == Format::Raw) return read_raw(file->contents(), expected, file);
      return read_value_proto(file->contents(), expected, fs::absolute(path).parent_path().string());
    });
  };
  const std::string inner_name = format == Format::Proto ? tensor_proto_name(bytes) : "";
  return {path, {{fs::path(path).stem().string(), inner_name, path, true, load}}};
}

std::vector<TensorSet> polygraphy_sets(const std::string& path, std::string_view bytes, const std::string& runner) {
  std::vector<std::string> runners;
  for (const PolygraphyRun& run : read_polygraphy(bytes)) {
    runners.push_back(run.runner);
    if (!run.runner.empty() && run.runner.find(runner) == std::string::npos) continue;
    std::vector<TensorSet> sets;
    for (const StoredValues& iteration : run.iterations) sets.push_back(set_of(path, iteration));
    require(!sets.empty(), "it holds no tensors");
    return sets;
  }
  fail("it has no runner '{}' (it has {})", runner, runners.empty() ? "none" : join(runners, ", "));
}

/// Whole elements of any type never leave one byte over, but for single bytes.
bool is_check_data(std::string_view bytes, const Graph* graph) {
  return graph != nullptr && bytes.size() % 4 == 1 && !graph->inputs.empty() &&
         graph->edges[graph->inputs.front()].type.dtype != DType::Undefined &&
         width_of(graph->edges[graph->inputs.front()].type.dtype) > 1;
}

TensorSet check_data_set(const std::string& path, std::string_view bytes, const Graph& graph) {
  std::vector<ValueId> edges = graph.inputs;
  edges.insert(edges.end(), graph.outputs.begin(), graph.outputs.end());
  std::vector<Type> types;
  types.reserve(edges.size());
  for (const ValueId edge : edges) types.push_back(graph.edges[edge].type);
  const std::vector<Tensor> tensors = read_check_data(bytes, types);
  StoredValues values;
  for (std::size_t i = 0; i < edges.size(); ++i)
    values.push_back({graph.edges[edges[i]].name, [tensor = tensors[i]](const Type&) { return tensor; }});
  return set_of(path, values);
}

std::vector<TensorSet> open_file(const std::string& path, const OpenOptions& options) {
  return at(path, [&]() -> std::vector<TensorSet> {
    const auto file = std::make_shared<MappedFile>(path);
    const std::string_view bytes = file->contents();
    const Format format = format_of(path, bytes);
    if (format == Format::Npz) return {set_of(path, read_npz(bytes, file))};
    if (format == Format::Safetensors) return {set_of(path, read_safetensors(bytes, file))};
    if (format == Format::Polygraphy) return polygraphy_sets(path, bytes, options.runner);
    if (format == Format::Raw && is_check_data(bytes, options.graph))
      return {check_data_set(path, bytes, *options.graph)};
    return {single_value(path, format, bytes)};
  });
}

TensorEntry listed_entry(const fs::path& folder, const ManifestEntry& listed,
                         std::map<std::string, TensorSet>& opened) {
  const std::string path = (folder / listed.file).string();
  require(fs::is_regular_file(path), "tensor '{}': its file {} is missing", listed.name, path);
  TensorEntry entry{.name = listed.name, .file = path};
  if (listed.raw) {
    entry.load = [path, layout = *listed.raw](const Type&) {
      const auto file = std::make_shared<MappedFile>(path);
      return at(path, [&] { return read_raw(file->contents(), layout, file); });
    };
  } else {
    if (!opened.contains(path)) opened[path] = open_file(path, {}).front();
    const std::string& key = listed.key.empty() ? listed.name : listed.key;
    for (const TensorEntry& held : opened[path].entries) {
      if (held.nameless || held.name == key) entry.load = held.load;
    }
    require(entry.load != nullptr, "tensor '{}': {} holds no '{}'", listed.name, path, key);
  }
  if (listed.layout.empty()) return entry;
  entry.load = [path, stored = entry.load, layout = listed.layout](const Type& expected) {
    return at(path, [&] { return to_model_layout(stored({.dtype = expected.dtype}).tensor(), layout); });
  };
  return entry;
}

std::set<std::string> names_in(const TensorSet& set) {
  std::set<std::string> names;
  for (const TensorEntry& entry : set.entries) names.insert(entry.name);
  return names;
}

std::vector<TensorSet> open_folder(const fs::path& folder, const OpenOptions& options) {
  std::vector<TensorSet> sets{{folder.string(), {}}};
  std::set<std::string> listed;
  const std::vector<std::string> files = files_under(folder);
  for (const fs::path manifest : files) {
    if (manifest.filename() != kManifestFile) continue;
    const fs::path within = manifest.parent_path();
    at(folder / manifest, [&] {
      std::map<std::string, TensorSet> opened;
      for (const ManifestEntry& entry : read_manifest(read_text(folder / manifest))) {
        sets.front().entries.push_back(listed_entry(folder / within, entry, opened));
        if (!within.empty()) sets.front().entries.back().name.insert(0, within.string() + "/");
        listed.insert(within / entry.file);
      }
    });
  }
  // How many sets have these names so far.
  std::map<std::set<std::string>, std::size_t> filled;
  for (const std::string& file : files) {
    const std::string path = folder / file;
    const std::string stem = fs::path(file).replace_extension();
    if (listed.contains(file)) continue;
    if (const std::string advice = advice_on(path); !advice.empty()) {
      const auto refuse = [path, advice](const Type&) -> Value { fail("{}: {}", path, advice); };
      sets.front().unread.push_back({.name = stem, .file = path, .nameless = true, .load = refuse});
    }
    if (std::error_code broken_link; !is_tensor_file(path) || fs::is_other(path, broken_link)) continue;
    if (format_by_name(path) == Format::Polygraphy && !mentions_polygraphy(MappedFile(path).contents())) continue;
    for (TensorSet& held : open_file(path, {.runner = options.runner})) {
      const bool nameless = held.entries.size() == 1 && held.entries.front().nameless;
      if (nameless) held.entries.front().name = stem;
      const std::size_t sample = nameless || held.entries.empty() ? 0 : filled[names_in(held)]++;
      if (sample == sets.size()) sets.push_back({path, {}});
      std::ranges::move(held.entries, std::back_inserter(sets[sample].entries));
    }
  }
  if (sets.front().entries.empty() && !sets.front().unread.empty()) sets.front().unread.front().load({});
  return sets;
}

}  // namespace

std::vector<TensorSet> open_tensors(const std::string& path, const OpenOptions& options) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return open_file(path, options);
  std::vector<TensorSet> sets;
  for (const std::string& folder : data_set_folders(path))
    std::ranges::move(open_folder(folder, options), std::back_inserter(sets));
  return sets.empty() ? open_folder(path, options) : sets;
}

std::vector<std::string> data_set_folders(const std::string& folder) {
  std::vector<std::string> folders;
  std::error_code ignored;
  for (const std::string& name : names_in(folder)) {
    const std::string path = fs::path(folder) / name;
    if (name.starts_with("test_data_set_") && fs::is_directory(path, ignored)) folders.push_back(path);
  }
  std::ranges::stable_sort(folders, {}, [](const std::string& path) { return path.size(); });
  return folders;
}

bool is_tensor_file(const std::string& path) { return format_by_name(path) != Format::Unknown; }

}  // namespace nodediff
