#include "driver/show/show.h"

#include "cli/command.h"
#include "engine/platform/files.h"

namespace nodediff::cli {
namespace {

class Show final : public Command {
 public:
  void declare(Options& options) override {
    options.positional("FILE", path_, "A model, a tensor file, or a folder of tensors");
    options.option("--tensor", "NAME", tensor_, "Only this tensor, or this constant of a model");
    options.flag("--all", all_, "Every element, however many");
  }

  int run() override {
    write_file("-", show_file(path_, tensor_, all_));
    return 0;
  }

 private:
  std::string path_;
  std::string tensor_;
  bool all_ = false;
};

const Subcommand<Show> kShow{{
    .name = "show",
    .summary = "Print a model's typed graph, or tensors with their statistics",
    .examples = {"show model.onnx", "show batch.npz --tensor input_ids"},
    .order = 40,
}};

}  // namespace
}  // namespace nodediff::cli
