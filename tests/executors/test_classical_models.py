"""The reference gives scikit-learn's predictions, and agrees with ONNX Runtime on the operators of ai.onnx.ml."""

import numpy as np
import pytest
from onnx import helper, numpy_helper, shape_inference

from onnx_suite import Case, exported, run_case
from support import check, make_model, run, save_model

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 2)).astype(np.float32)
CODES = rng.integers(0, 4, (6, 2))


def verdicts(report):
    return {(node["op"], node["verdict"]) for node in report["candidates"][0]["nodes"]}


def test_exports_of_scikit_learn(tmp_path):
    folder = exported("scikit_learn.py", tmp_path / "cases")
    seen = set()
    for path in sorted((folder / "tensors").iterdir()):
        assert run_case(Case(path.name, path), "cpu", tmp_path / path.name) is None
        status, report = check(path, "-c", "ort")
        assert status == 0, (path.name, report["candidates"])
        seen |= {op for op, _ in verdicts(report)}
    assert seen >= {"Imputer", "LinearClassifier", "LinearRegressor", "Scaler", "TreeEnsembleRegressor"}

    report = check(folder / "default", "-c", "ort").report
    assert ("TreeEnsembleClassifier", "match") in verdicts(report)
    assert {op for op, verdict in verdicts(report) if verdict != "match"} == {"ZipMap"}


def save(folder, op_type, *inputs, outputs="y", version=3, **attributes):
    tensors = {f"x{i}": value for i, value in enumerate(inputs)}
    node = helper.make_node(op_type, list(tensors), list(outputs), "n", domain="ai.onnx.ml", **attributes)
    model = make_model([node], tensors)
    model.opset_import[1].version = version
    model.graph.ClearField("value_info")
    for output in model.graph.output:
        output.ClearField("type")
    return save_model(folder, shape_inference.infer_shapes(model), tensors)


def stumps(prefix, weights, targets, mode="BRANCH_LEQ", **changes):
    """A tree for each pair of weights, which asks whether feature 0 is at most 0."""
    count = len(weights)
    return {
        "nodes_treeids": np.repeat(range(count), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_featureids": [0] * 3 * count,
        "nodes_modes": [mode, "LEAF", "LEAF"] * count,
        "nodes_values": [0.0] * 3 * count,
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        f"{prefix}_treeids": np.repeat(range(count), 2).tolist(),
        f"{prefix}_nodeids": [1, 2] * count,
        f"{prefix}_ids": np.repeat(targets, 2).tolist(),
        f"{prefix}_weights": np.ravel(weights).tolist(),
    } | changes


def regressor(mode="BRANCH_LEQ", **attributes):
    x = np.float32([[-1], [0], [1], [np.nan]])
    trees = stumps("target", rng.standard_normal((4, 2)), [0, 1, 0, 1], mode)
    return "TreeEnsembleRegressor", [x], trees | {"n_targets": 2, "base_values": [0.5, -2.0]} | attributes


LINEAR = {"coefficients": rng.standard_normal(6).tolist(), "intercepts": [0.1, 0.2, -0.3]}
TABLE = {"cats_int64s": [2, 0], "cats_strings": ["two", "none"]}

NODES = [
    *(regressor(f"BRANCH_{mode}") for mode in ("LEQ", "LT", "GTE", "GT", "EQ")),
    *(regressor(aggregate_function=name) for name in ("AVERAGE", "MIN", "MAX")),
    regressor(nodes_missing_value_tracks_true=[1] * 12, post_transform="SOFTMAX"),
    ("LinearRegressor", [X], LINEAR | {"targets": 3, "post_transform": "LOGISTIC"}),
    (
        "LinearClassifier",
        [X * 30],
        LINEAR | {"classlabels_ints": [5, 1, 3], "post_transform": "SOFTMAX", "outputs": "yz"},
    ),
    *(("Normalizer", [np.vstack([X, X[:1] * 0])], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ("Scaler", [CODES], {"offset": [1.5], "scale": [0.3]}),
    ("Imputer", [CODES], {"imputed_value_int64s": [8, 9], "replaced_value_int64": 2}),
    ("CategoryMapper", [CODES], TABLE | {"default_string": "other"}),
    ("CategoryMapper", [np.array(["two", "three"], object)], TABLE),
    ("LabelEncoder", [CODES], {"classes_strings": ["a", "b"], "version": 1}),
    (
        "LabelEncoder",
        [np.float32([1, np.nan, 3])],
        {"keys_floats": [np.nan, 1.0], "values_int64s": [4, 5], "version": 4},
    ),
    (
        "LabelEncoder",
        [CODES],
        {
            "keys_int64s": [1],
            "values_tensor": numpy_helper.from_array(np.float64([0.1])),
            "default_tensor": numpy_helper.from_array(np.float64([7])),
            "version": 4,
        },
    ),
    ("OneHotEncoder", [CODES + 0.5], {"cats_int64s": [3, 1]}),
    ("ArrayFeatureExtractor", [X[0], np.array([[1], [0], [1]])], {}),
    ("FeatureVectorizer", [CODES, CODES], {"inputdimensions": [1, 3]}),
]


@pytest.mark.parametrize(("op_type", "inputs", "attributes"), NODES, ids=[node[0] for node in NODES])
def test_runtime_matches_the_reference(op_type, inputs, attributes, tmp_path):
    status, report = check(save(tmp_path, op_type, *inputs, **attributes), "-c", "ort")
    assert (status, verdicts(report)) == (0, {(op_type, "match")}), report["candidates"]


@pytest.mark.parametrize(
    ("labels", "verdict"),
    [({"classlabels_int64s": [4, 9]}, "match"), ({"classlabels_strings": ["a", "b"]}, "unchecked")],
)
def test_a_tied_vote_is_no_finding(labels, verdict, tmp_path):
    # Five times float32's 0.1 is just above a half, and exactly a half when it is added up in float32.
    trees = stumps("class", [[0.1, 0.0]] * 5, [0] * 5)
    report = check(save(tmp_path, "TreeEnsembleClassifier", X, outputs="yz", **trees, **labels), "-c", "ort").report
    assert verdicts(report) == {("TreeEnsembleClassifier", verdict)}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "a tree has a cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "tree 0 has no node 7"),
        ({"nodes_featureids": [2, 0, 0]}, "a tree reads feature 2, but there are 2"),
        ({"nodes_featureids": [0]}, "nodes_featureids must have 3 entries"),
        ({"target_ids": [0, 1]}, "target 1 is out of range"),
    ],
)
def test_a_broken_tree_is_an_error(change, words, tmp_path):
    trees = stumps("target", [[1.0, 2.0]], [0], **change)
    result = run("check", save(tmp_path, "TreeEnsembleRegressor", X, n_targets=1, **trees), "-c", "cpu")
    assert result.returncode == 2
    assert words in result.stderr
