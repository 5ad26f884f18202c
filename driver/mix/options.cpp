#include <cmath>

#include "driver/mix/mix.h"
#include "driver/options/table.h"

namespace nodediff::mix_precision {
namespace {

std::string parse_half(const std::string& name, const std::string& what) {
  require(name == "f16" || name == "bf16", "{} must be f16 or bf16, not '{}'", what, name);
  return name;
}

double parse_headroom(const std::string& number, const std::string& what) {
  const double factor = parse_real(number, what);
  require(factor >= 1 && std::isfinite(factor), "{} must be a factor of 1 or more, not '{}'", what, number);
  return factor;
}

}  // namespace

Options options_of(Request& request) {
  Options shared = only(nodediff::options_of(request.check),
                        {"--min-sqnr", "--candidate-model", "--candidate", "--inputs", "--dim", "--shape", "--range",
                         "--seed", "--samples", "--threads", "--memory", "--timeout"});
  const auto reword = [&](const std::string& name, std::string help) {
    named(shared, name).help = std::move(help);
    if (name != "--samples") named(shared, name).heading = "Options";
  };
  reword("--min-sqnr", text("What every output must reach (default {})", kDefaultSqnr));
  reword("--candidate-model", "Repair this quantised or float16 copy of MODEL, in place of --to");
  reword("--candidate", "Verify the result on this executor too; repeatable");
  reword("--samples", "How many sets of inputs, of which a third is held out (default 3, or all that are stored)");
  // clang-format off
  return Options{
    {"MODEL", "", request.check.model, "A .onnx file, or a folder with model.onnx and test_data_set_N"},
    {"-o,--output", "FILE", request.output, "Where to write the mixed model", "", Option::Required},
    {"--to", "TYPE", {request.to, parse_half}, "f16 (the default) or bf16"},
    {"--headroom", "X", {request.headroom, parse_headroom},
     text("The factor by which float16 values stay below overflow (default {})", kDefaultHeadroom)},
    {"--keep", "NODE", request.keep, "Keep this node or operator precise; * stands for any text; repeatable"},
  } + shared;
  // clang-format on
}

}  // namespace nodediff::mix_precision
