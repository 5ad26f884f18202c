"""Each limit refuses before the work and names the node, and the machine's trouble is no finding."""

import os
import resource

import numpy as np
import onnx
import pytest

from support import check, run, save_model

FUNCTIONS = '<ir_version: 8, opset_import: ["" : 18, "f" : 1]>'


def refusal(*words, **options):
    result = run(*words, **options)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def loop(name, trips, inner, carried="float[2]"):
    """A node that makes `name` of `{name}_in`, and whose body makes `{name}_out` of `{name}_step`."""
    return f"""{name}_n = Constant<value = int64 {{{trips}}}>()  {name}_c = Constant<value = bool {{1}}>()
        [{name}] {name} = Loop({name}_n, {name}_c, {name}_in) <body = b (int64 {name}_i, bool {name}_go,
            {carried} {name}_step) => (bool {name}_on, {carried} {name}_out) {{
            {name}_on = Identity({name}_go)  {inner} }}>"""


def test_a_trip_count_past_the_limit_is_refused(tmp_path):
    model = save_model(tmp_path, f"g (float[2] a_in) => (float[2] a) {{ {loop('a', 1000001, 'a_out = Neg(a_step)')} }}")
    assert "node 'a' (Loop): its 1000001 iterations are more than the limit" in refusal("check", model)


def test_nested_trip_counts_count_together(tmp_path):
    inner = f"b_in = Identity(a_step) {loop('b', 2000, 'b_out = Neg(b_step)')} a_out = Identity(b)"
    model = save_model(tmp_path, f"g (float[2] a_in) => (float[2] a) {{ {loop('a', 2000, inner)} }}")
    assert "node 'b' (Loop): its 2000 iterations, times those of the loops around it" in refusal("check", model)


def test_a_huge_trip_count_is_fine_where_the_condition_ends_the_loop(tmp_path):
    node = loop("a", 2**63 - 1, "a_out = Neg(a_step)").replace("Identity(a_go)", "Not(a_go)")
    assert check(save_model(tmp_path, f"g (float[2] a_in) => (float[2] a) {{ {node} }}"), "-c", "cpu").status == 0


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("a_out = SequenceInsert(a_step, item)", [0, 1, 2, 3, 4]),
        ("front = Constant<value = int64 {0}>()  a_out = SequenceInsert(a_step, item, front)", [4, 3, 2, 1, 0]),
        ("n = SequenceLength(a_step)  f = Cast<to = 1>(n)  a_out = SequenceInsert(a_step, f)", [0, 1, 2, 3, 4]),
        (
            """two = Constant<value = int64 {2}>()  skip = Equal(a_i, two)  a_out = If(skip) <
            then_branch = t () => (seq(float) same) { same = Identity(a_step) },
            else_branch = e () => (seq(float) more) { more = SequenceInsert(a_step, item) }>""",
            [0, 1, 3, 4],
        ),
    ],
)
def test_a_loop_that_grows_a_sequence_keeps_every_item(tmp_path, step, expected):
    node = loop("a", 5, f"item = Cast<to = 1>(a_i)  {step}", "seq(float)")
    text = f"g () => (float[n] y) {{ a_in = SequenceEmpty() {node} y = ConcatFromSequence<axis = 0, new_axis = 1>(a) }}"
    assert run("run", save_model(tmp_path, text), "--dump", tmp_path / "d").returncode == 0
    assert np.load(tmp_path / "d/y.npy").tolist() == expected


def test_functions_that_expand_too_far_are_refused_at_their_call(tmp_path):
    header = '<domain: "f", opset_import: ["" : 18, "f" : 1]>'
    functions = f"{header} f0 (a) => (b) {{ b = Neg(a) }}" + "".join(
        f"{header} f{i + 1} (a) => (b) {{ t = f.f{i}(a)  b = f.f{i}(t) }}" for i in range(40)
    )
    model = save_model(tmp_path, f"{FUNCTIONS} g (float[2] x) => (float[2] y) {{ [call] y = f.f40(x) }} {functions}")
    assert "model.onnx: node 'call' (f40): the model's functions expand" in refusal("check", model)


@pytest.mark.parametrize(
    "node",
    [
        "y = Tile(x, big)",
        "y = Expand(one, big)",
        "y = ConstantOfShape(big)",
        'y = Resize(x, "", "", big)',
        "s = SplitToSequence<axis = 1>(x)  y = SequenceAt(s, zero)",
    ],
)
def test_a_refusal_for_memory_names_the_node(tmp_path, node):
    constants = "<int64[2] big = {1000000, 1000000}, float one = {1}, int64 zero = {0}>"
    model = save_model(tmp_path, f"g (float[1,100000] x) => (float[a,b] y) {constants} {{ [culprit] {node} }}")
    assert "node 'culprit'" in refusal("check", model, "--memory", "16M")


def test_a_conv_transpose_needs_little_scratch_memory(tmp_path):
    nodes = [onnx.helper.make_node("ConvTranspose", ["x", "w"], ["y"], strides=[2, 1], pads=[3, 0, 1, 2])]
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((1, 2, 160, 160), np.float32), rng.standard_normal((2, 2, 15, 15), np.float32)
    assert check(save_model(tmp_path, nodes, {"x": x}, constants={"w": w}), "--memory", "64M", "--quick").status == 0


@pytest.mark.skipif(os.environ.get("NODEDIFF_SANITIZE") == "1", reason="AddressSanitizer cannot start under ulimit -v")
@pytest.mark.parametrize("mebibytes", [200, 260, 320, 380])
def test_running_out_of_memory_is_no_finding(tmp_path, mebibytes):
    model = save_model(tmp_path, "g (float[16000000] x) => (float[16000000] y) { y = Relu(x) }")

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2)

    result = run("check", model, "--threads", 1, "--quick", preexec_fn=limit)
    # The input and two results take 183 MiB, and the program's own share depends on the machine.
    outcomes = [(2, True)] if mebibytes == 200 else [(2, True), (0, False)]
    assert (result.returncode, "out of memory" in result.stderr) in outcomes, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("config", "cause"),
    [("a." * 100_000 + "a = 1", "nested"), ("a." * 100 + "a = 1", "nested"), ("#" * (9 << 20), "8 MiB")],
    ids=["very deep", "deep", "large"],
)
def test_a_config_that_is_too_large_or_deep_is_refused(tmp_path, config, cause):
    model = save_model(tmp_path, "g (float[2] x) => (float[2] y) { y = Relu(x) }")
    (tmp_path / "c.toml").write_text(config)
    assert cause in refusal("check", model, "--config", tmp_path / "c.toml")
