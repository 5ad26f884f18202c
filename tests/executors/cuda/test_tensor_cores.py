"""`cuda-host:math=tf32` gives the bits of the arithmetic that docs/gpu.md describes."""

import math
from fractions import Fraction

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

from support import run, save_model

TWO = Fraction(2)


def exponent(value, lowest=-126):
    return max(math.frexp(value)[1] - 1, lowest)


def cut(value, unit):
    return math.trunc(value / unit) * unit


def to_tf32(value):
    unit = TWO ** (exponent(value) - 10)
    return round(Fraction(float(value)) / unit) * unit


def described_sum(row, column, step, lowest):
    total = Fraction(0)
    for first in range(0, len(row), step):
        part = slice(first, first + step)
        pairs = [(to_tf32(a), to_tf32(b)) for a, b in zip(row[part], column[part], strict=True) if a and b]
        exponents = [exponent(a, lowest) + exponent(b, lowest) for a, b in pairs] + [exponent(total)] * bool(total)
        unit = TWO ** (max(exponents, default=0) - 25)
        total = cut(total, unit) + sum(cut(a * b, unit) for a, b in pairs)
        total = cut(total, TWO ** (exponent(total) - 23))
    return float(total)


def described(a, b):
    step, lowest = (16, -14) if a.dtype == np.float16 else (8, -126)
    return np.float32([[described_sum(row, column, step, lowest) for column in b.T] for row in a])


def computed(folder, node, a, b):
    model = save_model(folder, [node], {"a": a, "b": b})
    result = run("run", model, "-e", "cuda-host:math=tf32", "--save", folder / "saved")
    assert result.returncode == 0, result.stderr
    return numpy_helper.to_array(onnx.load_tensor(folder / "saved/output_0.pb"))


def matmul(folder, a, b):
    return computed(folder, make_node("MatMul", ["a", "b"], ["y"]), a, b)


@pytest.mark.parametrize(
    ("row", "column", "expected"),
    [
        pytest.param([1 + 2**-11], [1], 1, id="a tie goes down to even"),
        pytest.param([1 + 3 * 2**-11], [1], 1 + 2**-9, id="a tie goes up to even"),
        pytest.param([1, -1, 2**-25, 2**-26], [1] * 4, 2**-25, id="a term keeps 25 bits"),
        pytest.param([1.5, -1.5, 2**-25], [1.5, 1.5, 1], 2**-25, id="a product is not normalised"),
        pytest.param([1, -1, *[0] * 6, 2**-40], [1] * 9, 2**-40, id="the ninth term starts a step"),
        pytest.param([-1, -3 * 2**-25], [1, 1], -1, id="the sum is cut toward zero"),
        pytest.param([2.0**100, -(2.0**100)], [2.0**100] * 2, 0, id="products do not overflow"),
        pytest.param([2.0**100], [2.0**100], np.inf, id="a sum does"),
        pytest.param([-np.inf, 1], [1, 1], -np.inf, id="infinity"),
        pytest.param([np.inf, 1], [0, 1], np.nan, id="infinity times zero"),
    ],
)
def test_one_rule(row, column, expected, tmp_path):
    np.testing.assert_array_equal(matmul(tmp_path, np.float32([row]), np.float32([column]).T), [[expected]])


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.float32, 1), (np.float32, 2.0**48), (np.float32, 2.0**-66), (np.float16, 2.0**-4)]
)
def test_a_product_of_operands_of_many_sizes(dtype, scale, tmp_path):
    random = np.random.default_rng(0)

    def operands(*shape):
        values = random.standard_normal(shape) * 2.0 ** random.integers(-12, 5, shape) * scale
        return np.where(random.random(shape) < 0.2, 0, values).astype(dtype)

    a, b = operands(3, 43), operands(43, 37)
    np.testing.assert_array_equal(matmul(tmp_path, a, b), described(a, b).astype(dtype))


def test_a_step_of_the_largest_half_products(tmp_path):
    a = np.full((1, 32), 2 - 2**-10, np.float16)
    a[0, :16] = 0.06
    b = np.full((32, 1), 2 - 2**-10, np.float16)
    np.testing.assert_array_equal(matmul(tmp_path, a, b), described(a, b).astype(np.float16))


def test_a_convolution_is_such_a_product(tmp_path):
    random = np.random.default_rng(0)
    image, filters = random.random((1, 3, 5, 5), np.float32), random.random((2, 3, 3, 3), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(image[0], (3, 3, 3)).reshape(9, 27)
    actual = computed(tmp_path, make_node("Conv", ["a", "b"], ["y"]), image, filters)
    np.testing.assert_array_equal(actual.reshape(2, 9), described(filters.reshape(2, 27), windows.T))
