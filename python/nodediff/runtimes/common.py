"""What the adapters share."""

import contextlib
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from nodediff.adapter import Model, Run, serve

NUMPY_TYPES = ("bool", "float16", "float32", "float64", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))


@dataclass(frozen=True)
class Runtime:
    load: Callable[[Model], Run]
    version: str
    arithmetic: tuple[str, ...] = ()
    packing: int = 128

    def serve(self) -> None:
        serve(self.load, version=self.version, arithmetic=self.arithmetic, packing=self.packing)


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
