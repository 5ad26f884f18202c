"""The OpenVINO adapter says which precision it really uses, on any processor."""

import re
import sys

import pytest

from support import EXAMPLES, check


def test_it_passes_at_float32():
    status, report = check(EXAMPLES / "cnn.onnx", "-c", f"openvino:precision=f32,python={sys.executable}")
    assert status == 0
    assert re.fullmatch(r"20\S+ in f32", report["candidates"][0]["version"])


@pytest.mark.parametrize("key", ["", "precision=bf16,"])
def test_the_version_names_the_arithmetic_that_was_fitted(key):
    status, report = check(EXAMPLES / "mlp.onnx", "-c", f"openvino:{key}python={sys.executable}")
    [candidate] = report["candidates"]
    used, lack = re.fullmatch(r"20\S+ in (\w+)(.*)", candidate["version"]).groups()
    assert (status, {"bf16", "f16"} & set(candidate.get("arithmetic", []))) == (0, {used} - {"f32"})
    assert lack == (" (this CPU has no bf16)" if key and used != "bf16" else "")
