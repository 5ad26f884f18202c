"""Functions, loops and random operators, beyond what ONNX's own tests cover."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import check, run, save_model

HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
X = np.array([-2, -1, 1, 2], np.float32)

FUNCTIONS = f"""{HEADER}
    g (float[4] x) => (float[4] a, float[4] b, float[4] c) {{
        [first] a = local.Leak <slope = 0.5> (x)
        [second] b = local.Leak(x)
        top = Constant <value_float = 1.0> ()
        [third] c = local.Outer <slope = 2.0> (x, top)
    }}
    {FUNCTION} Leak <slope: float = 0.25> (x, top) => (y) {{
        [leak] t = LeakyRelu <alpha: float = @slope> (x)
        [clip] y = Clip(t, , top)
    }}
    {FUNCTION} Outer <slope> (x, top) => (y) {{ [inner] y = local.Leak <slope: float = @slope> (x, top) }}"""


def outputs(folder, text, inputs):
    result = run("run", save_model(folder, text, inputs), "-e", "cpu", "--save", folder / "out")
    assert result.returncode == 0, result.stderr
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(folder.glob("out/output_*.pb"))]


def error_of(folder, text):
    result = run("run", save_model(folder, text), "-e", "cpu")
    assert result.returncode == 2, result.stderr
    return result.stderr


def test_calls_fill_in_attributes_defaults_and_absent_inputs(tmp_path):
    expected = [[-1, -0.5, 1, 2], [-0.5, -0.25, 1, 2], [-4, -2, 1, 1]]
    np.testing.assert_array_equal(outputs(tmp_path, FUNCTIONS, {"x": X}), expected)


def test_nodes_of_functions_are_checked_on_onnx_runtime(tmp_path):
    status, report = check(save_model(tmp_path, FUNCTIONS, {"x": X}), "-c", "ort")
    assert (status, report["candidates"][0]["counts"]["unchecked"]) == (0, 0), report


def test_a_fault_in_a_function_is_blamed_on_its_call(tmp_path):
    status, report = check(save_model(tmp_path, FUNCTIONS, {"x": X}), "-c", "cpu", "--inject", "third/inner/leak:scale")
    assert status == 1
    assert [finding["nodes"] for finding in report["candidates"][0]["findings"]] == [["third/inner/leak"]]


def test_a_function_is_read_by_its_own_opset(tmp_path):
    text = f"""{HEADER} g (float[1,2,2] x) => (float[1,2,2] y) {{ y = local.Old(x) }}
        <domain: "local", opset_import: ["" : 11]> Old (x) => (y) {{ y = Softmax(x) }}"""
    np.testing.assert_array_equal(outputs(tmp_path, text, {"x": np.ones((1, 2, 2), np.float32)})[0], 0.25)


def chain(length, last):
    links = [f"{FUNCTION} F{i} (x) => (y) {{ y = local.F{i + 1}(x) }}" for i in range(length)]
    return f"""{HEADER} g (float[4] x) => (float[4] y) {{ y = local.F0(x) }}
        {" ".join(links)} {FUNCTION} F{length} (x) => (y) {{ y = {last}(x) }}"""


def test_recursion_is_refused(tmp_path):
    assert "function F0 calls itself" in error_of(tmp_path, chain(2, "local.F0"))


def test_nesting_has_a_limit(tmp_path):
    np.testing.assert_array_equal(outputs(tmp_path / "deep", chain(90, "Neg"), {"x": X})[0], -X)
    assert "nested more than 100 deep" in error_of(tmp_path / "deeper", chain(120, "Neg"))


def loop(trips, condition):
    return f"""g (float[4] x, int64 n, bool c) => (float[4] y, float[?,4] all) {{
        y, all = Loop({trips}, {condition}, x)
          <body = b (int64 i, bool go, float[4] v) => (bool on, float[4] w, float[4] s) {{
            two = Constant <value_int = 2> ()
            on = Less(i, two)
            w = Add(v, x)
            s = Identity(v)
        }}>
    }}"""


@pytest.mark.parametrize(
    ("trips", "condition", "n", "c", "iterations"),
    [
        ("n", "c", 9, True, 3),
        ("n", "c", 2, True, 2),
        ("n", "c", 9, False, 0),
        ('""', "c", 0, True, 3),
        ("n", '""', 5, True, 5),
    ],
)
def test_loop_ends_as_the_specification_says(trips, condition, n, c, iterations, tmp_path):
    y, stacked = outputs(tmp_path, loop(trips, condition), {"x": X, "n": np.array(n), "c": np.array(c)})
    np.testing.assert_array_equal(y, X * (iterations + 1))
    np.testing.assert_array_equal(stacked, np.arange(1, iterations + 1)[:, None] * X)


def test_an_endless_loop_is_an_error(tmp_path):
    text = """g () => (bool y) { c = Constant <value = bool {1}> ()
        y = Loop("", c, c) <body = b (int64 i, bool go, bool v) => (bool go, bool v) {}> }"""
    assert "has not ended after 1000000 iterations" in error_of(tmp_path, text)


def test_scan_follows_axes_and_directions(tmp_path):
    text = """g (float[2] s, float[2,3] x) => (float[2] t, float[2,3] y) {
        t, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                           scan_output_axes = [1], scan_output_directions = [1],
                           body = b (float[2] a, float[2] e) => (float[2] n, float[2] o)
                                  { n = Add(a, e)  o = Identity(n) }>
    }"""
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    total, sums = outputs(tmp_path, text, {"s": np.zeros(2, np.float32), "x": x})
    np.testing.assert_array_equal(total, [3, 12])
    np.testing.assert_array_equal(sums, [[3, 3, 2], [12, 9, 5]])


def test_random_operators_follow_their_distributions(tmp_path):
    text = """g (float[10000] p, float[1,2] logits) => (a, b, c, d, e) {
        a = RandomNormal <shape = [10000], mean = 3.0, scale = 2.0> ()
        b = RandomUniformLike <low = 4.0, high = 6.0, dtype = 11> (p)
        c = Bernoulli(p)
        d = Multinomial <sample_size = 10000> (logits)
        ratio = Constant <value_float = 0.2> ()
        training = Constant <value = bool {1}> ()
        e = Dropout(p, ratio, training)
    }"""
    inputs = {"p": np.full(10000, 0.25, np.float32), "logits": np.log([[1, 3]], dtype=np.float32)}
    drawn = outputs(tmp_path, text, inputs)
    assert [values.dtype for values in drawn] == [np.float32, np.float64, np.float32, np.int32, np.float32]
    moments = [(3, 2), (5, 3**-0.5), (0.25, 0.433), (0.75, 0.433), (0.25, 0.125)]
    np.testing.assert_allclose([(values.mean(), values.std()) for values in drawn], moments, rtol=0.06)
