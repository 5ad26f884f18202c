"""tinygrad's ONNX runner."""

import os
from importlib import metadata
from typing import Any

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import Runtime, compiled_by_first_run, require_types


def start(device: str = "CPU", jit: str = "0") -> Runtime:
    # It is read on import.
    os.environ["DEV"] = device
    from tinygrad import Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    # Without a compiler or the device, this says so once, and not at every node.
    (Tensor([1.0]) + 1).numpy()

    def load(model: Model) -> Run:
        require_types(model)
        # A runner keeps to the first shapes that it sees, and reading them says so.
        names = list(dict(model.shapes))
        runner = OnnxRunner(model.path)

        def compute(*tensors: Any) -> list[Any]:
            results = runner(dict(zip(names, tensors, strict=True)))
            return [results[name].contiguous().realize() for name in model.outputs]

        call = TinyJit(compute) if jit == "1" and model.deployed else compute
        return compiled_by_first_run(
            lambda inputs: [result.numpy() for result in call(*(Tensor(inputs[name]).realize() for name in names))]
        )

    return Runtime(load, metadata.version("tinygrad"))
