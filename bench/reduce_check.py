"""The check that `polygraphy debug reduce` runs on each cut of the model: exits with 1 if it holds the planted fault.

It runs the cut on ONNX Runtime as it is, and with the named node's weights scaled, and compares the outputs.
"""

import sys

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper


def main(faulty: str, factor: str) -> int:
    model = onnx.load("polygraphy_debug.onnx")
    healthy = onnxruntime.InferenceSession(model.SerializeToString())
    random = np.random.default_rng(0)
    feed = {value.name: random.standard_normal(value.shape, np.float32) for value in healthy.get_inputs()}
    weights = {name for node in model.graph.node if node.name == faulty for name in node.input[1:]}
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), tensor.name))
    planted = onnxruntime.InferenceSession(model.SerializeToString())
    pairs = zip(healthy.run(None, feed), planted.run(None, feed), strict=True)
    return 0 if all(np.allclose(right, given, rtol=1e-5, atol=1e-5) for right, given in pairs) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
