"""The OpenVINO adapter says which precision it really uses, on any processor."""

import os
import re
import shlex
import sys

from support import EXAMPLES, ROOT, check


def test_the_version_names_the_arithmetic_that_the_findings_show():
    adapter = f"process:cmd={shlex.quote(sys.executable)} -m nodediff.openvino_adapter --precision bf16"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    status, report = check(EXAMPLES / "mlp.onnx", "-c", adapter, env=environment)
    [candidate] = report["candidates"]
    said = re.fullmatch(r"OpenVINO \S+ in (.*)", candidate["version"])[1]
    outcomes = [("f32 (this CPU has no bf16)", 0, set()), ("bf16", 1, {"precision"})]
    assert (said, status, {finding["kind"] for finding in candidate["findings"]}) in outcomes
