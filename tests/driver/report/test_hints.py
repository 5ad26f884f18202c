"""A hint is given only on evidence."""

from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from support import check, make_model, run, save_model

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((8, 64)).astype(np.float32)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pair(original, converted):
    """The words that check the second model as a copy of the first."""
    return save_model(Path("original"), original), "--candidate-model", save_model(Path("converted"), converted)


def candidate_of(*words):
    return check(*words).report["candidates"][0]


def codes(remarks):
    return [remark["code"] for remark in remarks]


def product(*before, x="x", **constants):
    nodes = [*before, make_node("MatMul", [x, "w"], ["p"], "product"), make_node("Cast", ["p"], ["y"], "last", to=1)]
    return make_model(nodes, {"x": X}, constants=constants)


@pytest.mark.parametrize("narrow", ["float16", "int8"])
@pytest.mark.parametrize("transposed", [True, False])
def test_rounding_is_blamed_for_a_rounded_weight_and_not_for_a_transposed_one(narrow, transposed):
    w = RANDOM.standard_normal((64, 64)).astype(np.float32)
    stored = w.T if transposed else w
    scale = np.abs(w).max() / 127
    if narrow == "int8":
        copy = product(make_node("DequantizeLinear", ["q", "s"], ["w"]), q=np.int8(np.round(stored / scale)), s=scale)
    else:
        copy = product(make_node("Cast", ["x"], ["h"], to=TensorProto.FLOAT16), x="h", w=np.float16(stored))
    candidate = candidate_of(*pair(product(w=w), copy))
    assert [codes(finding["diagnoses"]) for finding in candidate["findings"]] == [["transposed-constant"]] * transposed
    assert candidate["losses"][0]["cause"] == ("fault" if transposed else {"int8": "weights"}.get(narrow, "rounding"))
    advice = {"keep-precise", "even-loss", "loss-in-per-tensor-weights"} & set(codes(candidate.get("remarks", [])))
    assert advice == ({"loss-in-per-tensor-weights"} if narrow == "int8" and not transposed else set())


GELUS = {
    "erf": "y = Gelu(x)",
    "tanh": 'y = Gelu<approximate = "tanh">(x)',
    "erf, spelt out": "s = Div(x, root) e = Erf(s) g = Add(e, one) h = Mul(x, half) y = Mul(h, g)",
    "tanh, spelt out": """xx = Mul(x, x) xxx = Mul(xx, x) c = Mul(xxx, cubic) i = Add(x, c) u = Mul(i, slope)
        t = Tanh(u) g2 = Add(t, one) h2 = Mul(x, half) y = Mul(h2, g2)""",
}


def gelu(form):
    return f"""<ir_version: 9, opset_import: ["" : 20]> g (float[32,64] x) => (float[32,64] y)
        <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}, float cubic = {{0.044715}},
         float slope = {{0.7978845608}}> {{ {GELUS[form]} }}"""


@pytest.mark.parametrize(
    ("meant", "run_as"), [("erf", "tanh"), ("tanh", "erf"), ("erf, spelt out", "tanh"), ("tanh, spelt out", "erf")]
)
def test_one_gelu_in_place_of_the_other_is_named_as_that(meant, run_as):
    words = pair(gelu(meant), gelu(run_as))
    [finding] = candidate_of(*words)["findings"]
    assert (finding["allow"], "other form of GELU" in finding["hint"]) == ("gelu-tanh", True)
    assert check(*words, "--allow", "gelu-tanh").status == 0


def test_allowing_the_other_gelu_hides_no_gain_on_top_of_it():
    words = pair(gelu("tanh"), gelu("erf").replace("y = Gelu(x)", "[act] y = Gelu(x)"))
    assert check(*words, "--allow", "gelu-tanh", "--inject", "act:scale=1.0001").status == 1


def test_a_wrong_string_is_not_called_not_finite():
    def choice(first, second):
        return f"""g (bool[16] c) => (string[16] y) <string[1] a = {{"{first}"}}, string[1] b = {{"{second}"}}>
            {{ y = Where(c, a, b) }}"""

    text = run("check", *pair(choice("cat", "dog"), choice("cat", "fox"))).stdout
    assert "outputs: 'y' differs outright: its text is not the reference's" in text
    assert "finite" not in text
    assert "NaN" not in text


def test_a_mask_does_not_count_as_signal():
    mask = np.float32(np.where(np.arange(64) > 40, np.finfo(np.float32).min, 0))

    def attention(*before, x="x"):
        nodes = [*before, make_node("Add", [x, "mask"], ["scores"], "add"), make_node("Softmax", ["scores"], ["y"])]
        return make_model(nodes, {"x": X}, constants={"mask": mask})

    casts = [make_node("Cast", ["x"], ["n"], to=TensorProto.BFLOAT16), make_node("Cast", ["n"], ["m"], to=1)]
    [loss] = candidate_of(*pair(attention(), attention(*casts, x="m")))["losses"]
    # Rounding to 8 bits leaves about 56 dB.
    assert (loss["tensor"], loss["sqnr"]) == ("scores", pytest.approx(56, abs=3))


def looping(dtype, cast_in, cast_out):
    return f"""g (float[64] x) => (float[64] y) <int64 n = {{3}}, bool go = {{1}}> {{
        {cast_in}
        z = Loop(n, go, first) <body = b (int64 i, bool c, {dtype}[64] v) => (bool d, {dtype}[64] w) {{
            d = Identity(c) w = Tanh(v) }}>
        {cast_out}
    }}"""


def test_a_loop_that_was_judged_as_a_whole_is_no_branch_that_never_ran():
    original = looping("float", "first = Identity(x)", "y = Identity(z)")
    candidate = candidate_of(*pair(original, looping("float16", "first = Cast<to = 10>(x)", "y = Cast<to = 1>(z)")))
    assert (candidate["status"], "branch-not-run" in codes(candidate["remarks"])) == ("pass", False)


def test_a_function_is_no_branch_that_never_ran():
    def calling(cast_in, cast_out):
        return f"""<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        g (float[64] x) => (float[64] y) {{ {cast_in} z = local.f(first) {cast_out} }}
        <domain: "local", opset_import: ["" : 18]> f (a) => (b) {{ t = Tanh(a) b = Neg(t) }}"""

    original = calling("first = Identity(x)", "y = Identity(z)")
    candidate = candidate_of(*pair(original, calling("first = Cast<to = 10>(x)", "y = Cast<to = 1>(z)")))
    assert (candidate["status"], "branch-not-run" in codes(candidate["remarks"])) == ("pass", False)
