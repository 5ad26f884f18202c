"""OpenVINO."""

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import NUMPY_TYPES, BadOption, Runtime, from_bytes, require_types, to_bytes, type_of

# Importing OpenVINO reports to its makers, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
openvino = importlib.import_module("openvino")

PRECISION = "INFERENCE_PRECISION_HINT"
# Its names for the types that numpy lacks. It hands those out as arrays of another type, such as bfloat16 as float16.
_NAMES = {
    "bfloat16": "bf16",
    "float8e4m3fn": "f8e4m3",
    "float8e5m2": "f8e5m2",
    "float8e8m0": "f8e8m0",
    "float4e2m1": "f4e2m1",
    "int4": "i4",
    "uint4": "u4",
}
TYPES = {ours: getattr(openvino.Type, theirs) for ours, theirs in _NAMES.items() if hasattr(openvino.Type, theirs)}


def start(device: str = "CPU", precision: str = "") -> Runtime:
    if device == "HETERO":
        raise BadOption("HETERO needs its devices, as in device=HETERO:GPU,CPU")
    core = openvino.Core()
    api = openvino if hasattr(openvino, "opset10") else importlib.import_module("openvino.runtime")
    settings: dict[str, Any] = {PRECISION: precision} if precision else {}
    if device.startswith("AUTO"):
        # Otherwise the CPU answers until the chosen device has compiled, and whenever that one fails.
        settings |= {"ENABLE_STARTUP_FALLBACK": False, "ENABLE_RUNTIME_FALLBACK": False}

    x = api.opset10.parameter([2, 2], np.float32)
    probe = api.Model([api.opset10.matmul(x, x, transpose_a=False, transpose_b=False)], [x])
    mode, _, listed = device.partition(":")
    chooses = mode in ("AUTO", "HETERO", "MULTI", "BATCH")
    devices = [device]
    if chooses:
        chosen = _devices_of(core.compile_model(probe, device, settings))
        devices = listed.split(",") if mode == "HETERO" else chosen

    # The hint is only a wish. A device that lacks the precision either emulates it or takes another.
    hint = {PRECISION: precision} if precision else {}
    used = {name: core.compile_model(probe, name, hint).get_property(PRECISION).get_type_name() for name in devices}
    said = [f"{kind} on {name}" if chooses else kind for name, kind in used.items()]
    version = f"{api.get_version().split('-')[0]} in {', '.join(said)}"
    if lacking := [name for name, kind in used.items() if precision and kind != precision]:
        version += f" (this {lacking[0]} has no {precision})"

    def load(model: Model) -> Run:
        require_types(model, (*NUMPY_TYPES, *TYPES, "string"))
        compiled = core.compile_model(model.path, device, settings)
        request = compiled.create_infer_request()
        if chooses:
            model.kernels.extend(_devices_of(compiled))

        def run(inputs: dict[str, Any]) -> list[NDArray[Any]]:
            # OpenVINO drops inputs that it does not need, and gives one port several names.
            feed = [inputs[(port.names & inputs.keys()).pop()] for port in compiled.inputs]
            results = request.infer(list(map(_to_openvino, feed))).to_tuple()
            return [_from_openvino(request.get_output_tensor(index), result) for index, result in enumerate(results)]

        return run

    # Where nodes may run on different devices, only one that is alone tells which it got.
    packing = 1 if len(devices) > 1 else Runtime.packing
    return Runtime(load, version, tuple({"bf16", "f16"} & set(used.values())), packing)


def _devices_of(compiled: Any) -> list[str]:
    return [name.strip("()") for name in compiled.get_property("EXECUTION_DEVICES")]


def _to_openvino(array: NDArray[Any]) -> Any:
    if type_of(array) in TYPES:
        tensor = openvino.Tensor(TYPES[type_of(array)], list(array.shape))
        tensor.data.ravel().view(np.uint8)[:] = to_bytes(array)
        return tensor
    # It takes strings only in numpy's own type for them.
    return array.astype(str) if array.dtype == object else array


def _from_openvino(tensor: Any, result: NDArray[Any]) -> NDArray[Any]:
    for name, dtype in TYPES.items():
        if tensor.element_type == dtype:
            return from_bytes(np.array(tensor.data), name, tuple(tensor.shape))
    return result
