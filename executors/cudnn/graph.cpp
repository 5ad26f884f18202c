#include "executors/cudnn/graph.h"

#include <algorithm>
#include <array>

#include "engine/support/text.h"

namespace nodediff::cudnn {
namespace {

using Attribute = cudnnBackendAttributeName_t;
using Note = cudnnBackendNumericalNote_t;

constexpr std::int64_t kX = 1;
constexpr std::int64_t kW = 2;
constexpr std::int64_t kY = 3;

Descriptor empty(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  check(cudnnBackendCreateDescriptor(type, &descriptor), "cudnnBackendCreateDescriptor");
  return Descriptor(descriptor);
}

class Builder {
 public:
  explicit Builder(cudnnBackendDescriptorType_t type) : descriptor_(empty(type)) {}

  Builder& set(Attribute name, cudnnBackendAttributeType_t type, const void* values, std::int64_t count) {
    check(cudnnBackendSetAttribute(descriptor_.get(), name, type, count, values), "cudnnBackendSetAttribute");
    return *this;
  }
  template <class T>
  Builder& set(Attribute name, cudnnBackendAttributeType_t type, const T& value) {
    return set(name, type, &value, 1);
  }
  Builder& set(Attribute name, std::int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Builder& set(Attribute name, const Shape& list) { return set(name, CUDNN_TYPE_INT64, list.data(), std::ssize(list)); }
  Builder& set(Attribute name, const Descriptor& other) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.get());
  }

  Descriptor finish(const char* what) {
    check(cudnnBackendFinalize(descriptor_.get()), what);
    return std::move(descriptor_);
  }

  /// Null where cuDNN refuses: it has several statuses for an engine that does not suit.
  Descriptor attempt() {
    return cudnnBackendFinalize(descriptor_.get()) == CUDNN_STATUS_SUCCESS ? std::move(descriptor_) : Descriptor();
  }

 private:
  Descriptor descriptor_;
};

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

Descriptor tensor(std::int64_t id, DType dtype, const Shape& shape) {
  return Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, dense_strides(shape))
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, ConvolutionPlan::kAlignment)
      .finish("cuDNN tensor");
}

/// Appends the descriptors of a graph of one operation. The last is the graph.
void build_graph(cudnnHandle_t handle, const Convolution& c, std::vector<Descriptor>& parts) {
  Descriptor x = tensor(kX, c.dtype, c.x);
  Descriptor w = tensor(kW, c.dtype, c.w);
  Descriptor y = tensor(kY, c.dtype, c.y);
  Descriptor geometry = Builder(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
                            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(c.strides))
                            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, c.pads_before)
                            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, c.pads_after)
                            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, c.dilations)
                            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, c.strides)
                            .finish("cuDNN convolution");
  const float beta = c.accumulates ? 1 : 0;
  Descriptor operation = c.backward ? Builder(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, x)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, w)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, y)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, geometry)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, beta)
                                          .finish("cuDNN backward-data operation")
                                    : Builder(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, x)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, w)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
                                          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, beta)
                                          .finish("cuDNN forward operation");
  Descriptor graph = Builder(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                         .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
                         .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
                         .finish("cuDNN operation graph");
  for (Descriptor* part : {&x, &w, &y, &geometry, &operation, &graph}) parts.push_back(std::move(*part));
}

/// Engine configurations, best first.
std::vector<Descriptor> proposals(const Descriptor& heuristics) {
  std::vector<Descriptor> configs(
      get(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, nullptr, 0));
  if (configs.empty()) return configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (Descriptor& config : configs) {
    config = empty(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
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
};

constexpr std::array kRules{
    NoteRule{CUDNN_NUMERICAL_NOTE_TENSOR_CORE, "tensor cores", true},
    NoteRule{CUDNN_NUMERICAL_NOTE_WINOGRAD, "Winograd", true},
    NoteRule{CUDNN_NUMERICAL_NOTE_FFT, "FFT", true},
    NoteRule{CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, "narrowed inputs", false},
    NoteRule{CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, "reduced-precision sums", false},
    NoteRule{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, "nondeterministic", false},
};

}  // namespace

bool ConvolutionPlan::adopt(cudnnHandle_t handle, Descriptor& config, const EngineChoice& choice) {
  Descriptor engine = empty(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t to_fill = engine.get();
  get(config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &to_fill, 1);
  const std::int64_t index = get_integer(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  if (choice.index && index != *choice.index) return false;

  std::vector<Note> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(), std::ssize(notes));
  std::vector<std::string> names;
  for (const NoteRule& rule : kRules) {
    if (std::ranges::find(notes, rule.note) == notes.end()) continue;
    if (!choice.index && !(choice.tensor_cores && rule.with_tensor_cores)) return false;
    names.emplace_back(rule.name);
  }

  plan_ = Builder(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
              .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
              .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
              .attempt();
  if (!plan_) return false;
  workspace_bytes_ = get_integer(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  engine_ = text("engine {}{}", index, names.empty() ? "" : " (" + join(names, ", ") + ")");
  parts_.push_back(std::move(engine));
  parts_.push_back(std::move(config));
  return true;
}

ConvolutionPlan::ConvolutionPlan(cudnnHandle_t handle, const Convolution& convolution, const EngineChoice& choice) {
  build_graph(handle, convolution, parts_);
  const cudnnBackendDescriptor_t graph = parts_.back().get();
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics = Builder(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, graph)
                                .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                .attempt();
    if (!heuristics) continue;
    for (Descriptor& config : proposals(parts_.emplace_back(std::move(heuristics)))) {
      if (adopt(handle, config, choice)) return;
    }
  }
  if (!choice.index) unsupported("cuDNN has no engine with the permitted arithmetic for this convolution");

  // An engine that the heuristics never propose may still work, with its knobs at their defaults.
  Descriptor engine = Builder(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                          .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, graph)
                          .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, *choice.index)
                          .attempt();
  if (engine) {
    Descriptor config = Builder(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).set(CUDNN_ATTR_ENGINECFG_ENGINE, engine).attempt();
    parts_.push_back(std::move(engine));
    if (config && adopt(handle, config, choice)) return;
  }
  unsupported("cuDNN engine {} cannot run this convolution", *choice.index);
}

void ConvolutionPlan::run(cudnnHandle_t handle, void* x, void* w, void* y, void* workspace) const {
  const std::array pointers{x, w, y};
  const Descriptor pack = Builder(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                              .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Shape{kX, kW, kY})
                              .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.data(), 3)
                              .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
                              .finish("cuDNN variant pack");
  check(cudnnBackendExecute(handle, plan_.get(), pack.get()), "cudnnBackendExecute");
}

}  // namespace nodediff::cudnn
