#pragma once

#include "driver/options/option.h"

namespace nodediff::cli {

/// Sets these options from the command's arguments, and gives the long names of those that were there. It does not
/// return from bad usage or --help.
using Parse = std::function<Words(const Options&)>;

struct Command {
  std::string name;
  /// One line for --help. A command without one is hidden.
  std::string summary;
  /// Command lines, without the leading "nodediff".
  std::vector<std::string> examples;
  /// Its place in the list of commands.
  int order = 100;
  /// Gives the exit status. An Error that escapes is printed and exits with 2, an Unsupported with 3.
  int (*run)(const Parse& parse) = nullptr;
};

/// One of these at namespace scope adds a subcommand.
struct Subcommand {
  explicit Subcommand(Command command);
};

}  // namespace nodediff::cli
