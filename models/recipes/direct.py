"""Trained models that need no PyTorch, and so are quick to make on a new machine."""

import shutil
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file


def minilm(target: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), target)


def resnet18(target: Path) -> None:
    """Each node is named after its layer in timm, and its output after the node."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes: list[onnx.NodeProto] = []

    def node(op_type: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def normalised_conv(x: str, conv: str, norm: str, stride: int) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        x = node("Conv", conv, x, f"{conv}.weight", pads=[pad] * 4, strides=[stride] * 2)
        roles = ("weight", "bias", "running_mean", "running_var")
        return node("BatchNormalization", norm, x, *(f"{norm}.{role}" for role in roles))

    x = node("Relu", "act1", normalised_conv("input", "conv1", "bn1", 2))
    x = node("MaxPool", "maxpool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for block in (f"layer{layer}.{index}" for layer in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = node("Relu", f"{block}.act1", normalised_conv(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1))
        y = normalised_conv(y, f"{block}.conv2", f"{block}.bn2", 1)
        if halves:
            x = normalised_conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = node("Relu", f"{block}.act2", node("Add", f"{block}.add", y, x))
    x = node("Flatten", "flatten", node("GlobalAveragePool", "global_pool", x))
    node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)

    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(weights[name], name) for made in nodes for name in made.input if name in weights],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, target)
