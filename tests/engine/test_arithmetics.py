"""Right kernels pass in the arithmetic that they use, and the report names it."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from support import check, make_model, save_model

F32 = np.float32


def stored(folder, nodes, inputs, y, *options, **model):
    """The verdict on an output that is stored with the model."""
    _, report = check(save_model(folder, nodes, inputs, {"y": y}, **model), "-c", "cpu", *options)
    return report["candidates"][1]


def kinds(candidate):
    return [(finding["kind"], finding.get("allow")) for finding in candidate["findings"]]


@pytest.mark.parametrize(("offset", "found"), [(0.5, []), (0.25, [("values", None)])])
def test_a_requantiser_may_round_twice(offset, found, tmp_path):
    """In fixed point, a product with the multiplier is rounded, and then its shift."""
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 256, shape, np.uint8) for shape in [(64, 4), (4, 64)])
    constants = {"b": b, "sa": F32(0.05), "sb": F32(0.04), "sy": F32(0.13), "zero": np.uint8(128)}
    node = helper.make_node("QLinearMatMul", ["a", "sa", "zero", "b", "sb", "zero", "sy", "zero"], ["y"])
    sums = (a.astype(int) - 128) @ (b.astype(int) - 128)
    fraction, shift = np.frexp(0.05 * 0.04 / 0.13)
    y = np.clip(np.floor(np.ldexp(np.floor(sums * fraction + 0.5), shift) + offset) + 128, 0, 255).astype(np.uint8)
    assert kinds(stored(tmp_path, [node], {"a": a}, y, constants=constants)) == found


def in_short_sums(a, b):
    """As float8 tensor cores add: 32 terms at a time, and 14 bits of the total."""
    total = np.zeros((len(a), b.shape[1]))
    for first in range(0, len(b), 32):
        fraction, exponent = np.frexp(total + a[:, first : first + 32].astype(float) @ b[first : first + 32])
        total = np.ldexp(np.trunc(np.ldexp(fraction, 14)), exponent - 14)
    return total.astype(F32)


def test_the_short_sums_of_float8_are_named_and_hide_no_gain(tmp_path):
    random = np.random.default_rng(0)
    a, b = (
        random.normal(0, 1, shape).astype(ml_dtypes.float8_e4m3fn).astype(F32) for shape in [(32, 1024), (1024, 32)]
    )
    case = tmp_path, [helper.make_node("MatMul", ["a", "b"], ["y"])], {"a": a, "b": b}
    y = in_short_sums(a, b)
    assert kinds(stored(*case, y)) == [("precision", "fp8-accumulate")]
    assert stored(*case, y, "--allow", "fp8-accumulate")["nodes"][0]["arithmetic"] == ["fp8-accumulate"]
    assert kinds(stored(*case, y * F32(1.02), "--allow", "fp8-accumulate")) == [("values", None)]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_rounded_factor_for_each_row_is_narrow_and_one_gain_for_all_rows_is_a_fault(dtype, tmp_path):
    x = np.random.default_rng(0).normal(0, [[1], [1.7], [2.9], [0.6], [4.3]], (5, 1000)).astype(dtype)
    nodes = [helper.make_node("RMSNormalization", ["x", "gain"], ["y"])]
    factors = 1 / np.sqrt(np.mean(x.astype(float) ** 2, -1, keepdims=True) + 1e-5)

    def found(factors):
        y = (x.astype(float) * factors).astype(dtype)
        candidate = stored(tmp_path, nodes, {"x": x}, y, constants={"gain": np.ones(1000, dtype)}, opset=23)
        return [finding["kind"] for finding in candidate["findings"]]

    assert found(factors) == []
    assert found(factors.astype(dtype).astype(float)) == ["precision"]
    assert found(factors * 1.012) == ["values"]


def stepwise(dtype, op, x, w, gain=1.0):
    """Each operation's result is stored in the half type, as in PyTorch's eager mode."""

    def store(value):
        return value.astype(dtype).astype(float)

    x, w = x.astype(float), w.astype(float)
    if op == "Softmax":
        terms = store(np.exp(store(x - x.max(-1, keepdims=True))))
        return (terms * store(gain / store(terms.sum(-1, keepdims=True)))).astype(dtype)
    if op == "LayerNormalization":
        x = store(x - store(x.mean(-1, keepdims=True)))
    factor = store(gain * store(store(store(x * x).mean(-1, keepdims=True)) + 1e-5) ** -0.5)
    return (store(x * factor) * w).astype(dtype)


@pytest.mark.parametrize("op", ["RMSNormalization", "LayerNormalization", "Softmax"])
@pytest.mark.parametrize("shape", [(3, 40), (16, 256), (256, 768)])
@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "f16"), (ml_dtypes.bfloat16, "bf16")])
def test_a_kernel_that_stores_every_step_is_narrow_and_hides_no_gain(op, shape, dtype, name, tmp_path):
    """Near a variance of 1, rounding a rounded value again is biased, and so is multiplying by the factor."""
    for seed in range(3):
        random = np.random.default_rng(seed)
        x, w = random.normal(0, 1, shape).astype(dtype), random.normal(1, 0.2, shape[1]).astype(dtype)
        constants = {} if op == "Softmax" else {"w": w}
        case = tmp_path, [helper.make_node(op, ["x", *constants], ["y"])], {"x": x}
        for gain, found in ((1, []), (1 - 8 * float(ml_dtypes.finfo(dtype).eps), [("values", None)])):
            y = stepwise(dtype, op, x, w, gain)
            assert kinds(stored(*case, y, "--allow", name, constants=constants, opset=23)) == found


def test_a_sum_that_stalls_makes_a_softmax_larger_and_never_smaller(tmp_path):
    x = np.random.default_rng(0).normal(0, 1, (2, 32768)).astype(F32)
    case = tmp_path, [helper.make_node("Softmax", ["x"], ["y"])], {"x": x}
    terms = np.exp(x - x.max(-1, keepdims=True))
    stalled = np.cumsum(terms.astype(np.float16), -1)[:, -1:].astype(F32)
    assert kinds(stored(*case, terms / stalled)) == [("precision", "f16-accumulate")]
    for gain in (0, 0.5):
        assert kinds(stored(*case, gain * terms / terms.sum(-1, keepdims=True))) == [("values", None)]


@pytest.mark.parametrize(
    ("padding", "count", "epsilon"), [(8, 96, 1e-5), (32, 96, 1e-5), (0, 95, 1e-5), (0, 96, 0.05)], ids=str
)
def test_a_wrong_variance_is_no_narrow_factor(padding, count, epsilon, tmp_path):
    random = np.random.default_rng(0)
    x, w, b = (
        random.normal(mean, 1, shape).astype(ml_dtypes.bfloat16) for mean, shape in [(1, (64, 96)), (0, 96), (0, 96)]
    )
    centred = np.pad(x.astype(float), ((0, 0), (0, padding))) - x.astype(float).mean(-1, keepdims=True)
    y = centred[:, :96] / np.sqrt(np.square(centred).sum(-1, keepdims=True) / count + epsilon) * w + b
    case = tmp_path, [helper.make_node("LayerNormalization", ["x", "w", "b"], ["y"])], {"x": x}
    assert kinds(stored(*case, y.astype(x.dtype), "--allow", "bf16", constants={"w": w, "b": b})) == [("values", None)]


@pytest.mark.parametrize(("epsilon", "found"), [(2e-5, []), (0, [("precision", "flush")]), (6e-6, [("values", None)])])
def test_an_epsilon_is_flushed_only_if_it_is_zero(epsilon, found, tmp_path):
    x = np.random.default_rng(0).uniform(1e-4, 4e-4, (16, 64)).astype(np.float16)
    nodes = [helper.make_node("Add", ["x", "epsilon"], ["sum"]), helper.make_node("Sqrt", ["sum"], ["y"])]
    y = np.sqrt(x + np.float16(epsilon))
    assert kinds(stored(tmp_path, nodes, {"x": x}, y, constants={"epsilon": np.float16(2e-5)})) == found


def test_a_float32_node_of_a_float16_model_may_flush(tmp_path):
    x = np.random.default_rng(0).uniform(0, 2e-4, (16, 64)).astype(F32)
    nodes = [helper.make_node("Sqrt", ["x"], ["y"]), helper.make_node("Neg", ["half"], ["z"])]
    half = np.ones(4, np.float16)
    model = save_model(
        tmp_path, nodes, {"x": x}, {"y": np.sqrt(x * (x >= 2**-14)), "z": -half}, constants={"half": half}
    )
    assert kinds(check(model, "-c", "cpu").report["candidates"][1]) == [("precision", "flush")]


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_normalisation_whose_folded_constants_are_halves_is_narrow_and_hides_no_gain(seed, tmp_path):
    random = np.random.default_rng(seed)
    x = random.normal(0, 1, (1, 64, 28, 28)).astype(np.float16)
    gain, variance = random.uniform(0.2, 2, (2, 64)).astype(np.float16)
    bias, mean = random.normal(0, 0.06, (2, 64)).astype(np.float16)
    constants = {"gain": gain, "bias": bias, "mean": mean, "variance": variance}
    nodes = [helper.make_node("BatchNormalization", ["x", *constants], ["y"])]

    def found(dtype, error=1.0):
        g, b, m, v = (each.astype(dtype)[:, None, None] for each in constants.values())
        factor = g / np.sqrt(v + dtype(1e-5))
        y = (x.astype(float) * factor + (b - m * factor)) * error
        return kinds(stored(tmp_path, nodes, {"x": x}, y.astype(np.float16), constants=constants))

    assert found(np.float64) == []
    assert found(np.float16) == [("precision", "f16")]
    assert found(np.float64, 1.001) == [("values", None)]


def test_a_half_accumulator_may_lose_the_small_terms_of_one_column(tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(0.5, 1.5, (2048, 256)).astype(np.float16)
    w = random.normal(0, 1, (256, 64)).astype(np.float16)
    w[:, 7] = np.where(np.arange(256) % 16 == 0, 0.01, 0.5)
    y = np.zeros((2048, 64), np.float16)
    for k in range(256):
        y += x[:, k, None] * w[k]
    case = tmp_path, [helper.make_node("MatMul", ["x", "w"], ["y"])], {"x": x}
    assert kinds(stored(*case, y, constants={"w": w})) == [("precision", "f16-accumulate")]
    exact = x.astype(float) @ w
    exact[:, 7] *= 0.999
    assert kinds(stored(*case, exact.astype(np.float16), constants={"w": w})) == [("values", None)]


def test_an_allowance_that_a_node_does_not_use_is_not_reported(tmp_path):
    model = (
        "two (float[32, 64] x, float[64, 32] w) => (float[32, 32] y) { [product] p = MatMul(x, w)  [exp] y = Exp(p) }"
    )
    _, report = check(save_model(tmp_path, model), "-c", "cuda-host:math=tf32", "-c", "cuda-host", "--allow", "bf16")
    fitted = [[node.get("arithmetic", []) for node in candidate["nodes"]] for candidate in report["candidates"]]
    assert fitted == [[["tf32"], []], [[], []]]


def test_permitted_arithmetic_that_leaves_nothing_of_the_outputs_is_a_finding(tmp_path):
    """The product's terms cancel, so that TF32's roundings are all that is left."""
    random = np.random.default_rng(0)
    half, w = random.normal(0, 1, (2, 32, 32))
    x = np.concatenate([half, -half + random.normal(0, 2e-4, half.shape)], 1).astype(F32)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    path = save_model(
        tmp_path, make_model(nodes, {"x": x}, constants={"w": np.concatenate([w, w]).astype(F32)}), {"x": x}
    )
    status, report = check(path, "-c", "cuda-host:math=tf32")
    assert (status, [finding["kind"] for finding in report["candidates"][0]["findings"]]) == (1, ["precision"])
    assert check(path, "-c", "cuda-host:math=tf32", "--min-sqnr=-10").status == 0


def test_the_drift_that_a_models_own_quantisers_make_is_not_blamed_on_tf32(tmp_path):
    """The output is what the quantiser loses, which a tipped step changes wholly."""
    model = """loss (float[64, 64] x, float[64, 64] w) => (float[64, 64] y) <float scale = {0.01}, int16 zero = {0}> {
        p = MatMul(x, w)  q = QuantizeLinear(p, scale, zero)  d = DequantizeLinear(q, scale, zero)  y = Sub(d, p) }"""
    path = save_model(tmp_path, '<ir_version: 10, opset_import: ["" : 21]>' + model)
    status, report = check(path, "-c", "cuda-host:math=tf32", "--allow-unchecked")
    (candidate,) = report["candidates"]
    assert (status, candidate["findings"]) == (0, [])
    assert candidate["outputs"][0]["sqnr"] < 10


def test_a_pool_that_drops_a_nan_is_no_fault_inside_a_stretch(tmp_path):
    nodes = [
        helper.make_node("MaxPool", ["x"], ["p"], kernel_shape=[2], strides=[2]),
        helper.make_node("Neg", ["p"], ["y"]),
    ]
    x = np.random.default_rng(0).normal(0, 1, (1, 1, 64)).astype(F32)
    x[0, 0, 5] = np.nan
    y = -np.nanmax(x.reshape(1, 1, 32, 2), -1)
    assert kinds(stored(tmp_path, nodes, {"x": x}, y)) == []
    assert kinds(stored(tmp_path, nodes, {"x": x}, y * F32(1.01))) == [("values", None)]
