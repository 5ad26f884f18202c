"""The OpenVINO adapter says which precision it really uses, on any processor."""

import re
import sys

from support import EXAMPLES, check


def test_it_passes_at_float32():
    status, report = check(EXAMPLES / "cnn.onnx", "-c", f"openvino:python={sys.executable}")
    assert status == 0
    assert re.fullmatch(r"20\S+ in f32", report["candidates"][0]["version"])


def test_the_version_names_the_arithmetic_that_the_findings_show():
    status, report = check(EXAMPLES / "mlp.onnx", "-c", f"openvino:precision=bf16,python={sys.executable}")
    [candidate] = report["candidates"]
    said = re.fullmatch(r"20\S+ in (.*)", candidate["version"])[1]
    outcomes = [("f32 (this CPU has no bf16)", 0, set()), ("bf16", 1, {"precision"})]
    assert (said, status, {finding["kind"] for finding in candidate["findings"]}) in outcomes
