"""Faults that one run on mild inputs does not show."""

import shlex

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import check, findings, make_model, run, runtime, save_model

WEIGHTS = ", ".join(f"{w:.3f}" for w in np.random.default_rng(0).normal(0, 0.5, 16))
LAYER = f"""
layer (float[batch, length, 4] x) => (float[batch, length, 4] y) <float[4, 4] w = {{{WEIGHTS}}}> {{
    [product] p = MatMul(x, w)
    [squash] t = Tanh(p)
    [flip] n = Neg(t)
    [twice] y = Add(n, n)
}}"""


@pytest.fixture
def layer(tmp_path):
    return save_model(tmp_path / "layer", LAYER)


@pytest.mark.parametrize("options", [[], ["--thorough"]])
def test_a_healthy_runtime_passes_and_the_pass_says_what_was_tried(layer, options):
    status, report = check(layer, *runtime(), *options)
    (candidate,) = report["candidates"]
    (coverage,) = (remark for remark in candidate["remarks"] if remark["code"] == "coverage")
    assert status == 0
    assert int(coverage["parameters"][0].split()[0]) >= (8 if options else 2)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("accumulates", ("state", ["product"])),
        ("caches", ("state", ["squash"])),
        ("sized-by-first-run", ("state", ["squash"])),
        ("scribbles", ("state", ["product"])),
        ("races", ("nondeterministic", ["squash"])),
        ("one-item", ("values", ["squash"])),
        ("no-tail", ("values", ["squash"])),
        ("symbolic", ("values", ["squash", "flip"])),
        ("refuses-tanh-neg", ("refused", ["squash", "flip"])),
    ],
)
def test_a_plain_check_places_a_fault_of_deployment(layer, fault, expected):
    assert findings(layer, *runtime(fault)) == [expected]


@pytest.mark.parametrize("fault", ["caches", "sized-by-first-run", "symbolic"])
def test_its_reproducer_holds_the_runs_and_the_symbols(layer, tmp_path, fault):
    ((command,),) = findings(layer, *runtime(fault), "--repro", tmp_path / "repro", fields=["reproduce"])
    assert run(*shlex.split(command)[1:]).returncode == 1


def test_stored_samples_run_in_order_on_one_load(layer):
    for number, length in enumerate([2, 6]):
        (folder := layer.parent / f"test_data_set_{number}").mkdir()
        x = np.random.default_rng(number).normal(size=(2, length, 4)).astype(np.float32)
        onnx.save_tensor(numpy_helper.from_array(x, "x"), folder / "input_0.pb")
    assert findings(layer.parent, *runtime("sized-by-first-run"), fields=["kind", "sample"]) == [("state", 1)]


def test_what_the_user_fixed_stays_fixed(layer):
    assert findings(layer, *runtime("one-item", "no-tail"), "--shape", "x=2x16x4", "--thorough") == []


@pytest.mark.parametrize("options", [[], ["--atol", "0.002"]])
def test_a_node_that_errs_does_not_hide_the_fusion_around_it(layer, options):
    alone = [] if options else [(["squash"],)]
    assert findings(layer, *runtime("coarse"), *options, fields=["nodes"]) == alone
    both = findings(layer, *runtime("coarse", "second-fusion"), *options, fields=["nodes"])
    assert both == [*alone, (["squash", "flip"],)]


def test_two_fusions_that_share_a_node_are_both_found(layer):
    found = findings(layer, *runtime("first-fusion", "second-fusion"), fields=["nodes"])
    assert found == [(["product", "squash"],), (["squash", "flip"],)]


def test_one_trigger_does_not_hide_another(layer):
    faults = runtime("long", "overflows", "drops-nan")
    assert findings(layer, *faults, fields=["nodes", "trigger"]) == [(["squash"], "large")]
    found = findings(layer, *faults, "--thorough", fields=["nodes", "trigger"])
    assert found == [(["squash"], trigger) for trigger in ("large", "shape", "nonfinite")]


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("int32", "g (int64[6] i) => (int64[6] y) { [n] y = Abs(i) }"),
        ("no-wrap", "g (float[5] x, int64[6] i) => (float[6] y) { [n] y = Gather(x, i) }"),
    ],
)
def test_thorough_tries_long_integers_and_negative_indices(tmp_path, fault, text):
    model = save_model(tmp_path, text)
    assert findings(model, *runtime(fault)) == []
    assert findings(model, *runtime(fault), "--thorough", fields=["nodes", "trigger"]) == [(["n"], "integers")]


@pytest.mark.parametrize("condition", ["c = Identity(flag)", "m = ReduceMax<keepdims = 0>(x) c = Greater(m, zero)"])
def test_both_branches_of_an_if_are_taken(tmp_path, condition):
    text = f"""g (float[32] x, bool flag) => (float[32] y) <float zero = {{0}}> {{
        {condition}
        y = If(c) <then_branch = a () => (float[32] u) {{ [usual] u = Neg(x) }},
                   else_branch = b () => (float[32] v) {{ [rare] v = Abs(x) }}>
    }}"""
    model = save_model(tmp_path, text)
    assert findings(model, "--inject", "rare:scale=2", fields=["nodes"]) == [(["rare"],)]
    assert not any(remark["code"] == "branch-not-run" for remark in check(model)[1]["candidates"][0]["remarks"])


def test_positions_start_at_the_length_of_the_cache(tmp_path):
    text = """g (int64[batch, 1] position_ids, float[batch, 2, past_length, 4] past_key) => (float[batch, 1] y) {
        angle = Cast<to = 1>(position_ids)
        [rotation] y = Sin(angle)
    }"""
    model = save_model(tmp_path, text)
    assert "counting up from 9" in run("check", model, "--dim", "past_length=9").stdout
    assert findings(model, "--inject", "rotation:zeros", fields=["nodes"]) == [(["rotation"],)]


def test_a_planted_fault_that_changes_nothing_is_warned_of(layer):
    status, report = check(layer, "--inject", "squash:scale=1")
    assert status == 0
    assert "changed nothing" in report["candidates"][0]["warnings"][0]


def verdicts(report):
    return {node["name"]: node["verdict"] for node in report["candidates"][0]["nodes"]}


def test_nodes_that_only_see_nan_are_unchecked(tmp_path):
    text = "g (float[8] x) => (float[8] y) { [a] e = Exp(x) [b] n = Neg(e) [c] l = Log(n) [d] y = Tanh(l) }"
    status, report = check(save_model(tmp_path, text))
    assert (status, verdicts(report)) == (3, {"a": "match", "b": "match", "c": "match", "d": "unchecked"})


def test_other_values_are_drawn_for_a_model_that_gives_zeros(tmp_path):
    text = """g (float[64] x) => (float y) {
        [least] m = ReduceMin<keepdims = 0>(x) [gate] r = Relu(m) [last] y = Tanh(r) }"""
    model = save_model(tmp_path, text)
    assert check(model).status == 0
    assert findings(model, "--inject", "last:scale=2", fields=["nodes"]) == [(["last"],)]
    assert verdicts(check(model, "--range", "x=-2:-1").report)["last"] == "unchecked"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("[square] s = Mul(big, big) [scale] z = Div(x, s) y = Tanh(z)", "is all zeros, after node 'square'"),
        ("[drop] y = Dropout(x, half, training)", "'drop' is a Dropout in training mode"),
    ],
)
def test_a_model_that_is_itself_of_no_use_is_said_to_be_first(tmp_path, body, words):
    text = f"""g (float16[8] x) => (float16[8] y) <float k = {{400}}, float half = {{0.5}}, bool training = {{1}}> {{
        h = Cast<to = 10>(k) a = Abs(x) big = Add(a, h) {body} }}"""
    assert words in check(save_model(tmp_path, text), "-c", "cpu").report["warnings"][0]


def stack_of_layers(folder, count):
    steps = [("MatMul", ["w"]), ("Tanh", []), ("Mul", ["k"]), ("Neg", [])]
    nodes = [
        onnx.helper.make_node(op, [f"t{i}", *more], [f"t{i + 1}"], f"n{i}")
        for i, (op, more) in enumerate(count * steps)
    ]
    constants = {"w": np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0].astype("f"), "k": np.float32(1.1)}
    return save_model(folder, make_model(nodes, {"t0": np.zeros((4, 8), np.float32)}, constants=constants))


def test_like_layers_share_their_bands_and_a_fault_in_a_late_one_is_still_placed(tmp_path):
    short, long = (stack_of_layers(tmp_path / str(count), count) for count in (15, 30))
    runs = [check(model).report["candidates"][0]["runs"] for model in (short, long)]
    # Each node alone, and the Tanh once more for its tails.
    assert runs[1] - runs[0] == (4 + 1) * 15
    assert findings(long, "--inject", "n101:fused=1.001", fields=["nodes"]) == [(["n100", "n101"],)]


def quantised_stack(folder):
    """Ten residual blocks, each 21 nodes deep. The fifth and the sixth make the layer from `opens` to `closes`."""
    rng = np.random.default_rng(0)
    nodes, constants = [], {"scale": np.float32(1 / 24), "zero": np.int8(0)}

    def add(op, *inputs, name=None):
        made = f"t{len(nodes)}"
        nodes.append(onnx.helper.make_node(op, inputs, [made], name or made))
        return made

    def rounded(x):
        return add("DequantizeLinear", add("QuantizeLinear", x, "scale", "zero"), "scale", "zero")

    trunk = rounded("x")
    for block in range(10):
        branch = trunk
        for step in range(3):
            constants[weights := f"w{block}{step}"] = rng.normal(0, 0.2, (32, 32)).astype(np.float32)
            product = add("MatMul", branch, weights, name="opens" if (block, step) == (4, 0) else None)
            branch = rounded(add("Tanh", rounded(product)))
        trunk = rounded(add("Add", trunk, branch, name="closes" if block == 5 else None))
    return save_model(folder, make_model(nodes, {"x": np.zeros((256, 32), np.float32)}, constants=constants))


def test_a_small_error_in_a_whole_quantised_layer_is_found_although_the_outputs_hide_it(tmp_path):
    model = quantised_stack(tmp_path)
    assert check(model, *runtime()).status == 0
    (candidate,) = check(model, *runtime("whole-layer")).report["candidates"]
    (finding,) = candidate["findings"]
    assert finding["nodes"] == ["opens", "closes"]
    assert finding["effect"]["sqnr"] == pytest.approx(candidate["outputs"][0]["sqnr"], abs=3)


def test_a_deep_fault_in_a_long_piece_is_found_although_a_quantiser_hides_it(tmp_path):
    """The fault adds 5% to a term of a thousandth, among 430 nodes behind a quantiser whose flips are far larger."""
    steps = [
        ("Tanh", [], None),
        ("QuantizeLinear", ["scale", "zero"], None),
        ("DequantizeLinear", ["scale", "zero"], None),
    ]
    steps += [("Mul", ["small"], "opens"), *[("Neg", [], None)] * 28, ("Add", ["t3"], "closes")]
    steps += [("Neg", [], None)] * 400
    nodes = [
        onnx.helper.make_node(op, [f"t{i}", *more], [f"t{i + 1}"], name or f"n{i}")
        for i, (op, more, name) in enumerate(steps)
    ]
    constants = {"small": np.float32(1e-3), "scale": np.float32(0.01), "zero": np.int8(0)}
    model = save_model(tmp_path, make_model(nodes, {"t0": np.zeros(32768, np.float32)}, constants=constants))
    assert findings(model, *runtime("whole-layer"), fields=["nodes"]) == [(["opens", "closes"],)]


def test_a_fusion_in_a_loop_is_placed_although_its_first_iteration_hides_it(tmp_path):
    text = f"""g (float[8, 4] x) => (float[8, 4] y) <int64 trips = {{4}}, float[4, 4] w = {{{WEIGHTS}}}> {{
        opposite = Neg(x)
        zeros = Add(x, opposite)
        y = Loop(trips, "", zeros) <body = b (int64 i, bool go, float[8, 4] state) => (bool go, float[8, 4] next) {{
            [product] p = MatMul(state, w)
            [squash] t = Tanh(p)
            next = Add(t, x)
        }}>
    }}"""
    found = findings(save_model(tmp_path, text), *runtime("first-fusion"), fields=["nodes", "iteration"])
    assert found == [(["product", "squash"], 1)]
