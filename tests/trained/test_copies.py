"""Healthy conversions of trained models give no finding, and a dump needs no names."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from support import check
from trained_support import fetch, opt_in

pytestmark = opt_in

COPIES = ("resnet18-f16", "resnet18-qdq", "minilm-f16", "minilm-qdq", "minilm-dynamic", "minilm-q4")
ORIGINALS = {name: name.partition("-")[0] for name in COPIES} | {"resnet18-bn-f16": "direct/resnet18"}


def findings_of(original, copy):
    words = ("--candidate-model", copy, "-c", "ort:session.x64quantprecision=1")
    [candidate] = check(original, *words, timeout=900).report["candidates"]
    assert (candidate.get("problem"), candidate["counts"]["match"] > 0) == (None, True)
    return [(finding["nodes"], finding["hint"]) for finding in candidate["findings"]]


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_lossy_copy(name):
    assert findings_of(fetch(ORIGINALS[name]), fetch(name)) == []


@pytest.mark.parametrize("name", ["direct/resnet18", "minilm"])
def test_what_onnx_runtimes_optimiser_writes(name, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(fetch(name), options)
    assert findings_of(fetch(name), tmp_path / "optimised.onnx") == []


def test_a_dump_in_nhwc_under_meaningless_names_names_the_faulty_conv(tmp_path):
    model = onnx.load(fetch("resnet18"))
    faulty = [node for node in model.graph.node if node.op_type == "Conv"][11]
    weights = next(each for each in model.graph.initializer if each.name == faulty.input[1])
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights)[:, :, ::-1].copy(), weights.name))
    model.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in model.graph.node[:-1])
    random = np.random.default_rng(0)
    image = random.standard_normal((1, 3, 224, 224), np.float32)
    tensors = [image, *onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"input": image})]
    for number, tensor in zip(random.permutation(len(tensors)), tensors, strict=True):
        np.save(tmp_path / f"blob{number}.npy", np.ascontiguousarray(np.moveaxis(tensor, 1, -1)))
    [candidate] = check(fetch("resnet18"), "-c", f"dump:dir={tmp_path}").report["candidates"]
    assert [finding["nodes"] for finding in candidate["findings"]] == [[faulty.name]]
