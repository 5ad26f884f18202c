"""Makes any runtime with a Python interface an executor, for `nodediff check -c 'process:cmd=python FILE'`.

def load(model):
    session = my_runtime.compile(model.path)
    return session.run

serve(load, version=my_runtime.__version__)
"""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nodediff.tensor_files import read_value, write_value

PROTOCOL = 1


@dataclass(frozen=True)
class Model:
    """One node, a stretch of nodes or the whole graph, as an ONNX file."""

    path: str
    # Of each tensor that will be fed. The user's own file may leave dimensions open.
    shapes: Mapping[str, tuple[int, ...]]


# Takes the inputs by name. Gives the outputs by name, or in the model's order.
Run = Callable[[dict[str, Any]], Mapping[str, Any] | Sequence[Any]]


def serve(
    load: Callable[[Model], Run], *, version: str = "", arithmetic: Sequence[str] = (), fuses: bool = True
) -> None:
    """Answer nodediff until it has finished.

    An exception from `load`, or NotImplementedError from a run, leaves the nodes unchecked. Any other exception from a
    run is a finding. `arithmetic` declares what is narrower than the model says, as `--allow` does. With `fuses` false,
    nodes are taken to behave together as they do alone, which saves runs.
    """
    try:
        requests, replies = Path(os.environ["NODEDIFF_REQUESTS"]), Path(os.environ["NODEDIFF_REPLIES"])
    except KeyError:
        sys.exit("this is an adapter for nodediff to start: nodediff check MODEL -c 'process:cmd=COMMAND'")
    session = _Session(load)
    with requests.open(encoding="utf-8") as reader, replies.open("w", encoding="utf-8") as writer:
        greeting = {"protocol": PROTOCOL, "version": str(version), "arithmetic": list(arithmetic), "fuses": fuses}
        print(json.dumps(greeting), file=writer, flush=True)
        for line in reader:
            print(json.dumps(session.answer(json.loads(line))), file=writer, flush=True)


class _Session:
    def __init__(self, load: Callable[[Model], Run]) -> None:
        self._load = load
        self._run: Run | None = None

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        try:
            if request["request"] == "load":
                self._run = None
                shapes = {value["name"]: tuple(value["shape"]) for value in request["inputs"] if "shape" in value}
                self._run = self._load(Model(request["model"], shapes))
                return {"status": "ok"}
            if request["request"] == "run":
                return {"status": "ok", "outputs": self._feed(request)}
            raise NotImplementedError(f"the request '{request['request']}' is unknown")
        except NotImplementedError as error:
            return {"status": "unsupported", "message": _printable(str(error) or "not implemented")}
        except Exception as error:
            return {"status": "error", "message": _printable(f"{type(error).__name__}: {error}")}

    def _feed(self, request: Mapping[str, Any]) -> list[dict[str, Any]]:
        if not callable(self._run):
            raise NotImplementedError("the adapter's load function must return a function that runs the model")
        folder, names = Path(request["folder"]), request["outputs"]
        results = self._run({value["name"]: read_value(value, folder) for value in request["inputs"]})
        if hasattr(results, "shape"):
            raise NotImplementedError("the adapter must return a list or dict of arrays, not a bare array")
        by_name = results if isinstance(results, Mapping) else dict(zip(names, results, strict=False))
        return [
            {"name": name, **write_value(by_name[name], folder, f"output-{i}")}
            for i, name in enumerate(names)
            if name in by_name
        ]


def _printable(message: str) -> str:
    return message.strip().encode(errors="replace").decode()
