"""What a check tries beside its samples: thresholds, untaken branches, tails, and values that must raise no alarm."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

from support import check, findings, make_model, runtime, save_model

FOUND = ["nodes", "trigger"]


def codes(report):
    return {remark["code"] for remark in report["candidates"][0]["remarks"]}


def branching(inputs, condition, rare="Abs(x)"):
    return f"""g (float[32] x{inputs}) => (float[?] y)
        <int64 usual = {{16000}}, int64 two = {{2}}, float far = {{1000}}, int64[1] odd = {{5}}, bool never = {{0}}> {{
        {condition}
        y = If(c) <then_branch = a () => (float[?] u) {{ [rare] u = {rare} }},
                   else_branch = b () => (float[?] v) {{ [usual] v = Neg(x) }}>
    }}"""


@pytest.mark.parametrize(
    ("inputs", "condition"),
    [
        (", int64 rate", "c = Equal(rate, usual)"),
        (", int64 rate", "c = Less(usual, rate)"),
        (", int32 rate", "r = Cast<to = 7>(rate) d = Mul(r, two) c = Equal(d, usual)"),
        (", int64 rate", "q = Div(usual, rate) c = Equal(rate, usual)"),
        (", float level", "c = Greater(level, far)"),
    ],
)
def test_inputs_reach_the_constants_that_they_are_compared_with(tmp_path, inputs, condition):
    model = save_model(tmp_path, branching(inputs, condition))
    assert findings(model, "--inject", "rare:scale=2", fields=FOUND) == [(["rare"], None)]
    status, report = check(model)
    assert (status, "branch-not-run" in codes(report)) == (0, False)


@pytest.mark.parametrize("shape", ["", "[3,40]"])
def test_a_comparison_is_tried_on_equal_values(tmp_path, shape):
    model = save_model(
        tmp_path, f"g (float{shape} x) => (bool{shape} y) <float t = {{0.3}}> {{ [n] y = Greater(x, t) }}"
    )
    assert findings(model, *runtime()) == []
    assert findings(model, *runtime("or-equal"), fields=["nodes"]) == [(["n"],)]
    assert findings(model, *runtime("or-equal"), "--range", "x=-1:1") == []


def stumps(modes, scaled=False):
    """Two trees, each with one split on a feature of its own, far from zero."""
    trees = make_node(
        "TreeEnsembleRegressor",
        ["z" if scaled else "x"],
        ["y"],
        "trees",
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0, 0, 0, 1, 1, 1],
        nodes_nodeids=[0, 1, 2] * 2,
        nodes_featureids=[0, 0, 0, 1, 0, 0],
        nodes_modes=[mode for split in modes for mode in (split, "LEAF", "LEAF")],
        nodes_values=[5000.0, 0, 0, -77.5, 0, 0],
        nodes_truenodeids=[1, 0, 0] * 2,
        nodes_falsenodeids=[2, 0, 0] * 2,
        target_treeids=[0, 0, 1, 1],
        target_nodeids=[1, 2] * 2,
        target_ids=[0] * 4,
        target_weights=[1.0, 2, 10, 20],
    )
    scaler = make_node("Scaler", ["x"], ["z"], "scaler", domain="ai.onnx.ml", offset=[3e4, -9], scale=[0.5, 4])
    model = make_model([scaler, trees] if scaled else [trees], {"x": np.zeros((1, 2), np.float32)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", 1]))
    return model


@pytest.mark.parametrize("modes", [("BRANCH_LT", "BRANCH_LEQ"), ("BRANCH_LEQ", "BRANCH_LT")])
def test_rows_lie_on_the_splits_of_trees(tmp_path, modes):
    model = save_model(tmp_path / "original", stumps(["BRANCH_LEQ"] * 2))
    assert findings(model) == []
    copy = save_model(tmp_path / "copy", stumps(modes))
    assert findings(model, "--candidate-model", copy, fields=["nodes"]) == [(["trees"],)]


def test_rows_pass_the_splits_behind_a_scaler(tmp_path):
    original, wrong = (stumps(["BRANCH_LEQ"] * 2, scaled=True) for _ in range(2))
    next(each for each in wrong.graph.node[1].attribute if each.name == "target_weights").floats[1] = 7
    model = save_model(tmp_path / "original", original)
    assert findings(model) == []
    assert findings(model, "--candidate-model", save_model(tmp_path / "copy", wrong), fields=["nodes"]) == [
        (["trees"],)
    ]


def test_words_are_drawn_from_the_keys_of_a_table(tmp_path):
    def encoder(codes):
        return f"""<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 2]> g (string[1] word) => (int64[1] y) {{
            [n] y = ai.onnx.ml.LabelEncoder<keys_strings = ["red", "green"], values_int64s = {codes}>(word)
        }}"""

    model, copy = save_model(tmp_path / "original", encoder([1, 2])), save_model(tmp_path / "copy", encoder([1, 3]))
    assert findings(model) == []
    assert findings(model, "--candidate-model", copy, fields=["nodes"]) == [(["n"],)]


UNREACHED = "m = ReduceMax<keepdims = 0>(x) c = Greater(m, far)"


def test_a_branch_that_no_inputs_take_runs_on_the_values_at_hand(tmp_path):
    model = save_model(tmp_path, branching("", UNREACHED))
    assert findings(model, "--inject", "rare:scale=2", fields=FOUND) == [(["rare"], "branch")]
    status, report = check(model)
    assert (status, "branch-not-run" in codes(report)) == (0, False)


def test_so_does_the_body_of_a_loop_that_never_runs(tmp_path):
    text = f"""g (float[32] x) => (float[32] y) <float far = {{1000}}, int64 n = {{3}}> {{
        {UNREACHED}
        y = Loop(n, c, x) <body = b (int64 i, bool go, float[32] u) => (bool on, float[32] v) {{
            on = Identity(go)
            [rare] v = Abs(u)
        }}>
    }}"""
    assert findings(save_model(tmp_path, text), "--inject", "rare:scale=2", fields=FOUND) == [(["rare"], "branch")]


@pytest.mark.parametrize(("condition", "rare"), [(UNREACHED, "Reshape(x, odd)"), ("c = Identity(never)", "Abs(x)")])
def test_a_branch_that_those_do_not_suit_or_that_is_dead_is_not_run(tmp_path, condition, rare):
    status, report = check(save_model(tmp_path, branching("", condition, rare)), "--inject", "rare:scale=2")
    assert (status, "branch-not-run" in codes(report)) == (0, True)


@pytest.mark.parametrize("shape", ["[1,2]", "[4,50]"])
@pytest.mark.parametrize(
    ("op", "fault"),
    [("Softmax", "no-maximum"), ("Softplus", "flat-tail"), ("Softplus", "early-threshold"), ("Tanh", "overflows")],
)
def test_a_plain_check_tries_large_arguments(tmp_path, op, fault, shape):
    model = save_model(tmp_path, f"g (float{shape} x) => (float{shape} y) {{ a = Neg(x) [n] y = {op}(a) }}")
    assert findings(model, *runtime()) == []
    assert findings(model, *runtime(fault), fields=FOUND) == [(["n"], "large")]
    assert findings(model, *runtime(fault), "--range", "x=-1:1") == []


@pytest.mark.parametrize(("op", "fault"), [("Softmax", "no-maximum"), ("Softplus", "flat-tail")])
def test_but_none_that_the_model_cannot_produce(tmp_path, op, fault):
    model = save_model(tmp_path, f"g (float[4,50] x) => (float[4,50] y) {{ a = Tanh(x) [n] y = {op}(a) }}")
    assert findings(model, *runtime(fault)) == []


def test_small_arguments_show_another_epsilon(tmp_path):
    text = """g (float[4,3] x) => (float[4,3] y) <float k = {1000}, float[3] gain = {1, 2, 3}> {
        a = Mul(x, k)
        [n] y = LayerNormalization(a, gain)
    }"""
    model = save_model(tmp_path, text)
    assert findings(model, *runtime()) == []
    assert findings(model, *runtime("other-epsilon"), fields=FOUND) == [(["n"], "small")]


def test_large_arguments_reach_into_a_loop(tmp_path):
    text = """g (float[32] x) => (float[32] y) <int64 n = {2}, bool c = {1}> {
        y = Loop(n, c, x) <body = b (int64 i, bool go, float[32] u) => (bool on, float[32] v) {
            on = Identity(go)
            [inner] v = Softplus(u)
        }>
    }"""
    assert findings(save_model(tmp_path, text), *runtime("flat-tail"), fields=FOUND) == [(["inner"], "large")]


def test_ids_are_never_negative_where_an_operator_takes_none(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"words": (50, 8), "places": (6, 8), "gain": (8,), "shift": (8,)}
    tables = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    operands = ["ids", "", "words", "places", "", "gain", "shift"]
    nodes = [
        make_node("Gather", ["words", "ids"], ["rows"]),
        make_node("EmbedLayerNormalization", operands, ["y", "lengths"], domain="com.microsoft"),
    ]
    model = make_model(nodes, {"ids": np.zeros((2, 6), np.int32)}, ["rows", "y"], constants=tables)
    model.graph.output[1].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 6, 8]))
    assert findings(save_model(tmp_path, model), "--thorough") == []


RANKING = {
    "MaxPool": "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)",
    "MaxPool with indices": "m, i = MaxPool<kernel_shape = [2, 2]>(x) y = Cast<to = 1>(i)",
    "GlobalMaxPool": "y = GlobalMaxPool(x)",
    "ArgMin": "i = ArgMin<axis = 3>(x) y = Cast<to = 1>(i)",
    "Hardmax": "y = Hardmax(x)",
    "TopK": "y, i = TopK(x, two)",
    "least TopK": "y, i = TopK<largest = 0>(x, two)",
}


def ranking(name):
    return f"g (float[1,16,8,8] x) => (float[?,?,?,?] y) <int64[1] two = {{2}}> {{ {RANKING[name]} }}"


@pytest.mark.parametrize("name", RANKING)
def test_how_nan_ranks_is_left_open(tmp_path, name):
    model = save_model(tmp_path, ranking(name))
    assert findings(model, "--thorough") == []
    assert findings(model, "--thorough", "--candidate-model", model) == []


def dumped_pool(folder, last):
    x = np.float32([[[1, np.nan, 3, 4]]])
    model = save_model(folder, [make_node("MaxPool", ["x"], ["y"], "pool", kernel_shape=[2], strides=[2])], {"x": x})
    (dump := folder / "dump").mkdir()
    np.save(dump / "x.npy", x)
    np.save(dump / "y.npy", np.float32([[[1, last]]]))
    return check(model / "model.onnx", "-c", f"dump:dir={dump}")


def test_a_note_says_so_and_other_elements_are_still_judged(tmp_path):
    status, report = dumped_pool(tmp_path / "right", 4)
    assert (status, "open-nan" in codes(report)) == (0, True)
    assert any("pool (MaxPool)" in note and "NaN" in note for note in report["candidates"][0]["notes"])
    assert dumped_pool(tmp_path / "wrong", 3).status == 1
