"""ONNX Runtime's Python package, where it holds no library or where a provider needs what the package sets up."""

import onnxruntime

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import NUMPY_TYPES, Runtime, require_types

LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}


def start(opt: str, provider: str, threads: str, **dotted: str) -> Runtime:
    names = {name.removesuffix("ExecutionProvider").lower(): name for name in onnxruntime.get_available_providers()}
    if provider not in names:
        raise NotImplementedError(f"this ONNX Runtime has no provider {provider}, only {', '.join(sorted(names))}")
    uses_tensor_cores = provider == "cuda" or "tensorrt" in provider
    if uses_tensor_cores and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    own = {key.removeprefix("provider."): value for key, value in dotted.items() if key.startswith("provider.")}

    def load(model: Model) -> Run:
        require_types(model, (*NUMPY_TYPES, "string"), sequences=True)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{LEVELS[opt]}")
        options.intra_op_num_threads = int(threads) if model.deployed else 1
        entries = {"session.intra_op.allow_spinning": "0"}
        if provider != "cpu" and model.nodes == 1:
            # A node's own verdict is about the provider. Among others it runs wherever it would in use.
            entries["session.disable_cpu_ep_fallback"] = "1"
            entries["optimization.disable_specified_optimizers"] = "ConstantFolding"
        for key, value in (entries | {k: v for k, v in dotted.items() if not k.startswith("provider.")}).items():
            options.add_session_config_entry(key, value)
        session = onnxruntime.InferenceSession(model.path, options, [(names[provider], own)], enable_fallback=0)
        session.disable_fallback()
        if names[provider] not in session.get_providers():
            raise NotImplementedError(f"the provider {provider} did not start")
        return lambda inputs: session.run(list(model.outputs), inputs)

    return Runtime(load, onnxruntime.__version__, ("truncating",) if uses_tensor_cores else (), packing=1)
