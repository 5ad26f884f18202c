"""The real cuDNN accepts all that the cudnn executor builds, and it means what the node means. No GPU is needed."""

import numpy as np
import pytest
from onnx.helper import make_node

from executors.devices import cudnn_stand_in
from executors.operator_suite import write_family
from executors.test_generated_nodes import describe, draw_nodes, save_nodes
from support import check, save_model


def plan(model, spec="cudnn", *args):
    return check(model, "-c", spec, *args, env=cudnn_stand_in()).report["candidates"][0]


@pytest.mark.parametrize(
    ("family", "operators"),
    [
        ("activations", "Relu Sigmoid Tanh Elu"),
        ("normalizations", "Softmax LogSoftmax BatchNormalization InstanceNormalization LRN"),
        ("pooling", "MaxPool AveragePool GlobalAveragePool GlobalMaxPool"),
        ("reductions", "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2"),
    ],
)
def test_layers_go_to_cudnn_and_match(family, operators, tmp_path):
    candidate = plan(write_family(family, tmp_path))
    assert (candidate["status"], candidate["findings"]) == ("pass", [])
    assert {node["op"] for node in candidate["nodes"] if "cuDNN" in node["kernel"]} == set(operators.split())


@pytest.mark.parametrize("math", ["strict", "tf32"])
def test_every_convolution_gets_an_engine_and_matches(math, tmp_path):
    candidate = plan(write_family("convolutions", tmp_path), f"cudnn:math={math}")
    assert (candidate["status"], candidate["findings"]) == ("pass", [])
    kernels = [node["kernel"] for node in candidate["nodes"]]
    assert all(kernel.startswith("cuDNN") and "engine" in kernel for kernel in kernels)
    assert any("tensor cores" in kernel for kernel in kernels) == (math == "tf32")
    assert not any("nondeterministic" in kernel for kernel in kernels)


@pytest.mark.parametrize("opset", [11, 22])
def test_generated_nodes_match(opset, tmp_path):
    nodes = draw_nodes(opset)
    save_nodes(tmp_path, nodes, opset)
    candidate = plan(tmp_path / "model.onnx", "cudnn", "--quick", "--inputs", tmp_path / "inputs.npz")
    assert [(describe(nodes[finding["nodes"][0]]), finding) for finding in candidate["findings"]] == []
    assert any("cuDNN" in node.get("kernel", "") for node in candidate["nodes"])


def test_an_engine_can_be_picked(tmp_path):
    random = np.random.default_rng(0)
    inputs = {
        name: random.normal(size=shape).astype(np.float32) for name, shape in (("x", (1, 8, 9, 9)), ("w", (8, 8, 3, 3)))
    }
    model = save_model(tmp_path, [make_node("Conv", ["x", "w"], ["y"])], inputs)
    for engine in (0, 1):
        (node,) = plan(model, f"cudnn:engine={engine}")["nodes"]
        assert (node["verdict"], node["kernel"]) == ("match", f"cuDNN convolution engine {engine}")
    (node,) = plan(model, "cudnn:engine=9999")["nodes"]
    assert node["verdict"] == "unchecked"
    assert "engine 9999 cannot run" in node["reason"]


def test_a_transposed_convolution_that_cudnn_cannot_express_says_what_ran_it(tmp_path):
    inputs = {"x": np.ones((1, 2, 3, 3), np.float32), "w": np.ones((2, 2, 2, 2), np.float32)}
    nodes = [make_node("ConvTranspose", ["x", "w"], ["y"], output_shape=[6, 6])]
    (node,) = plan(save_model(tmp_path, nodes, inputs))["nodes"]
    assert node["verdict"] == "match"
    assert "cuDNN" not in node["kernel"]
