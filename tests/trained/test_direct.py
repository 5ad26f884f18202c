"""One trained CNN and one trained transformer, which are cheap enough for every change."""

import sys

import onnx
import pytest

from trained_support import assert_clean, fetch, findings, opt_in_direct

pytestmark = [opt_in_direct, pytest.mark.parametrize("name", ["direct/resnet18", "direct/minilm"])]


def test_no_false_alarm(name):
    assert_clean(fetch(name), "-c", "ort:opt=none", "-c", "ort:opt=all")


def test_no_false_alarm_as_its_own_converted_copy(name):
    assert_clean(fetch(name), "--candidate-model", fetch(name))


def test_openvino_passes_as_it_is_deployed_and_a_gain_is_placed(name, host, tmp_path):
    """Through ssh, which may carry less than three times the file."""
    model = fetch(name)
    spec = f"openvino:via=tee {tmp_path}/sent | {host.command},python={sys.executable}"
    products = [node.name for node in onnx.load(model).graph.node if node.op_type in ("Conv", "MatMul")]
    assert_clean(model, "-c", spec)
    assert (tmp_path / "sent").stat().st_size < 3 * model.stat().st_size
    (tmp_path / "sent").unlink()
    found = findings(
        model, "-c", f"openvino:python={sys.executable}", "--quick", "--inject", f"{products[9]}:scale=1.01"
    )
    assert [finding["nodes"] for finding in found] == [[products[9]]]


def test_a_slight_fault_and_a_fused_one_are_each_placed(name):
    nodes = onnx.load(fetch(name)).graph.node
    products = [node for node in nodes if node.op_type in ("Conv", "MatMul")]
    early, late = products[2], products[-2]
    [reader] = [node for node in nodes if late.output[0] in node.input]
    found = findings(fetch(name), "--inject", f"{early.name}:scale=1.0001", "--inject", f"{reader.name}:fused")
    assert [(f["scope"], f["nodes"]) for f in found] == [("node", [early.name]), ("fused", [late.name, reader.name])]
