"""Each kind of fault is placed on its node alone, and diagnosed."""

import numpy as np
import pytest
from onnx import helper

from support import EXAMPLES, check, save_model

CNN = EXAMPLES / "cnn.onnx"
TRANSFORMER = EXAMPLES / "transformer.onnx"


def findings(model, *options):
    status, report = check(model, *options)
    found = report["candidates"][0]["findings"]
    assert status == int(bool(found))
    return found


@pytest.mark.parametrize("model", [CNN, TRANSFORMER, EXAMPLES / "mlp.onnx"], ids=lambda path: path.stem)
def test_a_healthy_model_passes_on_several_candidates_and_samples(model):
    status, report = check(model, "-c", "ort", "-c", "ort:opt=none", "-c", "cpu", "--samples", 3)
    assert status == 0
    for candidate in report["candidates"]:
        assert {node["verdict"] for node in candidate["nodes"]} == {"match"}


@pytest.mark.parametrize(
    ("fault", "kind", "hint"),
    [
        ("scale=1.0001", "values", "scaled by 1.0001"),
        ("scale=-2", "values", "scaled by -2"),
        ("offset=0.001", "values", "offset by 0.001"),
        ("element=0.001", "values", "a single element"),
        ("tail", "values", "only in the tail"),
        ("border=0.01", "values", "only at the border"),
        ("transpose", "values", "transposed"),
        ("zeros", "values", "all zeros"),
        ("nan", "nonfinite", "NaN"),
        ("scale=1e39", "nonfinite", ""),
        ("tf32", "precision", "matches TF32"),
        ("f16-accumulate", "precision", "matches float16 accumulation"),
        ("flaky", "nondeterministic", "changes between identical runs"),
        ("flaky=2", "nondeterministic", "changes between identical runs"),
    ],
)
def test_a_fault_is_placed_and_diagnosed(fault, kind, hint):
    [finding] = findings(CNN, "--inject", f"conv2:{fault}")
    assert (finding["nodes"], finding["scope"], finding["kind"]) == (["conv2"], "node", kind)
    assert hint in finding["hint"]


def test_three_faults_give_three_findings_in_graph_order():
    faults = [word for node in ("down", "query", "context") for word in ("--inject", f"{node}:scale=1.0001")]
    assert [finding["nodes"] for finding in findings(TRANSFORMER, *faults)] == [["query"], ["context"], ["down"]]


@pytest.mark.parametrize("candidate", ["ort", "cpu"])
def test_faults_that_need_two_nodes_are_each_bisected_to_them(candidate):
    options = ("-c", candidate, "--inject", "up_add:fused", "--inject", "scores_scale:fused=1.01")
    found = findings(TRANSFORMER, *options)
    assert [finding["nodes"] for finding in found] == [["scores", "scores_scale"], ["up", "up_add"]]
    assert {finding["scope"] for finding in found} == {"fused"}
    assert findings(TRANSFORMER, *options, "--quick") == []


def test_the_gelu_approximation_is_blamed_on_the_gelu():
    [finding] = findings(TRANSFORMER, "-c", "ort:optimization.enable_gelu_approximation=1")
    assert "gelu_erf" in finding["nodes"]
    assert all(node.startswith("gelu_") or node == "up_add" for node in finding["nodes"])


@pytest.mark.parametrize("arithmetic", ["tf32", "f16-accumulate"])
def test_allowed_arithmetic_passes_but_hides_no_larger_fault(arithmetic):
    options = ("--inject", f"conv2:{arithmetic}", "--allow", arithmetic)
    assert findings(CNN, *options) == []
    assert [finding["nodes"] for finding in findings(CNN, *options, "--inject", "conv3:scale=1.1")] == [["conv3"]]


def test_a_fixed_tolerance_replaces_the_budget_in_windows_too():
    assert findings(CNN, "--inject", "conv2:scale=1.0001", "--rtol", 1e-3, "--atol", 1e-4) == []
    assert findings(CNN, "--rtol", 0, "--atol", 0) != []


def test_a_finding_shows_the_operands_of_an_elementwise_node(tmp_path):
    inputs = {"a": np.float32([[1, 2], [3, 4]]), "b": np.float32([10, 20])}
    model = save_model(tmp_path, [helper.make_node("Add", ["a", "b"], ["y"], "add")], inputs)
    [finding] = findings(model, "--inject", "add:scale=2")
    assert (finding["wrong"], finding["total"], finding["max_abs"], finding["max_rel"]) == (4, 4, 24, 1)
    for element in finding["worst"]:
        row, column = element["index"]
        assert [float(operand) for operand in element["operands"]] == [inputs["a"][row, column], inputs["b"][column]]


def test_the_report_does_not_depend_on_the_thread_count():
    options = ("--inject", "query:scale=1.0001", "--inject", "up_add:fused", "-c", "ort", "-c", "ort:opt=none")
    assert check(TRANSFORMER, *options, "--threads", 1) == check(TRANSFORMER, *options, "--threads", 2)


def test_an_outside_reference_agrees_with_the_same_library_and_still_sees_faults():
    assert findings(CNN, "--reference", "ort:opt=none") == []
    [finding] = findings(CNN, "--reference", "ort:opt=none", "--inject", "conv2:scale=1.0001")
    assert finding["nodes"] == ["conv2"]
