#include "driver/show/show.h"

#include "cli/command.h"
#include "engine/platform/files.h"

namespace nodediff::cli {
namespace {

int show_command(const Parse& parse) {
  std::string path;
  std::string tensor;
  bool all = false;
  parse({{"FILE", "", path, "A model, a tensor file, or a folder of tensors"},
         {"--tensor", "NAME", tensor, "Only this tensor, or this constant of a model"},
         {"--all", "", all, "Every element, however many"}});
  write_file("-", show_file(path, tensor, all));
  return 0;
}

const Subcommand kShow({
    .name = "show",
    .summary = "Print a model's typed graph, or tensors with their statistics",
    .examples = {"show model.onnx", "show batch.npz --tensor input_ids"},
    .order = 40,
    .run = show_command,
});

}  // namespace
}  // namespace nodediff::cli
