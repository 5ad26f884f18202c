#pragma once

#include <string>
#include <vector>

#include "engine/pairing/similarity.h"

namespace nodediff {

/// What the program that a graph was exported from did, call by call. Things refer to each other by position.
struct ProgramTrace {
  struct Module {
    /// Dotted, and empty for the first, which holds the others.
    std::string name;
    /// FILE:LINE of its code.
    std::string source;
    /// It is in training mode.
    bool training = false;
    /// Its code is the framework's, so it takes no branches of the user's.
    bool builtin = false;
  };

  /// One tensor that a function gave.
  struct Call {
    std::string function;
    int module = 0;
    std::string source;
    /// It hands on the elements that it was given.
    bool moves = false;
    /// It scales and shifts each channel by constants, which an exporter folds into the weights before it.
    bool folds = false;
  };

  /// The program read a tensor's value, as a condition or a number.
  struct Decision {
    int module = 0;
    std::string source;
    /// How many calls came before it.
    int after = 0;
  };

  struct Argument {
    std::string name;
    int call = 0;
  };

  struct Run {
    std::vector<Call> calls;
    /// One per call.
    std::vector<Observation> tensors;
    std::vector<Decision> decisions;
    std::vector<Argument> arguments;
    std::vector<int> results;
    /// One per result: its key, or nothing for one that has only a position.
    std::vector<std::string> result_names;
    /// It drew random numbers.
    bool random = false;
    /// The real types that it computed in.
    std::vector<DType> types;
    /// By module.
    std::vector<char> entered;
  };

  std::string version;
  std::vector<Module> modules;
  std::vector<Run> runs;
  /// For a program that is compiled, those runs were eager. These are the same by its compiled code, of which only the
  /// arguments and results are seen.
  std::vector<Run> compiled_runs;
  /// Why its compiled code did not run, if it did not.
  std::string compile_error;
};

}  // namespace nodediff
