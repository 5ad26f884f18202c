"""Models of any length, for measuring how the cost grows.

synthetic.py FILE LAYERS WIDTH   writes a float16 decoder at 512 tokens, with a list in place of its weights
"""

import sys
from pathlib import Path
from typing import Any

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


def decoder(
    path: Path,
    layers: int,
    width: int,
    tokens: int = 128,
    dtype: type[np.floating] = np.float32,
    *,
    listed: bool = False,
) -> Path:
    """Attention and feed-forward layers, with 12 width² weights each, in a file apart. If they are only `listed`,
    `nodediff-gpu-tool weights` makes that file from the list."""
    random = np.random.default_rng(0)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes: list[onnx.NodeProto] = []
    constants = {
        "gain": np.ones(width, dtype),
        "heads": np.array([1, tokens, -1, 64]),
        "joined": np.array([1, tokens, width]),
        "causal": np.triu(np.full((tokens, tokens), max(-1e9, float(np.finfo(dtype).min) / 2), dtype), 1),
        "scale": np.array(0.125, dtype),
    }
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return f"t{len(nodes) - 1}"

    sizes: list[int] = []
    with path.with_suffix(".list" if listed else ".data").open("wb") as data:

        def linear(x: str, rows: int, columns: int) -> str:
            weights = onnx.TensorProto(name=f"w{len(nodes)}", data_type=element, dims=[rows, columns])
            weights.data_location = onnx.TensorProto.EXTERNAL
            size = rows * columns * np.dtype(dtype).itemsize
            place = {"location": path.with_suffix(".data").name, "offset": sum(sizes), "length": size}
            weights.external_data.extend(onnx.StringStringEntryProto(key=k, value=str(v)) for k, v in place.items())
            sizes.append(size)
            if listed:
                data.write(f"{rows * columns} 0 {rows**-0.5} {element}\n".encode())
            else:
                ((random.random((rows, columns), np.float32) - 0.5) * (12 / rows) ** 0.5).astype(dtype).tofile(data)
            initializers.append(weights)
            return add("MatMul", x, weights.name)

        x = "x"
        for _ in range(layers):
            normal = add("LayerNormalization", x, "gain")
            q, k, v = (
                add("Transpose", add("Reshape", linear(normal, width, width), "heads"), perm=order)
                for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
            )
            shares = add("Softmax", add("Add", add("Mul", add("MatMul", q, k), "scale"), "causal"))
            context = add("Reshape", add("Transpose", add("MatMul", shares, v), perm=[0, 2, 1, 3]), "joined")
            x = add("Add", x, linear(context, width, width))
            hidden = add("Relu", linear(add("LayerNormalization", x, "gain"), width, 4 * width))
            x = add("Add", x, linear(hidden, 4 * width, width))
    ends = [helper.make_tensor_value_info(name, element, [1, tokens, width]) for name in ("x", x)]
    graph = helper.make_graph(nodes, "decoder", ends[:1], ends[1:], initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


if __name__ == "__main__":
    decoder(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), 512, np.float16, listed=True)
