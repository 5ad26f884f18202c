"""Pairing by value, for converted copies and dumps whose names do not tell; and copies that cannot run."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import EXAMPLES, check, make_model, run

RNG = np.random.default_rng(0)
CNN = EXAMPLES / "cnn.onnx"
X = {"x": np.zeros((3, 8), np.float32)}
WEIGHTS = {
    f"{kind}{i}": RNG.normal(0, 0.4, shape).astype(np.float32)
    for i in range(4)
    for kind, shape in {"w": (8, 8), "b": 8}.items()
}


def layers(path, name_of=lambda i: f"t{i}", **changed):
    nodes = []
    for i in range(4):
        for op, constants in (("MatMul", [f"w{i}"]), ("Add", [f"b{i}"]), ("Tanh", [])):
            output = "y" if len(nodes) == 11 else name_of(len(nodes))
            source = nodes[-1].output[0] if nodes else "x"
            nodes.append(helper.make_node(op, [source, *constants], [output], name=f"{op}{i}"))
    onnx.save(make_model(nodes, X, constants=WEIGHTS | changed), path)
    return path


def outcome(*words):
    status, report = check(*words)
    candidate = report["candidates"][0]
    return status, [finding["nodes"] for finding in candidate["findings"]], candidate


NAMINGS = {"fresh": lambda i: f"v{i}", "shifted": lambda i: f"t{i + 1}", "reversed": lambda i: f"t{10 - i}"}
FAULTS = {
    "none": ({}, []),
    "bias": ({"b1": WEIGHTS["b1"] + 0.01}, [["Add1"]]),
    "other weights": ({"w2": WEIGHTS["w0"]}, [["MatMul2"]]),
    "neighbours": (
        {"w1": WEIGHTS["w1"] * 1.01, "b1": WEIGHTS["b1"] * 1.01, "w3": -WEIGHTS["w3"]},
        [["MatMul1"], ["Add1"], ["MatMul3"]],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("naming", NAMINGS)
def test_a_copy_is_paired_whatever_its_names(tmp_path, naming, fault):
    changed, blamed = FAULTS[fault]
    copy = layers(tmp_path / "copy.onnx", NAMINGS[naming], **changed)
    status, found, result = outcome(layers(tmp_path / "model.onnx"), "--candidate-model", copy)
    assert (status, found, result["counts"]["unchecked"]) == (1 if blamed else 0, blamed, 0)
    assert "paired-by-value" in [remark["code"] for remark in result["remarks"]]


def edited(tmp_path, edit):
    model = onnx.load(layers(tmp_path / "model.onnx"))
    edit(model)
    onnx.save(model, tmp_path / "copy.onnx")
    return outcome(tmp_path / "model.onnx", "--candidate-model", tmp_path / "copy.onnx")


def set_first(items, value):
    items[0] = value


def wrong_weights(model):
    model.graph.initializer[2].CopyFrom(numpy_helper.from_array(np.ones((7, 8), np.float32), "w1"))


REFUSALS = {
    "undefined": (lambda m: set_first(m.graph.node[4].input, "gone"), [["Add1"]], "'gone', which is undefined"),
    "no output": (lambda m: m.graph.node.pop(), [["Tanh3"]], "no node gives output 'y'"),
    "domain": (lambda m: setattr(m.graph.node[5], "domain", "mine"), [["Tanh1"]], "does not import its domain"),
    "shapes": (wrong_weights, [["MatMul1"]], "invalid"),
    "operator": (lambda m: setattr(m.graph.node[5], "op_type", "Tanhh"), [["Tanh1"]], "the executor refuses"),
    "cycle": (lambda m: set_first(m.graph.node[3].input, "t5"), [[]], "cycle"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_copy_that_cannot_run_is_a_finding(tmp_path, case):
    edit, blamed, words = REFUSALS[case]
    status, found, result = edited(tmp_path, edit)
    [finding] = result["findings"]
    assert (status, finding["kind"], found) == (1, "refused", blamed)
    assert words in finding["hint"]


def test_an_operator_that_the_executor_lacks_in_both_is_no_fault_of_the_copy(tmp_path):
    onnx.save(make_model([helper.make_node("Erf", ["x"], ["y"])], {"x": np.zeros(3)}), tmp_path / "m.onnx")
    assert outcome(tmp_path / "m.onnx", "--candidate-model", tmp_path / "m.onnx")[:2] == (3, [])


def test_a_file_that_is_no_model_is_bad_input(tmp_path):
    (tmp_path / "copy.onnx").write_bytes(b"\x08\x07:\xff\xff")
    assert run("check", CNN, "--candidate-model", tmp_path / "copy.onnx").returncode == 2


def test_a_fixed_dimension_gets_a_warning(tmp_path):
    model = onnx.load(layers(tmp_path / "copy.onnx"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "model.onnx")
    status, _, result = outcome(tmp_path / "model.onnx", "--candidate-model", tmp_path / "copy.onnx")
    assert (status, result["warnings"]) == (
        0,
        ["the converted model fixes 'batch' at 3, where the original leaves it open"],
    )


def test_a_changed_output_shape_is_said(tmp_path):
    def flatten(model):
        model.graph.node[-1].output[0] = "t11"
        model.graph.node.append(helper.make_node("Flatten", ["t11"], ["y"], axis=0))
        model.graph.output[0].type.tensor_type.ClearField("shape")

    [finding] = edited(tmp_path, flatten)[2]["findings"]
    assert finding["hint"] == "the converted model gives output 'y' the shape [1,24], where the original gives [3,8]"


def test_a_size_that_was_folded_wrongly_is_blamed_and_not_its_reader(tmp_path):
    size = [
        helper.make_node("Size", ["x"], ["count"], name="size"),
        helper.make_node("Cast", ["count"], ["n"], name="cast", to=TensorProto.FLOAT),
    ]
    divide = helper.make_node("Div", ["x", "n"], ["y"], name="divide")
    onnx.save(make_model([*size, divide], X), tmp_path / "model.onnx")
    onnx.save(make_model([divide], X, constants={"n": np.float32(8)}), tmp_path / "copy.onnx")
    assert outcome(tmp_path / "model.onnx", "--candidate-model", tmp_path / "copy.onnx")[1] == [["size", "cast"]]


def tensors_of(edit=None):
    model = onnx.load(CNN)
    for weights in model.graph.initializer:
        if edit and weights.name == "conv2_weight":
            weights.CopyFrom(numpy_helper.from_array(edit(numpy_helper.to_array(weights)), weights.name))
    names = [node.output[0] for node in model.graph.node]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    feed = {"image": np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32)}
    return feed | dict(
        zip(names, onnxruntime.InferenceSession(model.SerializeToString()).run(names, feed), strict=True)
    )


def channels_last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


def blocked(array):
    if array.ndim < 4 or array.shape[1] % 4:
        return array
    return np.ascontiguousarray(np.moveaxis(array.reshape(len(array), -1, 4, *array.shape[2:]), 2, -1))


def scrambled(folder, tensors, layout=channels_last, raw=False):
    """Gives the name of each tensor's file."""
    files = {
        name: f"blob{number}" for name, number in zip(tensors, np.random.default_rng(1).permutation(99), strict=False)
    }
    for name, array in tensors.items():
        if raw:
            layout(array).tofile(folder / f"{files[name]}.bin")
        else:
            np.save(folder / f"{files[name]}.npy", layout(array))
    return files


EDITS = {"none": None, "slight": lambda w: w * np.float32(1.001), "gross": lambda w: np.ascontiguousarray(w[::-1])}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(("layout", "raw"), [(channels_last, False), (channels_last, True), (blocked, False)])
def test_a_dump_needs_neither_names_nor_the_models_layout(tmp_path, layout, raw, edit):
    files = scrambled(tmp_path, tensors_of(EDITS[edit]), layout, raw)
    status, found, result = outcome(CNN, "-c", f"dump:dir={tmp_path}")
    assert (status, found, result["warnings"]) == ((1, [["conv2"]], []) if EDITS[edit] else (0, [], []))
    assert not found or f"conv2_out = {files['conv2_out']}" in " ".join(result["notes"])


def test_a_dump_with_the_models_names_may_have_another_layout(tmp_path):
    for name, array in tensors_of().items():
        np.save(tmp_path / f"{name}.npy", channels_last(array))
    status, _, result = outcome(CNN, "-c", f"dump:dir={tmp_path}")
    assert (status, result["counts"]["match"]) == (0, 12)


def test_a_sparse_dump_without_names_gives_the_stretch_and_a_reproducer(tmp_path):
    kept = {name: array for name, array in tensors_of(EDITS["slight"]).items() if name.startswith(("relu", "image"))}
    scrambled(tmp_path, kept)
    _, found, result = outcome(CNN, "-c", f"dump:dir={tmp_path}", "--repro", tmp_path / "repro")
    assert found == [["pool", "conv2", "residual", "relu2"]]
    assert result["findings"][0]["reproduce"]


def test_a_runtimes_scratch_tensors_are_left_out(tmp_path):
    tensors = tensors_of()
    tensors["conv2_out"] *= np.float32(0.9)
    scrambled(tmp_path, tensors)
    status, _, result = outcome(CNN, "-c", f"dump:dir={tmp_path}")
    assert (status, len(result["warnings"])) == (0, 1)
