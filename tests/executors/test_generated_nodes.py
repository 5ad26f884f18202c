"""On generated nodes, the reference and ONNX Runtime agree but where ONNX Runtime is known to be wrong.

Each opset gets one model of many unconnected nodes. NODEDIFF_TEST_SEED draws other nodes.
"""

import os
import zlib
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from generators import Constant, Draw, generators
from support import KNOWN_FAULTS, check

SEED = int(os.environ.get("NODEDIFF_TEST_SEED", "0"))
NODES_PER_OPERATOR = 4
#: ONNX Runtime 1.24 loads no later opset.
OPSETS = range(7, 26)


def draw_nodes(opset):
    nodes = {}
    for op_type, generate in generators().items():
        if not onnx.defs.has(op_type, opset) or onnx.defs.get_schema(op_type, opset).deprecated:
            continue
        for index in range(NODES_PER_OPERATOR):
            with np.errstate(all="ignore"):
                draw = Draw(op_type, opset, (SEED, opset, zlib.crc32(op_type.encode()), index))
                nodes[f"{op_type}_{index}"] = generate(draw)
    return nodes


def save_nodes(folder, nodes, opset):
    """Write model.onnx and inputs.npz."""
    graph = onnx.GraphProto(name="generated")
    feeds = {}
    for name, node in nodes.items():
        inputs = ["" if value is None else f"{name}_in{i}" for i, value in enumerate(node.inputs)]
        for tensor, value in zip(inputs, node.inputs, strict=True):
            if isinstance(value, Constant):
                graph.initializer.append(numpy_helper.from_array(value.value, tensor))
            elif value is not None:
                feeds[tensor] = value
                dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(tensor, dtype, value.shape))
        outputs = [f"{name}_out{i}" for i in range(node.outputs)]
        graph.node.append(helper.make_node(name.rpartition("_")[0], inputs, outputs, name, **node.attributes))
        graph.output.extend(onnx.ValueInfoProto(name=output) for output in outputs)
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=max(4, helper.find_min_ir_version_for(opsets)))
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **feeds)


def describe(node):
    def show(value):
        if isinstance(value, Constant):
            return value.value.tolist()
        return None if value is None else f"{value.dtype}{list(value.shape)}"

    return f"{[show(value) for value in node.inputs]} {node.attributes}"


@pytest.mark.parametrize("opset", OPSETS)
def test_reference_agrees_with_onnx_runtime(opset, tmp_path):
    nodes = draw_nodes(opset)
    assert all((KNOWN_FAULTS / node.fault).is_dir() for node in nodes.values() if node.fault)
    save_nodes(tmp_path, nodes, opset)
    report = check(
        tmp_path / "model.onnx", "--inputs", tmp_path / "inputs.npz", "--quick", "-c", "ort", "-c", "cpu"
    ).report
    ort, cpu = report["candidates"]

    assert [node for node in cpu["nodes"] if node["verdict"] != "match"] == []
    unexplained = [
        f"{name} {describe(nodes[name])}: {finding}"
        for finding in ort["findings"]
        for name in finding["nodes"]
        if not nodes[name].fault
    ]
    assert not unexplained, "\n".join(unexplained)
    # ONNX Runtime has no kernel for many of the types, but most nodes must really have been compared.
    assert Counter(node["verdict"] for node in ort["nodes"])["match"] > 0.7 * len(nodes)
