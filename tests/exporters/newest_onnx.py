"""Usage: newest_onnx.py FOLDER OLD

Writes the node tests of the installed onnx that are of opset 28 or later, or that the folder OLD lacks. It adds a case
for each of GGUF's block formats, with the outputs of ONNX's own evaluator.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from cases import save_case
from onnx import TensorProto, helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS


def save_node_tests(folder, old):
    for case in collect_testcases(None):
        recent = any(opset.domain == "" and opset.version >= 28 for opset in case.model.opset_import)
        if recent or not (old / case.name).exists():
            save_case(folder / case.name, case.model, *case.data_sets[0])


def save_block_formats(folder):
    for name, kind in GGUF_FORMATS.items():
        elements, size = GGUF_BLOCK_SIZES[kind]
        x = np.random.default_rng(0).integers(0, 256, 8 * size, np.uint8)
        graph = helper.make_graph(
            [helper.make_node("DequantizePacked", ["x"], ["y"], format=name, shape=[8, elements])],
            name,
            [helper.make_tensor_value_info("x", TensorProto.UINT8, x.shape)],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, [8, elements])],
        )
        model = helper.make_model(graph)
        save_case(folder / name.replace(":", "_"), model, [x], ReferenceEvaluator(model).run(None, {"x": x}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    save_node_tests(Path(sys.argv[1]), Path(sys.argv[2]))
    save_block_formats(Path(sys.argv[1]))
