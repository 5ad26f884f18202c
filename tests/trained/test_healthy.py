"""Real models raise no false alarm and leave nothing unchecked."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

from onnx_suite import DATA
from support import check, make_model
from trained_support import assert_clean, fetch, opt_in

pytestmark = opt_in

BOTH = ("-c", "ort:opt=none", "-c", "ort:opt=all")
ARCHITECTURES = ("resnet", "mobilenetv3", "efficientnet", "convnext", "vit", "bert", "gpt2", "llama")
#: Without VNNI, ONNX Runtime's default int8 kernels saturate the sum of two products. This option avoids them.
UNSATURATED = ("-c", "ort:session.x64quantprecision=1")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["resnet18", "resnet50", "vit", "minilm", "distilgpt2", "whisper-encoder"])
def test_a_trained_model(name, seed):
    assert_clean(fetch(name), *BOTH, "--seed", seed)


@pytest.mark.parametrize("factor", [255, 0.001])
def test_scaled_inputs(factor, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32) * factor)
    assert_clean(fetch("resnet50"), *BOTH, "--inputs", tmp_path / "x.npy")


@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture(name, exporter):
    assert_clean(fetch(f"architectures/{name}-{exporter}"), *BOTH, "-c", "cuda-host")


@pytest.mark.parametrize("name", ["resnet18-f16", "resnet18-bn-f16", "minilm-f16", "detr", "lstm", "minilm-optimized"])
def test_another_model(name):
    assert_clean(fetch(name), *BOTH)


@pytest.mark.parametrize("name", ["resnet18-qdq", "minilm-qdq", "minilm-dynamic"])
def test_a_quantised_model(name):
    assert_clean(fetch(name), *UNSATURATED)


@pytest.mark.parametrize("name", ["t5-decoder", "piper"])
def test_a_model_with_its_own_inputs(name):
    assert_clean(fetch(name), *BOTH, "--inputs", fetch(name).with_suffix(".inputs.npz"))


@pytest.mark.parametrize("model", sorted(DATA.glob("light/*.onnx")), ids=lambda path: path.stem)
def test_a_light_model_of_onnx(model):
    assert_clean(model)


@pytest.mark.parametrize(
    "name",
    ["resnet18", "minilm", "minilm-qdq", "minilm-dynamic", "minilm-optimized", "smollm2", "smollm2-q4", "detr", "lstm"],
)
def test_the_cuda_kernels_on_the_host(name):
    assert_clean(fetch(name), "-c", "cuda-host")


@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_openvino(name):
    for key in ("", "precision=f32,", "precision=bf16,"):
        assert_clean(fetch(name), "-c", f"openvino:{key}python={sys.executable}")


@pytest.mark.parametrize("name", ["resnet50", "minilm-qdq"])
def test_the_report_does_not_depend_on_the_threads(name):
    assert check(fetch(name), "--threads", 1) == check(fetch(name), "--threads", 2)


def test_a_model_of_3_gb_is_checked_in_half_of_that(tmp_path):
    width, layers = 4096, 48
    weights = (np.random.default_rng(0).standard_normal((width, width), np.float32) / 64).tobytes()
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(layers)]
    model = make_model(nodes, {"x0": np.zeros((8, width), np.float32)})
    with (tmp_path / "weights.bin").open("wb") as file:
        for i in range(layers):
            tensor = model.graph.initializer.add(name=f"w{i}", data_type=onnx.TensorProto.FLOAT, dims=[width, width])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", "weights.bin"), ("offset", file.tell()), ("length", file.write(weights))):
                tensor.external_data.add(key=key, value=str(value))
    onnx.save(model, tmp_path / "model.onnx")
    # The limit on the data segment counts private memory, and not a mapped file.
    limited = f'ulimit -d {layers * len(weights) // 2048} && exec "$NODEDIFF" check model.onnx -c cpu -c cuda-host'
    status = subprocess.run(limited, shell=True, cwd=tmp_path, check=False).returncode
    (tmp_path / "weights.bin").unlink()
    assert status == 0
