"""The real cuDNN builds a plan for each graph, at the shapes of real models, for cards that are described to it.

Nothing is computed. NODEDIFF_CARDS=all tries every card, layout and type, and `-s` shows the engines.
"""

import os
import re

import numpy as np
import pytest
from onnx.helper import make_node

from executors.devices import cudnn_stand_in
from support import make_model, run, save_model

EVERYTHING = os.environ.get("NODEDIFF_CARDS") == "all"
CARDS = ("T4", "A100", "H100", "B200", "RTX5090")
BATCH = 8 if EVERYTHING else 1
#: Channels in and out, side, kernel, stride and groups: from ResNet-50, MobileNetV2 and ViT.
CONVOLUTIONS = (
    (3, 64, 224, 7, 2, 1),
    (64, 256, 56, 1, 1, 1),
    (64, 64, 56, 3, 1, 1),
    (256, 256, 28, 3, 2, 1),
    (1024, 2048, 14, 1, 2, 1),
    (512, 512, 7, 3, 1, 1),
    (144, 144, 56, 3, 1, 144),
    (3, 768, 224, 16, 16, 1),
)
SETTINGS = [("math=tf32,layout=nhwc", np.float16), ("math=tf32", np.float32)]
SETTINGS += [("math=tf32,layout=nhwc", np.float32), ("math=tf32", np.float16), ("math=strict", np.float32)] * EVERYTHING


def plans(folder, nodes, inputs, keys, card):
    """The engine and the number of operations of each plan that was run."""
    read = {name for node in nodes for name in node.input}
    outputs = [node.output[0] for node in nodes if node.output[0] not in read]
    model = save_model(folder, make_model(nodes, inputs, outputs, opset=23))
    result = run("run", model, "-e", f"cudnn:{keys}", env=cudnn_stand_in(driver=True, card=card, idle=1))
    assert result.returncode == 0, result.stderr
    found = {
        match[1]: (int(match[2]), int(match[3]))
        for match in re.finditer(r"plan (\S+) engine (\d+) operations (\d+)", result.stderr)
    }
    print(card, keys, sorted(set(found.values())))
    return list(found.values())


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize(("keys", "dtype"), SETTINGS)
@pytest.mark.parametrize("fused", [False, True])
def test_convolutions(card, keys, dtype, fused, tmp_path):
    nodes, inputs = [], {}
    for i, (before, after, side, kernel, stride, groups) in enumerate(CONVOLUTIONS):
        pad = kernel // 2 * (kernel % 2)
        shapes = {f"x{i}": (BATCH, before, side, side), f"w{i}": (after, before // groups, kernel, kernel)}
        shapes[f"b{i}"] = (after,)
        nodes.append(make_node("Conv", [*shapes], [f"c{i}"], strides=[stride] * 2, pads=[pad] * 4, group=groups))
        if fused and kernel == 1:
            shapes[f"r{i}"] = (BATCH, after, side // stride, side // stride)
            nodes.append(make_node("Add", [f"c{i}", f"r{i}"], [f"s{i}"]))
        if fused:
            nodes.append(make_node("Relu", nodes[-1].output, [f"y{i}"]))
        inputs |= {name: np.zeros(shape, dtype) for name, shape in shapes.items()}
    expected = [(4 if kernel == 1 else 3) if fused else 1 for _, _, _, kernel, _, _ in CONVOLUTIONS]
    assert [operations for _, operations in plans(tmp_path, nodes, inputs, keys, card)] == expected


@pytest.mark.parametrize("card", CARDS[1:])
def test_attention(card, tmp_path):
    """As in BERT, with a mask, and in SmolLM2, causal and with grouped heads. cuDNN has none before Ampere."""
    shapes = {"q": (BATCH, 12, 128, 64), "mask": (BATCH, 1, 1, 128), "p": (BATCH, 9, 128, 64), "k": (BATCH, 3, 128, 64)}
    inputs = {name: np.zeros(shape, np.float16) for name, shape in shapes.items()}
    nodes = [
        make_node("Attention", ["q", "q", "q", "mask"], ["masked"]),
        make_node("Attention", ["p", "k", "k"], ["causal"], is_causal=1),
    ]
    assert len(plans(tmp_path, nodes, inputs, "math=tf32", card)) == len(nodes)
