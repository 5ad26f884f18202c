"""Legal algorithms pass with a note, approximations are named, and faults that hide within a bound are found."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from support import KNOWN_FAULTS, check, save_model

F32, F16 = np.float32, np.float16


class Chain:
    """A model in which each node reads the one before it. Nodes are named after their operator and place."""

    def __init__(self, *shape, dtype=F32, deviation=1.0):
        self.random, self.dtype = np.random.default_rng(0), dtype
        self.x, self.last, self.nodes, self.constants = self.normal(deviation, *shape), "x", [], {}

    def normal(self, deviation, *shape):
        return self.random.normal(0, deviation, shape).astype(self.dtype)

    def constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value, None if isinstance(value, np.generic | np.ndarray) else self.dtype)
        return name

    def then(self, op, *others):
        name = f"{op}{len(self.nodes)}"
        inputs = [other if isinstance(other, str) else self.constant(other) for other in others]
        self.nodes.append(helper.make_node(op, [self.last, *inputs], [name], name))
        self.last = name
        return self

    def dense(self, before, after):
        return self.then("MatMul", self.normal(before**-0.5, before, after)).then("Add", self.normal(0.3, after))

    def requantised(self, scale):
        grid = (scale, np.uint8(121))
        return self.then("QuantizeLinear", *grid).then("DequantizeLinear", *grid)

    def save(self, folder, **outputs):
        return save_model(folder, self.nodes, {"x": self.x}, outputs, constants=self.constants)


def convolution(dtype=F32):
    chain = Chain(1, 16, 26, 26, dtype=dtype)
    return chain.then("Conv", chain.normal(1 / 12, 8, 16, 3, 3), chain.normal(1, 8)).then("Relu")


def dense(dtype=F32, depth=64, deviation=1.0):
    return Chain(48, depth, dtype=dtype, deviation=deviation).dense(depth, 32)


def masked(mask):
    return dense().then("Relu").dense(32, 32).then("Add", np.where(np.arange(32) < 12, 0, mask).astype(F32))


def gelu(chain=None):
    chain = chain or dense()
    x = chain.last
    return chain.then("Div", 2**0.5).then("Erf").then("Add", 1.0).then("Mul", x).then("Mul", 0.5).dense(32, 32)


def gelu_before_softmax():
    """Among so many results, the changes that tanh makes cancel in some that are far more sensitive than the rest."""
    return gelu(Chain(512, 64, deviation=3).dense(64, 32)).then("Mul", 2.0).then("Softmax")


def quantised(layers=1, rows=48):
    chain = Chain(rows, 32).requantised(0.031)
    for _ in range(layers):
        weights = np.linalg.qr(chain.normal(1, 32, 32))[0]
        codes = [chain.constant(v) for v in (np.rint(weights / 0.0057 + 128).astype(np.uint8), 0.0057, np.uint8(128))]
        chain.nodes.append(helper.make_node("DequantizeLinear", codes, [f"w{codes[0]}"], f"w{codes[0]}"))
        chain.then("MatMul", f"w{codes[0]}").requantised(0.033)
    return chain


def from_codes():
    """With no quantiser before the product, none of whose ties could explain a tipped result."""
    chain = quantised(rows=400)
    chain.x = chain.random.integers(80, 160, chain.x.shape, np.uint8)
    del chain.nodes[0]
    chain.nodes[0].input[0] = "x"
    return chain


def weights_only():
    chain = quantised()
    chain.nodes[3].input[0], chain.nodes[3].name = "x", "MatMul0"
    chain.nodes, chain.last = chain.nodes[2:4], chain.nodes[3].output[0]
    return chain


def near_ties():
    """Small values, a few roundings of the whole range from their ties."""
    chain = Chain(4096)
    chain.x = ((chain.random.integers(-3, 3, 4096) + 0.5 + chain.normal(2e-5, 4096)) * F32(0.0417)).astype(F32)
    return chain.requantised(0.0417).then("Relu")


def residual():
    chain = Chain(1, 16, 26, 26).requantised(0.031)
    chain.then("Conv", chain.normal(1 / 12, 8, 16, 3, 3)).requantised(0.021)
    return chain.then("Add", chain.normal(1, 1, 8, 24, 24)).requantised(0.043)


def run(chain, folder, styles, *options):
    command = shlex.join([sys.executable, str(Path(__file__).with_name("kernel_styles.py")), *styles.split()])
    status, report = check(chain.save(folder), "-c", f"process:cmd={command}", *options)
    candidate = report["candidates"][0]
    assert status == int(bool(candidate["findings"]))
    return candidate


LEGAL = {
    "winograd": (convolution, "Winograd"),
    "winograd=6": (convolution, "Winograd"),
    "winograd=2 half-tiles": (lambda: convolution(F16), "Winograd"),
    "winograd half-tiles": (lambda: convolution(F16), "Winograd"),
    "late-bias": (lambda: convolution(F16), "adding the bias after rounding"),
    "clamped-exp": (lambda: masked(-1e4).then("Softmax"), "clamped near 1e-38"),
    "log-sum-exp": (lambda: dense().then("Add", 90.0).then("Softmax"), "before it subtracts the maximum"),
    "powered-erf": (gelu, "approximation of erf"),
    "distributed": (quantised, "x * scale - zero * scale"),
    "fixed-point": (from_codes, "in integer arithmetic"),
    "range-ends": (near_ties, "from a minimum and maximum"),
    "unrounded": (residual, "without being quantised first"),
}


@pytest.mark.parametrize("style", LEGAL)
def test_a_legal_algorithm_passes_with_one_note_unless_the_executor_is_strict(style, tmp_path):
    model, words = LEGAL[style]
    candidate = run(model(), tmp_path, style)
    assert candidate["findings"] == []
    assert sum(words in note for note in candidate["notes"]) == 1
    assert run(model(), tmp_path, f"{style} strict")["findings"] != []


@pytest.mark.parametrize("style", ["floored-addend", "unclamped"])
def test_a_wrong_addend_is_not_taken_for_an_unrounded_one(style, tmp_path):
    (finding,) = run(residual(), tmp_path, style)["findings"]
    assert {"Conv", "Add"} <= set(finding["ops"])


def test_no_cut_turns_an_integer_product_into_one_with_only_its_weights_quantised(tmp_path):
    assert run(quantised(layers=12).then("Relu"), tmp_path, "weights-only=32")["findings"] == []


def drowned(scale, bias):
    """Most filters have a sum that is small beside their bias, as where training has switched them off."""
    chain = convolution()
    chain.constants["c0"][2:] *= scale
    chain.constants["c1"][2:] = bias
    return chain


@pytest.mark.parametrize("style", ["winograd", "winograd=6"])
@pytest.mark.parametrize(("scale", "bias"), [(1e-3, 0.8), (1e-5, 0.8), (1, 1e6)])
def test_the_rounding_of_a_bias_does_not_count_against_winograd(style, scale, bias, tmp_path):
    candidate = run(drowned(scale, bias), tmp_path, style)
    assert candidate["findings"] == []
    assert sum("Winograd" in note for note in candidate["notes"]) == 1


@pytest.mark.parametrize("style", ["winograd", "winograd=6", "winograd=6 halves"])
@pytest.mark.parametrize(("side", "background"), [(10, 0.125), (2, 0.01), (2, 1e-6), (2, 0)])
def test_a_bright_spot_is_no_outlier_among_the_errors_of_winograd(style, side, background, tmp_path):
    chain = Chain(1, 16, 194, 194, deviation=background)
    chain.x[..., 38 : 38 + side, 38 : 38 + side] = chain.normal(1, 16, side, side)
    candidate = run(chain.then("Conv", chain.normal(1 / 12, 16, 16, 3, 3)), tmp_path, style)
    assert candidate["findings"] == []
    assert sum("Winograd" in note for note in candidate["notes"]) == 1


@pytest.mark.parametrize(
    "styles", ["gain=1.00002", "winograd gain=1.00002", "winograd=6 halves gain=1.00002", "winograd=6 gain=1.0001"]
)
def test_a_gain_is_not_taken_for_winograd(styles, tmp_path):
    assert [finding["nodes"] for finding in run(convolution(), tmp_path, styles)["findings"]] == [["Conv0"]]


@pytest.mark.parametrize(
    ("styles", "model", "allow"),
    [
        ("bf16", lambda: masked(-1e4).then("Softmax"), "bf16"),
        ("f16", lambda: masked(np.finfo(F32).min).then("Softmax"), "f16"),
        ("half-softmax", lambda: dense(F16, deviation=3).then("Softmax"), "f16"),
        ("accumulator", lambda: dense(F16, 1024), "f16-accumulate"),
        ("flush", lambda: dense(F16, deviation=1e-3).then("Mul", 1e-3), "flush"),
        ("tanh-gelu", gelu, "gelu-tanh"),
        ("tanh-gelu rational-tanh", gelu_before_softmax, "gelu-tanh"),
        ("fast-exp", lambda: dense().then("Exp"), "fast-math"),
        ("weights-only=16", weights_only, "int8-activations"),
        ("weights-only=32", weights_only, "int8-activations"),
    ],
)
def test_an_approximation_is_named_wherever_it_shows_and_that_name_accepts_it(styles, model, allow, tmp_path):
    found = run(model(), tmp_path, styles)["findings"]
    assert {(finding["kind"], finding.get("allow")) for finding in found} == {("precision", allow)}
    assert run(model(), tmp_path, styles, "--allow", allow)["findings"] == []


@pytest.mark.parametrize(
    ("styles", "model", "allow"),
    [
        ("bf16 gain=1.01", dense, "bf16"),
        ("weights-only=32 gain=1.02", weights_only, "int8-activations"),
        ("accumulator gain=1.02", lambda: dense(F16, 1024), "f16-accumulate"),
        ("truncate", lambda: dense(F16), "f16"),
        ("tanh-gelu gain=1.0001", gelu, "gelu-tanh"),
    ],
)
def test_an_allowance_accepts_no_bias(styles, model, allow, tmp_path):
    assert ["MatMul0"] in [f["nodes"] for f in run(model(), tmp_path, styles, "--allow", allow)["findings"]]


@pytest.mark.parametrize("shift", [0.003, 0.01, 0.03])
def test_one_wrong_channel_is_not_taken_for_winograd_in_half_precision(shift, tmp_path):
    found = run(convolution(F16), tmp_path, f"last-channel={shift}")["findings"]
    assert [(finding["kind"], finding["nodes"]) for finding in found] == [("values", ["Conv0"])]


def test_a_store_that_truncates_is_found_although_each_element_is_within_an_ulp(tmp_path):
    found = run(dense(F16), tmp_path, "truncate")["findings"]
    assert [finding["nodes"] for finding in found] == [["MatMul0"], ["Add1"]]
    assert all(finding["kind"] == "values" and "biased toward zero" in finding["hint"] for finding in found)


@pytest.mark.parametrize("clamp", [("Relu",), ("Clip", 0.0, 6e4)])
def test_a_rounding_that_lifts_an_element_over_a_kink_is_no_fault(clamp, tmp_path):
    """One row is large, and ends below the kink by more than a shadow's error and less than the budget."""
    chain = Chain(48, 64)
    chain.x, weights = abs(chain.x), abs(chain.normal(1, 64, 32))
    chain.x[0] *= 1e4
    shift = np.zeros((48, 32), F32)
    shift[0] = chain.x[0].astype(float) @ weights * -(1 + 5e-7)
    chain.then("MatMul", weights).then("Add", shift).then(*clamp)
    assert run(chain, tmp_path, "gain=1.0000008")["findings"] == []


def test_a_mask_hides_no_fault_in_the_other_elements(tmp_path):
    [finding] = run(masked(-1e9), tmp_path, "drops-relu")["findings"]
    assert finding["nodes"] == ["Add1", "Relu2"]


def test_a_requantiser_that_rounds_down_is_not_taken_for_fixed_point(tmp_path):
    [finding] = run(quantised(), tmp_path, "floor")["findings"]
    assert {"MatMul3", "QuantizeLinear4"} <= set(finding["nodes"])


@pytest.mark.parametrize(("gain", "status"), [(1, 0), (0.5, 1), (0, 1)])
def test_the_outputs_of_many_quantisers_are_held_to_the_size_of_their_noise(gain, status, tmp_path):
    chain = quantised(layers=12)
    values = chain.constants | {"x": chain.x}
    for node in chain.nodes:
        a, b, *zero = (values[name] for name in node.input)
        if node.op_type == "QuantizeLinear":
            values[node.name] = np.clip(np.rint(a / b) + zero[0], 0, 255)
        else:
            values[node.name] = (a.astype(F32) - zero[0]) * b if zero else a @ b
    folder = chain.save(tmp_path, **{chain.last: values[chain.last] * F32(gain)})
    stored = check(folder, "-c", "cpu").report["candidates"][-1]
    assert (len(stored["findings"]), stored["counts"]["unchecked"]) == (status, 0)


def test_an_error_that_a_config_accepts_is_not_blamed_on_later_nodes(tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("[op.Erf]\natol = 1e-3\n")
    assert run(gelu(), tmp_path, "tanh-gelu", "--config", config)["findings"] == []
    config.write_text("[op.MaxPool]\natol = 10\n")
    assert check(KNOWN_FAULTS / "pad-into-maxpool", "--config", config).status == 0


@pytest.mark.parametrize(("style", "gain", "status"), [("%f", 1, 0), ("%g", 1, 0), ("%.3e", 1, 0), ("%f", 1.001, 1)])
def test_a_dump_that_was_printed_is_forgiven_its_rounded_inputs(style, gain, status, tmp_path):
    chain = Chain(16, 16, deviation=0.01).then("Exp").then("Add", -1.0).then("Mul", 300.0)
    exact = {"Exp0": np.exp(chain.x), "Add1": np.exp(chain.x) - 1, "Mul2": (np.exp(chain.x) - 1) * 300 * gain}
    np.savez(tmp_path / "dump.npz", x=chain.x, **{k: np.char.mod(style, v).astype(F32) for k, v in exact.items()})
    assert check(chain.save(tmp_path) / "model.onnx", "-c", f"dump:dir={tmp_path / 'dump.npz'}").status == status


def test_a_node_reports_the_smallest_error_that_would_have_shown(tmp_path):
    folder = dense().then("Relu").save(tmp_path)
    product, _, exact = (node["resolution"] for node in check(folder).report["candidates"][0]["nodes"])
    assert exact == 0 < product < 1e-4
    assert check(folder, "--inject", f"MatMul0:scale={1 + product:.9f}").status == 1


def test_an_overflow_counts_only_the_elements_that_overflow(tmp_path):
    x = np.linspace(1, 2, 64, dtype=F32)
    x[:12] = 1e30
    folder = save_model(tmp_path, [helper.make_node("Neg", ["x"], ["y"], "negate")], {"x": x})
    [finding] = check(folder, "--inject", "negate:scale=1e10").report["candidates"][0]["findings"]
    assert (finding["kind"], finding["wrong"], finding.get("max_abs")) == ("nonfinite", 12, None)
    assert "52 finite elements are wrong too" in finding["hint"]


HALVES = {
    "two readers": """g (float16[64,3] x) => (bool[64] y) <int64[1] axes = {1}> {
        m = ReduceMean <keepdims = 0> (x, axes)
        c = Concat <axis = 0> (m)
        y = Less(c, m) }""",
    "folded constants": """g (float16[4] x) => (float16[4] y) <float a = {5.383}, float b = {6.418}> {
        h = Cast <to = 10> (a)
        k = Cast <to = 10> (b)
        s = Add(h, k)
        c = Cos(s)
        y = Max(x, c) }""",
}


def test_what_follows_a_cast_of_nan_is_not_held_to_the_references_choice(tmp_path):
    model = "g (float[2] x) => (float[2] y) { whole = Cast <to = 7> (x) y = Cast <to = 1> (whole) }"
    assert check(save_model(tmp_path, model, {"x": F32([np.nan, 3])})).status == 0


@pytest.mark.parametrize("name", HALVES)
def test_a_half_that_is_rounded_for_only_some_of_its_readers_is_no_fault(name, tmp_path):
    assert check(save_model(tmp_path, HALVES[name])).status == 0


def test_roi_align_keeps_the_digits_of_float64_coordinates(tmp_path):
    # The one sample lies at 0.1 + 1 / 2, between the values 0 and 1.
    model = """g (double[1,1,1,2] x, double[1,4] region) => (double[1,1,1,1] y) <int64[1] item = {0}> {
        y = RoiAlign <coordinate_transformation_mode = "output_half_pixel"> (x, region, item) }"""
    inputs = {"x": np.float64([[[[0, 1]]]]), "region": np.float64([[0.1, 0, 0.2, 0]])}
    assert check(save_model(tmp_path, model, inputs, {"y": np.float64([[[[0.6]]]])}), "-c", "cpu").status == 0
