#include "executors/process/protocol.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "engine/support/text.h"
#include "executors/process/tensor_file.h"

namespace nodediff::process {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::pair<std::string_view, bool Arithmetic::*>, 5> kArithmetic{{
    {"tf32", &Arithmetic::tf32},
    {"f16", &Arithmetic::f16},
    {"bf16", &Arithmetic::bf16},
    {"f16-accumulate", &Arithmetic::f16_accumulate},
    {"truncating", &Arithmetic::truncating},
}};
/// In the order of Event::Kind.
constexpr std::array<std::string_view, 3> kEventKinds{"kernel", "unwritten", "out-of-bounds"};

std::string line_of(const Json& message) { return message.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'; }

Json parse(std::string_view line) {
  Json message = Json::parse(line, nullptr, false);
  require(message.is_object(), "it is not a JSON object: '{}'", line.substr(0, 80));
  return message;
}

const Json& field(const Json& object, const char* key, bool (Json::*is)() const noexcept, const char* kind) {
  const auto found = object.find(key);
  require(found != object.end(), "'{}' is missing", key);
  require(((*found).*is)(), "'{}' is not {}", key, kind);
  return *found;
}

std::string string_at(const Json& object, const char* key) { return field(object, key, &Json::is_string, "a string"); }
const Json& list_at(const Json& object, const char* key) { return field(object, key, &Json::is_array, "a list"); }

std::vector<std::string> strings_at(const Json& object, const char* key) {
  std::vector<std::string> strings;
  for (const Json& item : list_at(object, key)) {
    require(item.is_string(), "'{}' is not a list of strings", key);
    strings.push_back(item);
  }
  return strings;
}

Shape shape_at(const Json& object) {
  Shape shape;
  for (const Json& extent : list_at(object, "shape")) {
    require(extent.is_number_integer(), "'shape' is not a list of integers");
    shape.push_back(extent);
  }
  return shape;
}

DType dtype_at(const Json& object) {
  const std::string name = string_at(object, "dtype");
  const std::optional<DType> dtype = dtype_from_name(name);
  require(dtype.has_value(), "'{}' is not an element type", name);
  return *dtype;
}

std::string kind_at(const Json& object) {
  std::string kind = object.contains("kind") ? string_at(object, "kind") : "tensor";
  require(kind == "tensor" || kind == "sequence" || kind == "none", "'{}' is not a kind of value", kind);
  return kind;
}

Json type_json(const Type& type) {
  Json json = Json::object();
  json["kind"] = type.kind == Type::Kind::Tensor ? "tensor" : type.kind == Type::Kind::Sequence ? "sequence" : "none";
  if (type.dtype != DType::Undefined) json["dtype"] = name_of(type.dtype);
  if (type.dimensions) {
    Json& shape = json["shape"] = Json::array();
    for (const Dimension& dimension : *type.dimensions) shape.push_back(dimension.size);
  }
  return json;
}

Type type_at(const Json& json) {
  const std::string kind = kind_at(json);
  Type type{.dtype = json.contains("dtype") ? dtype_at(json) : DType::Undefined, .optional = kind == "none"};
  if (kind != "none") type.kind = kind == "tensor" ? Type::Kind::Tensor : Type::Kind::Sequence;
  if (json.contains("shape")) {
    type.dimensions.emplace();
    for (const std::int64_t extent : shape_at(json)) type.dimensions->push_back({extent, {}});
  }
  return type;
}

Json value_json(const Value& value, const std::string& folder, const std::string& stem) {
  Json json = type_json(type_of(value));
  if (value.is_tensor()) {
    json["dtype"] = name_of(value.tensor().dtype());
    json["file"] = stem + ".bin";
    write_elements(text("{}/{}.bin", folder, stem), value.tensor());
  } else if (value.kind() == Value::Kind::Sequence) {
    Json& items = json["items"] = Json::array();
    for (const Tensor& item : value.items())
      items.push_back(value_json(item, folder, text("{}-{}", stem, items.size())));
  }
  return json;
}

Tensor tensor_at(const Json& json, const std::string& folder) {
  const std::string file = string_at(json, "file");
  require(file.find('/') == std::string::npos, "'file' must be a name within the request's folder, not '{}'", file);
  return read_elements(folder + "/" + file, dtype_at(json), shape_at(json));
}

Value value_at(const Json& json, const std::string& folder) {
  const std::string kind = kind_at(json);
  if (kind == "none") return Value::none();
  if (kind == "tensor") return tensor_at(json, folder);
  std::vector<Tensor> items;
  for (const Json& item : list_at(json, "items")) items.push_back(tensor_at(item, folder));
  const DType dtype = !items.empty() ? items[0].dtype() : json.contains("dtype") ? dtype_at(json) : DType::Undefined;
  return Value::sequence(dtype, std::move(items));
}

Json values_json(const std::vector<NamedValue>& values, const std::string& folder, std::string_view role) {
  Json list = Json::array();
  for (const auto& [name, value] : values) {
    list.push_back(value_json(value, folder, text("{}-{}", role, list.size())));
    list.back()["name"] = name;
  }
  return list;
}

std::vector<NamedValue> values_at(const Json& object, const char* key, const std::string& folder) {
  std::vector<NamedValue> values;
  for (const Json& json : list_at(object, key)) values.push_back({string_at(json, "name"), value_at(json, folder)});
  return values;
}

std::optional<Failure> failure_at(const Json& reply) {
  const std::string status = string_at(reply, "status");
  if (status == "ok") return std::nullopt;
  require(status == "unsupported" || status == "error", "'status' is '{}', not ok, unsupported or error", status);
  return Failure{status == "error" ? Failure::Kind::Error : Failure::Kind::Unsupported,
                 reply.contains("message") ? string_at(reply, "message") : "the process gave no reason"};
}

Json reply_with(const char* status) {
  Json reply = Json::object();
  reply["status"] = status;
  return reply;
}

}  // namespace

std::string encode(const ExecutorTraits& greeting) {
  Json message = reply_with("ok");
  message["protocol"] = kProtocol;
  message["version"] = greeting.version;
  message["fuses"] = greeting.fuses;
  Json& arithmetic = message["arithmetic"] = Json::array();
  for (const auto& [name, flag] : kArithmetic) {
    if (greeting.arithmetic.*flag) arithmetic.push_back(name);
  }
  return line_of(message);
}

std::string encode(const LoadRequest& request) {
  Json message = Json::object();
  message["request"] = "load";
  message["model"] = request.model;
  Json& inputs = message["inputs"] = Json::array();
  for (const auto& [name, type] : request.inputs) {
    inputs.push_back(type_json(type));
    inputs.back()["name"] = name;
  }
  return line_of(message);
}

std::string encode(Loaded /*reply*/) { return line_of(reply_with("ok")); }

std::string encode(const Failure& reply) {
  Json message = reply_with(reply.kind == Failure::Kind::Unsupported ? "unsupported" : "error");
  message["message"] = reply.message;
  return line_of(message);
}

std::string encode(const RunRequest& request) {
  Json message = Json::object();
  message["request"] = "run";
  message["folder"] = request.folder;
  message["inputs"] = values_json(request.inputs, request.folder, "input");
  message["outputs"] = request.outputs;
  return line_of(message);
}

std::string encode(const RunReply& reply, const std::string& folder) {
  Json message = reply_with("ok");
  message["outputs"] = values_json(reply.outputs, folder, "output");
  Json& events = message["events"] = Json::array();
  for (const NamedEvent& event : reply.events) {
    Json& json = events.emplace_back();
    json["kind"] = kEventKinds[static_cast<std::size_t>(event.kind)];
    json["node"] = event.node;
    json["text"] = event.text;
  }
  return line_of(message);
}

Request decode_request(std::string_view line) {
  const Json message = parse(line);
  const std::string request = string_at(message, "request");
  if (request == "run") {
    const std::string folder = string_at(message, "folder");
    return RunRequest{folder, values_at(message, "inputs", folder), strings_at(message, "outputs")};
  }
  if (request != "load") unsupported("the request '{}' is unknown", request);
  LoadRequest load{.model = string_at(message, "model")};
  for (const Json& input : list_at(message, "inputs"))
    load.inputs.push_back({string_at(input, "name"), type_at(input)});
  return load;
}

Result<ExecutorTraits> decode_greeting(std::string_view line) {
  const Json message = parse(line);
  if (message.contains("status")) {
    if (auto failure = failure_at(message)) return *failure;
  }
  const std::int64_t protocol = field(message, "protocol", &Json::is_number_integer, "an integer");
  if (protocol != kProtocol) {
    return Failure{Failure::Kind::Unsupported,
                   text("it speaks protocol {}, and this nodediff only {}; upgrade nodediff", protocol, kProtocol)};
  }
  ExecutorTraits traits;
  if (message.contains("version")) traits.version = string_at(message, "version");
  if (message.contains("fuses")) traits.fuses = field(message, "fuses", &Json::is_boolean, "true or false");
  if (!message.contains("arithmetic")) return traits;
  for (const std::string& name : strings_at(message, "arithmetic")) {
    const auto* found = std::ranges::find_if(kArithmetic, [&](const auto& entry) { return entry.first == name; });
    require(found != kArithmetic.end(), "'{}' is not a kind of arithmetic", name);
    traits.arithmetic.*found->second = true;
  }
  return traits;
}

Result<Loaded> decode_load_reply(std::string_view line) {
  if (auto failure = failure_at(parse(line))) return *failure;
  return Loaded{};
}

Result<RunReply> decode_run_reply(std::string_view line, const std::string& folder) {
  const Json message = parse(line);
  if (auto failure = failure_at(message)) return *failure;
  RunReply reply{.outputs = values_at(message, "outputs", folder)};
  if (!message.contains("events")) return reply;
  for (const Json& event : list_at(message, "events")) {
    const std::string kind = string_at(event, "kind");
    const auto* found = std::ranges::find(kEventKinds, kind);
    require(found != kEventKinds.end(), "'{}' is not a kind of event", kind);
    reply.events.push_back(
        {static_cast<Event::Kind>(found - kEventKinds.begin()), string_at(event, "node"), string_at(event, "text")});
  }
  return reply;
}

}  // namespace nodediff::process
