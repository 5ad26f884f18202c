"""A pass states what would have shown, and that is true in every family of operators, type and allowance."""

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

from support import check, make_model, save_model

F32, BF16 = np.float32, ml_dtypes.bfloat16
TYPES = [np.float64, F32, np.float16, BF16]
ALLOWANCES = "tf32 f16 bf16 f16-accumulate fp8-accumulate truncating flush gelu-tanh fast-math int8-activations".split()


def families(dtype, seed):
    """One node of each, side by side, on sizes and values that the seed picks."""
    random = np.random.default_rng(seed)
    rows, depth, columns, channels, side = (
        int(random.integers(*ends)) for ends in [(2, 40), (8, 300), (4, 64), (2, 9), (6, 15)]
    )
    deviation = 2 ** random.uniform(-2, 1)

    def normal(*shape, scale=deviation):
        return random.normal(0, scale, shape).astype(dtype)

    inputs = {"x": normal(rows, depth), "other": normal(rows, depth), "image": normal(2, channels, side, side)}
    inputs["positive"] = random.uniform(0.1, 4, (rows, depth)).astype(dtype)
    constants = {
        "matrix": normal(depth, columns, scale=depth**-0.5),
        "bias": normal(columns),
        "filters": normal(channels, channels, 3, 3, scale=0.2),
        "gain": normal(depth, scale=1),
        "shift": normal(channels),
        "spread": random.uniform(0.5, 2, channels).astype(dtype),
        "axes": np.array([1]),
        "axis": np.array(1),
        "doubled": np.array([1, 1, 2, 2], F32),
    }
    nodes = [
        ("Add", "x other", {}),
        ("Mul", "x other", {}),
        ("Div", "x positive", {}),
        ("Pow", "positive x", {}),
        *((op, "x", {}) for op in ["Relu", "Exp", "Tanh", "Sigmoid", "Erf", "Gelu", "Softplus", "Sin", "Transpose"]),
        *((op, "positive", {}) for op in ["Sqrt", "Log"]),
        ("MatMul", "x matrix", {}),
        ("Gemm", "x matrix bias", {}),
        ("Conv", "image filters shift", {"pads": [1] * 4}),
        ("ConvTranspose", "image filters shift", {"strides": [2, 2]}),
        *((op, "x axes", {}) for op in ["ReduceSum", "ReduceMean", "ReduceL2", "ReduceMax"]),
        ("CumSum", "x axis", {}),
        *((op, "x", {}) for op in ["Softmax", "LogSoftmax"]),
        ("LayerNormalization", "x gain gain", {}),
        ("BatchNormalization", "image spread shift shift spread", {}),
        ("InstanceNormalization", "image spread shift", {}),
        *((op, "image", {"kernel_shape": [3, 3]}) for op in ["AveragePool", "MaxPool"]),
        ("GlobalAveragePool", "image", {}),
        ("Resize", "image  doubled", {"mode": "linear"}),
    ]
    nodes = [helper.make_node(op, reads.split(" "), [op], op, **attributes) for op, reads, attributes in nodes]
    return nodes, inputs, constants


CASES = [
    (dtype, "cpu" if dtype is np.float64 else "cuda-host", allow) for dtype in TYPES for allow in [None, *ALLOWANCES]
]
CASES += [(F32, "cuda-host:math=tf32", None), (F32, "ort", None), (np.float16, "ort", None)]


@pytest.mark.parametrize(("dtype", "executor", "allow"), CASES, ids=lambda value: getattr(value, "__name__", value))
def test_three_times_the_stated_resolution_is_found(dtype, executor, allow, tmp_path):
    nodes, inputs, constants = families(dtype, seed=CASES.index((dtype, executor, allow)))
    model = make_model(nodes, inputs, [node.name for node in nodes], constants=constants, opset=22)
    path = save_model(tmp_path, model, inputs)
    options = ["-c", executor, "--quick", *(["--allow", allow] if allow else [])]
    (right,) = check(path, *options).report["candidates"]
    assert right["findings"] == []
    stated = {node["name"]: node["resolution"] for node in right["nodes"] if node["verdict"] == "match"}
    assert len(stated) >= len(nodes) - 2
    # An exact node states 0, and a gain must still change a value.
    stated = {name: size or float(ml_dtypes.finfo(dtype).eps) for name, size in stated.items()}
    for sign in (1, -1):
        faults = [f"--inject={name}:scale={1 + sign * 3 * size!r}" for name, size in stated.items()]
        (wrong,) = check(path, *options, *faults).report["candidates"]
        assert {node["name"]: stated[node["name"]] for node in wrong["nodes"] if node["verdict"] == "match"} == {}


@pytest.mark.parametrize("stores", [False, True])
@pytest.mark.parametrize(("gain", "status"), [(1, 0), (1.0005, 1)])
def test_roundings_that_a_kernel_does_not_make_hide_no_gain(stores, gain, status, tmp_path):
    random = np.random.default_rng(0)
    x, w = random.normal(0, 1, (16, 1000)).astype(BF16), random.normal(1, 0.2, 1000).astype(BF16)
    normalised = gain * x.astype(float) / np.sqrt(np.mean(x.astype(float) ** 2, -1, keepdims=True) + 1e-5)
    y = rounded((rounded(normalised, 8, np.rint) if stores else normalised) * w.astype(float), 8, np.rint)
    nodes = [helper.make_node("RMSNormalization", ["x", "w"], ["y"])]
    assert judged(tmp_path, nodes, x, w, y.astype(BF16))[0] == status


def rounded(x, bits, how):
    fraction, exponent = np.frexp(x.astype(float))
    return np.ldexp(how(np.ldexp(fraction, bits)), exponent - bits)


def away(x):
    return np.trunc(x + np.copysign(0.5, x))


def product(op, rows, dtype=F32):
    """A node, its operands, and its exact result as a function of them."""
    random = np.random.default_rng(1)
    if op == "MatMul":
        shapes, compute = [(rows, 256), (256, 64)], np.matmul
    else:
        shapes = [(1, 16, 14, 14), (24, 16, 3, 3)]

        def compute(x, w):
            return np.einsum("nchwij,mcij->nmhw", sliding_window_view(x, (3, 3), (2, 3)), w)

    x, w = (random.normal(0, 1, shape).astype(dtype) for shape in shapes)
    return [helper.make_node(op, ["x", "w"], ["y"])], x, w, compute


def judged(folder, nodes, x, w, y, *options):
    path = save_model(folder, nodes, {"x": x}, {"y": y}, constants={"w": w}, opset=23)
    status, report = check(path, "-c", "cpu", *options)
    return status, report["candidates"][1]


@pytest.mark.parametrize("op", ["MatMul", "Conv"])
@pytest.mark.parametrize(
    ("allow", "bits", "how"), [("tf32", 11, np.rint), ("tf32", 11, away), ("tf32", 11, np.trunc), ("bf16", 8, np.rint)]
)
def test_rounded_operands_cost_almost_no_resolution(op, allow, bits, how, tmp_path):
    nodes, x, w, compute = product(op, 48)
    y = compute(rounded(x, bits, how), rounded(w, bits, how))
    status, candidate = judged(tmp_path, nodes, x, w, y.astype(F32))
    assert (status, [(f["kind"], f["allow"]) for f in candidate["findings"]]) == (1, [("precision", allow)])
    status, candidate = judged(tmp_path, nodes, x, w, y.astype(F32), "--allow", allow)
    assert (status, candidate["nodes"][0]["arithmetic"]) == (0, [allow])
    status, candidate = judged(tmp_path, nodes, x, w, (y * 1.0001).astype(F32), "--allow", allow)
    assert (status, [f["kind"] for f in candidate["findings"]]) == (1, ["values"])


@pytest.mark.parametrize(("gain", "status"), [(1, 0), (1.0001, 1)])
def test_a_sum_that_is_rounded_before_its_bias_leaves_no_room_for_other_roundings(gain, status, tmp_path):
    _, x, w, compute = product("Conv", 0)
    bias = np.linspace(-9, 9, len(w), dtype=F32)
    y = rounded(compute(rounded(x, 11, np.rint), rounded(w, 11, np.rint)), 11, np.rint) + bias[:, None, None]
    nodes = [helper.make_node("Conv", ["x", "w", "b"], ["y"])]
    path = save_model(tmp_path, nodes, {"x": x}, {"y": (y * gain).astype(F32)}, constants={"w": w, "b": bias})
    assert check(path, "-c", "cpu", "--allow", "f16").status == status


@pytest.mark.parametrize(("gain", "status"), [(1, 0), (1.0002, 1)])
def test_many_bfloat16_results_show_a_gain_far_below_one_rounding(gain, status, tmp_path):
    nodes, x, w, compute = product("MatMul", 1000, BF16)
    y = rounded(compute(x.astype(float), w.astype(float)) * gain, 8, np.rint).astype(BF16)
    assert y.size == 64_000
    assert judged(tmp_path, nodes, x, w, y)[0] == status
