#include "executors/process/protocol.h"

#include <algorithm>
#include <array>

#include "engine/arithmetic/allowances.h"
#include "engine/support/json.h"
#include "engine/support/text.h"
#include "executors/process/tensor_file.h"

namespace nodediff::process {
namespace {

/// In the order of Event::Kind.
constexpr std::array<std::string_view, 5> kEventKinds{"kernel", "unwritten", "out-of-bounds", "overwritten",
                                                      "another-kernel"};
constexpr std::int64_t kWidestPack = 4096;

/// Messages have no spaces and sorted keys, so that a shell script can match them.
JsonWriter new_message() {
  JsonWriter json;
  json.object(JsonWriter::Layout::Compact);
  return json;
}

std::string finish(JsonWriter& json) {
  std::string line = json.end().finish();
  line.pop_back();
  return line;
}

JsonValue parse(std::string_view line) {
  try {
    if (JsonValue message = JsonValue::parse(line); message.is_object()) return message;
  } catch (const Error&) {
    // The line says more than the parser does.
  }
  fail("it is not a JSON object: '{}'", line.substr(0, 80));
}

Shape shape_at(const JsonValue& json) {
  Shape shape;
  for (const JsonValue& extent : json.at("shape").items()) {
    if (!extent) extent.reject("an integer");
    shape.push_back(extent.integer());
  }
  return shape;
}

DType dtype_at(const JsonValue& json) {
  const std::string name = json.at("dtype").string();
  const std::optional<DType> dtype = dtype_from_name(name);
  require(dtype.has_value(), "'{}' is not an element type", name);
  return *dtype;
}

std::string kind_at(const JsonValue& json) {
  std::string kind = json["kind"] ? json["kind"].string() : "tensor";
  require(kind == "tensor" || kind == "sequence" || kind == "none", "'{}' is not a kind of value", kind);
  return kind;
}

Type type_at(const JsonValue& json) {
  const std::string kind = kind_at(json);
  Type type{.dtype = json["dtype"] ? dtype_at(json) : DType::Undefined, .optional = kind == "none"};
  if (kind != "none") type.kind = kind == "tensor" ? Type::Kind::Tensor : Type::Kind::Sequence;
  if (json["shape"]) {
    type.dimensions.emplace();
    for (const std::int64_t extent : shape_at(json)) type.dimensions->push_back({extent, {}});
    const std::vector<std::string> symbols = json["symbols"].strings();
    for (std::size_t i = 0; i < std::min(symbols.size(), type.dimensions->size()); ++i)
      (*type.dimensions)[i].symbol = symbols[i];
  }
  return type;
}

/// What describes a value comes in two parts, between which its contents sort.
void open_value(JsonWriter& json, const Type& type) {
  json.object();
  if (type.dtype != DType::Undefined) json.key("dtype").string(name_of(type.dtype));
}

void close_value(JsonWriter& json, const Type& type, const std::optional<std::string>& name) {
  json.key("kind").string(type.kind == Type::Kind::Tensor     ? "tensor"
                          : type.kind == Type::Kind::Sequence ? "sequence"
                                                              : "none");
  if (name) json.key("name").string(*name);
  if (type.dimensions) {
    json.key("shape").array();
    for (const Dimension& dimension : *type.dimensions) json.integer(dimension.size);
    json.end();
    std::vector<std::string> symbols;
    for (const Dimension& dimension : *type.dimensions) symbols.push_back(dimension.symbol);
    if (std::ranges::count(symbols, "") < std::ssize(symbols)) json.key("symbols").strings(symbols);
  }
  json.end();
}

void write_types(JsonWriter& json, const std::vector<NamedType>& types) {
  json.array();
  for (const auto& [name, type] : types) {
    open_value(json, type);
    close_value(json, type, name);
  }
  json.end();
}

void write_value(JsonWriter& json, const Value& value, const std::optional<std::string>& name,
                 const std::string& folder, const std::string& stem) {
  open_value(json, type_of(value));
  if (value.is_tensor()) {
    json.key("file").string(stem + ".bin");
    write_elements(text("{}/{}.bin", folder, stem), value.tensor());
  } else if (value.kind() == Value::Kind::Sequence) {
    json.key("items").array();
    for (int i = 0; const Tensor& item : value.items()) write_value(json, item, {}, folder, text("{}-{}", stem, i++));
    json.end();
  }
  close_value(json, type_of(value), name);
}

void write_values(JsonWriter& json, const std::vector<NamedValue>& values, const std::string& folder,
                  std::string_view role) {
  json.array();
  for (int i = 0; const auto& [name, value] : values) write_value(json, value, name, folder, text("{}-{}", role, i++));
  json.end();
}

Tensor tensor_at(const JsonValue& json, const std::string& folder) {
  const std::string file = json.at("file").string();
  require(file.find('/') == std::string::npos, "'file' must be a name within the request's folder, not '{}'", file);
  return read_elements(folder + "/" + file, dtype_at(json), shape_at(json));
}

Value value_at(const JsonValue& json, const std::string& folder) {
  const std::string kind = kind_at(json);
  if (kind == "none") return Value::none();
  if (kind == "tensor") return tensor_at(json, folder);
  std::vector<Tensor> items;
  for (const JsonValue& item : json.at("items").items()) items.push_back(tensor_at(item, folder));
  const DType dtype = !items.empty() ? items[0].dtype() : json["dtype"] ? dtype_at(json) : DType::Undefined;
  return Value::sequence(dtype, std::move(items));
}

std::vector<NamedValue> values_at(const JsonValue& list, const std::string& folder) {
  std::vector<NamedValue> values;
  for (const JsonValue& json : list.items()) values.push_back({json.at("name").string(), value_at(json, folder)});
  return values;
}

std::optional<Failure> failure_at(const JsonValue& reply) {
  const std::string status = reply.at("status").string();
  if (status == "ok") return std::nullopt;
  require(status == "unsupported" || status == "error", "'status' is '{}', not ok, unsupported or error", status);
  const std::string message = reply["message"] ? reply["message"].string() : "the process gave no reason";
  const std::string cause = reply["cause"].string();
  if (cause == "machine") throw ExecutorTrouble(message);
  if (cause == "crash") return Failure{Failure::Kind::Crash, message};
  if (cause == "timeout") return Failure{Failure::Kind::Timeout, message};
  return Failure{status == "error" ? Failure::Kind::Error : Failure::Kind::Unsupported, message};
}

}  // namespace

std::string encode(const Greeting& greeting) {
  const ExecutorTraits& traits = greeting.traits;
  JsonWriter json = new_message();
  json.key("arithmetic").array();
  for (const Allowance& allowance : kAllowances) {
    if (traits.arithmetic.*allowance.flag) json.string(allowance.name);
  }
  json.end().key("fuses").boolean(traits.fuses);
  json.key("packing").integer(traits.packing);
  json.key("compiles").boolean(traits.compiles);
  json.key("protocol").integer(kProtocol);
  json.key("reshapes").boolean(greeting.reshapes);
  json.key("status").string("ok");
  json.key("strict").boolean(traits.strict);
  json.key("version").string(traits.version);
  return finish(json);
}

std::string encode(const LoadRequest& request) {
  JsonWriter json = new_message();
  json.key("alone").boolean(request.alone);
  json.key("deployed").boolean(request.deployed);
  write_types(json.key("inputs"), request.inputs);
  json.key("model").string(request.model);
  json.key("nodes").integer(request.nodes);
  write_types(json.key("outputs"), request.outputs);
  json.key("request").string("load");
  return finish(json);
}

std::string encode(Loaded /*reply*/) { return "{\"status\":\"ok\"}"; }

std::string encode(const Failure& reply) {
  JsonWriter json = new_message();
  json.key("message").string(reply.message);
  json.key("status").string(reply.kind == Failure::Kind::Unsupported ? "unsupported" : "error");
  return finish(json);
}

std::string encode(const ExecutorTrouble& reply) {
  JsonWriter json = new_message();
  json.key("cause").string("machine");
  json.key("message").string(reply.what());
  json.key("status").string("unsupported");
  return finish(json);
}

std::string encode(const RunRequest& request) {
  JsonWriter json = new_message();
  json.key("folder").string(request.folder);
  write_values(json.key("inputs"), request.inputs, request.folder, "input");
  json.key("outputs").strings(request.outputs);
  json.key("request").string("run");
  return finish(json);
}

std::string encode(const RunReply& reply, const std::string& folder) {
  JsonWriter json = new_message();
  json.key("events").array();
  for (const NamedEvent& event : reply.events) {
    json.object().key("kind").string(kEventKinds[static_cast<std::size_t>(event.kind)]);
    json.key("node").string(event.node);
    json.key("text").string(event.text);
    json.end();
  }
  write_values(json.end().key("outputs"), reply.outputs, folder, "output");
  json.key("status").string("ok");
  return finish(json);
}

Request decode_request(std::string_view line) {
  const JsonValue message = parse(line);
  const std::string request = message.at("request").string();
  if (request == "run") {
    const std::string folder = message.at("folder").string();
    return RunRequest{folder, values_at(message.at("inputs"), folder), message.at("outputs").strings()};
  }
  if (request != "load") unsupported("the request '{}' is unknown", request);
  LoadRequest load{.model = message.at("model").string(), .deployed = message["deployed"].boolean()};
  for (const JsonValue& input : message.at("inputs").items())
    load.inputs.push_back({input.at("name").string(), type_at(input)});
  return load;
}

Result<Greeting> decode_greeting(std::string_view line) {
  const JsonValue message = parse(line);
  if (auto failure = message["status"] ? failure_at(message) : std::nullopt) return *failure;
  if (const std::int64_t protocol = message.at("protocol").integer(); protocol != kProtocol) {
    return Failure{Failure::Kind::Unsupported,
                   text("it speaks protocol {}, and this nodediff only {}; upgrade nodediff", protocol, kProtocol)};
  }
  ExecutorTraits traits;
  traits.version = message["version"].string();
  if (message["fuses"]) traits.fuses = message["fuses"].boolean();
  traits.strict = message["strict"].boolean();
  traits.packing = static_cast<int>(std::clamp<std::int64_t>(message["packing"].integer(), 1, kWidestPack));
  traits.compiles = message["compiles"] ? message["compiles"].boolean() : traits.packing > 1;
  for (const std::string& name : message["arithmetic"].strings()) {
    const Allowance* allowance = find_allowance(name);
    require(allowance != nullptr, "'{}' is not a kind of arithmetic", name);
    traits.arithmetic.*allowance->flag = true;
  }
  return Greeting{traits, message["reshapes"].boolean()};
}

Result<Loaded> decode_load_reply(std::string_view line) {
  if (auto failure = failure_at(parse(line))) return *failure;
  return Loaded{};
}

Result<RunReply> decode_run_reply(std::string_view line, const std::string& folder) {
  const JsonValue message = parse(line);
  if (auto failure = failure_at(message)) return *failure;
  RunReply reply{.outputs = values_at(message.at("outputs"), folder)};
  for (const JsonValue& event : message["events"].items()) {
    const std::string kind = event.at("kind").string();
    const auto* found = std::ranges::find(kEventKinds, kind);
    require(found != kEventKinds.end(), "'{}' is not a kind of event", kind);
    reply.events.push_back(
        {static_cast<Event::Kind>(found - kEventKinds.begin()), event["node"].string(), event.at("text").string()});
  }
  return reply;
}

}  // namespace nodediff::process
