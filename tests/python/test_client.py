"""The Python client."""

import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import nodediff
from support import EXAMPLES, KNOWN_FAULTS, ROOT, make_model

MLP = EXAMPLES / "mlp.onnx"


def test_a_finding_comes_back_as_objects():
    result = nodediff.check(KNOWN_FAULTS / "pad-into-maxpool", candidates=["ort", "ort:opt=none,label=plain"])
    assert (result.status, bool(result)) == ("diverged", False)
    [finding] = result.candidate("ort").findings
    assert (finding.scope, finding.ops) == ("fused", ("Pad", "MaxPool"))
    assert finding.worst[0].expected != finding.worst[0].actual
    assert result.candidate("ort").node(finding.nodes[0]).verdict == "diverged"
    assert result.candidate("plain").status == "pass"
    assert str(result).startswith("DIVERGED")


@pytest.mark.parametrize("name", ["file", "a/b:0"])
def test_arrays_reach_a_model_proto(name):
    inputs = {name: np.float32([[1, 2], [3, 4]]).T}
    model = make_model([helper.make_node("Neg", [name], ["y"], "neg")], inputs)
    [finding] = nodediff.check(model, inputs, "cpu", inject="neg:zeros").findings
    assert {element.index: float(element.expected) for element in finding.worst}[1, 1] == -4
    assert all(float(element.expected) == -inputs[name][element.index] for element in finding.worst)


@pytest.mark.parametrize("array", [np.array([1.5, -2], ml_dtypes.bfloat16), np.array(["é", "b"], object)])
def test_arrays_that_npy_lacks_are_taken(array):
    model = make_model([helper.make_node("Identity", ["x"], ["y"])], {"x": array})
    result = nodediff.assert_matches(model.SerializeToString(), {"x": array}, "cpu")
    assert "inputs.npz" in result.json["inputs"][0]["source"]


def test_options_reach_the_program():
    result = nodediff.check(MLP, dims={"batch": 3}, ranges={"features": (-2, -1)}, seed=7, samples=2, quick=True)
    assert (result.seed, result.json["samples"], result.json["quick"]) == (7, 2, True)
    assert result.json["inputs"] == [{"name": "features", "type": "float32[3,16]", "source": "uniform in -2:-1"}]
    assert nodediff.check(MLP, shapes={"features": (5, 16)}, inject=["tanh:scale"], atol=10, timeout=30.5).passed


def test_any_option_of_the_program_is_a_keyword(tmp_path):
    result = nodediff.check(MLP, markdown=tmp_path / "a.md", allow=("tf32", "f16"), quick=False, seed=0, atol=None)
    assert result.passed
    assert not result.json["quick"]
    assert "mlp.onnx" in (tmp_path / "a.md").read_text()
    with pytest.raises(nodediff.NodediffError, match="did you mean '--seed'"):
        nodediff.check(MLP, sed=1)


def test_a_converted_model_may_be_a_proto():
    copy = onnx.load(MLP)
    copy.graph.node[1].op_type = "Sigmoid"
    assert [finding.nodes for finding in nodediff.check(MLP, candidate_model=copy).findings] == [("tanh",)]


def test_assert_matches_fails_with_the_report():
    with pytest.raises(AssertionError, match=r"(?s)DIVERGED.*tanh"):
        nodediff.assert_matches(MLP, inject="tanh:scale")
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        nodediff.assert_matches(MLP, candidates="ort:lib=absent.so")


def test_bad_input_raises_the_programs_message():
    with pytest.raises(nodediff.NodediffError, match=r"absent\.onnx"):
        nodediff.check("absent.onnx")
    with pytest.raises(nodediff.NodediffError, match="features"):
        nodediff.check(MLP, {"features": np.zeros((1, 15), np.float32)})
    with pytest.raises(TypeError, match="not int"):
        nodediff.check(7)


def test_a_notebook_gets_the_page_in_a_frame():
    shown = nodediff.check(MLP, inject="tanh:scale")._repr_html_()
    assert shown.startswith("<iframe ")
    assert "tanh" in shown
    assert shown.count("<") == 2


def test_later_fields_are_ignored_and_a_later_schema_is_refused():
    report = json.loads(json.dumps(nodediff.check(MLP).json))
    report["candidates"][0]["nodes"][0]["later"] = 1
    assert nodediff.Result.from_json(report).candidates[0].nodes[0].op == "Gemm"
    with pytest.raises(nodediff.NodediffError, match="schema 2"):
        nodediff.Result.from_json({**report, "schema": 2})


def test_importing_loads_nothing_but_numpy():
    code = "import sys, numpy; a = set(sys.modules); import nodediff, nodediff.adapter; print(*set(sys.modules) - a)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "python", text=True)
    assert {name.split(".")[0] for name in output.split()} - sys.stdlib_module_names <= {"nodediff", "numpy"}


def test_a_list_of_inputs_is_a_list_of_samples():
    samples = [{"x": np.float32([value])} for value in (0, 0, 3)]
    model = make_model([helper.make_node("Neg", ["x"], ["y"], "neg")], samples[0])
    [finding] = nodediff.check(model, samples, "cpu", inject="neg:scale=2").findings
    assert finding.sample == 2
    with pytest.raises(TypeError, match="arrays by name"):
        nodediff.check(model, [np.float32([1])])
