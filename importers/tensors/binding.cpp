#include "importers/tensors/binding.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <unordered_map>

#include "engine/evaluate/chunks.h"
#include "engine/platform/folders.h"
#include "engine/support/text.h"

namespace nodediff {
namespace {

constexpr ValueId kSeveral = -2;

/// How much of a name a file system, or whoever saved the file, may have changed.
enum class Leniency { None, Separators, Punctuation, Runs };

std::string normalised(std::string_view name, Leniency leniency) {
  std::string plain;
  for (const unsigned char letter : name) {
    const bool separator = letter == '/' || letter == ':' || letter == '\\';
    const bool punctuation = letter < 0x80 && std::isalnum(letter) == 0;
    if (leniency == Leniency::None || !(leniency == Leniency::Separators ? separator : punctuation)) {
      plain += static_cast<char>(letter);
    } else if (leniency != Leniency::Runs || (!plain.empty() && plain.back() != '_')) {
      plain += '_';
    }
  }
  return plain;
}

ValueId by_position(std::string_view name, std::string_view prefix, const std::vector<ValueId>& edges) {
  if (!name.starts_with(prefix)) return kAbsent;
  std::size_t position = 0;
  const auto [end, error] = std::from_chars(name.data() + prefix.size(), name.data() + name.size(), position);
  return error == std::errc() && end == name.data() + name.size() && position < edges.size() ? edges[position]
                                                                                             : kAbsent;
}

/// Two files may hold one tensor as long as they agree.
TensorEntry agreed(const std::string& name, const TensorEntry& first, const TensorEntry& second) {
  TensorEntry both = first;
  both.load = [name, first, second](const Type& expected) {
    Value value = first.load(expected);
    const Value other = second.load(type_of(value));
    require(write_value_proto("", convert_stored(value, expected).dense()) ==
                write_value_proto("", convert_stored(other, expected).dense()),
            "{} and {} both hold tensor '{}', and they differ; remove one", first.file, second.file, name);
    return value;
  };
  return both;
}

class Binder {
 public:
  Binder(const TensorSet& set, const Graph& graph) : set_(set), graph_(graph), binding_{.source = set.source} {
    for (const TensorEntry& entry : set.entries) waiting_.push_back(&entry);
  }

  Binding bind() {
    const auto exact = index(Leniency::None);
    match([&](const TensorEntry& entry) { return of_test_data(entry, exact); });
    match([&](const TensorEntry& entry) { return find(exact, entry.name); });
    match([&](const TensorEntry& entry) { return find(exact, entry.inner_name); });
    for (const Leniency leniency : {Leniency::Separators, Leniency::Punctuation, Leniency::Runs}) {
      if (waiting_.empty()) break;
      const auto names = index(leniency);
      match([&](const TensorEntry& entry) { return find(names, normalised(entry.name, leniency)); });
    }
    // With more of them than the model has outputs, output_N is a runtime's name for its Nth tensor.
    const std::string past_last = text("output_{}", graph_.outputs.size());
    const bool counts_all = std::ranges::count(waiting_, past_last, &TensorEntry::name) > 0;
    match([&](const TensorEntry& entry) {
      return counts_all && entry.name.starts_with("output_") ? kAbsent : edge_at_position(entry.name, graph_);
    });
    for (const TensorEntry* entry : waiting_) binding_.unknown.push_back(entry->name);
    for (const TensorEntry* entry : waiting_) binding_.unplaced.push_back(*entry);
    const Index lacking = set_.unread.empty() ? Index() : index(Leniency::Runs);
    for (const TensorEntry& entry : set_.unread) {
      const ValueId edge = find(lacking, loose_name(entry.name));
      if (edge >= 0 && !graph_.edges[edge].constant) binding_.entries.emplace(edge, entry);
    }
    return std::move(binding_);
  }

 private:
  using Index = std::unordered_map<std::string, ValueId>;

  Index index(Leniency leniency) const {
    Index names;
    for (ValueId edge = 0; edge < std::ssize(graph_.edges); ++edge) {
      if (binding_.entries.contains(edge)) continue;
      const auto [slot, added] = names.emplace(normalised(graph_.edges[edge].name, leniency), edge);
      if (!added) slot->second = kSeveral;
    }
    return names;
  }

  static ValueId find(const Index& names, const std::string& name) {
    const auto found = names.find(name);
    return found != names.end() ? found->second : kAbsent;
  }

  /// The N of input_N.pb is a position, even in a model that has a tensor called input_N.
  ValueId of_test_data(const TensorEntry& entry, const Index& exact) const {
    if (!entry.nameless || extension_of(entry.file) != ".pb") return kAbsent;
    const bool is_input = entry.name.starts_with("input_");
    const std::vector<ValueId>& edges = is_input ? graph_.inputs : graph_.outputs;
    const ValueId placed = by_position(entry.name, is_input ? "input_" : "output_", edges);
    const ValueId named = find(exact, entry.inner_name);
    return placed != kAbsent && std::ranges::count(edges, named) > 0 ? named : placed;
  }

  template <class Rule>
  void match(const Rule& rule) {
    std::erase_if(waiting_, [&](const TensorEntry* entry) {
      const ValueId edge = rule(*entry);
      if (edge == kSeveral) binding_.ambiguous.push_back(entry->name);
      if (edge == kSeveral) binding_.unplaced.push_back(*entry);
      if (edge < 0 || graph_.edges[edge].constant) return edge != kAbsent;
      const auto [slot, added] = binding_.entries.emplace(edge, *entry);
      if (!added) slot->second = agreed(graph_.edges[edge].name, slot->second, *entry);
      return true;
    });
  }

  const TensorSet& set_;
  const Graph& graph_;
  Binding binding_;
  std::vector<const TensorEntry*> waiting_;
};

Tensor convert_tensor(const Tensor& tensor, DType wanted) {
  const DType stored = tensor.dtype();
  if (stored == wanted || !is_numeric(stored) || !is_numeric(wanted)) return tensor;
  // Types that NumPy lacks are saved as their bits.
  const bool bits = (stored == DType::UInt16 && wanted == DType::BFloat16) ||
                    (stored == DType::UInt8 && is_real(wanted) && bits_of(wanted) == 8);
  if (bits) return {wanted, tensor.shape(), tensor.strides(), tensor.offset(), tensor.storage()};
  Tensor converted = convert(tensor, wanted);
  if (is_real(wanted)) return converted;
  return converted.to_reals() == tensor.to_reals() ? converted : tensor;
}

}  // namespace

Binding bind_tensors(const TensorSet& set, const Graph& graph) { return Binder(set, graph).bind(); }

ValueId edge_at_position(std::string_view name, const Graph& graph) {
  return std::max({by_position(name, "input_", graph.inputs), by_position(name, "arr_", graph.inputs),
                   by_position(name, "output_", graph.outputs)});
}

std::string loose_name(std::string_view name) { return normalised(name, Leniency::Runs); }

Value convert_stored(const Value& value, const Type& wanted) {
  if (wanted.dtype == DType::Undefined) return value;
  if (value.kind() == Value::Kind::Sequence && value.items().empty()) return Value::sequence(wanted.dtype, {});
  return value.is_tensor() ? Value(convert_tensor(value.tensor(), wanted.dtype)) : value;
}

}  // namespace nodediff
