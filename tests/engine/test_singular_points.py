"""At a pole or a test for equality, the least rounding gives another result. That excuses those elements alone."""

import numpy as np
import pytest
from onnx import helper

from support import check, save_model

EQUALITY_TESTS = {
    "cast": "c = Cast<to = 9>(s)",
    "equal": "c = Equal(s, zero)",
    "broadcast": "c = Equal(zeros, s)",
}


def sigmoid_then(test, tmp_path, x):
    model = f"""tested (float[64] x) => (float[{"2, " if test == "broadcast" else ""}64] y)
        <float zero = {{0}}, float[2, 1] zeros = {{0, 0}}> {{
        a = Abs(x)  n = Neg(a)  [sigmoid] s = Sigmoid(n)  {EQUALITY_TESTS[test]}  y = Cast<to = 1>(c) }}"""
    np.savez(tmp_path / "x.npz", x=np.array(x, np.float32))
    return save_model(tmp_path, model), "--inputs", tmp_path / "x.npz"


@pytest.mark.parametrize("test", EQUALITY_TESTS)
def test_a_value_within_rounding_of_zero_may_equal_it(test, tmp_path):
    assert check(*sigmoid_then(test, tmp_path, [40, 20, 1, 0] * 16)).status == 0


@pytest.mark.parametrize("test", EQUALITY_TESTS)
def test_a_small_value_beyond_rounding_may_not(test, tmp_path):
    assert check(*sigmoid_then(test, tmp_path, [40, 20] + [9] * 62), "--inject", "sigmoid:fused=0").status == 1


POLES = {
    "tan": "shifted = Add(d, half_pi)  y = Tan(shifted)",
    "reciprocal": "y = Reciprocal(d)",
    "div": "y = Div(x, d)",
    "abs": "size = Abs(d)  y = Reciprocal(size)",
    "log": "size = Abs(d)  y = Log(size)",
    "mod": "y = Mod<fmod = 1>(x, d)",
    "pow": "y = Pow(d, minus_two)",
}


def cancelling_then(pole, tmp_path):
    """In the first rows, the difference is a few roundings of the product. In the others it is about 1."""
    random = np.random.default_rng(0)
    x, w = random.normal(size=(2, 64, 64)).astype(np.float32)
    rest = np.concatenate([random.normal(0, 3e-6, (24, 64)), random.uniform(0.5, 1, (40, 64))])
    np.savez(tmp_path / "x.npz", x=x, w=w, c=(x.astype(float) @ w - rest).astype(np.float32))
    model = f"""singular (float[64, 64] x, float[64, 64] w, float[64, 64] c) => (float[64, 64] y)
        <float half_pi = {{1.5707964}}, float minus_two = {{-2}}> {{
        p = MatMul(x, w)  [difference] d = Sub(p, c)  {POLES[pole]} }}"""
    return save_model(tmp_path, model), "--inputs", tmp_path / "x.npz"


@pytest.mark.parametrize("pole", POLES)
def test_within_rounding_of_a_pole_any_result_is_right(pole, tmp_path):
    assert check(*cancelling_then(pole, tmp_path)).status == 0


@pytest.mark.parametrize("pole", POLES)
def test_the_other_elements_are_still_judged(pole, tmp_path):
    assert check(*cancelling_then(pole, tmp_path), "--inject", "difference:fused=1.01").status == 1


def recorded(tmp_path, model, x, y, *options):
    """The findings on outputs that are stored with the model."""
    status, report = check(save_model(tmp_path, model, {"x": x}, {"y": y}), "-c", "cpu", *options)
    found = [finding["kind"] for finding in report["candidates"][1]["findings"]]
    assert status == int(bool(found))
    return found


def test_an_operand_that_cancels_to_its_last_place_may_reach_a_pole_through_abs(tmp_path):
    model = """cancels (float[64, 3] x) => (float[64] y) <int64[1] axes = {1}> {
        s = ReduceSum<keepdims = 0>(x, axes)  a = Abs(s)  y = Reciprocal(a) }"""
    x = np.random.default_rng(0).uniform(1, 2, (64, 3)).astype(np.float32)
    x[0] = [1 + 2.0**-23, 2, -3]
    with np.errstate(divide="ignore"):
        y = 1 / abs(x[:, 0] + x[:, 1] + x[:, 2])
    assert np.isinf(y[0])
    assert recorded(tmp_path, model, x, y) == []


def test_an_error_that_is_tolerated_excuses_no_infinity(tmp_path):
    """A Sigmoid that is fitted to an absolute error may give 0 in its tail, but not where a Log follows."""
    model = "tail (float[64] x) => (float[64] y) { s = Sigmoid(x)  y = Log(s) }"
    x = np.linspace(-30, 4, 64, dtype=np.float32)
    y = -np.logaddexp(np.float32(0), -x)
    assert recorded(tmp_path, model, x, y) == []
    assert recorded(tmp_path, model, x, np.where(x < -20, -np.inf, y).astype(np.float32)) == ["nonfinite"]


@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_a_mask_at_the_lowest_value_does_not_overflow_and_excuse_its_rows(dtype, tmp_path):
    kind = np.float32 if dtype == "float" else np.float16
    one, lowest = (v if kind is np.float32 else v.view(np.uint16) for v in (kind(1), np.finfo(kind).min))
    model = f"""masked ({dtype}[32, 32] x, {dtype}[32, 32] keep) => ({dtype}[32, 32] y)
        <{dtype} one = {{{one}}}, {dtype} lowest = {{{lowest}}}> {{
        hidden = Sub(one, keep)  mask = Mul(hidden, lowest)  scores = Add(x, mask)  [softmax] y = Softmax(scores) }}"""
    x = np.random.default_rng(0).normal(size=(32, 32)).astype(kind)
    np.savez(tmp_path / "x.npz", x=x, keep=np.tri(32, 32, dtype=kind) * (np.arange(32) < 24))
    case = save_model(tmp_path, model), "--inputs", tmp_path / "x.npz"
    terms = np.exp(x.astype(float)) * np.load(case[2])["keep"]
    y = terms / terms.sum(-1, keepdims=True)
    for gain, found in (1, 0), (1.01, 1):
        np.savez(tmp_path / "dump.npz", **np.load(case[2]), y=(y * gain).astype(kind))
        assert check(case[0], "-c", f"dump:dir={tmp_path / 'dump.npz'}").status == found


@pytest.mark.parametrize(("first", "found"), [(2.3, []), (2.2, ["shape"])])
def test_a_duration_that_flips_changes_what_is_derived_from_its_shape(first, found, tmp_path):
    """As in a speech model. The durations add up to 2.5 or to 2.4, and the candidate makes 3 frames of them."""
    nodes = [
        helper.make_node("ReduceSum", ["x"], ["total"], keepdims=0),
        helper.make_node("Round", ["total"], ["frames"]),
        helper.make_node("Range", ["zero", "frames", "one"], ["times"]),
        helper.make_node("Shape", ["times"], ["length"]),
        helper.make_node("Expand", ["total", "length"], ["y"]),
    ]
    x = np.array([first, 0.2], np.float32)
    constants = {"zero": np.float32(0), "one": np.float32(1)}
    model = save_model(tmp_path, nodes, {"x": x}, {"y": np.full(3, x.sum())}, constants=constants)
    stored = check(model, "-c", "cpu").report["candidates"][1]
    assert [finding["kind"] for finding in stored["findings"]] == found
