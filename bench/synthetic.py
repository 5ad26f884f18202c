"""Models of any length, for measuring how the cost grows."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def chain(path: Path, nodes: int, rows: int, width: int) -> Path:
    """Blocks of five nodes with a skip connection, all with the same weights. Values stay near 1 at any depth."""
    random = np.random.default_rng(0)
    constants = {
        "weight": random.standard_normal((width, width)) / np.sqrt(width),
        "bias": random.standard_normal(width),
        "half": np.array(0.5),
    }
    steps = []
    for block in range(nodes // 5):
        steps += [
            helper.make_node("MatMul", [f"x{block}", "weight"], [f"a{block}"]),
            helper.make_node("Add", [f"a{block}", "bias"], [f"b{block}"]),
            helper.make_node("Tanh", [f"b{block}"], [f"c{block}"]),
            helper.make_node("Add", [f"c{block}", f"x{block}"], [f"d{block}"]),
            helper.make_node("Mul", [f"d{block}", "half"], [f"x{block + 1}"]),
        ]
    ends = [helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [rows, width]) for i in (0, nodes // 5)]
    initializers = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in constants.items()]
    graph = helper.make_graph(steps, "chain", ends[:1], ends[1:], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path
