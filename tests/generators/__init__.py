"""Seeded generators of single ONNX nodes. Every module of this package registers its operators with `@generates`."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx

TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(bool)": np.bool_,
    **{f"tensor({u}int{bits})": getattr(np, f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
}


class Constant(NamedTuple):
    """An input that is an initializer."""

    value: np.ndarray


def ints(values: Any) -> Constant:
    return Constant(np.array(values, np.int64))


class Node:
    """Inputs are arrays, Constants, or None for an absent one. An attribute that is None is left out.

    `fault` names the case in models/known-faults that shows ONNX Runtime to be wrong on nodes like this one.
    """

    def __init__(self, *inputs: Any, outputs: int = 1, fault: str | None = None, **attributes: Any) -> None:
        self.inputs = list(inputs)
        while self.inputs and self.inputs[-1] is None:
            self.inputs.pop()
        self.outputs = outputs
        self.fault = fault
        self.attributes = {name: value for name, value in attributes.items() if value is not None}


class Draw:
    """The random choices for one node of one operator at one opset."""

    def __init__(self, op_type: str, opset: int, seed: Sequence[int]) -> None:
        self.op_type = op_type
        self.opset = opset
        self.schema = onnx.defs.get_schema(op_type, opset)
        self.rng = np.random.default_rng(seed)

    def integer(self, low: int, high: int) -> int:
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def choice(self, *options: Any) -> Any:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def option(self, name: str, *values: Any) -> Any:
        """One of the values of an attribute, or None: for its default, or because this opset lacks it."""
        return self.choice(None, *values) if name in self.schema.attributes else None

    def dtype(self, position: int = 0, kinds: str = "fiub") -> type:
        """A type that the schema allows for an input, of one of these numpy kinds. Float32 is the likeliest."""
        formal = self.schema.inputs[min(position, len(self.schema.inputs) - 1)]
        allowed = [dtype for name, dtype in TYPES.items() if name in formal.types and np.dtype(dtype).kind in kinds]
        return np.float32 if np.float32 in allowed and self.chance(0.4) else self.choice(*allowed)

    def shape(self, least: int = 0, most: int = 4, empty: bool = True) -> tuple[int, ...]:
        """Now and then one extent is 0, or long enough for vector loops and their tails."""
        shape = [self.integer(1, 4) for _ in range(self.integer(least, most))]
        if shape and self.chance(0.3):
            shape[self.integer(0, len(shape) - 1)] = self.choice(0 if empty else 1, 9, 17, 67)
        return tuple(shape)

    def narrowed(self, shape: Sequence[int]) -> tuple[int, ...]:
        """A shape that broadcasts to this one."""
        if self.chance(0.4):
            return tuple(shape)
        return tuple(1 if self.chance(0.3) else extent for extent in shape[self.integer(0, len(shape)) :])

    def signed(self, axis: int, rank: int) -> int:
        """The axis, at times counted from the end where the opset allows that."""
        return axis - rank if self.opset >= 11 and self.chance(0.5) else axis

    def axis(self, rank: int) -> int:
        return self.signed(self.integer(0, rank - 1), rank)

    def axes(self, rank: int, least: int = 1) -> list[int]:
        return [self.signed(int(axis), rank) for axis in self.rng.permutation(rank)[: self.integer(least, rank)]]

    def values(self, shape: Sequence[int], dtype: type, wide: bool = True) -> np.ndarray:
        """With `wide`, at times over many orders of magnitude, or over all of an integer type. Always finite."""
        kind = np.dtype(dtype).kind
        wide = wide and self.chance(0.5)
        if kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if kind == "f":
            decades = (3 if dtype == np.float16 else 6) if wide else 0
            values = self.rng.standard_normal(shape) * 10 ** self.rng.uniform(-decades, decades, shape)
            return np.asarray(np.round(values * 2) / 2 if self.chance(0.15) else values).astype(dtype)
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if wide else (max(limits.min, -5), 5)
        return np.asarray(self.rng.integers(low, high, shape, dtype, endpoint=True))

    def tensor(self, least: int = 0, most: int = 4, empty: bool = True, wide: bool = True) -> np.ndarray:
        """Values of any type and shape for input 0."""
        return self.values(self.shape(least, most, empty), self.dtype(), wide)

    def with_specials(self, values: np.ndarray, *specials: float) -> np.ndarray:
        """At times, the real values with some of them replaced."""
        if values.dtype.kind != "f" or self.chance(0.6):
            return values
        replaced = np.where(self.rng.random(values.shape) < 0.3, self.rng.choice(specials, values.shape), values)
        return replaced.astype(values.dtype)


Generator = Callable[[Draw], Node]
_GENERATORS: dict[str, Generator] = {}


def generates(op_types: str) -> Callable[[Generator], Generator]:
    """Register a generator for the operators in a space-separated list."""

    def register(generator: Generator) -> Generator:
        _GENERATORS.update(dict.fromkeys(op_types.split(), generator))
        return generator

    return register


@cache
def generators() -> dict[str, Generator]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return dict(sorted(_GENERATORS.items()))
