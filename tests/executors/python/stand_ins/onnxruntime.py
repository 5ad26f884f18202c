"""Stands in for ONNX Runtime's package with its providers for NVIDIA's GPUs."""

from types import SimpleNamespace

import device
import onnx

__version__ = "1.32.0"
GraphOptimizationLevel = SimpleNamespace(ORT_ENABLE_ALL=99)
OrtValue = object
NO_FALLBACK = (
    "[ONNXRuntimeError] : 1 : FAIL : This session contains graph nodes that are assigned to the default CPU EP, "
    "but fallback to CPU EP has been explicitly disabled by the user."
)


class Fail(Exception):
    pass


class SessionOptions:
    may_fall_back = True

    def add_session_config_entry(self, key, value):
        if (key, value) == ("session.disable_cpu_ep_fallback", "1"):
            self.may_fall_back = False


def get_available_providers():
    return ["TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"]


class InferenceSession:
    def __init__(self, model, options, providers, enable_fallback):
        [(name, keys)] = providers
        self.model = onnx.load_from_string(model) if isinstance(model, bytes) else onnx.load(model)
        onnx.checker.check_model(self.model)
        for key in keys.keys() - {"device_id", "use_tf32"}:
            raise RuntimeError(f'provider_options_utils.h:151 Parse Unknown provider option: "{key}".')
        if message := device.failure("start") or device.failure("load", self.model):
            raise Fail(message)
        if options and not options.may_fall_back and any(map(device.lacks, self.model.graph.node)):
            raise Fail(NO_FALLBACK)
        self.providers = ["CPUExecutionProvider"] if device.PLAN.get("when") == "start" else [name]
        self.evaluator = device.evaluator(self.model, None if keys.get("use_tf32") == "0" else device.TF32)

    def disable_fallback(self):
        pass

    def get_providers(self):
        return self.providers

    def run(self, names, inputs):
        if message := device.failure("run", self.model):
            raise Fail(message)
        return self.evaluator.run(names, inputs)
