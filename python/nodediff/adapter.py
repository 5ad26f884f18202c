"""Makes any runtime with a Python interface an executor, for `nodediff check -c 'process:cmd=python FILE'`.

def load(model):
    session = my_runtime.compile(model.path)
    return session.run

serve(load, version=my_runtime.__version__)
"""

import errno
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nodediff.pipes import open_pipes, say
from nodediff.tensor_files import is_unchanged, read_value, write_value

PROTOCOL = 1


class Output(NamedTuple):
    """What the model says of an output."""

    # As the protocol names it, which for the usual types is as numpy does. Empty if it is unknown.
    dtype: str
    # With -1 for a size that may vary. None if the rank is unknown, or if it is no tensor.
    shape: tuple[int, ...] | None


@dataclass(frozen=True)
class Model:
    """One node, a stretch of nodes or the whole graph, as an ONNX file."""

    path: str
    # Of each tensor that will be fed, as the file may leave dimensions open. An adapter that reads them is never fed
    # others.
    shapes: dict[str, tuple[int, ...]]
    # The element type of each input.
    dtypes: Mapping[str, str] = field(default_factory=dict)
    # Those to return, in the file's order. The file may have further ones after them.
    outputs: Mapping[str, Output] = field(default_factory=dict)
    nodes: int = 0
    # It will be run several times, and should be loaded as it would be in use.
    deployed: bool = False
    # The outputs that are sequences.
    sequences: frozenset[str] = frozenset()
    # An adapter may add the names of the kernels or devices that run the model, for the report.
    kernels: list[str] = field(default_factory=list)
    # Each node is checked alone, so none should fall back to another device.
    alone: bool = False


class MachineTrouble(Exception):
    """The machine lacks something that the runtime needs. It ends the check as inconclusive, and blames no node."""


# Takes the inputs by name. Gives the outputs by name, or in the model's order.
Run = Callable[[dict[str, Any]], Mapping[str, Any] | Sequence[Any]]


def serve(
    load: Callable[[Model], Run],
    *,
    version: str = "",
    arithmetic: Sequence[str] = (),
    fuses: bool = True,
    strict: bool = False,
    packing: int = 1,
    compiles: bool | None = None,
    opaque_types: bool = False,
) -> None:
    """Answer nodediff until it has finished.

    An exception from `load`, or NotImplementedError from a run, leaves the nodes unchecked. Any other exception from a
    run is a finding. `arithmetic` declares what is narrower than the model says, as `--allow` does. With `fuses` false,
    nodes are taken to behave together as they do alone, which saves runs. `strict` rules out algorithms such as
    Winograd's. Where a load is slow, `packing` asks for up to that many independent windows in one model. One that
    `compiles`, as by default one that packs does, gets what a node reads from shapes as constants. With
    `opaque_types`, a type that numpy lacks comes and goes as `tensor_files.opaque_type`, which needs no ml_dtypes.
    """
    session = _Session(load, opaque_types=opaque_types)
    with open_pipes() as (requests, replies):
        traits = {"arithmetic": list(arithmetic), "fuses": fuses, "strict": strict, "packing": packing}
        traits["compiles"] = packing > 1 if compiles is None else compiles
        say(replies, {"protocol": PROTOCOL, "version": str(version), "reshapes": True, **traits})
        for line in requests:
            say(replies, session.answer(json.loads(line)))


def as_int32(array: NDArray[Any]) -> NDArray[np.int32]:
    """For a runtime that takes no other integers. Values that do not fit leave the nodes unchecked."""
    narrow = array.astype(np.int32)
    if not np.array_equal(narrow, array):
        raise NotImplementedError(f"the runtime takes {array.dtype} as int32, which cannot hold these values")
    return narrow


class _Shapes(dict[str, tuple[int, ...]]):
    """Knows whether an adapter looked at its values."""

    def __init__(self, by_name: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__(by_name)
        self.loaded_for = by_name
        self.was_read = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("get", "items", "values", "copy", "pop", "popitem", "setdefault"):
            self.was_read = True
        return super().__getattribute__(name)

    def __getitem__(self, name: str) -> tuple[int, ...]:
        self.was_read = True
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        # With this overridden, dict(shapes) and **shapes go through __getitem__.
        return super().__iter__()

    def __eq__(self, other: object) -> bool:
        return dict(self) == other

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _shapes_of(inputs: Sequence[Mapping[str, Any]]) -> dict[str, tuple[int, ...]]:
    return {value["name"]: tuple(value["shape"]) for value in inputs if "shape" in value}


class _Session:
    def __init__(self, load: Callable[[Model], Run], *, opaque_types: bool) -> None:
        self._load, self._opaque_types = load, opaque_types
        self._deployed = False
        self._kernels: list[str] = []
        self._run: Run | None = None
        # The request that loaded the model, until that has run. nodediff repeats it when other shapes are declined.
        self._unused: Mapping[str, Any] | None = None
        self._outputs: dict[str, Output] = {}
        self._shapes = _Shapes({})

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        try:
            if request["request"] == "load":
                if request != self._unused:
                    self._prepare(request)
                return {"status": "ok"}
            if request["request"] == "run":
                return {"status": "ok", **self._feed(request)}
            raise NotImplementedError(f"the request '{request['request']}' is unknown")
        except NotImplementedError as error:
            return {"status": "unsupported", "message": _printable(str(error) or "not implemented")}
        except Exception as error:
            message = _printable(f"{type(error).__name__}: {error}")
            # A window that is too large stays unchecked, but a refusal of the whole model would be a finding.
            if isinstance(error, MachineTrouble) or (self._deployed and _is_the_machines(error)):
                return {"status": "unsupported", "cause": "machine", "message": message}
            return {"status": "unsupported" if _is_the_machines(error) else "error", "message": message}

    def _prepare(self, request: Mapping[str, Any]) -> None:
        self._run, self._unused, self._shapes = None, None, _Shapes(_shapes_of(request["inputs"]))
        dtypes = {value["name"]: value.get("dtype", "") for value in request["inputs"]}
        self._outputs = {
            value["name"]: Output(value.get("dtype", ""), tuple(value["shape"]) if "shape" in value else None)
            for value in request.get("outputs", ())
        }
        nodes, deployed = request.get("nodes", 0), request.get("deployed", False)
        sequences = frozenset(value["name"] for value in request.get("outputs", ()) if value.get("kind") == "sequence")
        alone = request.get("alone", nodes == 1)
        model = Model(request["model"], self._shapes, dtypes, self._outputs, nodes, deployed, sequences, alone=alone)
        self._deployed, self._kernels = deployed, model.kernels
        self._run = self._load(model)
        self._unused = request

    def _feed(self, request: Mapping[str, Any]) -> dict[str, Any]:
        folder, names, fed = Path(request["folder"]), request["outputs"], request["inputs"]
        if self._shapes.was_read and self._shapes.loaded_for != _shapes_of(fed):
            raise NotImplementedError("the model was loaded for other shapes")
        self._unused = None
        if not callable(self._run):
            raise NotImplementedError("the adapter's load function must return a function that runs the model")
        inputs = {value["name"]: read_value(value, folder, opaque=self._opaque_types) for value in fed}
        results = self._run(dict(inputs))
        if hasattr(results, "shape"):
            raise NotImplementedError("the adapter must return a list or dict of arrays, not a bare array")
        by_name = results if isinstance(results, Mapping) else dict(zip(names, results, strict=False))
        outputs = [
            {"name": name, **write_value(self._widened(name, by_name[name]), folder, f"output-{i}")}
            for i, name in enumerate(names)
            if name in by_name
        ]
        changed = [value["name"] for value in fed if not is_unchanged(inputs[value["name"]], value, folder)]
        events = [{"kind": "overwritten", "node": "", "text": name} for name in changed]
        if self._kernels:
            events.append({"kind": "kernel", "node": "", "text": "+".join(self._kernels)})
        return {"outputs": outputs, "events": events}

    def _widened(self, name: str, value: Any) -> Any:
        """Many runtimes hold int64 as int32, which is right as long as the values are."""
        declared = self._outputs.get(name, Output("", None)).dtype
        is_narrow = declared == "int64" and isinstance(value, np.ndarray | np.generic) and value.dtype == np.int32
        return value.astype(np.int64) if is_narrow else value


def _is_the_machines(error: Exception) -> bool:
    shortages = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EMFILE)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in shortages)


def _printable(message: str) -> str:
    return message.strip().encode(errors="replace").decode()
