#include "driver/hunt/hunt.h"
#include "driver/options/table.h"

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

}  // namespace nodediff::hunt
