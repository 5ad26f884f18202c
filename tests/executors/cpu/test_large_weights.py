"""Weights stay as their file has them, and are widened only a panel at a time."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from executors.operator_suite import BFLOAT16
from support import check, make_model, run

SIZE = 4096
rng = np.random.default_rng(0)


def save(folder, node, x, constants):
    path = folder / "model.onnx"
    onnx.save(make_model([node], {"x": x}, constants=constants), path, save_as_external_data=True)
    return path


def status(model, candidate, *options):
    return check(model, "-c", candidate, "--quick", "--reference-device", "cpu", *options).status


@pytest.mark.parametrize(("dtype", "transposed"), [(np.float16, 0), (np.float16, 1), (BFLOAT16, 0)])
def test_half_weights_need_less_memory_than_their_own_size(dtype, transposed, tmp_path):
    weights = (rng.random((SIZE, SIZE), np.float32) - 0.5).astype(dtype)
    node = make_node("Gemm", ["x", "w"], ["y"], transB=transposed)
    model = save(tmp_path, node, np.ones((3, SIZE), dtype), {"w": weights})
    assert status(model, "cpu", "--memory", weights.nbytes // 4) == 0
    assert status(model, "cuda-host") == 0


def test_four_bit_weights_are_never_whole_in_float64(tmp_path):
    columns, blocks = SIZE + 7, SIZE // 32
    constants = {
        "codes": rng.integers(0, 256, (columns, blocks, 16), np.uint8),
        "scales": rng.random((columns, blocks), np.float32) / 64,
        "zeros": rng.integers(0, 256, columns * blocks // 2, np.uint8),
        "bias": rng.random(columns, np.float32),
    }
    inputs = ["x", "codes", "scales", "zeros", "", "bias"]
    node = make_node("MatMulNBits", inputs, ["y"], domain="com.microsoft", K=SIZE, N=columns, bits=4, block_size=32)
    model = save(tmp_path, node, np.ones((3, SIZE), np.float32), constants)
    assert status(model, "cpu", "--memory", 4 * SIZE * columns) == 0
    assert status(model, "ort") == 0


@pytest.mark.parametrize("external", [False, True])
def test_int4_weights_are_unpacked_only_while_they_are_used(external, tmp_path):
    layers, width = 24, 1024
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    nodes, constants = [], {"step": np.float32(1 / 150)}
    for i in range(layers):
        constants[f"codes{i}"] = rng.integers(-8, 8, (width, width), np.int8).astype(int4)
        nodes.append(make_node("DequantizeLinear", [f"codes{i}", "step"], [f"w{i}"]))
        nodes.append(make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]))
    x = rng.standard_normal((1, width), np.float32)
    model = make_model(nodes, {"x0": x}, constants=constants, opset=21)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=external)
    np.savez(tmp_path / "x.npz", x0=x)
    options = "--inputs", tmp_path / "x.npz", "--save", tmp_path / "saved", "--memory", layers * width * width
    result = run("run", tmp_path / "model.onnx", *options)
    assert result.returncode == 0, result.stderr
    for i in range(layers):
        x = x @ (constants[f"codes{i}"].astype(np.float64) / 150)
    given = onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / "saved/output_0.pb"))
    np.testing.assert_allclose(given, x, atol=1e-4 * abs(x).max())
