#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace nodediff::cli {

/// The arguments of one subcommand. Each target must live as long as its command.
class Options {
 public:
  explicit Options(CLI::App& app) : app_(app) {}

  /// The heading in --help of the options that follow.
  void heading(std::string title) { heading_ = std::move(title); }

  /// Required. A list takes one or more.
  void positional(const std::string& name, std::string& to, const std::string& help);
  void positional(const std::string& name, std::vector<std::string>& to, const std::string& help);

  /// `names` is "--long" or "-s,--long". A list makes the option repeatable, with one value each time.
  void option(const std::string& names, const std::string& placeholder, std::string& to, const std::string& help);
  void option(const std::string& names, const std::string& placeholder, std::vector<std::string>& to,
              const std::string& help);
  /// `parse` throws Error for a bad value.
  void option(const std::string& names, const std::string& placeholder,
              const std::function<void(const std::string&)>& parse, const std::string& help);
  void required(const std::string& names, const std::string& placeholder, std::string& to, const std::string& help);
  void flag(const std::string& names, bool& to, const std::string& help);

 private:
  CLI::App& app_;
  std::string heading_ = "Options";
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Options& options) = 0;
  /// Gives the exit status. An Error that escapes is printed and exits with 2, an Unsupported with 3.
  virtual int run() = 0;
};

struct CommandInfo {
  std::string name;
  /// One line for --help. A command without one is hidden.
  std::string summary;
  /// Command lines, without the leading "nodediff".
  std::vector<std::string> examples;
  /// Its place in the list of commands.
  int order = 100;
};

void add_command(CommandInfo info, std::unique_ptr<Command> command);

/// One of these at namespace scope adds a subcommand.
template <class T>
struct Subcommand {
  explicit Subcommand(CommandInfo info) { add_command(std::move(info), std::make_unique<T>()); }
};

}  // namespace nodediff::cli
