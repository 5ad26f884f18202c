"""What the tests of zoos, gates and reports share."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
from onnx import helper

from support import ROOT, Checked, run

# A candidate that notes each time it is started, and that misbehaves on a model with a node named after the misdeed.
ADAPTER = f"""
import os, sys, time
sys.path.insert(0, {str(ROOT / "python")!r})
import numpy as np
from nodediff.adapter import serve

def load(model):
    data = open(model.path, "rb").read()
    if b"hangs" in data and not os.path.exists(sys.argv[0] + ".go"):
        with open(sys.argv[0] + ".pid", "w") as file:
            file.write(str(os.getpid()))
        while not os.path.exists(sys.argv[0] + ".go"):
            time.sleep(0.05)
    return lambda inputs: [-next(iter(inputs.values()))]

serve(load, version="1", fuses=False)
"""


def adapter(folder: Path) -> str:
    """The spec of a candidate that runs Neg. At node `hangs` it writes adapter.py.pid and waits for adapter.py.go."""
    (folder / "adapter.py").write_text(ADAPTER)
    return f"process:cmd={sys.executable} {folder / 'adapter.py'}"


def write_chain(path: Path, size: int | str = 64, **nodes: str) -> Path:
    """A model in which each node, given as name=operator, feeds the next."""
    names = ["x", *(f"t{i}" for i in range(len(nodes)))]
    made = [
        helper.make_node(op, [names[i]], [names[i + 1]], name=name, domain="example" if op == "Mystery" else "")
        for i, (name, op) in enumerate(nodes.items())
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size]) for name in (names[0], names[-1]))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("example", 1)]
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(helper.make_graph(made, "chain", [x], [y]), opset_imports=opsets, ir_version=8), path)
    return path


def reported(*args: object, **options: Any) -> Checked:
    """Run a command that must print a report in JSON."""
    result = run(*args, "--json", "-", **options)
    assert result.stdout, f"no report, and exit status {result.returncode}:\n{result.stderr}"
    return Checked(result.returncode, json.loads(result.stdout))


def by_model(report: dict[str, Any], field: str) -> dict[str, Any]:
    return {model["model"]: model[field] for model in report["models"]}


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def hanging_process(folder: Path) -> int:
    """Waits until the adapter in this folder hangs."""
    file = folder / "adapter.py.pid"
    wait_until(lambda: file.exists() and file.read_text())
    return int(file.read_text())


def is_running(process: int) -> bool:
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
