"""Faults in real models are placed exactly."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.onnx_model import OnnxModel

from trained_support import assert_clean, fetch, findings, opt_in

pytestmark = opt_in

IMAGE = {"input": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def nodes_of(model, *op_types):
    return [node for node in model.graph.node if node.op_type in op_types]


@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_a_slight_scale_in_any_one_product(name):
    for node in nodes_of(onnx.load(fetch(name)), "Conv", "MatMul", "Gemm"):
        assert [f["nodes"] for f in findings(fetch(name), "--inject", f"{node.name}:scale=1.0001")] == [[node.name]]


@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_three_faults(name):
    names = [node.name for node in nodes_of(onnx.load(fetch(name)), "Conv", "MatMul")[10:13]]
    found = findings(fetch(name), *(f"--inject={node}:scale=1.0001" for node in names))
    assert [finding["nodes"] for finding in found] == [[node] for node in names]


def test_each_approximated_gelu_is_one_finding():
    found = findings(fetch("minilm"), "-c", "ort:optimization.enable_gelu_approximation=1")
    assert len(found) == len(nodes_of(onnx.load(fetch("minilm")), "Erf"))
    for finding in found:
        assert finding["ops"] in (["Div", "Erf", "Add", "Mul", "Mul"], ["Add", "Div", "Erf", "Add", "Mul", "Mul"])
        assert finding["bisection_runs"] <= 25


@pytest.mark.parametrize("layer", [9, 14, 19])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
def test_a_pad_folded_into_a_pool_deep_in_the_model(dtype, layer, tmp_path):
    model = onnx.load(fetch("resnet18"))
    conv = nodes_of(model, "Conv")[layer]
    output, conv.output[0] = conv.output[0], "signed"
    model.graph.initializer.append(numpy_helper.from_array(np.array([0, 0, 1, 1] * 2), "pads"))
    position = list(model.graph.node).index(conv) + 1
    model.graph.node.insert(position, helper.make_node("MaxPool", ["padded"], [output], "pool", kernel_shape=[3, 3]))
    model.graph.node.insert(position, helper.make_node("Pad", ["signed", "pads"], ["padded"], "pad"))
    path = tmp_path / "model.onnx"
    if dtype == "float16":
        converter = OnnxModel(model)
        converter.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
        converter.topological_sort()
        model = converter.model
    onnx.save(model, path)
    if dtype == "int8":
        samples = iter([IMAGE])
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        quantization.quantize_static(model, path, reader, op_types_to_quantize=["Conv", "Gemm", "Add", "Relu"])
    [finding] = findings(path, "-c", "ort:session.x64quantprecision=1")
    assert (finding["nodes"], finding["scope"]) == (["pad", "pool"], "fused")
    assert finding["bisection_runs"] <= 25


def dump(folder, scaled=None, op_types=None):
    model = onnx.load(fetch("resnet18"))
    for tensor in model.graph.initializer:
        if tensor.name == scaled:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(1.001), scaled))
    names = [node.output[0] for node in model.graph.node if node.op_type in (op_types or [node.op_type])]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    arrays = onnxruntime.InferenceSession(model.SerializeToString()).run(names, IMAGE)
    folder.mkdir()
    for name, array in (IMAGE | dict(zip(names, arrays, strict=True))).items():
        np.save(folder / f"{name.replace('/', '_')}.npy", array)
    return "-c", f"dump:dir={folder}"


def test_dumps(tmp_path):
    model = fetch("resnet18")
    conv = nodes_of(onnx.load(model), "Conv")[11]
    assert_clean(model, *dump(tmp_path / "healthy"))
    assert [finding["nodes"] for finding in findings(model, *dump(tmp_path / "all", conv.input[1]))] == [[conv.name]]
    [finding] = findings(model, *dump(tmp_path / "some", conv.input[1], ["Relu", "Gemm"]))
    assert (finding["scope"], conv.name in finding["nodes"]) == ("stretch", True)
    assert len(finding["nodes"]) <= 4
    assert conv.output[0] in finding["save_next"]
