"""A lossy copy is held to what its own types and scales explain. ONNX Runtime's tools make the copies."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from support import check, make_model, save_model

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 8, 12, 12), np.float32)
UNFUSED = ("-c", "ort:opt=none")


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], name=output, **attributes)


def network():
    nodes, constants, x = [], {}, "x"
    random = np.random.default_rng(1)
    for i in range(3):
        constants[f"w{i}"] = random.normal(0, 0.17, (8, 8, 3, 3)).astype(np.float32)
        constants[f"b{i}"] = random.normal(0, 0.3, 8).astype(np.float32)
        nodes += [node("Conv", [x, f"w{i}", f"b{i}"], f"conv{i}", pads=[1] * 4), node("Relu", [f"conv{i}"], f"relu{i}")]
        x = f"relu{i}"
    return make_model(nodes, {"x": X}, constants=constants)


class Calibration:
    def __init__(self, x):
        self.samples = iter([{"x": x}])

    def get_next(self):
        return next(self.samples, None)


@pytest.fixture
def quantised(tmp_path):
    def make(model=None, calibration=X, **options):
        quantization.quantize_static(model or network(), tmp_path / "int8.onnx", Calibration(calibration), **options)
        return onnx.load(tmp_path / "int8.onnx")

    return make


@pytest.fixture
def compare(tmp_path):
    def result(copy, *options, original=None, x=X):
        onnx.save(original or network(), tmp_path / "original.onnx")
        onnx.save(copy, tmp_path / "copy.onnx")
        np.save(tmp_path / "x.npy", x)
        words = ["--candidate-model", tmp_path / "copy.onnx", "--inputs", tmp_path / "x.npy", *(options or UNFUSED)]
        status, report = check(tmp_path / "original.onnx", *words)
        assert status == int(bool(report["candidates"][0]["findings"]))
        return report["candidates"][0]

    return result


def edit(model, name, change):
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    values = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(values.copy())).astype(values.dtype), name))
    return model


def causes(result):
    return [(finding["nodes"][0], finding["diagnoses"][0]["code"]) for finding in result["findings"]]


def codes(result):
    return [remark["code"] for remark in result["remarks"]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True},
        {"extra_options": {"ActivationSymmetric": True}},
        {"weight_type": quantization.QuantType.QInt4, "per_channel": True},
        {"activation_type": quantization.QuantType.QInt16},
        {"calibrate_method": quantization.CalibrationMethod.Percentile},
        {"quant_format": quantization.QuantFormat.QOperator, "activation_type": quantization.QuantType.QUInt8},
    ],
    ids=str,
)
def test_a_healthy_copy_passes(quantised, compare, options):
    assert compare(quantised(**options), "-c", "cpu", x=X[::-1] + 0.2)["status"] == "pass"


@pytest.mark.parametrize("factor", [1.3, 0.97])
def test_a_wrong_scale_is_named_with_its_factor(quantised, compare, factor):
    result = compare(edit(quantised(per_channel=True), "w1_scale", lambda scale: scale * factor))
    assert causes(result) == [("conv1", "wrong-scale")]
    name, found = result["findings"][0]["diagnoses"][0]["parameters"]
    assert (name, float(found)) == ("w1", pytest.approx(factor, abs=0.002))


def test_one_wrong_channel_is_found(quantised, compare):
    copy = edit(quantised(per_channel=True), "w1_scale", lambda scale: scale * np.where(np.arange(8) == 3, 0.5, 1))
    assert causes(compare(copy)) == [("conv1", "changed-constant")]


def test_a_bias_of_zeros_and_a_missing_one_were_both_dropped(quantised, compare):
    copy = edit(quantised(), "b0_quantized", np.zeros_like)
    del next(one for one in copy.graph.node if one.name == "conv2").input[2]
    assert causes(compare(copy)) == [("conv0", "dropped-bias"), ("conv2", "dropped-bias")]


def test_a_bias_that_int32_cannot_hold_is_saturated(quantised, compare):
    original = edit(network(), "w1", lambda w: w * np.where(np.arange(8) == 2, 1e-9, 1)[:, None, None, None])
    edit(original, "b1", lambda b: np.where(np.arange(8) == 2, 2, b))
    source = onnx.ModelProto.FromString(original.SerializeToString())
    copy = quantised(source, per_channel=True, extra_options={"QDQDisableWeightAdjustForInt32Bias": True})
    assert causes(compare(copy, original=original)) == [("conv1", "saturated-bias")]


def test_a_relu_is_missed_where_the_range_does_not_replace_it(quantised, compare):
    without = network()
    without.graph.node[2].output[0] = "relu1"
    del without.graph.node[3]
    result = compare(quantised(without))
    assert causes(result) == [("conv1", "dropped-node")]
    assert result["findings"][0]["diagnoses"][0]["parameters"] == ["relu1", "Relu"]


def test_clipping_by_calibration_is_told_from_a_fault(quantised, compare):
    mild = compare(quantised(calibration=X * 0.55))
    assert (mild["status"], mild["losses"][0]["cause"]) == ("pass", "clipping")
    assert {"clipped-tensor", "loss-in-clipping"} <= set(codes(mild))
    severe = compare(quantised(calibration=X * 0.05))
    assert {(f["kind"], f["diagnoses"][0]["code"]) for f in severe["findings"]} == {("precision", "clipped")}
    both = compare(edit(quantised(calibration=X * 0.45), "w1_scale", lambda scale: scale * 1.2))
    assert causes(both) == [("conv1", "wrong-scale")]


def test_outputs_under_10_db_on_stored_inputs_are_a_finding_unless_that_line_is_moved(quantised, compare):
    copy = quantised(calibration=X * 0.45)
    (finding,) = compare(copy)["findings"]
    assert (finding["kind"], finding["diagnoses"][0]["code"]) == ("precision", "low-agreement")
    assert compare(copy, *UNFUSED, "--min-sqnr", "5")["status"] == "pass"


def test_a_scale_moved_between_layers_is_no_wrong_scale(quantised, compare):
    moved = edit(edit(edit(network(), "w0", lambda w: w * 3), "b0", lambda b: b * 3), "w1", lambda w: w / 3)
    assert compare(quantised(moved))["status"] == "pass"


def test_the_executor_is_blamed_where_the_copy_is_right(quantised, compare):
    result = compare(quantised(), *UNFUSED, "--inject", "conv1:scale=0.8")
    assert causes(result) == [("conv1", "copy-is-right")]


@pytest.mark.parametrize(("factor", "found"), [(1, []), (1.2, [("y", "scaled")])])
def test_weights_of_four_bits(compare, factor, found):
    x = RNG.standard_normal((16, 64), np.float32)
    weights = np.random.default_rng(2).standard_normal((64, 48), np.float32)
    blocks = weights.T.reshape(48, 2, 32)
    scales = np.abs(blocks).max(-1) / 7
    levels = (np.round(blocks / scales[..., None]) + 8).astype(np.uint8)
    packed = {"b": levels[..., ::2] | levels[..., 1::2] << 4, "s": scales.ravel() * np.float32(factor)}
    product = node("MatMulNBits", ["x", "b", "s"], "y", domain="com.microsoft", K=64, N=48, bits=4, block_size=32)
    original = make_model([node("MatMul", ["x", "w"], "y")], {"x": x}, constants={"w": weights})
    copy = make_model([product], {"x": x}, constants=packed)
    copy.graph.output[0].CopyFrom(original.graph.output[0])
    assert causes(compare(copy, original=original, x=x)) == found


def test_float16_has_no_fixed_threshold(compare):
    # An error of 0.3% is 50 dB.
    copy = edit(convert_float_to_float16(network(), keep_io_types=True), "w1", lambda w: w.astype(float) * 1.003)
    assert [finding["nodes"] for finding in compare(copy)["findings"]] == [["conv1"]]


def test_a_fault_that_only_a_fusion_of_the_copy_has_is_found(compare):
    copy = convert_float_to_float16(network(), keep_io_types=True)
    assert compare(copy, *UNFUSED)["findings"] == []
    (finding,) = compare(copy, *UNFUSED, "--inject", "relu1:fused=1.02")["findings"]
    assert "relu1" in finding["nodes"]


@pytest.mark.parametrize(("choice", "found"), [("ArgMax", 0), ("ArgMin", 1)])
def test_a_discrete_result_of_a_float16_copy_is_judged(compare, choice, found):
    def classifier(op):
        constants = {"w": np.random.default_rng(3).standard_normal((12, 10), np.float32)}
        nodes = [node("MatMul", ["x", "w"], "scores"), node(op, ["scores"], "label", axis=-1)]
        return make_model(nodes, {"x": X}, constants=constants)

    copy = convert_float_to_float16(classifier(choice), keep_io_types=True)
    assert len(compare(copy, original=classifier("ArgMax"))["findings"]) == found


def test_a_constant_that_the_converter_clamped(compare):
    gains = np.linspace(1, 12000, 12, dtype=np.float32)
    original = make_model([node("Mul", ["x", "gain"], "y")], {"x": X}, constants={"gain": gains})
    source = onnx.ModelProto.FromString(original.SerializeToString())
    copy = convert_float_to_float16(source, keep_io_types=True, max_finite_val=1e4)
    assert causes(compare(copy, original=original)) == [("y", "clamped-constant")]


def test_losses_rank_by_what_reaches_the_outputs(compare):
    def rounded(x, y, step):
        nodes = [
            node("QuantizeLinear", [x, step, "zero"], f"{y}q"),
            node("DequantizeLinear", [f"{y}q", step, "zero"], y),
        ]
        return nodes

    def model(faint, loud, between=()):
        nodes = [node("Neg", ["x"], "faint"), node("Sin", ["x"], "loud"), *between, node("Mul", [faint, "k"], "damped")]
        constants = {"k": np.float32(0.001), "coarse": np.float32(0.3), "fine": np.float32(0.02), "zero": np.int8(0)}
        return make_model([*nodes, node("Add", ["damped", loud], "y")], {"x": X}, constants=constants)

    copy = model("a", "b", rounded("faint", "a", "coarse") + rounded("loud", "b", "fine"))
    first, second = compare(copy, original=model("faint", "loud"))["losses"]
    assert (first["nodes"], first["cause"], first["sqnr"] > second["sqnr"]) == (["loud"], "ranges", True)
    # Uniform noise of step s has power s² / 12.
    signal = np.mean(np.sin(X) ** 2)
    assert first["effect"] == pytest.approx(10 * np.log10(signal * 12 / 0.02**2), abs=0.5)
    assert first["restored"] == second["effect"] == pytest.approx(10 * np.log10(signal * 12 / 0.0003**2), abs=0.5)


@pytest.mark.parametrize("zero_point", [-128, 120])
def test_small_values_far_from_the_zero_point_are_no_fault_of_the_copy(compare, zero_point):
    """Float32 has no digits left for a value of 1e-4 steps once a zero point of 128 is added to it."""
    x = np.abs(RNG.standard_normal((4, 4096), np.float32)) * np.float32(-1e-4 * np.sign(zero_point))
    x[:, 0] *= 1e6
    half = {"half": np.float32(0.5)}
    original = make_model([node("Mul", ["x", "half"], "y")], {"x": x}, constants=half)
    nodes = [
        node("Mul", ["x", "half"], "product"),
        node("QuantizeLinear", ["product", "scale", "zero"], "codes"),
        node("DequantizeLinear", ["codes", "scale", "zero"], "y"),
    ]
    copy = make_model(nodes, {"x": x}, constants={**half, "scale": np.float32(0.7), "zero": np.int8(zero_point)})
    assert compare(copy, original=original, x=x)["findings"] == []


def dequantised_product(x, w, scale, rounding=np.rint):
    original = make_model([node("MatMul", ["x", "w"], "y")], {"x": x}, constants={"w": w.astype(np.float32)})
    nodes = [node("DequantizeLinear", ["codes", "scale"], "rounded"), node("MatMul", ["x", "rounded"], "y")]
    constants = {"codes": rounding(w / scale).astype(np.int8), "scale": np.float32(scale)}
    return original, make_model(nodes, {"x": x}, constants=constants)


def with_faint_column():
    """Positive inputs, and a column of weights that all round down to zero, so that their errors add up."""
    random = np.random.default_rng(2)
    w = random.normal(0, 2, (512, 64))
    w[:, 7] = random.uniform(0, 0.04, 512)
    return np.abs(random.standard_normal((256, 512), np.float32)), w


@pytest.mark.parametrize(("rounding", "kinds"), [(np.rint, []), (np.floor, ["values"])])
def test_weights_at_their_nearest_steps_are_right_however_their_errors_add_up(compare, rounding, kinds):
    x, w = with_faint_column()
    original, copy = dequantised_product(x, w, 0.1, rounding)
    assert [finding["kind"] for finding in compare(copy, original=original, x=x)["findings"]] == kinds


def test_the_same_holds_where_later_nodes_scale_an_integer_product(compare, tmp_path):
    x, w = with_faint_column()
    w[0, 0] = 12.7
    original, _ = dequantised_product(x, w, 0.1)
    quantization.quantize_dynamic(original, tmp_path / "dynamic.onnx")
    assert compare(onnx.load(tmp_path / "dynamic.onnx"), "-c", "cpu", original=original, x=x)["findings"] == []


@pytest.mark.parametrize(("scale", "kinds"), [(0.05, []), (0.051, ["values"])])
def test_rows_of_a_quantised_table_repeat_their_errors(compare, scale, kinds):
    table = np.random.default_rng(3).standard_normal((2, 64), np.float32)
    x = np.arange(1000) % 2
    original = make_model([node("Gather", ["table", "x"], "y")], {"x": x}, constants={"table": table})
    nodes = [node("Gather", ["codes", "x"], "rows"), node("DequantizeLinear", ["rows", "scale"], "y")]
    constants = {"codes": np.rint(table / 0.05).astype(np.int8), "scale": np.float32(scale)}
    copy = make_model(nodes, {"x": x}, constants=constants)
    assert [finding["kind"] for finding in compare(copy, original=original, x=x)["findings"]] == kinds


@pytest.mark.parametrize(("rows", "status"), [((), 0), (("--dim", "n=1"), 1)])
def test_a_large_loss_is_a_finding_only_on_the_samples(tmp_path, rows, status):
    """The first row meets only weights that round to zero, as a transformer's first token may. One of nodediff's own
    variants has no other."""
    text = """g (float[n, 2] x) => (float[n, 2] y, int64[1] count) <float[2, 2] w = {{0.01, 0.01, 1, -1}},
        float scale = {{0.1}}, int8[2, 2] codes = {{0, 0, 10, -10}}, float[3, 2] rows = {{1, 0, 1, 1, 1, 1}},
        int64[1] zero = {{0}}> {{
        count = Shape<end = 1>(x)  mask = Slice(rows, zero, count)  a = Mul(x, mask)  {} }}"""
    original = save_model(tmp_path / "original", text.format("y = MatMul(a, w)"))
    copy = save_model(tmp_path / "copy", text.format("v = DequantizeLinear(codes, scale)  y = MatMul(a, v)"))
    assert check(original, "--candidate-model", copy, *UNFUSED, *rows).status == status


@pytest.mark.parametrize(("ulps", "kinds"), [(0, []), (3, ["values"])])
def test_a_channel_shares_the_rounding_of_its_float16_gain(compare, ulps, kinds):
    x = np.random.default_rng(4).standard_normal((2048, 8), np.float32)
    gains = np.float32(1 + (np.arange(8) + 0.49) / 1024)
    original = make_model([node("LayerNormalization", ["x", "gains"], "y")], {"x": x}, constants={"gains": gains})
    copy = convert_float_to_float16(onnx.load_from_string(original.SerializeToString()), keep_io_types=True)
    (stored,) = copy.graph.initializer
    stored.CopyFrom(numpy_helper.from_array(np.float16(gains) + np.float16(ulps / 1024), stored.name))
    assert [finding["kind"] for finding in compare(copy, original=original, x=x)["findings"]] == kinds


@pytest.mark.parametrize(("permutation", "kinds"), [([1, 0], []), ([0, 1], ["values"])])
def test_clipping_is_explained_although_the_codes_are_moved_before_they_are_read(compare, permutation, kinds):
    x = np.random.default_rng(5).standard_normal((64, 64), np.float32)
    original = make_model([node("Transpose", ["x"], "y", perm=[1, 0])], {"x": x})
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], "codes"),
        node("Transpose", ["codes"], "moved", perm=permutation),
        node("DequantizeLinear", ["moved", "scale", "zero"], "y"),
    ]
    copy = make_model(nodes, {"x": x}, constants={"scale": np.float32(3 / 127), "zero": np.int8(0)})
    assert [finding["kind"] for finding in compare(copy, original=original, x=x)["findings"]] == kinds
