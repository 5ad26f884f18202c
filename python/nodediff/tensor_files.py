"""Values as the process protocol passes them: a JSON description, and a file of elements for each tensor."""

import importlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# A tensor, a sequence of tensors, or an empty optional.
Value = NDArray[Any] | list[NDArray[Any]] | None

_ML_DTYPES = {
    **{name: name for name in ("bfloat16", "int4", "uint4", "int2", "uint2")},
    **{f"float8{name}": f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
    "float8e8m0": "float8_e8m0fnu",
    "float4e2m1": "float4_e2m1fn",
}
_PROTOCOL_NAMES = {theirs: ours for ours, theirs in _ML_DTYPES.items()}
# The protocol sign-extends these to a byte, and ml_dtypes does not.
_SIGN_EXTENDED = ("int4", "int2")


def opaque_type(name: str) -> np.dtype[Any]:
    """Holds the bits of a type that numpy lacks, as a record whose one field has the type's name."""
    return np.dtype([(name, np.uint16 if name == "bfloat16" else np.uint8)])


def read_value(description: Mapping[str, Any], folder: Path, *, opaque: bool = False) -> Value:
    kind = description.get("kind", "tensor")
    if kind == "sequence":
        return [_read_tensor(item, folder, opaque=opaque) for item in description["items"]]
    return None if kind == "none" else _read_tensor(description, folder, opaque=opaque)


def is_unchanged(value: Value, description: Mapping[str, Any], folder: Path) -> bool:
    """Whether what `read_value` gave still has the elements that it read."""
    if isinstance(value, list):
        # A runtime may use up the list itself.
        items = description["items"]
        return len(value) != len(items) or all(is_unchanged(*pair, folder) for pair in zip(value, items, strict=True))
    if value is None:
        return True
    now, before = value.ravel(), _read_tensor(description, folder, opaque=bool(value.dtype.names)).ravel()
    return np.array_equal(*((now, before) if now.dtype == object else (now.view(np.uint8), before.view(np.uint8))))


def write_value(value: Any, folder: Path, stem: str) -> dict[str, Any]:
    if value is None:
        return {"kind": "none"}
    if isinstance(value, list):
        return {"kind": "sequence", "items": [write_value(item, folder, f"{stem}-{i}") for i, item in enumerate(value)]}
    array = np.asarray(value)
    file = folder / f"{stem}.bin"
    if array.dtype.kind in "OSUT":
        dtype = "string"
        texts = [s if isinstance(s, bytes) else str(s).encode(errors="surrogateescape") for s in array.flat]
        file.write_bytes(b"".join(len(text).to_bytes(8, "little") + text for text in texts))
    elif array.dtype.names:
        dtype = array.dtype.names[0]
        file.write_bytes(array.tobytes())
    else:
        dtype = _PROTOCOL_NAMES.get(array.dtype.name, array.dtype.name)
        stored = np.int8 if dtype in _SIGN_EXTENDED else array.dtype.newbyteorder("=")
        # Not `tofile`, whose error for a full disk does not say so.
        file.write_bytes(array.astype(stored, order="C", copy=False).ravel().view(np.uint8).data)
    return {"dtype": dtype, "shape": array.shape, "file": file.name}


def _numpy_type(name: str) -> np.dtype[Any]:
    if name not in _ML_DTYPES:
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), _ML_DTYPES[name])
        return np.dtype(scalar)
    except (ImportError, AttributeError):
        raise NotImplementedError(f"{name} needs a recent ml_dtypes package") from None


def _read_tensor(description: Mapping[str, Any], folder: Path, *, opaque: bool) -> NDArray[Any]:
    name, shape, file = description["dtype"], tuple(description["shape"]), folder / description["file"]
    if name == "string":
        return np.array(_read_strings(file.read_bytes()), dtype=object).reshape(shape)
    dtype = opaque_type(name) if opaque and name in _ML_DTYPES else _numpy_type(name)
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    # Copy on write, because some runtimes insist on writable inputs.
    elements = np.memmap(file, np.int8 if name in _SIGN_EXTENDED and not opaque else dtype, mode="c")
    return np.asarray(elements, dtype).reshape(shape)


def _read_strings(data: bytes) -> list[str]:
    strings, end = [], 0
    while end < len(data):
        start = end + 8
        end = start + int.from_bytes(data[end:start], "little")
        strings.append(data[start:end].decode(errors="surrogateescape"))
    return strings
