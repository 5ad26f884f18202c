#include <map>

#include "driver/hunt/orders.h"
#include "driver/options/table.h"
#include "driver/report/fields.h"

namespace nodediff::hunt {
namespace {

template <long long Most>
auto parse_count(const std::string& number, const std::string& what) {
  const long long count = parse_integer(number, what);
  require(count >= 1 && count <= Most, "{} must be from 1 to {}, not {}", what, Most, number);
  return count;
}

}  // namespace

Options options_of(Request& request) {
  Options shared =
      only(nodediff::options_of(request.zoo), {"--candidate", "--inject", "--seed", "--allow", "--jobs", "--shard",
                                               "--threads", "--memory", "--timeout", "--time", "--repro"});
  named(shared, "--seed").heading = "Options";
  named(shared, "--inject").help = "Plant a fault in each graph's first node of an operator, as in Relu:scale=2";
  named(shared, "--jobs").help = "Worker processes (default: one per thread)";
  named(shared, "--shard").help = "Take only every Nth graph, from the Ith; 'nodediff report' merges the results";
  named(shared, "--timeout").help = text("How long one run of an executor may take (default {})", kDefaultRunTimeout);
  named(shared, "--repro").help = "A small model and its data for each group";
  named(shared, "--time").help = "Stop after this long (default 60, unless --graphs is given)";
  // clang-format off
  return Options{
    {"--graphs", "N", {request.graphs, parse_count<1LL << 50>}, "Stop after this many graphs, of all shards together"},
    {"--ops", "A,B", request.ops, "Use only these operators"},
    {"--nodes", "N", {request.nodes, parse_count<200>}, "Nodes in each graph, or a few more (default: from 1 to about 20)"},
    {"--baseline", "FILE", request.baseline, "Fail only on a group that this file lacks", "", Option::NamesFile},
    {"--update", "", request.update, "Add the groups that are found to the baseline"},
    {"--save", "DIR", request.save, "Also write every graph, as a test-data folder", "", 0, named(shared, "--repro").heading},
  } + shared;
  // clang-format on
}

static void list_fields(Fields& field, Knowledge& knowledge) {
  field.unless_empty("supported", knowledge.supported);
  field.unless_empty("first_graphs", knowledge.first_graphs);
}

static void list_fields(Fields& field, Orders& orders) {
  field("first", orders.first);
  field("count", orders.count);
  field("seconds", orders.seconds);
  field("knowledge", orders.knowledge);
}

static void list_fields(Fields& field, Dispatch& dispatch) {
  field("result", dispatch.result);
  field("learned", dispatch.learned);
  field("restarted", dispatch.restarted);
}

// Paths need not be UTF-8, which rules out JSON for the options. A zero byte ends each name and value.
std::string encode(Request request, const Orders& orders) {
  Request plain;
  Options defaults = options_of(plain);
  std::string bytes;
  for (const Option& option : options_of(request)) {
    if (option.field.get() == named(defaults, option.name()).field.get()) continue;
    for (const std::string& value : option.field.get()) bytes += option.name() + '\0' + value + '\0';
  }
  return bytes + document_of(orders);
}

std::pair<Request, Orders> decode_orders(std::string_view bytes) {
  const Words words = split(bytes, '\0');
  std::map<std::string, Words> values;
  for (std::size_t i = 0; i + 1 < words.size(); i += 2) values[words[i]].push_back(words[i + 1]);
  Request request;
  Options options = options_of(request);
  for (const auto& [name, given] : values) named(options, name).field.set(given, name);
  return {request, read_json<Orders>(JsonValue::parse(words.back(), "a hunt's orders"))};
}

std::string encode(const Dispatch& dispatch) { return document_of(dispatch); }

Dispatch decode_dispatch(std::string_view bytes) {
  return read_json<Dispatch>(JsonValue::parse(bytes, "its worker's answer"));
}

}  // namespace nodediff::hunt
