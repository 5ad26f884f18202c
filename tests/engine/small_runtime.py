"""A numpy runtime for a few operators, as an adapter. Each argument switches one fault on."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "python"))
from nodediff.adapter import serve

FAULTS = set(sys.argv[1:])
KERNELS = {
    "Abs": np.abs,
    "Add": np.add,
    "Concat": lambda *parts: np.concatenate(parts, axis=1),
    "DequantizeLinear": lambda codes, scale, _: codes * scale,
    "Gather": lambda table, indices: table[indices],
    "Greater": np.greater,
    "Identity": np.copy,
    "LayerNormalization": lambda x, gain: normalised(x, 1e-5) * gain,
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Neg": np.negative,
    "QuantizeLinear": lambda x, scale, _: np.rint(x / scale).clip(-128, 127).astype(np.int8),
    "ReduceMean": lambda x, axes: x.mean(tuple(axes), keepdims=True),
    "Relu": lambda x: np.maximum(x, 0),
    "Softmax": lambda x: (y := np.exp(x - x.max(-1, keepdims=True))) / y.sum(-1, keepdims=True),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tanh": np.tanh,
}


def normalised(x, epsilon):
    centred = x.astype(float) - x.mean(-1, keepdims=True, dtype=float)
    return (centred / np.sqrt(centred.var(-1, keepdims=True) + epsilon)).astype(x.dtype)


def load(model):
    graph = onnx.load(model.path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    bodies = [node.attribute[0].g for node in graph.node if node.op_type == "Loop"]
    made_by = {node.output[0]: node.op_type for part in (graph, *bodies) for node in part.node}
    symbolic = any(axis.dim_param for value in graph.input for axis in value.type.tensor_type.shape.dim)
    if "refuses-tanh-neg" in FAULTS and any(
        n.op_type == "Neg" and made_by.get(n.input[0]) == "Tanh" for n in graph.node
    ):
        raise ValueError("no fused kernel")
    if any(node.op_type not in {*KERNELS, "Loop"} for node in graph.node):
        raise NotImplementedError("no such kernel")
    kept = {}

    def result(node, x):
        op, fed_by = node.op_type, made_by.get(node.input[0])
        y = KERNELS[op](*x)
        if op == "MatMul" and "accumulates" in FAULTS:
            y = kept[y.shape] = y + kept.get(y.shape, 0)
        if op == "Tanh" and "caches" in FAULTS:
            y = kept.setdefault(y.shape, y)
        if op == "Tanh" and "sized-by-first-run" in FAULTS:
            y.reshape(-1)[kept.setdefault("size", y.size) :] = 0
        if op == "Tanh" and "races" in FAULTS:
            y = y + np.float32(np.random.default_rng().random() * (len(kept.setdefault("runs", [])) % 7 == 6))
            kept["runs"].append(None)
        if op == "MatMul" and "scribbles" in FAULTS:
            x[0][...] = 0
        if op == "Tanh" and (("one-item" in FAULTS and len(y) == 1) or ("long" in FAULTS and y.shape[1] > 128)):
            y = -y
        if op == "Tanh" and "no-tail" in FAULTS:
            y[:, y.shape[1] // 8 * 8 :] = 0
        if op == "Tanh" and "coarse" in FAULTS:
            y = np.round(y * 512) / 512
        if op == "Tanh" and "overflows" in FAULTS:
            y = (np.exp(2 * x[0].astype(float)).astype(np.float32) * 0 + y).astype(np.float32)
        if op == "Softmax" and "no-maximum" in FAULTS:
            y = np.exp(x[0]) / np.exp(x[0]).sum(-1, keepdims=True)
        if op == "Softplus" and "flat-tail" in FAULTS:
            y = np.minimum(y, np.float32(20))
        if op == "Softplus" and "early-threshold" in FAULTS:
            y = np.where(x[0] > 7, x[0], y)
        if op == "LayerNormalization" and "other-epsilon" in FAULTS:
            y = normalised(x[0], 1e-6) * x[1]
        if op == "Greater" and "or-equal" in FAULTS:
            y = x[0] >= x[1]
        if op == "Tanh" and "drops-nan" in FAULTS:
            y = np.where(np.isnan(x[0]), 0, y)
        if op == "Tanh" and fed_by == "MatMul" and "first-fusion" in FAULTS:
            y = y * np.float32(1.5)
        if op == "Neg" and fed_by == "Tanh" and ("second-fusion" in FAULTS or ("symbolic" in FAULTS and symbolic)):
            y = y + np.float32(0.25)
        if node.name == "opens" and "whole-layer" in FAULTS and any(n.name == "closes" for n in graph.node):
            y = y * np.float32(1.05)
        if "float32-only" in FAULTS and y.dtype == np.float64:
            y = y.astype(np.float32).astype(np.float64)
        if op == "Abs" and "int32" in FAULTS:
            y = y.astype(np.int32).astype(y.dtype)
        if op == "Gather" and "no-wrap" in FAULTS:
            y = x[0][np.maximum(x[1], 0)]
        if op == "Gather" and "sixteen-positions" in FAULTS and node.name == "place":
            y = x[0][x[1] % 16]
        if op == "Concat" and "own-cache" in FAULTS:
            given = kept.setdefault("caches", [])
            if any(np.array_equal(x[0], cache) for cache in given):
                y[:, :-1] *= np.float32(0.9)
            given.append(y)
        if op == "Neg" and "interrupts" in FAULTS and len(graph.node) == 1:
            os.kill(int(Path(os.environ["PID_FILE"]).read_text()), signal.SIGINT)
        return y

    def loop(node, values):
        """Of a fixed length, with one carried value."""
        body, carried = node.attribute[0].g, values[node.input[2]]
        for i in range(values[node.input[0]]):
            given = zip((value.name for value in body.input), (i, True, carried), strict=True)
            _, carried = run(body, values | dict(given))
        return carried

    def run(part, values):
        for node in part.node:
            is_loop = node.op_type == "Loop"
            values[node.output[0]] = loop(node, values) if is_loop else result(node, [values[x] for x in node.input])
        return [values[output.name] for output in part.output]

    return lambda inputs: run(graph, constants | inputs)


np.seterr(all="ignore")
serve(load)
