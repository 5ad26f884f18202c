"""tinygrad's ONNX runner."""

import os
from importlib import metadata
from typing import Any

import numpy as np

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import NUMPY_TYPES, Runtime, compiled_by_first_run, from_bytes, require_types, type_of


def start(device: str = "CPU", jit: str = "0") -> Runtime:
    # It is read on import.
    os.environ["DEV"] = device
    from tinygrad import Tensor, TinyJit, dtypes
    from tinygrad.nn.onnx import OnnxRunner

    # Without a compiler or the device, this says so once, and not at every node.
    (Tensor([1.0]) + 1).numpy()

    def to_tensor(array: Any) -> Any:
        # numpy has no bfloat16, which crosses as integers with the same bits.
        if type_of(array) == "bfloat16":
            return Tensor(np.array(array["bfloat16"])).bitcast(dtypes.bfloat16).contiguous().realize()
        return Tensor(array).realize()

    def to_array(tensor: Any) -> Any:
        if tensor.dtype == dtypes.bfloat16:
            return from_bytes(tensor.bitcast(dtypes.uint16).numpy(), "bfloat16", tensor.shape)
        return tensor.numpy()

    def load(model: Model) -> Run:
        require_types(model, (*NUMPY_TYPES, "bfloat16"))
        # A runner keeps to the first shapes that it sees, and reading them says so.
        names = list(dict(model.shapes))
        runner = OnnxRunner(model.path)

        def compute(*tensors: Any) -> list[Any]:
            results = runner(dict(zip(names, tensors, strict=True)))
            return [results[name].contiguous().realize() for name in model.outputs]

        call = TinyJit(compute) if jit == "1" and model.deployed else compute
        return compiled_by_first_run(
            lambda inputs: list(map(to_array, call(*(to_tensor(inputs[name]) for name in names))))
        )

    return Runtime(load, metadata.version("tinygrad"))
