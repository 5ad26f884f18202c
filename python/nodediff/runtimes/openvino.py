"""OpenVINO."""

import importlib
import sys
from typing import Any

import numpy as np

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import NUMPY_TYPES, Runtime, require_types

# Importing OpenVINO reports to its makers, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
openvino = importlib.import_module("openvino")


def start(device: str = "CPU", precision: str = "f32") -> Runtime:
    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": precision}
    api = openvino if hasattr(openvino, "opset10") else importlib.import_module("openvino.runtime")

    # The hint is only a wish. A device that lacks the precision either emulates it or takes another.
    x = api.opset10.parameter([2, 2], np.float32)
    probe = api.Model([api.opset10.matmul(x, x, transpose_a=False, transpose_b=False)], [x])
    used = core.compile_model(probe, device, settings).get_property("INFERENCE_PRECISION_HINT").get_type_name()
    version = f"{api.get_version().split('-')[0]} in {used}"
    if used != precision:
        version += f" (this {device} has no {precision})"

    def load(model: Model) -> Run:
        require_types(model, (*NUMPY_TYPES, "string"))
        compiled = core.compile_model(model.path, device, settings)

        def run(inputs: dict[str, Any]) -> tuple[Any, ...]:
            # OpenVINO drops inputs that it does not need, and gives one port several names.
            feed = [inputs[(port.names & inputs.keys()).pop()] for port in compiled.inputs]
            # It takes strings only in numpy's own type for them.
            return tuple(compiled([x.astype(str) if x.dtype == object else x for x in feed]).to_tuple())

        return run

    return Runtime(load, version)
