"""Generated graphs raise no false alarm."""

from pathlib import Path

import numpy as np
import pytest

from support import check, save_model
from zoo_support import reported

#: ONNX Runtime's kernels and rewrites for these are right in every type.
SOUND = "Add,Sub,Mul,Neg,Abs,Relu,Tanh,Exp,Sqrt,Softmax,Log,Concat,Reshape,Flatten,Where,Less,Greater,Floor"
#: These amplify rounding errors, or turn them into whole steps.
DELICATE = (
    "MatMul,Gemm,Conv,ConvTranspose,ReduceSum,Div,Reciprocal,Mod,Add,Sub,Abs,Relu,Less,Equal,Where,ArgMax,"
    "QuantizeLinear,DequantizeLinear,DynamicQuantizeLinear"
)
#: Float16 graphs that amplify errors at an element where the reference happens to round well.
LUCKY_ROUNDINGS = sorted(Path(__file__).with_name("lucky-roundings").glob("*.onnx"))


def test_no_false_alarm():
    status, report = reported("hunt", "-c", "ort", "--ops", SOUND, "--nodes", 12, "--graphs", 600)
    assert (status, report["groups"]) == (0, [])
    assert report["candidates"][0]["judged"] > 570


@pytest.mark.parametrize("executor", ["cuda-host", "cuda-host:math=tf32"])
def test_no_false_alarm_behind_products_poles_comparisons_and_quantisers(executor):
    status, report = reported("hunt", "-c", executor, "--ops", DELICATE, "--nodes", 10, "--graphs", 1500)
    assert (status, report["groups"]) == (0, [])
    assert report["candidates"][0]["judged"] > 1000


def test_a_product_of_constants_has_its_operands_rounded_like_any_other(tmp_path):
    model = """folded (float[2] x) => (float[2] y) <float[2, 2] a = {0.3, 1.7, -0.9, 1.1}, float[2] b = {1.3, 0.7}> {
        p = MatMul(a, b)  n = Neg(p)  y = Mul(x, n) }"""
    assert check(save_model(tmp_path, model), "-c", "cuda-host:math=tf32").status == 0


@pytest.mark.parametrize("model", LUCKY_ROUNDINGS, ids=lambda model: model.stem)
def test_a_lucky_rounding_of_the_reference_convicts_nobody(model):
    assert check(model).report["candidates"][0]["findings"] == []


@pytest.mark.parametrize("x", [-2.9, -2.6, -2.3])
def test_arithmetic_on_a_lone_constant_rounds_like_any_other(x, tmp_path):
    model = f"""folded (float[3] a, float[4] b) => (float[4] y) <float[1] x = {{{x}}}, float one = {{1}}> {{
        e = Erf(x)  gate = Add(e, one)  all = Concat<axis = 0>(a, gate)  y = Div(b, all) }}"""
    assert check(save_model(tmp_path, model)).status == 0


@pytest.mark.parametrize("choice", ["c = Ceil(s)", "g = Greater(s, seven)  c = Where(g, a, b)"])
def test_a_choice_may_see_a_sum_of_half_constants_unrounded(choice, tmp_path):
    """In float16, 7 + 2^-10 is 7. The texts are bits."""
    a, b, seven = (np.float16(value).view(np.uint16) for value in (7, 2.0**-10, 7))
    model = f"""folded (float16[2] x) => (float16[2] y)
        <float16[2] a = {{{a}, {a}}}, float16[2] b = {{{b}, {b}}}, float16 seven = {{{seven}}}> {{
        s = Add(a, b)  {choice}  y = Mul(x, c) }}"""
    assert check(save_model(tmp_path, model)).status == 0
