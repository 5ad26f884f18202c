#include "executors/ort/ort.h"

#include <algorithm>

#include "engine/support/text.h"
#include "executors/ort/options.h"
#include "executors/process/packing.h"
#include "executors/process/trouble.h"
#include "executors/python/python.h"
#include "importers/onnx/import.h"
#include "importers/onnx/slice.h"

namespace nodediff::ort {
namespace {

/// Larger constants are lent to the session instead of being serialised. Shape inference reads the small ones.
constexpr std::size_t kLendAbove = 4096;
constexpr int kBundledIr = 13;

/// Without the source locations that ONNX Runtime puts before the cause.
std::string tidy(std::string message) {
  for (std::size_t at = message.find(" was false. "); at != std::string::npos; at = message.find(" was false. ")) {
    if (at + 13 >= message.size()) break;
    message.erase(0, at + 12);
  }
  return message.substr(0, message.find_last_not_of(" \n") + 1);
}

/// What a failed load or run comes to.
class Failures {
 public:
  Failures(std::string provider, OnFault on_fault) : provider_(std::move(provider)), on_fault_(std::move(on_fault)) {}

  /// `kind` holds unless the error tells more. Throws ExecutorTrouble for one that is the machine's.
  Failure of(const CallError& error, Failure::Kind kind) const {
    const std::string message = tidy(error.what());
    const FailureCause cause = cause_of_failure(error.what());
    if (provider_ != "cpu") {
      if (cause == FailureCause::Machine) throw ExecutorTrouble(message);
      if (cause == FailureCause::DeviceFault) {
        on_fault_(message);
        return {Failure::Kind::Crash, message};
      }
      if (message.find("fallback to CPU EP has been explicitly disabled") != std::string::npos)
        return {Failure::Kind::Unsupported, text("fallback to CPU: the provider {} has no kernel for it", provider_)};
    }
    const bool has_no_kernel = error.code == ORT_NOT_IMPLEMENTED || cause == FailureCause::NoKernel;
    return {has_no_kernel ? Failure::Kind::Unsupported : kind, message};
  }

 private:
  std::string provider_;
  OnFault on_fault_;
};

class OrtPlan final : public Plan {
 public:
  /// Its inputs and outputs are those of each part in turn.
  OrtPlan(const Library& library, std::span<const SlicePart> parts, const std::string& file, OrtSessionOptions* options,
          const Failures& failures)
      : library_(library), failures_(failures), session_(nullptr, library.api->ReleaseSession) {
    for (const SlicePart& part : parts) {
      const std::vector<Edge>& edges = part.window->graph->edges;
      for (const ValueId input : part.window->inputs) inputs_.push_back(part.prefix + edges[input].name);
      for (const ValueId output : part.window->outputs) outputs_.push_back(part.prefix + edges[output].name);
    }
    const OrtApi& api = *library.api;
    if (!file.empty()) {
      session_ = library.make(api.ReleaseSession, api.CreateSession, library.environment, file.c_str(), options);
      return;
    }
    slice_ = slice_model(parts,
                         {.detach_above = kLendAbove, .declare_shapes = false, .keep_opset_to = library.newest_opset});
    for (const Slice::Detached& constant : slice_.detached) {
      const char* name = constant.name.c_str();
      const OrtValue* value = lent_.emplace_back(to_ort(library, constant.tensor)).get();
      library.check(api.AddExternalInitializers(options, &name, &value, 1));
    }
    session_ = library.make(api.ReleaseSession, api.CreateSessionFromArray, library.environment, slice_.model.data(),
                            slice_.model.size(), options);
  }

  Result<Outputs> run(std::span<const Value> inputs) override try {
    Values dense;
    std::vector<Handle<OrtValue>> owners;
    std::vector<const char*> input_names;
    std::vector<const OrtValue*> input_values;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].kind() == Value::Kind::None) continue;
      input_names.push_back(inputs_[i].c_str());
      input_values.push_back(owners.emplace_back(to_ort(library_, dense.emplace_back(inputs[i].dense()))).get());
    }
    std::vector<const char*> output_names;
    for (const std::string& output : outputs_) output_names.push_back(output.c_str());
    std::vector<OrtValue*> results(output_names.size());
    library_.check(library_.api->Run(session_.get(), nullptr, input_names.data(), input_values.data(),
                                     input_values.size(), output_names.data(), output_names.size(), results.data()));

    std::vector<Handle<OrtValue>> owned;
    owned.reserve(results.size());
    for (OrtValue* result : results) owned.emplace_back(result, library_.api->ReleaseValue);
    Outputs outputs;
    for (Handle<OrtValue>& result : owned)
      outputs.values.push_back(unalias(from_ort(library_, std::move(result)), dense));
    return outputs;
  } catch (const CallError& error) {
    return failures_.of(error, Failure::Kind::Error);
  }

 private:
  /// An output that is just an input or a lent constant points into memory that it does not own.
  Value unalias(const Value& output, Values borrowed) const {
    for (const Slice::Detached& constant : slice_.detached) borrowed.emplace_back(constant.tensor);
    for (const Value& source : borrowed) {
      if (!output.is_tensor() || !source.is_tensor() || source.tensor().bytes() != output.tensor().bytes()) continue;
      return Tensor::borrow(output.dtype(), output.tensor().shape(), source.tensor().bytes(),
                            source.tensor().storage());
    }
    return output;
  }

  const Library& library_;
  const Failures& failures_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  Slice slice_;
  std::vector<Handle<OrtValue>> lent_;
  Handle<OrtSession> session_;
};

class OrtExecutor final : public Executor {
 public:
  OrtExecutor(Options options, const std::string& path, const OnFault& on_fault)
      : options_(std::move(options)),
        failures_(options_.provider, on_fault),
        is_bundled_(path.empty()),
        library_(*Library::load(path)),
        packing_(traits().packing, [this](const process::PackedWindows& pack) { return run_pack(pack); }) {
    options_.require_provider(library_);
    options_.require_known_to(library_.file);
    try {
      options_.for_session(library_, {});
    } catch (const CallError& error) {
      unsupported("ONNX Runtime {} cannot start the provider {}: {}", library_.version, options_.provider,
                  tidy(error.what()));
    }
  }

  ExecutorTraits traits() const override {
    return {.version = library_.version,
            .arithmetic = {.tf32 = options_.uses_tf32(), .truncating = options_.uses_tf32()},
            .concurrency = options_.provider == "cpu" ? 0 : 1,
            // Only on the CPU does a session start in microseconds.
            .packing = options_.provider == "cpu" ? 1 : process::kPackWidth};
  }

  Result<std::unique_ptr<Plan>> prepare(const Window& window, std::span<const Type> inputs,
                                        std::span<const Value> constants) override {
    // Nobody chose the bundled version, so a file that is too new for it is not its fault: it gets a lowered copy.
    const bool as_it_is =
        window.untouched && !(is_bundled_ && is_newer_than(*window.graph, kBundledIr, library_.newest_opset));
    const SlicePart part{&window, inputs, constants};
    return load({&part, 1}, as_it_is ? file_of(*window.graph) : "");
  }

  std::vector<std::optional<Outputs>> run_together(std::span<const Evidence* const> windows, int& loads) override {
    return packing_.run(windows, loads);
  }

 private:
  Result<std::unique_ptr<Plan>> load(std::span<const SlicePart> parts, const std::string& file) const try {
    const auto is_alone = [](const SlicePart& part) { return process::holds_lone_nodes(*part.window); };
    const Use use{.deployed = parts[0].window->as_deployed, .alone = std::ranges::all_of(parts, is_alone)};
    return std::unique_ptr<Plan>(
        std::make_unique<OrtPlan>(library_, parts, file, options_.for_session(library_, use).get(), failures_));
  } catch (const CallError& error) {
    return failures_.of(error, Failure::Kind::Unsupported);
  }

  Result<std::vector<std::optional<Outputs>>> run_pack(const process::PackedWindows& pack) const try {
    const Result<std::unique_ptr<Plan>> plan = load(pack.parts(), "");
    const Result<Outputs> outputs = plan ? (*plan)->run(pack.inputs()) : plan.failure();
    if (!outputs) return outputs.failure();
    std::vector<std::optional<Outputs>> answers;
    for (auto next = outputs->values.begin(); const SlicePart& part : pack.parts()) {
      const auto first = std::exchange(next, next + std::ssize(part.window->outputs));
      answers.emplace_back(Outputs{{first, next}});
    }
    return answers;
  } catch (const ExecutorTrouble& trouble) {
    // Fewer windows may yet fit.
    return Failure{Failure::Kind::Timeout, trouble.what()};
  } catch (const MachineTrouble&) {
    throw;
  } catch (const std::runtime_error& error) {
    return Failure{Failure::Kind::Unsupported, error.what()};
  }

  Options options_;
  Failures failures_;
  bool is_bundled_;
  const Library& library_;
  process::Packing packing_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const Spec& spec, const OnFault& on_fault) {
  const Options options(spec);
  if (!spec.keys.contains("python")) return std::make_unique<OrtExecutor>(options, spec.get("lib"), on_fault);
  require(!spec.keys.contains("lib"), "executor 'ort' takes lib or python, not both");
  const std::string package = python::package_folder(spec.get("python"), "onnxruntime");
  if (const std::string library = package.empty() ? "" : Library::find_in(package);
      !library.empty() && options.provider == "cpu")
    return std::make_unique<OrtExecutor>(options, library, on_fault);
  if (const std::string module = package.empty() ? "" : Library::find_in(package, "onnxruntime_pybind11_state");
      !module.empty())
    options.require_known_to(module);
  // Whoever calls an executor in this process keeps the time.
  return python::start_adapter(spec, options.for_adapter(), std::numeric_limits<double>::infinity());
}

std::unique_ptr<Executor> start_elsewhere(const Spec& spec, double timeout) {
  require(!spec.keys.contains("lib"),
          "executor 'ort' takes lib or via, not both; the far side uses its Python package");
  Options options(spec);
  // ONNX Runtime then counts the far side's cores.
  if (!spec.keys.contains("threads")) options.threads = 0;
  return python::start_adapter(spec, options.for_adapter(), timeout);
}

}  // namespace nodediff::ort
