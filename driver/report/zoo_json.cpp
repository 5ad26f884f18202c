#include "driver/report/zoo_json.h"

#include "driver/report/result_json.h"

namespace nodediff {
namespace {

constexpr auto kInline = JsonWriter::Layout::Inline;

void write_model(JsonWriter& json, const ZooModel& model) {
  write_members(json.object(), model.result);
  if (!model.accepted.empty()) {
    json.key("accepted").array();
    for (const AcceptedFinding& accepted : model.accepted) {
      json.object().key("label").string(accepted.label);
      json.key("reason").string(accepted.reason);
      write_members(json, accepted.finding);
      json.end();
    }
    json.end();
  }
  if (model.change) {
    json.key("change").string(name_of(*model.change));
    json.key("differences").array();
    for (const Difference& difference : model.differences) {
      json.object(kInline).key("change").string(name_of(difference.change));
      json.key("status").string(name_of(difference.status));
      json.key("label").string(difference.label);
      json.key("what").string(difference.what);
      json.end();
    }
    json.end();
  }
  json.end();
}

ZooModel read_model(const JsonValue& json) {
  ZooModel model{.result = read_result(json)};
  for (const JsonValue& accepted : json["accepted"].items()) {
    model.accepted.push_back({accepted["label"].string(), accepted["reason"].string(), read_finding(accepted)});
  }
  if (json["change"]) model.change = read_name(json["change"], Change::Missing);
  for (const JsonValue& difference : json["differences"].items()) {
    model.differences.push_back({.change = read_name(difference.at("change"), Change::Missing),
                                 .status = read_name(difference.at("status"), Status::Error),
                                 .label = difference["label"].string(),
                                 .what = difference["what"].string()});
  }
  return model;
}

Shards read_shards(const JsonValue& json) {
  const std::int64_t count = json.at("count").integer();
  if (count < 1 || count > kMaxShards) json["count"].reject("a number of shards");
  Shards shards{.count = static_cast<int>(count)};
  for (const JsonValue& index : json.at("held").items()) {
    if (index.integer() < 1 || index.integer() > count) index.reject("from 1 to the count of shards");
    shards.held.push_back(static_cast<int>(index.integer()));
  }
  return shards;
}

}  // namespace

std::string json_report(const ZooResult& zoo) {
  JsonWriter json;
  json.object().key("schema").integer(kResultSchema);
  json.key("status").string(name_of(zoo.status));
  json.key("gate").boolean(zoo.gate);
  if (zoo.shards) {
    json.key("shards").object(kInline).key("count").integer(zoo.shards->count);
    json.key("held").array();
    for (const int index : zoo.shards->held) json.integer(index);
    json.end().end();
  }
  json.key("warnings").strings(zoo.warnings);
  json.key("notes").strings(zoo.notes);
  json.key("models").array();
  for (const ZooModel& model : zoo.models) write_model(json, model);
  return json.end().end().finish();
}

ZooResult read_zoo(const JsonValue& json) {
  json.require_version("schema", kResultSchema, "nodediff result");
  ZooResult zoo{.status = read_name(json.at("status"), Status::Error),
                .gate = json["gate"].boolean(),
                .warnings = json["warnings"].strings(),
                .notes = json["notes"].strings()};
  if (json["shards"]) zoo.shards = read_shards(json["shards"]);
  for (const JsonValue& model : json.at("models").items()) zoo.models.push_back(read_model(model));
  return zoo;
}

}  // namespace nodediff
