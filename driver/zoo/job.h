#pragma once

#include <set>
#include <string>
#include <vector>

#include "driver/options/config.h"
#include "driver/options/request.h"
#include "driver/options/words.h"
#include "nodediff/result.h"

namespace nodediff::zoo {

struct ZooRequest;

/// One model of a zoo.
struct Job {
  /// Its name in reports and baselines.
  std::string name;
  /// The last part of the folder or suite file that the name is relative to.
  std::string origin;
  /// Its timeout is for the whole model.
  CheckRequest request;
  std::vector<Acceptance> accept;
};

struct Collection {
  /// Sorted by name, each name once.
  std::vector<Job> jobs;
  /// The origins that were searched in full, so that a model which is not among the jobs is gone from them.
  std::set<std::string> searched;
};

/// The models in the request's files, folders and suites. Throws Error if a path holds none.
Collection collect(const ZooRequest& request);

/// A folder with model.onnx and test_data_set_N.
bool is_test_folder(const std::string& path);

/// The models and test-data folders under a folder, relative to it and sorted.
std::vector<std::string> find_models(const std::string& folder);

/// Reads a TOML suite. A model's own keys outrank the options that were given, which outrank the suite's defaults.
std::vector<Job> read_suite(const std::string& path, const ZooRequest& request);

}  // namespace nodediff::zoo
