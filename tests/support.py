"""What the end-to-end tests share: running the program, and writing models for it."""

import json
import os
import re
import resource
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = ROOT / "models/examples"
KNOWN_FAULTS = ROOT / "models/known-faults"
CACHE = Path(
    os.environ.get("NODEDIFF_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nodediff"
)
ORT_VERSIONS = ("1.24.2", "1.20.1", "1.16.3")

Tensors = Mapping[str, np.ndarray]


class Checked(NamedTuple):
    status: int
    report: dict[str, Any]


def ort_library(version: str) -> str:
    """The path of one of ORT_VERSIONS, for `-c ort:lib=PATH`."""
    return os.environ["NODEDIFF_ORT_" + version.replace(".", "_")]


def run(*args: object, timeout: float = 300, **options: Any) -> subprocess.CompletedProcess[str]:
    """Run nodediff and capture its output. `options` go to subprocess.run."""
    command = [os.environ["NODEDIFF"], *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **options)
    # Whether there are lines of progress depends on the machine's speed.
    done.stderr = re.sub(r"(?m)^\[\d+ s\] .*\n", "", done.stderr)
    return done


def file_size_limit(size: int) -> Callable[[], None]:
    """A `preexec_fn` under which writing past this many bytes fails, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def check(model: Path | str, *args: object, **options: Any) -> Checked:
    """Run `nodediff check`, which must print a report in strict JSON."""
    result = run("check", model, *args, "--json", "-", **options)
    assert result.stdout, f"no report, and exit status {result.returncode}:\n{result.stderr}"
    return Checked(result.returncode, json.loads(result.stdout, parse_constant=_reject_constant))


def runtime(*faults: str) -> tuple[str, str]:
    """The options that make engine/small_runtime.py the candidate, with these faults switched on."""
    return "-c", "process:cmd=" + shlex.join([sys.executable, str(ROOT / "tests/engine/small_runtime.py"), *faults])


def findings(model: Path, *args: object, fields: Sequence[str] = ("kind", "nodes")) -> list[tuple[Any, ...]]:
    """These fields of the first candidate's findings, in a check that is not inconclusive."""
    status, report = check(model, *args)
    found = [tuple(finding.get(field) for field in fields) for finding in report["candidates"][0]["findings"]]
    assert status == int(bool(found))
    return found


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Tensors,
    outputs: Sequence[str] | None = None,
    *,
    constants: Tensors | None = None,
    opset: int = 18,
) -> onnx.ModelProto:
    """A model whose inputs have the types and shapes of `inputs`. Its outputs default to the last node's."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for n, a in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs or nodes[-1].output if name],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    ir_version = max(4, helper.find_min_ir_version_for(opsets))
    opsets += [helper.make_opsetid(domain, 1) for domain in sorted({node.domain for node in nodes} - {""})]
    return onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets, ir_version=ir_version))


def save_model(
    folder: Path,
    model: str | onnx.ModelProto | Sequence[onnx.NodeProto],
    inputs: Tensors | None = None,
    outputs: Tensors | None = None,
    **options: Any,
) -> Path:
    """Write `folder/model.onnx`, with any tensors in `folder/test_data_set_0`, and return what to give to nodediff:
    the folder if there are tensors, else the file.

    `model` is a ModelProto, nodes (`options` go to make_model), or ONNX text, whose header defaults to opset 18.
    """
    if isinstance(model, str):
        header = "" if model.lstrip().startswith("<") else '<ir_version: 8, opset_import: ["" : 18]>'
        model = onnx.parser.parse_model(header + model)
    elif not isinstance(model, onnx.ModelProto):
        model = make_model(model, inputs or {}, list(outputs or ()), **options)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    if not inputs and not outputs:
        return folder / "model.onnx"
    _save_tensors(folder / "test_data_set_0", "input", model.graph.input, inputs or {})
    _save_tensors(folder / "test_data_set_0", "output", model.graph.output, outputs or {})
    return folder


def _save_tensors(folder: Path, role: str, declared: Sequence[onnx.ValueInfoProto], tensors: Tensors) -> None:
    folder.mkdir(exist_ok=True)
    names = [value.name for value in declared]
    for name, array in tensors.items():
        onnx.save_tensor(numpy_helper.from_array(np.asarray(array), name), folder / f"{role}_{names.index(name)}.pb")


def _reject_constant(name: str) -> None:
    raise AssertionError(f"the report holds a bare {name}, which is not JSON")
