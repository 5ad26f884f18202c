"""ONNX Runtime's Python package, where it holds no library, where a provider needs what the package sets up, or where
it lies on another machine."""

import ctypes
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from nodediff.adapter import MachineTrouble, Model, Run
from nodediff.runtimes.common import (
    NUMPY_TYPES,
    BadOption,
    Runtime,
    byte_size,
    from_bytes,
    require_types,
    tensor_core_arithmetic,
    to_bytes,
    type_of,
)

LEVELS = {"none": "DISABLE_ALL", "basic": "ENABLE_BASIC", "extended": "ENABLE_EXTENDED", "all": "ENABLE_ALL"}
# ONNX's numbers for the types that numpy lacks. The package takes them from 1.20 on.
NUMBERS = {
    "bfloat16": 16,
    "float8e4m3fn": 17,
    "float8e4m3fnuz": 18,
    "float8e5m2": 19,
    "float8e5m2fnuz": 20,
    "uint4": 21,
    "int4": 22,
}
TYPES = NUMBERS if hasattr(onnxruntime.OrtValue, "ortvalue_from_numpy_with_onnx_type") else {}
# g (float[1] x) => (float[1] y) { y = Relu(x) }, in opset 13.
PROBE = bytes.fromhex(
    "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112040a020801620f0a0179120a0a08080112040a0208014202100d"
)
BAD_OPTION = re.compile(
    r"Unknown provider option.*|Failed to parse provider option(?!.*CUDA failure).*|Invalid .*EP option.*"
)


def start(opt: str, provider: str, threads: str, **dotted: str) -> Runtime:
    names = {name.removesuffix("ExecutionProvider").lower(): name for name in onnxruntime.get_available_providers()}
    if provider not in names:
        raise NotImplementedError(f"this ONNX Runtime has no provider {provider}, only {', '.join(sorted(names))}")
    is_nvidias = provider == "cuda" or "tensorrt" in provider
    if is_nvidias and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    own = {key.removeprefix("provider."): value for key, value in dotted.items() if key.startswith("provider.")}

    def open_session(model: str | bytes, options: Any = None) -> Any:
        session = onnxruntime.InferenceSession(model, options, [(names[provider], own)], enable_fallback=0)
        session.disable_fallback()
        # Where a provider does not start, the package may print why and go on with the CPU.
        if names[provider] not in session.get_providers():
            raise MachineTrouble(f"the provider {provider} did not start")
        return session

    def load(model: Model) -> Run:
        require_types(model, (*NUMPY_TYPES, *TYPES, "string"), sequences=True)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{LEVELS[opt]}")
        options.intra_op_num_threads = int(threads) if model.deployed else 1
        entries = {"session.intra_op.allow_spinning": "0"}
        if provider != "cpu" and model.alone:
            # A node's own verdict is about the provider. Among others it runs wherever it would in use.
            entries["session.disable_cpu_ep_fallback"] = "1"
            entries["optimization.disable_specified_optimizers"] = "ConstantFolding"
        for key, value in (entries | {k: v for k, v in dotted.items() if not k.startswith("provider.")}).items():
            options.add_session_config_entry(key, value)
        try:
            session = open_session(model.path, options)
        except Exception as error:
            if "fallback to CPU EP has been explicitly disabled" in str(error):
                raise NotImplementedError(f"fallback to CPU: the provider {provider} has no kernel for it") from None
            raise
        return lambda inputs: _run(session, model, inputs)

    if provider != "cpu":
        if not is_nvidias:
            _require_named(provider, own)
        _require_start(provider, lambda: open_session(PROBE))
    uses_tf32 = is_nvidias and own.get("use_tf32", "1") not in ("0", "false", "False")
    return Runtime(load, onnxruntime.__version__, tensor_core_arithmetic(uses_tf32=uses_tf32), compiles=False)


def _require_start(provider: str, attempt: Callable[[], object]) -> None:
    """Gives the provider's own reason once, and not at every node."""
    with _printed() as printed:
        try:
            attempt()
            return
        except MachineTrouble:
            said = printed()
        except Exception as error:
            said = str(error)
    if rejected := BAD_OPTION.search(said):
        raise BadOption(f"the provider {provider} rejects its options: {rejected[0]}")
    raise NotImplementedError(f"the provider {provider} does not start: {_first_error(said)}")


def _require_named(provider: str, options: dict[str, str]) -> None:
    """Most providers ignore an option that they do not know, and then none of the package's libraries names it."""
    libraries = sorted(Path(onnxruntime.__file__).parent.glob("capi/*.so*"))
    for key in options:
        if libraries and not any(key.encode() + b"\0" in library.read_bytes() for library in libraries):
            raise BadOption(f"the provider {provider} has no option '{key}'")


@contextmanager
def _printed() -> Iterator[Callable[[], str]]:
    """Gives what the process has printed since."""
    with tempfile.TemporaryFile() as file:

        def read() -> str:
            return os.pread(file.fileno(), 1 << 16, 0).decode(errors="replace")

        saved = {number: os.dup(number) for number in (1, 2)}
        for number in saved:
            os.dup2(file.fileno(), number)
        try:
            yield read
        finally:
            for number, copy in saved.items():
                os.dup2(copy, number)
                os.close(copy)


def _first_error(printed: str) -> str:
    lines = re.sub(r"\x1b\[[\d;]*m", "", printed).splitlines()
    errors = [line for line in lines if "[E:" in line or line.startswith("EP Error")] or lines or ["it gives no reason"]
    # The cause comes after the places in the source.
    return errors[0].rpartition("[ONNXRuntimeError] : ")[2][-400:]


def _run(session: Any, model: Model, inputs: dict[str, Any]) -> list[Any]:
    if all(output.dtype not in TYPES for output in model.outputs.values()):
        feed = {name: _to_value(x) if _is_opaque(x) else x for name, x in inputs.items()}
        return list(session.run(list(model.outputs), feed))
    if model.sequences or any(not isinstance(x, np.ndarray) or x.dtype == object for x in inputs.values()):
        raise NotImplementedError("the package gives a type that numpy lacks only beside tensors of numbers")
    values = session.run_with_ort_values(list(model.outputs), {name: _to_value(x) for name, x in inputs.items()})
    return list(map(_from_value, values))


def _is_opaque(value: Any) -> bool:
    return isinstance(value, np.ndarray) and type_of(value) in TYPES


def _to_value(array: Any) -> Any:
    if not _is_opaque(array):
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    value, data = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, TYPES[type_of(array)]), to_bytes(array)
    if data.size:
        ctypes.memmove(value.data_ptr(), data.ctypes.data, data.size)
    return value


def _from_value(value: Any) -> Any:
    for name, number in TYPES.items():
        if value.element_type() == number:
            size = byte_size(name, tuple(value.shape()))
            data = ctypes.string_at(value.data_ptr(), size) if size else b""
            return from_bytes(np.frombuffer(data, np.uint8), name, tuple(value.shape()))
    return np.array(value.numpy())
