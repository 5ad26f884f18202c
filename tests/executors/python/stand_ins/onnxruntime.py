"""Stands in for ONNX Runtime's package with its providers for NVIDIA's GPUs."""

from types import SimpleNamespace

import device
import onnx

__version__ = "1.32.0"
GraphOptimizationLevel = SimpleNamespace(ORT_ENABLE_ALL=99)
OrtValue = object


class Fail(Exception):
    pass


class SessionOptions:
    def add_session_config_entry(self, key, value):
        pass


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
