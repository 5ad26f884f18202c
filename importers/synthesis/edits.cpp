#include "importers/synthesis/edits.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "engine/ir/elements.h"
#include "engine/ir/statistics.h"
#include "engine/support/random.h"
#include "engine/support/text.h"
#include "importers/synthesis/signature.h"

namespace nodediff::synthesis {
namespace {

using Edits = std::vector<Edit>;

/// Past these, a value is "large" or "small".
constexpr double kLarge = 50;
constexpr double kSmall = 1e-4;

Step* step_named(Sketch& sketch, const std::string& name) {
  const auto found = std::ranges::find(sketch.steps, name, &Step::name);
  return found != sketch.steps.end() ? &*found : nullptr;
}

Edit on_step(const Step& step, std::string need, std::function<bool(Sketch&, Step&)> change) {
  return {std::move(need), [name = step.name, change = std::move(change)](Sketch& sketch) {
            Step* found = step_named(sketch, name);
            return found != nullptr && change(sketch, *found);
          }};
}

/// `change` gives the source's new value, or no tensor to leave it.
Edit on_sources(std::string need, std::function<Tensor(const Source&, const Tensor&)> change) {
  return {std::move(need), [change = std::move(change)](Sketch& sketch) {
            bool changed = false;
            for (const Source& source : sketch.sources) {
              Value& value = sketch.values.at(source.name);
              const Tensor next = value.is_tensor() ? change(source, value.tensor()) : Tensor();
              changed = changed || next;
              if (next) value = next;
            }
            return changed;
          }};
}

/// Changes the elements of the source of this name, or of all that are no parameters.
Edit on_elements(std::string need, double (*change)(double), std::string name = {}) {
  return on_sources(std::move(need), [change, name = std::move(name)](const Source& source, const Tensor& tensor) {
    if (source.parameter || tensor.dtype() == DType::String || (!name.empty() && source.name != name)) return Tensor();
    const std::vector<double> before = tensor.to_reals();
    std::vector<double> after(before.size());
    std::ranges::transform(before, after.begin(), [&](double x) {
      return is_real(tensor.dtype()) ? round_to(tensor.dtype(), change(x)) : std::trunc(change(x));
    });
    const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    return std::ranges::equal(before, after, same) ? Tensor() : Tensor::of_reals(tensor.dtype(), tensor.shape(), after);
  });
}

bool is_list(const Source& source, const Tensor& tensor) {
  return source.parameter && tensor.dtype() == DType::Int64 && tensor.rank() <= 1;
}

/// The first or the last `extent` places of an axis.
Tensor cropped(const Tensor& tensor, std::int64_t axis, std::int64_t extent, bool from_end) {
  Shape shape = tensor.shape();
  const std::int64_t skipped = from_end ? (shape[axis] - extent) * tensor.strides()[axis] : 0;
  shape[axis] = extent;
  if (tensor.size() == 0) return {tensor.dtype(), shape};
  return Tensor(tensor.dtype(), shape, tensor.strides(), tensor.offset() + skipped, tensor.storage()).dense();
}

std::string class_of(DType dtype) {
  return is_integer(dtype) && bits_of(dtype) >= 8 ? "integers" : std::string(name_of(dtype));
}

void add_value_edits(const Sketch& sketch, Edits& edits) {
  edits.push_back(on_elements("small values",
                              [](double x) { return x != 0 && std::fabs(x) < kSmall ? std::copysign(0.5, x) : x; }));
  edits.push_back(on_elements(
      "large values", [](double x) { return std::isfinite(x) && std::fabs(x) > kLarge ? std::fmod(x, 7) : x; }));
  edits.push_back(on_elements("NaN or infinity", [](double x) { return std::isfinite(x) ? x : 1; }));
  std::set<DType> dtypes;
  for (const Source& source : sketch.sources) {
    if (!source.parameter) dtypes.insert(sketch.values.at(source.name).dtype());
  }
  for (const DType dtype : dtypes) {
    if (dtype == DType::Float32 || dtype == DType::String) continue;
    edits.push_back(on_sources(class_of(dtype), [dtype](const Source& source, const Tensor& tensor) {
      // Of integers, only a lone bound or filler goes with the data. The rest are indices and sizes.
      const bool is_data = !source.parameter || is_real(dtype) || (tensor.rank() == 0 && dtype != DType::Int64);
      return tensor.dtype() == dtype && is_data ? convert(tensor, DType::Float32) : Tensor();
    }));
  }
  edits.push_back(on_sources("a scalar", [](const Source& source, const Tensor& tensor) {
    return !source.parameter && tensor.rank() == 0 ? tensor.reshaped({1}) : Tensor();
  }));
  edits.push_back(on_sources("an empty tensor", [](const Source& source, const Tensor& tensor) {
    if (source.parameter || tensor.size() > 0 || tensor.dtype() == DType::String) return Tensor();
    Shape shape = tensor.shape();
    std::ranges::replace(shape, 0, 2);
    std::vector<double> values(element_count(shape));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = 4 * uniform(0, i);
    return Tensor::of_reals(tensor.dtype(), shape, values);
  }));
}

Edit on_roles(std::string need, bool (*change)(Source&, const Sketch&)) {
  return {std::move(need), [change](Sketch& sketch) {
            return std::ranges::count_if(sketch.sources, [&](Source& source) { return change(source, sketch); }) > 0;
          }};
}

void add_role_edits(Edits& edits) {
  edits.push_back(on_roles("a constant operand", [](Source& source, const Sketch& sketch) {
    return sketch.steps.size() == 1 && !source.parameter && std::exchange(source.constant, false);
  }));
  edits.push_back(on_roles("fed parameters", [](Source& source, const Sketch&) {
    return source.parameter && !std::exchange(source.constant, true);
  }));
  edits.push_back(on_roles("symbolic shapes",
                           [](Source& source, const Sketch&) { return std::exchange(source.open_axes, 0) != 0; }));
  edits.push_back({"", [](Sketch& sketch) { return std::exchange(sketch.warm, false); }});
}

void add_step_edits(const Step& step, const Signature& signature, Edits& edits) {
  for (const Attribute& attribute : step.attributes) {
    const std::string& name = attribute.name;
    if (name == "to") {
      edits.push_back(on_step(
          step, "to=" + class_of(static_cast<DType>(std::get<std::int64_t>(attribute.value))), [](Sketch&, Step& cast) {
            auto& to = std::get<std::int64_t>(std::ranges::find(cast.attributes, "to", &Attribute::name)->value);
            return std::exchange(to, static_cast<int>(DType::Float32)) != static_cast<int>(DType::Float32);
          }));
    }
    if (signature.required.contains(name)) continue;
    // Each mode is a kernel of its own.
    const auto* word =
        name.ends_with("mode") || name == "reduction" ? std::get_if<std::string>(&attribute.value) : nullptr;
    edits.push_back(on_step(step, word != nullptr ? name + "=" + *word : name, [name](Sketch&, Step& node) {
      return std::erase_if(node.attributes, [&](const Attribute& held) { return held.name == name; }) > 0;
    }));
  }
  for (std::size_t i = 1; i < step.inputs.size() && signature.has_schema; ++i) {
    const Signature::Formal& formal = signature.input(i);
    const bool is_spare = i >= signature.inputs.size() && i > 1 && step.bodies.empty();
    if (!formal.optional && !is_spare) continue;
    edits.push_back(on_step(step, is_spare ? "" : formal.name, [i, is_spare](Sketch&, Step& node) {
      if (i >= node.inputs.size() || node.inputs[i].empty() || (is_spare && i + 1 < node.inputs.size())) return false;
      node.inputs[i].clear();
      while (node.inputs.back().empty()) node.inputs.pop_back();
      return true;
    }));
  }
  for (std::size_t i = 1; i < step.outputs.size() && signature.has_schema && signature.output(i).optional; ++i) {
    edits.push_back(on_step(step, signature.output(i).name, [i](Sketch& sketch, Step& node) {
      if (i + 1 != node.outputs.size() || sketch.is_read(node.outputs[i])) return false;
      std::erase(sketch.outputs, node.outputs[i]);
      node.outputs.pop_back();
      if (sketch.outputs.empty()) sketch.outputs = {node.outputs[0]};
      return true;
    }));
  }
}

/// Its readers get one of its inputs instead, if that has the same form.
bool bypass(Sketch& sketch, const Step& step) {
  const std::string output = step.outputs[0];
  if (step.outputs.size() > 1 || !sketch.values.contains(output)) return false;
  const bool is_given_out = std::ranges::count(sketch.outputs, output) > 0;
  const auto stands_in = std::ranges::find_if(step.inputs, [&](const std::string& input) {
    return !input.empty() && describe(sketch.values.at(input)) == describe(sketch.values.at(output)) &&
           (!is_given_out ||
            std::ranges::count(sketch.sources, input, &Source::name) + std::ranges::count(sketch.outputs, input) == 0);
  });
  if (stands_in == step.inputs.end()) return false;
  const std::string& input = *stands_in;
  for (Step& reader : sketch.steps) std::ranges::replace(reader.inputs, output, input);
  std::ranges::replace(sketch.outputs, output, input);
  return true;
}

template <class Holds>
bool any_tensor(const Sketch& sketch, const Holds& holds) {
  return std::ranges::any_of(
      sketch.values, [&](const auto& entry) { return entry.second.is_tensor() && holds(entry.second.tensor()); });
}

}  // namespace

Sketch cut_out(const Sketch& sketch, const Window& window) {
  const Graph& graph = *window.graph;
  Sketch cut{.opset = sketch.opset, .values = sketch.values, .warm = sketch.warm};
  for (const NodeId node : window.nodes)
    cut.steps.push_back(*std::ranges::find(sketch.steps, graph.nodes[node].name, &Step::name));
  for (const auto* edges : {&window.inputs, &window.constants}) {
    for (const ValueId id : *edges) {
      const Edge& edge = graph.edges[id];
      if (edge.synthetic) continue;
      const auto own = std::ranges::find(sketch.sources, edge.name, &Source::name);
      const Value& value = sketch.values.at(edge.name);
      const bool is_sizes = value.is_tensor() && value.dtype() == DType::Int64 && value.tensor().rank() <= 1;
      cut.sources.push_back(own != sketch.sources.end() ? *own
                                                        : Source{edge.name, edges == &window.constants, is_sizes,
                                                                 sketch.is_symbolic() ? 1U : 0});
    }
  }
  for (const ValueId id : window.outputs) cut.outputs.push_back(graph.edges[id].name);
  for (const ValueId id : window.shared_outputs) {
    const std::string& name = graph.edges[id].name;
    cut.steps.push_back({"Identity_" + name, "Identity", {name}, {cut.outputs.emplace_back(name + "_copy")}});
    cut.values[name + "_copy"] = sketch.values.at(name);
  }
  cut.prune();
  return cut;
}

Edits simplifications_of(const Sketch& sketch) {
  Edits edits;
  add_value_edits(sketch, edits);
  for (const Step& step : sketch.steps) add_step_edits(step, *signature_of(step.op_type, sketch.opset), edits);
  add_role_edits(edits);
  if (sketch.steps.size() == 1) return edits;
  for (const Step& step : sketch.steps) edits.push_back(on_step(step, "", bypass));
  for (const std::string& output : sketch.outputs) {
    edits.push_back({sketch.is_read(output) ? "an inner output" : "", [output](Sketch& from) {
                       return from.outputs.size() > 1 && std::erase(from.outputs, output) > 0;
                     }});
  }
  return edits;
}

Edits reductions_of(const Sketch& sketch) {
  Edits edits;
  std::set<std::int64_t> extents;
  for (const Source& source : sketch.sources) {
    const Value& value = sketch.values.at(source.name);
    if (!value.is_tensor() || is_list(source, value.tensor())) continue;
    extents.insert(value.tensor().shape().begin(), value.tensor().shape().end());
    edits.push_back(on_elements("", [](double x) { return std::round(10 * x) / 10; }, source.name));
    edits.push_back(on_elements("", [](double x) { return std::round(x); }, source.name));
    for (std::int64_t axis = 0; axis < value.tensor().rank(); ++axis) {
      for (const bool from_end : {true, false}) {
        edits.push_back(on_sources("", [=, name = source.name](const Source& any, const Tensor& tensor) {
          if (any.name != name || axis >= tensor.rank() || tensor.shape()[axis] < 2) return Tensor();
          return cropped(tensor, axis, (tensor.shape()[axis] + 1) / 2, from_end);
        }));
      }
    }
  }
  // An extent that tensors share changes in all of them, and in the lists of sizes.
  for (const std::int64_t extent : extents) {
    for (const std::int64_t less : std::set<std::int64_t, std::greater<>>{extent - 1, extent / 2, 1}) {
      if (less < 1 || less >= extent) continue;
      edits.push_back(on_sources("", [=](const Source& source, const Tensor& tensor) {
        Shape sizes = is_list(source, tensor) ? tensor.to_integers() : tensor.shape();
        if (std::ranges::count(sizes, extent) == 0 || (is_list(source, tensor) && extent < 4)) return Tensor();
        std::ranges::replace(sizes, extent, less);
        if (is_list(source, tensor)) return Tensor::of_integers(DType::Int64, tensor.shape(), sizes);
        Tensor smaller = tensor;
        for (std::int64_t axis = 0; axis < tensor.rank(); ++axis) smaller = cropped(smaller, axis, sizes[axis], false);
        return smaller;
      }));
    }
  }
  return edits;
}

std::optional<Sketch> edited(const Sketch& sketch, const Edit& edit, const Oracle& oracle) {
  Sketch next = sketch;
  if (!edit.apply(next)) return std::nullopt;
  next.prune();
  if (next.steps.empty() || !evaluate(next, oracle)) return std::nullopt;
  const auto is_empty = [](const Tensor& tensor) { return tensor.size() == 0; };
  const auto is_nonfinite = [](const Tensor& tensor) { return is_real(tensor.dtype()) && has_nonfinite(tensor); };
  if ((any_tensor(next, is_empty) && !any_tensor(sketch, is_empty)) ||
      (any_tensor(next, is_nonfinite) && !any_tensor(sketch, is_nonfinite)))
    return std::nullopt;
  return next;
}

}  // namespace nodediff::synthesis
