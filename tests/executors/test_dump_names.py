"""What a dump's files are taken for: their names stand, each is one tensor, and every run is judged."""

import json

import numpy as np
import pytest
from onnx import helper

from support import check, make_model, run, save_model

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 3, 3), np.float32)
T = np.tanh(X)
MOVES = {
    "Flatten(t)": T.reshape(2, 9),
    "Transpose<perm=[0,2,1]>(t)": T.transpose(0, 2, 1),
    "Transpose<perm=[1,0,2]>(t)": T.transpose(1, 0, 2),
    "Identity(t)": T,
}
SPOILS = {"zeros": np.zeros_like, "scaled": lambda right: right * np.float32(1.5)}


def model_of(folder, body, outputs="y", inputs="float[2,3,3] x"):
    return save_model(folder, f"g ({inputs}) => ({outputs}) {{ {body} }}")


def outcome(model, files, *words):
    folder = model.parent / "dump"
    for name, array in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{name}.npy", array)
    status, report = check(model, "-c", f"dump:dir={folder}", *words)
    return status, [finding["nodes"] for finding in report["candidates"][0]["findings"]]


@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize("move", MOVES)
def test_a_wrong_output_is_not_replaced_by_its_nodes_input(tmp_path, move, spoil):
    model = model_of(tmp_path, f"t = Tanh(x) [move] y = {move}")
    assert outcome(model, {"x": X, "t": T, "y": MOVES[move]}) == (0, [])
    assert outcome(model, {"y": SPOILS[spoil](MOVES[move])}) == (1, [["move"]])


@pytest.mark.parametrize("names", ["tfy", "bca"])
@pytest.mark.parametrize("move", MOVES)
def test_a_wrong_move_is_blamed_and_not_its_reader(tmp_path, move, names):
    model = model_of(tmp_path, f"t = Tanh(x) [move] f = {move} y = Exp(f)")
    wrong = MOVES[move] * np.float32(1.5)
    assert outcome(model, {"x": X} | dict(zip(names, (T, wrong, np.exp(wrong)), strict=True))) == (1, [["move"]])


@pytest.mark.parametrize(
    ("move", "given"),
    [
        ("Transpose<perm=[0,2,1]>(t)", T),
        ("Transpose<perm=[1,0,2]>(t)", T),
        ("Transpose<perm=[1,0,2]>(t)", T.reshape(3, 2, 3)),
        ("Flatten(t)", T.reshape(6, 3)),
    ],
)
def test_a_move_that_was_left_out_is_no_other_layout(tmp_path, move, given):
    model = model_of(tmp_path, f"t = Tanh(x) [move] y = {move}")
    assert outcome(model, {"x": X, "t": T, "y": given}) == (1, [["move"]])


def test_a_spare_file_keeps_an_output_from_being_credited_with_its_input(tmp_path):
    model = model_of(tmp_path, "t = Tanh(x) y = Identity(t)")
    assert outcome(model, {"x": X, "blob0": T}) == (0, [])
    assert outcome(model, {"blob1": np.zeros_like(T)}) == (3, [])


@pytest.mark.parametrize("folder", ["", "outputs/"])
def test_swapped_outputs_are_findings(tmp_path, folder):
    model = model_of(tmp_path, "[a] y = Tanh(x) [b] z = Exp(x)", "y, z")
    assert outcome(model, {"x": X, f"{folder}y": np.exp(X), f"{folder}z": T}) == (1, [["a"], ["b"]])


def test_two_swapped_tensors_do_not_discredit_the_names(tmp_path):
    model = model_of(tmp_path, "[a] p = Tanh(x) [b] q = Exp(x) y = Add(p, q)")
    assert outcome(model, {"x": X, "p": np.exp(X), "q": T, "y": T + np.exp(X)}) == (1, [["a"], ["b"]])


def chain(folder, length, fault=None):
    """Add and Tanh in turn, with the values of every tensor. The node at `fault` errs by 2%."""
    nodes, constants, values = [], {}, [RNG.standard_normal((2, 64), np.float32)]
    for i in range(length):
        source = f"t{i - 1}" if i else "x"
        constants[f"k{i}"] = RNG.standard_normal(64, np.float32)
        nodes.append(
            helper.make_node(*(("Tanh", [source]) if i % 2 else ("Add", [source, f"k{i}"])), [f"t{i}"], f"n{i}")
        )
        right = np.tanh(values[-1]) if i % 2 else values[-1] + constants[f"k{i}"]
        values.append(right * np.float32(1.02 if i == fault else 1))
    return save_model(folder, make_model(nodes, {"x": values[0]}, constants=constants)), values


@pytest.mark.parametrize("fault", [None, 4])
def test_names_that_are_wrong_as_a_whole_give_way(tmp_path, fault):
    model, (x, *inner, last) = chain(tmp_path, 8, fault)
    files = {"x": x, "t7": last} | {f"t{6 - i}": value for i, value in enumerate(inner)}
    assert outcome(model, files) == ((1, [["n4"]]) if fault else (0, []))


def test_a_fault_is_placed_among_many_nameless_tensors_of_one_shape(tmp_path):
    model, (x, *values) = chain(tmp_path, 600, fault=500)
    order = RNG.permutation(600)
    assert outcome(model, {"x": x} | {f"blob{order[i]}": value for i, value in enumerate(values)}) == (1, [["n500"]])


def test_a_tensor_that_was_not_saved_is_never_paired_with_an_input(tmp_path):
    model = model_of(tmp_path, "[near] t = Mul(x, k) [last] y = Exp(t)", inputs="float[2,3,3] x, float k")
    assert outcome(model, {"x": X, "k": np.float32(1.1), "y": np.exp(X)}) == (1, [["near", "last"]])


def test_a_dump_that_is_stopped_while_it_is_paired_is_inconclusive(tmp_path):
    model, values = chain(tmp_path, 4)
    assert outcome(model, {f"blob{i}": value for i, value in enumerate(values)}, "--time", 1e-9) == (3, [])


RUNS = {
    "folders": ("run{}/x", "run{}/y"),
    "nested": ("today/{}/x", "today/{}/y"),
    "by role": ("inputs/case{}/x", "outputs/case{}/y"),
    "by tensor": ("x/{}", "y/{}"),
    "numbers after": ("x_{}", "y_{}"),
    "numbers before": ("step{}_x", "step{}_y"),
    "words": ("input_00{}", "output_00{}"),
    "words in folders": ("photo{}/input", "photo{}/output"),
    "nameless results": ("run{}/x", "run{}/blob"),
    "nameless": ("run{}/blob0", "run{}/blob1"),
}


@pytest.mark.parametrize("layout", RUNS)
def test_every_run_is_judged(tmp_path, layout):
    model = model_of(tmp_path, "[n] y = Tanh(x)")
    x, y = RUNS[layout]
    assert outcome(model, {x.format(0): X, y.format(0): T, x.format(1): -X, y.format(1): -T}) == (0, [])
    assert outcome(model, {y.format(1): -T * np.float32(1.01)}) == (1, [["n"]])


def test_runs_may_share_their_input(tmp_path):
    model = model_of(tmp_path, "[n] y = Tanh(x)")
    assert outcome(model, {"x": X, "first/y": T, "second/y": 2 * T}) == (1, [["n"]])


def test_each_run_may_have_a_manifest(tmp_path):
    model = model_of(tmp_path, "[n] y = Tanh(x)")
    for name, y in (("a", T), ("b", 2 * T)):
        (tmp_path / "dump" / name).mkdir(parents=True)
        np.stack([X, y]).tofile(tmp_path / "dump" / name / "arena.bin")
        raw = {"file": "arena.bin", "type": "float32", "shape": X.shape}
        tensors = {"x": raw | {"offset": 0}, "y": raw | {"offset": X.nbytes}}
        (tmp_path / "dump" / name / "manifest.json").write_text(json.dumps({"tensors": tensors}))
    assert outcome(model, {}) == (1, [["n"]])


@pytest.mark.parametrize("layers", [("tanh", "exp"), ("layer0", "layer1")])
def test_a_folder_for_each_layer_is_one_run(tmp_path, layers):
    model = model_of(tmp_path, "t = Tanh(x) y = Exp(t)")
    first, second = layers
    files = {f"{first}/input": X, f"{first}/output": T, f"{second}/input": T, f"{second}/output": np.exp(T)}
    assert outcome(model, files) == (0, [])


@pytest.mark.parametrize("name", ["output_{}", "conv{}_out", "x_{}", "layer{}/output"])
def test_a_runtimes_own_numbers_do_not_count_runs(tmp_path, name):
    model, (x, *values) = chain(tmp_path, 6)
    assert outcome(model, {"x": x} | {name.format(i): value for i, value in enumerate(values)}) == (0, [])


def test_a_later_dump_may_hold_more_runs_than_the_first(tmp_path):
    model = model_of(tmp_path, "[n] y = Tanh(x)")
    assert run("run", model, "--dump", tmp_path / "one").returncode == 0
    outcome(model, {"0/x": X, "0/y": T, "1/x": X, "1/y": -T})
    assert check(model, "-c", f"dump:dir={tmp_path}/one", "-c", f"dump:dir={tmp_path}/dump").status == 1
