"""Runs common layers in PyTorch, and saves each type's as a model in ONNX's text with a dump of what PyTorch gave.

pytorch_layers.py DEVICE FOLDER   writes TYPE.onnxtxt and TYPE.npz; it needs only PyTorch and numpy
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

#: An ONNX node, the shapes of its inputs, and the same in PyTorch.
LAYERS = (
    ("MatMul", [(96, 512), (512, 128)], torch.matmul),
    (
        "Conv<pads = [1, 1, 1, 1]>",
        [(2, 32, 14, 14), (32, 32, 3, 3), (32,)],
        lambda *x: functional.conv2d(*x, padding=1),
    ),
    ("MaxPool<kernel_shape = [2, 2], strides = [2, 2]>", [(2, 8, 14, 14)], lambda x: functional.max_pool2d(x, 2)),
    ("Softmax", [(64, 500)], lambda x: x.softmax(-1)),
    ("LayerNormalization", [(64, 384), (384,), (384,)], lambda x, *rest: functional.layer_norm(x, (384,), *rest)),
    ("Gelu", [(64, 384)], functional.gelu),
    ("Attention", [(1, 4, 64, 64)] * 3, functional.scaled_dot_product_attention),
)


def save(device, dtype, type_name, folder):
    inputs, outputs, nodes = {}, {}, []
    for i, (node, shapes, layer) in enumerate(LAYERS):
        operands = {f"x{i}_{k}": torch.randn(shape).to(device, dtype) for k, shape in enumerate(shapes)}
        inputs |= operands
        outputs[f"y{i}"] = layer(*operands.values())
        nodes.append(f"y{i} = {node}({', '.join(operands)})")
    given, made = (", ".join(f"{type_name}{list(x.shape)} {n}" for n, x in each.items()) for each in (inputs, outputs))
    header = '<ir_version: 11, opset_import: ["" : 23]>'
    (folder / f"{type_name}.onnxtxt").write_text(f"{header}\nlayers ({given}) => ({made}) {{ {' '.join(nodes)} }}\n")
    np.savez(folder / f"{type_name}.npz", **{name: x.cpu().numpy() for name, x in (inputs | outputs).items()})


if __name__ == "__main__":
    torch.manual_seed(0)
    save(sys.argv[1], torch.float32, "float", Path(sys.argv[2]))
    if sys.argv[1] != "cpu":
        save(sys.argv[1], torch.float16, "float16", Path(sys.argv[2]))
