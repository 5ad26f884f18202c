"""What opsets below 7 spell differently. ONNX Runtime refuses them, so the right values are the specification's."""

import numpy as np
import pytest
from onnx import helper

from onnx_suite import Case, run_case
from support import make_model, save_model

X = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4)
THREE = np.float32([1, -2, 3])

NODES = [
    ("Sub", [X, THREE], {"broadcast": 1, "axis": 1}, X - THREE[:, None]),
    ("Mul", [X, X[:, :, 0]], {"broadcast": 1, "axis": 0, "consumed_inputs": [0, 0]}, X * X[:, :, :1]),
    ("Add", [X, X[0]], {"broadcast": 1}, X + X[0]),
    ("Less", [X, THREE], {"broadcast": 1, "axis": 1}, np.less(X, THREE[:, None])),
    ("PRelu", [X, THREE], {}, np.where(X < 0, X * THREE[:, None], X)),
    ("Relu", [X], {"consumed_inputs": [1]}, np.maximum(X, 0)),
    ("Cast", [X], {"to": "INT32"}, X.astype(np.int32)),
    ("Pad", [THREE], {"paddings": [2, 1], "value": 5.0}, np.float32([5, 5, 1, -2, 3, 5])),
    ("Reshape", [X], {"shape": [0, -1]}, X.reshape(2, 12)),
    ("Clip", [X], {"min": -1.0, "consumed_inputs": [0]}, np.maximum(X, -1)),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes", "right"), NODES, ids=[node[0] for node in NODES])
def test_opset_1(op_type, inputs, attributes, right, tmp_path):
    tensors = {f"x{i}": value for i, value in enumerate(inputs)}
    model = make_model([helper.make_node("Identity", ["x0"], ["y"])], tensors)
    model.graph.node[0].CopyFrom(helper.make_node(op_type, list(tensors), ["y"], **attributes))
    model.graph.output[0].ClearField("type")
    model.ir_version = 3
    model.opset_import[0].version = 1
    folder = save_model(tmp_path / "case", model, tensors, {"y": right})
    assert run_case(Case(op_type, folder), "cpu", tmp_path) is None
