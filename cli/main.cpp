// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "cli/command.h"
#include "driver/candidates/stoppable.h"
#include "driver/report/report.h"
#include "driver/show/version.h"
#include "engine/platform/interrupt.h"
#include "engine/platform/memory.h"
#include "engine/platform/restart.h"
#include "engine/support/text.h"
#include "executors/process/trouble.h"

namespace nodediff::cli {
namespace {

constexpr int kBadInput = 2;
constexpr int kInconclusive = 3;

std::vector<Command>& registry() {
  static std::vector<Command> commands;
  return commands;
}

std::string examples_text(const std::vector<std::string>& examples) {
  std::string lines = examples.size() == 1 ? "Example:" : "Examples:";
  for (const std::string& example : examples) lines += "\n  nodediff " + example;
  return lines;
}

std::string overview() {
  std::string help =
      "Finds the node at which an executor goes wrong on an ONNX model.\n\n"
      "Usage: nodediff COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : registry()) {
    if (!command.summary.empty()) help += text("  {:<11}{}\n", command.name, command.summary);
  }
  return help +
         "\nExit status: 0 checked and clean, 1 a finding, 2 bad usage or input, 3 inconclusive.\n"
         "'nodediff COMMAND --help' lists a command's options, and 'nodediff --version' prints the version.\n\n" +
         examples_text({"check model.onnx"}) + "\n";
}

const Command& find_command(const std::string& name) {
  std::vector<std::string> names{"--help", "--version"};
  for (const Command& command : registry()) {
    if (command.name == name) return command;
    if (!command.summary.empty()) names.push_back(command.name);
  }
  require(!name.ends_with(".onnx"), "a command must come first; did you mean 'nodediff check {}'?", shell_quote(name));
  const std::string nearest = suggestion(name, names);
  fail("there is no command '{}'{}", name, nearest.empty() ? "; see 'nodediff --help'" : nearest);
}

/// Comes before CLI11's own complaints, since a mistyped option also makes a required one go missing.
void reject_extras(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  std::vector<std::string> extras = app.remaining();
  std::erase(extras, "--");
  for (const std::string& word : extras) {
    if (word.size() < 2 || !word.starts_with('-')) continue;
    const std::string name = word.substr(0, word.find('='));
    const std::string nearest = suggestion(name, names);
    fail("there is no option '{}'{}", name, nearest.empty() ? text("; see '{} --help'", app.get_name()) : nearest);
  }
  if (!extras.empty()) fail("unexpected argument '{}'; see '{} --help'", extras.front(), app.get_name());
}

void declare(CLI::App& app, const Option& option, Words& given) {
  const bool positional = !option.names.starts_with('-');
  const bool single = option.field.form == Field::Form::Single;
  const auto keep = [=, &given, name = option.name()](const Words& values) {
    if (single && !positional) {
      require(values.size() == 1, "{} is given more than once", name);
      require(!values[0].empty() && !values[0].starts_with("--"), "{} needs a value", name);
    }
    option.field.set(values, name);
    given.push_back(name);
    return true;
  };
  if (option.field.form == Field::Form::Flag) {
    app.add_flag_callback(option.names, [keep] { keep({""}); }, option.help)->group(option.heading);
    return;
  }
  CLI::Option* added = app.add_option(option.names, CLI::callback_t(keep), option.help);
  added->required(positional || option.has(Option::Required))->option_text(positional ? " " : option.placeholder);
  if (!positional) added->take_all()->group(option.heading);
  if (positional && !single) added->expected(1, -1)->allow_extra_args();
}

int run_command(const Command& command, std::vector<std::string> words) {
  CLI::App app(command.summary, "nodediff " + command.name);
  app.allow_extras();
  app.set_help_flag("-h,--help", "Print this help")->group("Options");
  const auto formatter = app.get_formatter();
  formatter->column_width(36);
  formatter->long_option_alignment_ratio(0.17F);
  formatter->right_column_width(84);
  formatter->enable_description_formatting(false);
  formatter->label("POSITIONALS", "Arguments");
  formatter->label("REQUIRED", "(required)");
  Words given;
  try {
    return command.run([&](const Options& options) {
      for (const Option& option : options) declare(app, option, given);
      std::ranges::reverse(words);
      app.parse(words);
      reject_extras(app);
      return given;
    });
  } catch (const CLI::CallForHelp&) {
    std::string help = app.help();
    help.replace(help.find("\n" + app.get_name()) + 1, 0, "Usage: ");
    while (help.find("\n\n\n") != std::string::npos) help.erase(help.find("\n\n\n"), 1);
    std::printf("%s\n%s\n", help.c_str(), examples_text(command.examples).c_str());
    return 0;
  } catch (const CLI::ParseError& error) {
    reject_extras(app);
    fail("{}; see '{} --help'", error.what(), app.get_name());
  }
}

int dispatch(const std::vector<std::string>& words) {
  std::ranges::sort(registry(), {}, &Command::order);
  if (words.empty()) {
    std::fputs(overview().c_str(), stderr);
    return kBadInput;
  }
  const std::string& first = words.front();
  if (first == "help" && words.size() > 1) return run_command(find_command(words[1]), {"--help"});
  if (first == "--version") {
    std::fputs(text("nodediff {}\n", version()).c_str(), stdout);
  } else if (first == "--help" || first == "-h" || first == "help") {
    std::fputs(overview().c_str(), stdout);
  } else {
    return run_command(find_command(first), {words.begin() + 1, words.end()});
  }
  return 0;
}

int complain(std::string_view message, int status) {
  std::fputs(text("nodediff: {}\n", printable(message)).c_str(), stderr);
  return status;
}

int run_program(int count, char** arguments) try {
  survive_file_size_limit();
  note_shortages_of_new();
  enable_restart(arguments);
  return dispatch({arguments + 1, arguments + count});
} catch (const Unsupported& error) {
  return complain(error.what(), kInconclusive);
} catch (const ExecutorTrouble& trouble) {
  return complain(trouble.what(), kInconclusive);
} catch (const std::bad_alloc&) {
  return complain("out of memory", kBadInput);
} catch (const std::exception& error) {
  return complain(error.what(), kBadInput);
}

}  // namespace

Subcommand::Subcommand(Command command) { registry().push_back(std::move(command)); }

}  // namespace nodediff::cli

int main(int count, char** arguments) {
  const int status = nodediff::cli::run_program(count, arguments);
  if (nodediff::has_abandoned_calls()) std::_Exit(status);
  return status;
}
