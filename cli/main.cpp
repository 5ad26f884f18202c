// The only file that includes CLI11, which is slow to compile.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "cli/command.h"
#include "driver/supervisor.h"
#include "driver/version.h"
#include "engine/platform/allocator.h"
#include "engine/support/text.h"

namespace nodediff::cli {
namespace {

constexpr int kBadInput = 2;
constexpr int kInconclusive = 3;

struct Entry {
  CommandInfo info;
  std::unique_ptr<Command> command;
};

std::vector<Entry>& registry() {
  static std::vector<Entry> entries;
  return entries;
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
  for (const Entry& entry : registry()) {
    if (!entry.info.summary.empty()) help += text("  {:<11}{}\n", entry.info.name, entry.info.summary);
  }
  return help +
         "\nExit status: 0 checked and clean, 1 a finding, 2 bad usage or input, 3 inconclusive.\n"
         "'nodediff COMMAND --help' lists a command's options, and 'nodediff --version' prints the version.\n\n" +
         examples_text({"check model.onnx"}) + "\n";
}

Entry& find_command(const std::string& name) {
  std::vector<std::string> names{"--help", "--version"};
  for (Entry& entry : registry()) {
    if (entry.info.name == name) return entry;
    if (!entry.info.summary.empty()) names.push_back(entry.info.name);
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

int run_command(Entry& entry, std::vector<std::string> words) {
  CLI::App app(entry.info.summary, "nodediff " + entry.info.name);
  app.allow_extras();
  app.set_help_flag("-h,--help", "Print this help")->group("Options");
  const auto formatter = app.get_formatter();
  formatter->column_width(36);
  formatter->long_option_alignment_ratio(0.17F);
  formatter->right_column_width(84);
  formatter->enable_description_formatting(false);
  formatter->label("POSITIONALS", "Arguments");
  formatter->label("REQUIRED", "(required)");
  Options options(app);
  entry.command->declare(options);
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    std::string help = app.help();
    help.replace(help.find("\n" + app.get_name()) + 1, 0, "Usage: ");
    while (help.find("\n\n\n") != std::string::npos) help.erase(help.find("\n\n\n"), 1);
    std::printf("%s\n%s\n", help.c_str(), examples_text(entry.info.examples).c_str());
    return 0;
  } catch (const CLI::ParseError& error) {
    reject_extras(app);
    fail("{}; see '{} --help'", error.what(), app.get_name());
  }
  reject_extras(app);
  return entry.command->run();
}

int dispatch(const std::vector<std::string>& words) {
  std::ranges::sort(registry(), {}, [](const Entry& entry) { return entry.info.order; });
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
  std::fputs(text("nodediff: {}\n", message).c_str(), stderr);
  return status;
}

}  // namespace

void Options::positional(const std::string& name, std::string& to, const std::string& help) {
  app_.add_option(name, to, help)->required()->option_text(" ");
}

void Options::positional(const std::string& name, std::vector<std::string>& to, const std::string& help) {
  const auto keep = [&to](const CLI::results_t& values) {
    to = values;
    return true;
  };
  app_.add_option(name, CLI::callback_t(keep), help)->expected(1, -1)->allow_extra_args()->required()->option_text(" ");
}

void Options::option(const std::string& names, const std::string& placeholder, std::string& to,
                     const std::string& help) {
  const auto keep = [&to, name = names.substr(names.find("--"))](const std::string& value) {
    require(!value.empty() && !value.starts_with("--"), "{} needs a value", name);
    to = value;
  };
  option(names, placeholder, keep, help);
}

void Options::option(const std::string& names, const std::string& placeholder, std::vector<std::string>& to,
                     const std::string& help) {
  const auto keep = [&to](const CLI::results_t& values) {
    to = values;
    return true;
  };
  app_.add_option(names, CLI::callback_t(keep), help)->take_all()->option_text(placeholder)->group(heading_);
}

void Options::option(const std::string& names, const std::string& placeholder,
                     const std::function<void(const std::string&)>& parse, const std::string& help) {
  const auto keep = [parse, name = names.substr(names.find("--"))](const CLI::results_t& values) {
    require(values.size() == 1, "{} is given more than once", name);
    parse(values.front());
    return true;
  };
  app_.add_option(names, CLI::callback_t(keep), help)->take_all()->option_text(placeholder)->group(heading_);
}

void Options::required(const std::string& names, const std::string& placeholder, std::string& to,
                       const std::string& help) {
  option(names, placeholder, to, help + " (required)");
  app_.get_options().back()->required();
}

void Options::flag(const std::string& names, bool& to, const std::string& help) {
  app_.add_flag_callback(
          names, [&to] { to = true; }, help)
      ->group(heading_);
}

void add_command(CommandInfo info, std::unique_ptr<Command> command) {
  registry().push_back({std::move(info), std::move(command)});
}

}  // namespace nodediff::cli

int main(int count, char** arguments) {
  using namespace nodediff;
  try {
    tune_allocator();
    arm_supervisor(arguments);
    return cli::dispatch({arguments + 1, arguments + count});
  } catch (const Unsupported& error) {
    return cli::complain(error.what(), cli::kInconclusive);
  } catch (const std::bad_alloc&) {
    return cli::complain("out of memory", cli::kBadInput);
  } catch (const std::exception& error) {
    return cli::complain(error.what(), cli::kBadInput);
  }
}
