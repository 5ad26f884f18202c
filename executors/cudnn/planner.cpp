#include "executors/cudnn/planner.h"

#include <algorithm>
#include <array>
#include <set>

#include "engine/support/text.h"

// Graphs are built with cuDNN's backend API, not with the C++ Graph of NVIDIA's cudnn-frontend. In 1.35 that can filter
// engines by their numerical notes but cannot give a plan's, which reports name. It also fixes a convolution's beta at
// 0, which strict math needs as 1. And one file that builds one convolution with it took 18 s to compile (GCC, -O1, no
// JSON) and had 535 kB of code, where this whole module had 132 kB and no file over 3 s.

namespace nodediff::cudnn {
namespace {

using Note = cudnnBackendNumericalNote_t;
using Operation = OperationGraph::Operation;
using Place = OperationGraph::Port::Place;

/// Of every tensor that the runtime allocates.
constexpr std::int64_t kAlignment = 16;
/// Some FFT engines ask for more than a small card has.
constexpr std::size_t kMostWorkspace = std::size_t{2} << 30U;

/// Returns how many values there are.
std::int64_t get(const Descriptor& from, Attribute name, cudnnBackendAttributeType_t type, void* values,
                 std::int64_t room) {
  std::int64_t count = 0;
  check(cudnnBackendGetAttribute(from.get(), name, type, room, &count, values), "cudnnBackendGetAttribute");
  return count;
}

std::int64_t get_integer(const Descriptor& from, Attribute name) {
  std::int64_t value = 0;
  get(from, name, CUDNN_TYPE_INT64, &value, 1);
  return value;
}

Descriptor describe(const OperationGraph::Port& port, std::int64_t id) {
  return Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, port.type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, port.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, port.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id + 1)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, port.place == Place::Host ? std::int64_t{sizeof(float)} : kAlignment)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, port.place == Place::Virtual)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, port.place == Place::Host)
      .finish("cuDNN tensor");
}

/// The descriptor of what an operation does, apart from its tensors.
Descriptor describe_function(const Operation& op) {
  if (op.kind == Operation::Kind::MatMul) {
    return Builder(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
        .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finish("cuDNN matrix product");
  }
  if (op.kind == Operation::Kind::Reduction) {
    return Builder(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
        .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, op.reduction)
        .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
        .finish("cuDNN reduction");
  }
  if (op.kind == Operation::Kind::Pointwise) {
    Builder function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    if (op.function == CUDNN_POINTWISE_GEN_INDEX) function.set(CUDNN_ATTR_POINTWISE_AXIS, op.axis);
    return function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, op.function)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE,
             op.function == CUDNN_POINTWISE_CMP_GE ? CUDNN_DATA_BOOLEAN : CUDNN_DATA_FLOAT)
        .finish("cuDNN pointwise function");
  }
  return Builder(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(op.geometry.strides))
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, op.geometry.pads_before)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, op.geometry.pads_after)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, op.geometry.dilations)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, op.geometry.strides)
      .finish("cuDNN convolution");
}

/// The names under which an operation takes its parts.
struct Form {
  cudnnBackendDescriptorType_t type;
  Attribute function;
  Attribute output;
  std::array<Attribute, 3> inputs;
  /// Alpha and beta.
  std::optional<std::array<Attribute, 2>> factors;
};

/// By Operation::Kind.
constexpr std::array kForms{
    Form{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W},
         std::array{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA}},
    Form{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
         {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W},
         std::array{CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA}},
    Form{CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_POINTWISE_YDESC,
         {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
          CUDNN_ATTR_OPERATION_POINTWISE_TDESC}},
    Form{CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_REDUCTION_DESC,
         CUDNN_ATTR_OPERATION_REDUCTION_YDESC,
         {CUDNN_ATTR_OPERATION_REDUCTION_XDESC}},
    Form{CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR,
         CUDNN_ATTR_OPERATION_MATMUL_DESC,
         CUDNN_ATTR_OPERATION_MATMUL_CDESC,
         {CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_BDESC}},
};

/// The descriptors of the tensors, then of the operations. The last is the graph's.
std::vector<Descriptor> describe(cudnnHandle_t handle, const OperationGraph& graph) {
  std::vector<Descriptor> parts;
  for (const OperationGraph::Port& port : graph.ports) parts.push_back(describe(port, std::ssize(parts)));
  std::vector<cudnnBackendDescriptor_t> operations;
  for (const Operation& op : graph.operations) {
    const Form& form = kForms.at(static_cast<std::size_t>(op.kind));
    Builder builder(form.type);
    builder.set(form.function, parts.emplace_back(describe_function(op))).set(form.output, parts[op.output]);
    for (std::size_t i = 0; i < op.inputs.size(); ++i) builder.set(form.inputs[i], parts[op.inputs[i]]);
    if (form.factors) {
      builder.set(form.factors->front(), CUDNN_TYPE_FLOAT, 1.0F)
          .set(form.factors->back(), CUDNN_TYPE_FLOAT, op.accumulates ? 1.0F : 0.0F);
    }
    operations.push_back(parts.emplace_back(builder.finish("cuDNN operation")).get());
  }
  parts.push_back(
      Builder(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations.data(), std::ssize(operations))
          .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
          .finish("cuDNN operation graph"));
  return parts;
}

/// Engine configurations, best first.
std::vector<Descriptor> proposals(const Descriptor& heuristics) {
  std::vector<Descriptor> configs(
      get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, nullptr, 0));
  if (configs.empty()) return configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (Descriptor& config : configs) {
    config = empty_descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    handles.push_back(config.get());
  }
  const std::int64_t filled = get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                  handles.data(), std::ssize(handles));
  configs.resize(std::min(filled, std::ssize(configs)));
  return configs;
}

struct NoteRule {
  Note note;
  const char* name;
  /// Frameworks accept it, and `math=tf32` declares as much.
  bool with_tensor_cores;
  /// It loses no precision, so `engine=all` runs it.
  bool among_all = false;
};

constexpr std::array kRules{
    NoteRule{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, "tensor cores", true},
    NoteRule{CUDNN_NUMERICAL_NOTE_WINOGRAD, "Winograd", true},
    NoteRule{CUDNN_NUMERICAL_NOTE_FFT, "FFT", true},
    NoteRule{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, "narrowed inputs", false},
    NoteRule{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, "reduced-precision sums", false},
    NoteRule{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, "nondeterministic", false, true},
};

}  // namespace

std::optional<Planner::Plan> Planner::adopt(const Descriptor& config, const Descriptor& engine,
                                            std::int64_t index) const {
  std::vector<Note> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(), std::ssize(notes));
  std::vector<std::string> names;
  for (const NoteRule& rule : kRules) {
    if (std::ranges::find(notes, rule.note) == notes.end()) continue;
    if (!choice_.index && !(choice_.tensor_cores && rule.with_tensor_cores) && !(choice_.every && rule.among_all))
      return std::nullopt;
    names.emplace_back(rule.name);
  }
  Plan plan{Builder(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_)
                .attempt(),
            text("engine {}{}", index, names.empty() ? "" : " (" + join(names, ", ") + ")")};
  if (!plan.descriptor) return std::nullopt;
  plan.workspace_bytes = get_integer(plan.descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (!choice_.index && plan.workspace_bytes > kMostWorkspace) return std::nullopt;
  return plan;
}

Planner::Planned Planner::make_plans(const OperationGraph& graph) const {
  Planned planned{describe(handle_, graph)};
  const cudnnBackendDescriptor_t whole = planned.parts.back().get();
  const std::int64_t engines = get_integer(planned.parts.back(), CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);
  std::set<std::int64_t> adopted;
  const auto is_wanted = [&](std::int64_t index) {
    return choice_.every ? !adopted.contains(index) : adopted.empty() && choice_.index.value_or(index) == index;
  };
  const auto consider = [&](Descriptor config, Descriptor engine, std::int64_t index) {
    std::optional<Plan> plan = config ? adopt(config, engine, index) : std::nullopt;
    if (!plan) return;
    adopted.insert(index);
    planned.parts.push_back(std::move(engine));
    planned.parts.push_back(std::move(config));
    planned.plans.push_back(std::move(*plan));
  };
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (!choice_.every && !adopted.empty()) break;
    Descriptor heuristics = Builder(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, whole)
                                .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                .attempt();
    if (!heuristics) continue;
    for (Descriptor& config : proposals(planned.parts.emplace_back(std::move(heuristics)))) {
      Descriptor engine = empty_descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      cudnnBackendDescriptor_t to_fill = engine.get();
      get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &to_fill, 1);
      const std::int64_t index = get_integer(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
      if (is_wanted(index)) consider(std::move(config), std::move(engine), index);
    }
  }
  // An engine that the heuristics never propose may still work, with its knobs at their defaults.
  for (std::int64_t index = 0; index < engines && (choice_.every || choice_.index); ++index) {
    if (!is_wanted(index)) continue;
    Descriptor engine = Builder(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                            .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, whole)
                            .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, index)
                            .attempt();
    if (!engine) continue;
    Descriptor config = Builder(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).set(CUDNN_ATTR_ENGINECFG_ENGINE, engine).attempt();
    consider(std::move(config), std::move(engine), index);
  }
  return planned;
}

const Planner::Plan& Planner::choose(const OperationGraph& graph, const std::string& what, cuda::Call& call) {
  auto found = planned_.find(graph);
  if (found == planned_.end()) found = planned_.emplace(graph, make_plans(graph)).first;
  const std::vector<Plan>& plans = found->second.plans;
  if (plans.empty() && choice_.index) unsupported("cuDNN engine {} cannot run this {}", *choice_.index, what);
  if (plans.empty()) unsupported("cuDNN has no engine with the permitted arithmetic for this {}", what);
  const std::size_t rank = call.take_turn(plans.size());
  call.credit(
      text("cuDNN {} {}{}", what, plans[rank].engine, choice_.every ? text(", {} of {}", rank + 1, plans.size()) : ""));
  return plans[rank];
}

void Planner::run(const OperationGraph& graph, const Plan& plan, const std::vector<void*>& addresses,
                  cuda::Call& call) const {
  Shape ids;
  for (std::int64_t id = 0; id < std::ssize(graph.ports); ++id) {
    if (graph.ports[id].place != Place::Virtual) ids.push_back(id + 1);
  }
  const Descriptor pack =
      Builder(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(), std::ssize(addresses))
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, call.workspace(plan.workspace_bytes))
          .finish("cuDNN variant pack");
  check(cudnnBackendExecute(handle_, plan.descriptor.get(), pack.get()), ("cuDNN " + plan.engine).c_str());
}

}  // namespace nodediff::cudnn
