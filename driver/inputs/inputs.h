#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/inputs/stored_inputs.h"
#include "engine/generate/generator.h"

namespace nodediff {

/// Runs the reference, and gives the cause if it finds these inputs invalid.
std::optional<std::string> reference_rejection(const Graph& graph, const Values& inputs);

struct Sample {
  /// One per input of the graph.
  Values inputs;
  std::vector<InputSummary> summaries;
  /// The other tensors that lay with the inputs. It may be empty.
  Binding stored;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// The sets of inputs that a request asks for: read from files where there are some, otherwise generated.
class InputSource {
 public:
  /// `dump` holds the tensors of a dump, which has the first say. Throws Error for a bad option or file.
  InputSource(const Graph& graph, const std::string& model, const InputRequest& request,
              const std::vector<Binding>& dump = {});

  /// For a graph that is no file: one sample of these values, or generated ones if there are none.
  InputSource(const Graph& graph, std::string name, const InputRequest& request, const Values* given);

  int count() const { return count_; }
  /// Throws Error, listing what the model wants, for a wrong name, type or shape.
  Sample sample(int number) const;

  /// The inputs of the runs that a loaded model makes before this sample's: the stored samples before it, or other
  /// generated shapes and values. None where only the sample itself tells what is valid.
  std::vector<Values> earlier(int number, const Sample& sample) const;

  bool is_generated() const { return files_.empty() && !given_; }
  const inputs::Sizes& sizes() const { return sizes_; }
  void set_sizes(const inputs::Sizes& sizes) { sizes_ = sizes; }
  /// A variant of the first sample, with one of its choices of sizes if it has any. Nothing where it does not apply.
  std::optional<Sample> variant(const inputs::Variant& variant, std::size_t choice) const;

  /// For when the reference rejects a sample, with this `cause`. Looks for sizes that it accepts, which later calls of
  /// `sample` then use. Where there are none, throws an Error that says which option to give.
  void recover(int number, const std::string& cause);

 private:
  Sample read(int number) const;
  void keep_affordable();

  const Graph& graph_;
  std::string model_;
  inputs::Generator generator_;
  std::vector<Binding> files_;
  std::optional<Values> given_;
  inputs::Sizes sizes_;
  bool searched_ = false;
  int count_ = 1;
};

}  // namespace nodediff
