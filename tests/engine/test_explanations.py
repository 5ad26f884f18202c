"""What the report says where nothing is wrong, or nothing can be told."""

import numpy as np
import pytest
from onnx import helper

from support import check, make_model, save_model

RANDOM = np.random.default_rng(0)


def test_drift_between_right_nodes_names_the_amplifier(tmp_path):
    weights = RANDOM.standard_normal((256, 64), np.float32)
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], "first"),
        helper.make_node("MatMul", ["x", "near_w"], ["b"], "second"),
        helper.make_node("Sub", ["a", "b"], ["d"], "cancel"),
        helper.make_node("Neg", ["d"], ["y"], "negate"),
    ]
    constants = {"w": weights, "near_w": weights * np.float32(1 + 2**-20)}
    status, report = check(
        save_model(tmp_path, nodes, {"x": RANDOM.standard_normal((8, 256), np.float32)}, constants=constants)
    )
    assert status == 0
    [note] = [note for note in report["candidates"][0]["notes"] if "drift" in note]
    assert "every node is right" in note
    assert "cancel (Sub) amplifies" in note


def test_the_first_node_where_the_reference_overflows_is_named(tmp_path):
    nodes = [
        helper.make_node(op, [a], [b], b) for op, a, b in [("Abs", "x", "p"), ("Exp", "p", "q"), ("Neg", "q", "r")]
    ]
    status, report = check(save_model(tmp_path, nodes, {"x": np.float32([1, 200])}))
    assert status == 0
    assert any("first at node 'q' (Exp)" in warning for warning in report["warnings"])


def test_an_output_of_zeros_is_warned_of(tmp_path):
    status, report = check(save_model(tmp_path, [helper.make_node("Relu", ["x"], ["y"])], {"x": np.float32([-1, -2])}))
    assert status == 0
    assert any("'y' is all zeros" in warning for warning in report["warnings"])


def test_a_node_that_the_candidate_refuses_is_unchecked_and_the_rest_is_checked(tmp_path):
    nodes = [helper.make_node("Conv", ["x", "w"], ["c"], "conv"), helper.make_node("Neg", ["c"], ["y"], "negate")]
    model = save_model(
        tmp_path, nodes, {"x": RANDOM.standard_normal((1, 1, 4, 4))}, constants={"w": np.ones((1, 1, 2, 2))}
    )
    status, report = check(model)
    assert status == 3
    assert [node["verdict"] for node in report["candidates"][0]["nodes"]] == ["unchecked", "match"]
    assert check(model, "--allow-unchecked").status == 0
    assert check(model, "--inject", "negate:scale=2").status == 1


def test_a_node_that_the_reference_lacks_is_unchecked_and_the_candidates_value_carries_on(tmp_path):
    nodes = [
        helper.make_node("Inverse", ["x"], ["b"], "invert", domain="com.microsoft"),
        helper.make_node("Neg", ["b"], ["y"], "negate"),
    ]
    model = save_model(tmp_path, nodes, {"x": np.float32([[-1, 2], [0, 4]])})
    status, report = check(model)
    assert status == 3
    assert [node["verdict"] for node in report["candidates"][0]["nodes"]] == ["unchecked", "match"]
    status, report = check(model, "-c", "cpu", "--allow-unchecked")
    assert (status, report["candidates"][0]["counts"]["unchecked"]) == (3, 2)


@pytest.mark.parametrize("outputs", [["y"], ["y", "z"]])
def test_a_result_that_the_specification_leaves_open_is_no_fused_fault(outputs, tmp_path):
    """Before opset 12, Dropout's mask may be anything in inference."""
    nodes = [
        helper.make_node("Relu", ["x"], ["a"]),
        helper.make_node("Dropout", ["a"], ["b", "mask"]),
        helper.make_node("Neg", ["b"], ["y"]),
        helper.make_node("Neg", ["mask"], ["z"]),
    ]
    model = make_model(nodes[: 2 + len(outputs)], {"x": np.zeros(8, np.float32)}, outputs, opset=9)
    # A finding elsewhere makes nodediff cut windows, and not only load the file.
    _, report = check(save_model(tmp_path, model), "--inject", "Neg_2:scale=2")
    assert [finding["nodes"] for finding in report["candidates"][0]["findings"]] == [["Neg_2"]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_further_output_that_is_left_open_does_not_leave_its_node_unchecked(dtype, tmp_path):
    nodes = [helper.make_node("Dropout", ["x"], ["a", "mask"], "drop"), helper.make_node("Neg", ["a"], ["y"])]
    model = save_model(tmp_path, make_model(nodes, {"x": np.zeros(64, dtype)}, ["y"], opset=9))
    status, report = check(model)
    assert (status, report["candidates"][0]["nodes"][0]["resolution"] < 0.01) == (0, True)
    _, report = check(model, "--inject", "drop:scale=1.01")
    assert [finding["nodes"] for finding in report["candidates"][0]["findings"]] == [["drop"]]
