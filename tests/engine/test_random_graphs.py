"""Generated graphs raise no false alarm on ONNX Runtime."""

from pathlib import Path

import pytest

from support import check
from zoo_support import reported

#: ONNX Runtime's kernels and rewrites for these are right in every type.
SOUND = "Add,Sub,Mul,Neg,Abs,Relu,Tanh,Exp,Sqrt,Softmax,Log,Concat,Reshape,Flatten,Where,Less,Greater,Floor"
#: Float16 graphs that amplify errors at an element where the reference happens to round well.
LUCKY_ROUNDINGS = sorted(Path(__file__).with_name("lucky-roundings").glob("*.onnx"))


def test_no_false_alarm():
    status, report = reported("hunt", "-c", "ort", "--ops", SOUND, "--nodes", 12, "--graphs", 600)
    assert (status, report["groups"]) == (0, [])
    assert report["candidates"][0]["judged"] > 570


@pytest.mark.parametrize("model", LUCKY_ROUNDINGS, ids=lambda model: model.stem)
def test_a_lucky_rounding_of_the_reference_convicts_nobody(model):
    assert check(model).report["candidates"][0]["findings"] == []
