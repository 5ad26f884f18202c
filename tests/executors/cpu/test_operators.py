"""Edges of the reference's operators that neither ONNX's own tests nor ONNX Runtime settle."""

import math

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import check, make_model, run, save_model

I64 = np.iinfo(np.int64)
NAN, INF = math.nan, math.inf


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def u64(*values):
    return np.array(values, np.uint64)


def i8(*values):
    return np.array(values, np.int8)


def texts(*values):
    return np.array(values, object)


def save_node(folder, op_type, inputs, opset=21, outputs=1, **attributes):
    feeds = {f"x{i}": value for i, value in enumerate(inputs)}
    node = helper.make_node(op_type, list(feeds), [f"y{i}" for i in range(outputs)], "node", **attributes)
    return save_model(folder, [node], feeds, opset=opset)


VALUES = {
    "int64 adds beyond 2^53": ("Add", [i64(2**53, I64.max), i64(1, 1)], {}, i64(2**53 + 1, I64.min)),
    "int8 wraps": ("Mul", [i8(100, -128), i8(3, -1)], {}, i8(44, -128)),
    "uint64 divides": ("Div", [u64(2**64 - 1), u64(2)], {}, u64(2**63 - 1)),
    "uint64 compares": ("Less", [u64(1, 2**63), u64(2**63, 1)], {}, np.array([True, False])),
    "uint64 has a maximum": ("ReduceMax", [u64(1, 2**64 - 1, 2**63)], {}, u64(2**64 - 1)),
    "uint64 has an argmax": ("ArgMax", [u64(2**63, 2**63 + 1, 1)], {}, i64(1)),
    "mod follows the divisor": ("Mod", [i64(-7, 7, I64.min), i64(2, -2, -1)], {}, i64(1, -1, 0)),
    "integer power is exact": ("Pow", [i64(3, -1), i64(39, I64.max)], {}, i64(3**39, -1)),
    "integer sum is exact": ("ReduceSum", [i64(2**62, 1, 1)], {}, i64(2**62 + 2)),
    "integer norm is whole": ("ReduceL2", [i64(2, 3, 6)], {}, i64(7)),
    "int64 rounds once": ("Cast", [i64(2**60 + 2**36 + 1)], {"to": TensorProto.FLOAT}, f32(2**60 + 2**37)),
    "cast keeps low bits": ("Cast", [i64(200)], {"to": TensorProto.INT8}, i8(-56)),
    "text to real": (
        "Cast",
        [texts("1e-5", "+INF", "-inf", "NaN")],
        {"to": TensorProto.FLOAT},
        f32(1e-5, INF, -INF, NAN),
    ),
    "text to int64": ("Cast", [texts(str(2**53 + 1))], {"to": TensorProto.INT64}, i64(2**53 + 1)),
    "integer to text": ("Cast", [u64(2**64 - 1)], {"to": TensorProto.STRING}, texts(str(2**64 - 1))),
    "unique texts": ("Unique", [texts("b", "ab", "b")], {}, texts("ab", "b")),
    "max hands on NaN": ("ReduceMax", [f32(1, NAN, 2)], {}, f32(NAN)),
    "norm does not underflow": ("ReduceL2", [f32(3 * 2.0**-100, 4 * 2.0**-100)], {}, f32(5 * 2.0**-100)),
    "softplus does not overflow": ("Softplus", [f32(1000, -1000)], {}, f32(1000, 0)),
    "masked softmax": ("Softmax", [f32(-INF, 3e38, 3e38)], {}, f32(0, 0.5, 0.5)),
    "large mean": ("LayerNormalization", [f32(1e7, 1e7 + 2), f32(1, 1)], {"epsilon": 0.0}, f32(-1, 1)),
    "reflection repeats": ("Pad", [i8(1, 2, 3), i64(5, 0)], {"mode": "reflect"}, i8(2, 1, 2, 3, 2, 1, 2, 3)),
    "least step": ("Slice", [i8(1, 2, 3), i64(I64.max), i64(I64.min), i64(0), i64(I64.min)], {}, i8(3)),
    "widest range": (
        "Range",
        [np.int64(I64.min), np.int64(I64.max), np.int64(I64.max)],
        {},
        i64(I64.min, -1, I64.max - 1),
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_value(name, tmp_path):
    op_type, inputs, attributes, expected = VALUES[name]
    result = run("run", save_node(tmp_path, op_type, inputs, **attributes), "--save", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(
        numpy_helper.to_array(onnx.load_tensor(tmp_path / "out/output_0.pb")), expected, strict=True
    )


MATRIX = np.zeros((2, 3), np.float32)
IMAGE = np.zeros((1, 2, 3, 3), np.float32)

INVALID = [
    ("Add", [MATRIX, f32(1, 2)], {}, "do not broadcast"),
    ("Add", [MATRIX, i64(1)], {}, "must have one type"),
    ("Clip", [MATRIX, f32(1, 2)], {}, "one element"),
    ("Gather", [MATRIX, i64(2)], {}, "index 2 is out of range"),
    ("GatherElements", [MATRIX, np.zeros((1, 4), np.int64)], {}, "larger than data"),
    ("GatherND", [MATRIX, i64(0, -4)], {}, "index -4 is out of range"),
    ("ScatterND", [MATRIX, i64(0), f32(1)], {}, "updates must be float32[3]"),
    ("Compress", [MATRIX, np.ones(7, bool)], {}, "out of range"),
    ("Reshape", [MATRIX, i64(4, -1)], {}, "cannot reshape"),
    ("Squeeze", [MATRIX, i64(0)], {}, "cannot squeeze"),
    ("Transpose", [MATRIX], {"perm": [0, 0]}, "named twice"),
    ("Concat", [MATRIX, MATRIX.T], {"axis": 0}, "cannot join"),
    ("Split", [MATRIX, i64(3, -1)], {"outputs": 2}, "do not make up"),
    ("Slice", [MATRIX, i64(0), i64(1), i64(0), i64(0)], {}, "must not be 0"),
    ("Tile", [MATRIX, i64(I64.max, 1)], {}, "limit"),
    ("Pad", [MATRIX, i64(I64.max, 0, I64.max, 0)], {}, "out of range"),
    ("Pad", [MATRIX[:0], i64(1, 0, 0, 0)], {"mode": "edge"}, "no elements"),
    ("Range", [np.float32(0), np.float32(1), np.float32(0)], {}, "must not be 0"),
    ("ReverseSequence", [MATRIX, i64(1, 1, 3)], {}, "out of range"),
    ("TopK", [MATRIX, i64(4)], {"outputs": 2}, "top 4 of 3"),
    ("ArgMax", [MATRIX[:0]], {}, "no elements"),
    ("ReduceSum", [MATRIX, i64(2)], {}, "axis 2 is out of range"),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "strides": [0, 1]}, "out of range"),
    ("BatchNormalization", [IMAGE, *[f32(1)] * 4], {}, "must have shape [2]"),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes", "cause"), INVALID, ids=[case[0] for case in INVALID])
def test_invalid_node_is_named_with_its_cause(op_type, inputs, attributes, cause, tmp_path):
    result = run("run", save_node(tmp_path, op_type, inputs, **attributes))
    assert result.returncode == 2
    assert "'node'" in result.stderr
    assert cause in result.stderr


def test_undefined_integer_results_may_be_anything(tmp_path):
    model = save_node(tmp_path / "case", "Div", [i64(1, I64.min, 7), i64(0, -1, 2)])
    for quotients, status in ((i64(5, 6, 3), 0), (i64(5, 6, 4), 1)):
        dump = tmp_path / f"dump{status}"
        assert run("run", model, "--dump", dump).returncode == 0
        np.save(dump / "y0.npy", quotients)
        assert check(model, "-c", f"dump:dir={dump}").status == status


def test_budgets_do_not_excuse_a_small_scale_error(tmp_path):
    unary = (
        "Reciprocal Sqrt Exp Log Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Atanh Erf Sigmoid Softplus Softsign "
        "Mish Gelu HardSwish HardSigmoid LeakyRelu Elu Selu Celu Softmax LogSoftmax LpNormalization GlobalAveragePool "
        "GlobalLpPool MeanVarianceNormalization ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum "
        "ReduceLogSumExp ReduceProd"
    )
    lines = [f"{op_type} (x)" for op_type in unary.split()]
    lines += [f"{op_type} (x, x)" for op_type in ("Add", "Mul", "Div", "Pow", "Mean", "LayerNormalization")]
    lines += ["Sum (x, x, x)", "CumSum (x, axis)", "LRN <size = 3> (x)", "InstanceNormalization (x, c, c)"]
    lines += ["BatchNormalization (x, c, c, c, c)", "AveragePool <kernel_shape = [2, 2]> (x)"]
    lines += ["LpPool <kernel_shape = [2, 2], p = 3> (x)"]
    names = [line.split()[0] for line in lines]
    nodes = [onnx.parser.parse_node(f"y{name} = {line}") for name, line in zip(names, lines, strict=True)]
    for name, node in zip(names, nodes, strict=True):
        node.name = name
    x = np.random.default_rng(0).uniform(0.5, 1, (1, 2, 4, 8)).astype(np.float32)
    model = make_model(
        nodes, {"x": x}, [f"y{name}" for name in names], constants={"c": f32(1, 2), "axis": np.int64(3)}, opset=20
    )
    faults = [word for name in names for word in ("--inject", f"{name}:scale=1.0001")]
    report = check(save_model(tmp_path, model, {"x": x}), "-c", "cpu", "--quick", *faults).report
    assert [finding["nodes"] for finding in report["candidates"][0]["findings"]] == [[name] for name in names]


@pytest.mark.parametrize(("dtype", "opset"), [(np.float32, 21), (np.float32, 23), (np.float16, 23)])
def test_long_rows_raise_no_false_alarm(dtype, opset, tmp_path):
    """Rounding errors add up fastest in long rows whose terms repeat, have one sign, or follow a much larger one."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((8, 50_000))
    x[1] = np.maximum(x[1], 0)
    x[2] = rng.choice([0.1, -0.3], x.shape[1])
    x[3, 0] = 17
    x[4] *= 5
    x[5, 100:] = 0.1
    x[6] += 1
    x[7, 0] = 200
    op_types = "Softmax LogSoftmax ReduceSum ReduceMean ReduceL1 ReduceL2 ReduceLogSumExp"
    lines = [f"{op_type} (x{', axes' if op_type.startswith('Reduce') else ''})" for op_type in op_types.split()]
    lines += ["CumSum (x, axis)", "LayerNormalization (x, gain)"]
    # ONNX Runtime has LpNormalization only in float32 and up to opset 21.
    lines += ["LpNormalization (x)" if opset == 21 else "RMSNormalization (x, gain)"]
    lines += ["InstanceNormalization (planes, ones, ones)", "GlobalAveragePool (planes)"]
    lines += ["Softmax <axis = 0> (columns)", "ReduceMean (columns, first)"]
    nodes = [onnx.parser.parse_node(f"y{i} = {line}") for i, line in enumerate(lines)]
    inputs = {"x": x.astype(dtype), "planes": x[None].astype(dtype), "columns": x.T.astype(dtype)}
    constants = {
        "axes": i64(1),
        "first": i64(0),
        "axis": np.int64(1),
        "gain": np.ones(x.shape[1], dtype),
        "ones": np.ones(8, dtype),
    }
    model = make_model(nodes, inputs, [node.output[0] for node in nodes], constants=constants, opset=opset)
    status, report = check(save_model(tmp_path, model, inputs), "--quick")
    assert [(f["nodes"], f["score"], f["worst"][:1]) for f in report["candidates"][0]["findings"]] == []
    assert status == 0


@pytest.mark.parametrize(("offset", "status"), [(0, 0), (2e-6, 1)])
def test_the_usual_formula_for_erf_is_within_budget(offset, status, tmp_path):
    """Abramowitz and Stegun's 7.1.26, with every operation rounded to float32."""
    x = np.linspace(0, 4, 1_000_000, dtype=np.float32)
    t = 1 / (1 + np.float32(0.3275911) * x)
    polynomial = np.zeros_like(x)
    for coefficient in f32(1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592):
        polynomial = (polynomial + coefficient) * t
    y = 1 - polynomial * np.exp(-x * x) + np.float32(offset)
    folder = save_model(tmp_path, [helper.make_node("Erf", ["x"], ["y"])], {"x": x}, {"y": y})
    assert check(folder, "-c", "cpu").status == status


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "LayerNormalization", "CumSum"])
def test_an_appeal_does_not_excuse_a_fault(op_type, tmp_path):
    x = np.random.default_rng(0).standard_normal((4, 4096), np.float32)
    others = {"LayerNormalization": [np.ones(4096, np.float32)], "CumSum": [np.int64(1)]}.get(op_type, [])
    assert check(save_node(tmp_path, op_type, [x, *others]), "--inject", "node:scale=1.0001").status == 1


@pytest.mark.parametrize("shape", [(1, 7, 300), (2, 513, 19), (13, 257, 35), (140, 1, 3), (3, 33025, 2), (3, 33027, 2)])
@pytest.mark.parametrize("extreme", [False, True])
def test_integer_products_are_exact_in_every_blocking(shape, extreme, tmp_path):
    """The longest sums of 255 times -255 are the last that int32 holds, and the first that wrap."""
    rows, depth, columns = shape
    random = np.random.default_rng(0)
    a = random.integers(255 if extreme else 0, 256, (rows, depth), np.uint8)
    b = random.integers(-128, -127 if extreme else 128, (depth, columns), np.int8)
    node = helper.make_node("MatMulInteger", ["a", "b", "", "zero"], ["y"])
    y = (a.astype(np.int64) @ (b.astype(np.int64) - 127)).astype(np.int32)
    model = save_model(tmp_path, [node], {"a": a, "b": b}, {"y": y}, constants={"zero": np.int8(127)})
    status, report = check(model, "-c", "cpu", "--quick")
    assert (status, [candidate["counts"]["match"] for candidate in report["candidates"]]) == (0, [1, 1])
