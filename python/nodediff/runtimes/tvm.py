"""Apache TVM, through the Relax front end."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import NUMPY_TYPES, BadOption, Runtime, open_or_fixed, require_types

TYPES = (*NUMPY_TYPES, "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz")


def start(target: str = "llvm", pipeline: str = "default") -> Runtime:
    try:
        built_for = tvm.target.Target(target)
    except (TypeError, ValueError) as error:
        raise BadOption(f"TVM rejects the target: {error}") from None
    device = tvm.device(built_for.get_target_device_type())

    def build(model: Model, shapes: Mapping[str, tuple[int, ...]]) -> Run:
        require_types(model, TYPES)
        proto = onnx.load(model.path)
        names = [value.name for value in proto.graph.input if value.name in model.dtypes]
        module = from_onnx(proto, {name: list(shape) for name, shape in shapes.items()})
        machine = tvm.relax.VirtualMachine(tvm.compile(module, built_for, relax_pipeline=pipeline), device)
        is_single = len(proto.graph.output) == 1

        def run(inputs: dict[str, Any]) -> list[Any]:
            results = machine["main"](*(tvm.runtime.tensor(inputs[name], device) for name in names))
            return [_to_numpy(result) for result in ([results] if is_single else results)]

        return run

    return Runtime(lambda model: open_or_fixed(model, partial(build, model)), tvm.__version__, opaque_types=False)


def _to_numpy(result: Any) -> Any:
    if hasattr(result, "numpy"):
        return result.numpy()
    # What is computed from shapes is a number or a tuple of numbers.
    if isinstance(result, int | tuple):
        return np.array(result, np.int64)
    return [_to_numpy(item) for item in result]
