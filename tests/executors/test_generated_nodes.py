"""On generated graphs, the reference and ONNX Runtime agree, or other arithmetic sides with the reference."""

import json
import subprocess
import sys

from support import ROOT
from zoo_support import reported

#: ONNX Runtime 1.24.2 gets these wrong, and onnx.reference has the same fault or lacks the operator: OneHot does not
#: cast a real index, AffineGrid makes a float64 grid in float32, and SkipLayerNormalization's variance cancels.
WITHOUT_SECOND_OPINION = {"OneHot", "AffineGrid", "SkipLayerNormalization"}
#: Without VNNI, their kernels saturate the sum of two products.
INT8_PRODUCTS = {
    *("MatMulInteger", "QLinearMatMul", "MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QGemm"),
    *("ConvInteger", "QLinearConv"),
}


def assert_confirmed(groups, folder):
    (result := folder / "disputed.json").write_text(json.dumps({"groups": groups}))
    triage = [sys.executable, ROOT / "bench/hunt_triage.py", result]
    verdicts = subprocess.run(triage, capture_output=True, text=True, check=True).stdout
    assert verdicts.splitlines()[-1] == f"{len(groups)} confirmed, 0 open", verdicts


def test_reference_agrees_with_onnx_runtime_or_is_confirmed(tmp_path):
    _, report = reported(
        "hunt", "-c", "ort:opt=none", "--nodes", 1, "--graphs", 4000, "--timeout", 30, "--repro", tmp_path / "repro"
    )
    operators = report["candidates"][0]["operators"]
    assert sum(tally.get("right", 0) for types in operators.values() for tally in types.values()) > 3500
    disputed = [group for group in report["groups"] if not set(group["ops"]) <= WITHOUT_SECOND_OPINION | INT8_PRODUCTS]
    assert_confirmed(disputed, tmp_path)


def test_every_finding_on_quantised_graphs_is_confirmed(tmp_path):
    ops = "QuantizeLinear,DequantizeLinear,Add,Sub,Mul,Relu,Tanh,Sigmoid,Softmax,Concat,Reshape"
    _, report = reported(
        "hunt", "-c", "ort", "--ops", ops, "--nodes", 12, "--graphs", 600, "--repro", tmp_path / "repro"
    )
    assert report["candidates"][0]["judged"] > 570
    assert_confirmed(report["groups"], tmp_path)
