"""ONNX's own backend tests, for any executor: the cases, the visible exclusions and the comparison."""

import os
import re
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from support import CACHE, ROOT, run

DATA = Path(onnx.__file__).parent / "backend/test/data"
SETS = ("node", "simple", "pytorch-converted", "pytorch-operator")

RANDOM = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
TEXT = {"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"}

#: Cases that the reference does not pass, each with its reason. There may be at most MAX_EXCLUSIONS.
EXCLUSIONS = dict.fromkeys(
    ("node/test_dft_inverse", "node/test_dft_inverse_opset19"),
    "the stored output has 1.9e-7 of float32 rounding error where the exact result is 0",
)
MAX_EXCLUSIONS = 10

#: ONNX's own tolerance.
RTOL = 1e-3
ATOL = 1e-7


class Case(NamedTuple):
    #: "node/test_abs"
    name: str
    folder: Path

    @property
    def model(self) -> onnx.ModelProto:
        return _load_model(self.folder)

    @property
    def op_types(self) -> set[str]:
        """Bodies included. Outside the default domain: "ai.onnx.ml::Binarizer"."""
        return {f"{node.domain}::{node.op_type}" if node.domain else node.op_type for node in _nodes(self.model.graph)}

    @property
    def out_of_scope(self) -> str | None:
        """Why no executor is held to this case, if none is."""
        op_types = self.op_types
        if any("::" in op_type and not op_type.startswith("ai.onnx.ml::") for op_type in op_types):
            return "a preview domain"
        if op_types & RANDOM or re.search(r"training_dropout(?!_zero_ratio)", self.name):
            return "random"
        if "ImageDecoder" in op_types:
            return "image decoding"
        return "text processing" if op_types & TEXT else None


@cache
def cases() -> list[Case]:
    models = (model for name in SETS for model in sorted((DATA / name).glob("*/model.onnx")))
    return [Case(model.parent.relative_to(DATA).as_posix(), model.parent) for model in models]


def exported(script: str, folder: Path, *args: Path) -> Path:
    """Have a script of tests/exporters write its cases into `folder`, with today's onnx and scikit-learn."""
    python = os.environ.get("NODEDIFF_EXPORTERS_PYTHON", CACHE / "exporters/bin/python")
    subprocess.run([python, ROOT / "tests/exporters" / script, folder, *args], check=True, timeout=600)
    return folder


def run_case(case: Case, executor: str, folder: Path) -> str | None:
    """Run a case, saving under `folder`, and assert that it gives the stored outputs.

    Returns the program's message if the executor does not support the case, and otherwise None.
    """
    data_sets = sorted(case.folder.glob("test_data_set_*"))
    assert data_sets, f"{case.folder} has no data"
    for data_set in data_sets:
        saved = folder / data_set.name
        inputs = ["--inputs", data_set] if any(data_set.glob("input_*.pb")) else []
        result = run("run", case.folder / "model.onnx", *inputs, "-e", executor, "--save", saved, "--threads", 1)
        if result.returncode == 3:
            return result.stderr.strip()
        assert result.returncode == 0, result.stderr
        for index, output in enumerate(case.model.graph.output):
            file = f"output_{index}.pb"
            assert_close(load_value(saved / file, output.type), load_value(data_set / file, output.type), output.name)
    return None


def load_value(path: Path, declared: onnx.TypeProto) -> Any:
    """An array, a list of arrays, or None for an empty optional."""
    data = path.read_bytes()
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def assert_close(actual: Any, expected: Any, name: str) -> None:
    if expected is None or isinstance(expected, list):
        assert type(actual) is type(expected), name
        for actual_item, expected_item in zip(actual or (), expected or (), strict=True):
            assert_close(actual_item, expected_item, name)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), RTOL, ATOL, err_msg=name)


@cache
def _load_model(folder: Path) -> onnx.ModelProto:
    return onnx.load(folder / "model.onnx")


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)
