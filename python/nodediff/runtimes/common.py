"""What the adapters share."""

import contextlib
import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nodediff.adapter import Model, Run, serve
from nodediff.tensor_files import opaque_type

NUMPY_TYPES = ("bool", "float16", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
_SUB_BYTE_BITS = {"int4": 4, "uint4": 4, "float4e2m1": 4}


class BadOption(Exception):
    """The runtime rejects a key of its spec."""


@dataclass(frozen=True)
class Runtime:
    load: Callable[[Model], Run]
    version: str
    arithmetic: tuple[str, ...] = ()
    packing: int = 256
    compiles: bool | None = None
    opaque_types: bool = True

    def serve(self) -> None:
        serve(
            self.load,
            version=self.version,
            arithmetic=self.arithmetic,
            packing=self.packing,
            compiles=self.compiles,
            opaque_types=self.opaque_types,
        )


def tensor_core_arithmetic(*, uses_tf32: bool) -> tuple[str, ...]:
    """What NVIDIA's libraries make of float32 products. The variable overrides whatever a program asks of them."""
    return ("tf32", "truncating") if uses_tf32 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0" else ()


def type_of(array: NDArray[Any]) -> str:
    """As the protocol names it."""
    return array.dtype.names[0] if array.dtype.names else array.dtype.name


def byte_size(dtype: str, shape: tuple[int, ...]) -> int:
    return -(-math.prod(shape) * _SUB_BYTE_BITS.get(dtype, 8 * _carrier(dtype).itemsize) // 8)


def to_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The elements as ONNX lays them out, where two of 4 bits share a byte and the first is the low one."""
    flat = array.ravel().view(np.uint8)
    if type_of(array) not in _SUB_BYTE_BITS:
        return flat
    nibbles = np.pad(flat & 0xF, (0, flat.size % 2))
    return np.asarray(nibbles[0::2] | nibbles[1::2] << 4, np.uint8)


def from_bytes(data: NDArray[Any], dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """The reverse of `to_bytes`."""
    flat: NDArray[Any] = data.ravel().view(np.uint8)
    if dtype in _SUB_BYTE_BITS:
        high = np.stack([flat << 4, flat], axis=-1).ravel()[: math.prod(shape)]
        flat = high.view(np.int8 if dtype == "int4" else np.uint8) >> 4
    return flat.view(_carrier(dtype)).reshape(shape)


def _carrier(dtype: str) -> np.dtype[Any]:
    return np.dtype(dtype) if dtype in NUMPY_TYPES else opaque_type(dtype)


def require_types(model: Model, known: Collection[str] = NUMPY_TYPES, *, sequences: bool = False) -> None:
    """Refuse a model whose inputs or outputs cannot cross the runtime's Python interface."""
    for dtype in (*model.dtypes.values(), *(output.dtype for output in model.outputs.values())):
        if dtype and dtype not in known:
            raise NotImplementedError(f"the runtime's Python interface has no {dtype}")
    if not sequences and len(model.dtypes) != len(model.shapes):
        raise NotImplementedError("the runtime's Python interface takes only tensors")


def threads_for(model: Model) -> int:
    """A race shows only on several threads, and a small model is quickest on one."""
    return len(os.sched_getaffinity(0)) if model.deployed else 1


def open_or_fixed(model: Model, build: Callable[[Mapping[str, tuple[int, ...]]], Run]) -> Run:
    """Build a deployed model for the dimensions that it declares or, if the runtime cannot, for the shapes at hand."""
    if model.deployed:
        with contextlib.suppress(Exception):
            return build({})
    return build(dict(model.shapes))


def compiled_by_first_run(run: Run) -> Run:
    """For a runtime that looks at a model only when it runs it: until it has run, an exception is a refusal."""
    has_run = False

    def guarded(inputs: dict[str, Any]) -> Any:
        nonlocal has_run
        try:
            outputs = run(inputs)
        except Exception as error:
            if has_run:
                raise
            raise NotImplementedError(f"{type(error).__name__}: {error}") from error
        has_run = True
        return outputs

    return guarded
