"""--candidate-model on copies that are rewritten here, by the textbook formulas."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import check, make_model, run

RNG = np.random.default_rng(0)
X = {"x": np.zeros((2, 8, 6, 6), np.float32)}
LAYERS = range(4)
WEIGHTS = [RNG.normal(0, 0.17, (8, 8, 3, 3)) for _ in LAYERS]
NORMS = [(RNG.uniform(0.5, 2, 8), RNG.normal(size=8), RNG.normal(size=8), RNG.uniform(0.5, 2, 8)) for _ in LAYERS]


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], name=f"{op}:{output}", **attributes)


def save(path, nodes, constants):
    constants = {name: array.astype(np.float32) if array.dtype == float else array for name, array in constants.items()}
    onnx.save(make_model(nodes, X, constants=constants), path)
    return path


def source(i):
    return f"relu{i - 1}" if i else "x"


@pytest.fixture
def original(tmp_path):
    nodes, constants = [], {}
    for i in LAYERS:
        norm = [f"{part}{i}" for part in ("gain", "shift", "mean", "variance")]
        constants |= {f"w{i}": WEIGHTS[i]} | dict(zip(norm, NORMS[i], strict=True))
        nodes += [
            node("Conv", [source(i), f"w{i}"], f"conv{i}", pads=[1] * 4),
            node("BatchNormalization", [f"conv{i}", *norm], f"norm{i}"),
            node("Relu", [f"norm{i}"], f"relu{i}"),
        ]
    return save(tmp_path / "original.onnx", nodes, constants)


def folded(path, kept_name, biases=LAYERS):
    nodes, constants = [], {}
    for i, (gain, shift, mean, variance) in enumerate(NORMS):
        factor = gain / np.sqrt(variance + 1e-5)
        constants |= {f"w{i}": WEIGHTS[i] * factor[:, None, None, None], f"b{i}": shift - mean * factor}
        nodes += [
            node("Conv", [source(i), f"w{i}", f"b{biases[i]}"], f"{kept_name}{i}", pads=[1] * 4),
            node("Relu", [f"{kept_name}{i}"], f"relu{i}"),
        ]
    return save(path, nodes, constants)


def compare(original, copy, *options):
    status, report = check(original, "--candidate-model", copy, *options)
    return status, report["candidates"][0]


@pytest.mark.parametrize("kept_name", ["conv", "norm", "fresh"])
def test_a_folded_batch_norm_passes(tmp_path, original, kept_name):
    status, result = compare(original, folded(tmp_path / "copy.onnx", kept_name))
    assert (status, result["counts"]["unchecked"]) == (0, 0)


@pytest.mark.parametrize("kept_name", ["conv", "norm", "fresh"])
def test_three_swapped_biases_give_three_findings(tmp_path, original, kept_name):
    status, result = compare(original, folded(tmp_path / "copy.onnx", kept_name, biases=[1, 3, 2, 0]))
    assert status == 1
    assert [finding["nodes"][0] for finding in result["findings"]] == ["Conv:conv0", "Conv:conv1", "Conv:conv3"]
    assert result["findings"][0]["candidate_nodes"][0] == f"Conv:{kept_name}0"


def two_layers(path, first, second, between=()):
    nodes = [node("Conv", ["x", "w0"], "a"), node("Relu", ["a"], "b"), *between]
    return save(path, [*nodes, node("Conv", [nodes[-1].output[0], "w1"], "y")], {"w0": first, "w1": second})


def test_a_scale_moved_between_layers_passes_and_two_wrong_layers_do_not(tmp_path):
    plain = two_layers(tmp_path / "plain.onnx", *WEIGHTS[:2])
    assert compare(plain, two_layers(tmp_path / "moved.onnx", WEIGHTS[0] * 3, WEIGHTS[1] / 3))[0] == 0
    _, result = compare(plain, two_layers(tmp_path / "wrong.onnx", WEIGHTS[0] * 1.01, WEIGHTS[1] * 1.01))
    assert [finding["nodes"] for finding in result["findings"]] == [["Conv:a"], ["Conv:y"]]


def to_float16(source_path, path):
    """Float16 inside, with casts at both ends."""
    model = onnx.load(source_path)
    graph = model.graph
    for weights in graph.initializer:
        weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights).astype(np.float16), weights.name))
    graph.node[0].input[0] = "x16"
    graph.node[-1].output[0] = "y16"
    graph.node.insert(0, node("Cast", ["x"], "x16", to=TensorProto.FLOAT16))
    graph.node.append(node("Cast", ["y16"], graph.output[0].name, to=TensorProto.FLOAT))
    del graph.value_info[:]
    onnx.save(model, path)
    return path


def test_a_healthy_float16_copy_passes_with_its_losses_ranked(tmp_path, original):
    status, result = compare(original, to_float16(original, tmp_path / "copy.onnx"))
    effects = [loss["effect"] for loss in result["losses"]]
    decibels = sorted(loss["sqnr"] for loss in result["losses"])
    assert status == 0
    assert effects == sorted(effects)
    # Rounding to 11 bits leaves about 74 dB.
    assert 55 < decibels[0] < decibels[-1] < 80


def test_a_wrong_bias_is_found_in_a_float16_copy_too(tmp_path, original):
    copy = to_float16(folded(tmp_path / "folded.onnx", "norm", biases=[0, 2, 2, 3]), tmp_path / "copy.onnx")
    assert [finding["nodes"][0] for finding in compare(original, copy)[1]["findings"]] == ["Conv:conv1"]


@pytest.mark.parametrize("after", [[], [node("Sqrt", ["square"], "root"), node("Neg", ["root"], "y")]], ids=len)
def test_an_overflow_names_its_node(tmp_path, after):
    nodes = [node("Mul", ["x", "k"], "large"), node("Mul", ["large", "large"], "square"), *after]
    plain = save(tmp_path / "plain.onnx", nodes, {"k": np.array(300.0)})
    status, result = compare(plain, to_float16(plain, tmp_path / "copy.onnx"))
    assert (status, [(f["kind"], f["nodes"]) for f in result["findings"]]) == (1, [("nonfinite", ["Mul:square"])])
    kept = [loss["nodes"] for loss in result["losses"] if loss["keep_precise"]]
    assert kept == [["Mul:square"], ["Sqrt:root"]][: 2 if after else 1]


def test_the_coarsest_quantisation_ranks_first(tmp_path):
    plain, quantised, scales = [], [], {}
    for i, scale in enumerate([0.04, 0.3, 0.04, 0.04]):
        plain.append(node("Neg", [f"t{i - 1}" if i else "x"], f"t{i}"))
        quantised += [
            node("Neg", [f"d{i - 1}" if i else "x"], f"t{i}"),
            node("QuantizeLinear", [f"t{i}", f"s{i}", "zero"], f"q{i}"),
            node("DequantizeLinear", [f"q{i}", f"s{i}", "zero"], f"d{i}"),
        ]
        scales[f"s{i}"] = np.array(scale)
    status, result = compare(
        save(tmp_path / "plain.onnx", [*plain, node("Neg", ["t3"], "y")], {}),
        save(tmp_path / "copy.onnx", [*quantised, node("Neg", ["d3"], "y")], scales | {"zero": np.array(0, np.int8)}),
    )
    assert status == 0
    assert [loss["nodes"] for loss in result["losses"] if loss["keep_precise"]] == [["Neg:t1"]]
    # Uniform noise of step s has power s² / 12, and the signal has power 1.
    assert result["losses"][0]["sqnr"] == pytest.approx(-10 * np.log10(0.3**2 / 12), abs=1)


def test_a_copy_with_other_inputs_is_refused(tmp_path, original):
    onnx.save(make_model([node("Relu", ["x"], "y")], {"x": np.zeros(3, np.float32)}), tmp_path / "other.onnx")
    result = run("check", original, "--candidate-model", tmp_path / "other.onnx")
    assert (result.returncode, "other.onnx: input 'x' is float32[3]" in result.stderr) == (2, True)


def test_a_scale_moved_out_of_both_branches_of_a_sum_passes(tmp_path):
    nodes = [node("Conv", ["x", "w0"], "a"), node("Conv", ["x", "w1"], "b"), node("Add", ["a", "b"], "c")]
    nodes.append(node("Conv", ["c", "w2"], "y"))
    plain, moved = (
        save(
            tmp_path / f"{scale}.onnx",
            nodes,
            {"w0": WEIGHTS[0] * scale, "w1": WEIGHTS[1] * scale, "w2": WEIGHTS[2] / scale},
        )
        for scale in (1, 3)
    )
    assert compare(plain, moved)[0] == 0


def test_a_fault_is_not_excused_by_a_harmless_rewrite_after_it(tmp_path):
    nodes = [
        node("Conv", ["x", "w0"], "a"),
        node("Conv", ["a", "w1"], "b"),
        node("Conv", ["b", "w2"], "y", pads=[1] * 4),
    ]
    plain = save(tmp_path / "plain.onnx", nodes, {"w0": WEIGHTS[0], "w1": WEIGHTS[1], "w2": WEIGHTS[2]})
    copy = save(tmp_path / "copy.onnx", nodes, {"w0": WEIGHTS[0] * 1.01, "w1": WEIGHTS[1] * 3, "w2": WEIGHTS[2] / 3})
    assert [finding["nodes"] for finding in compare(plain, copy)[1]["findings"]] == [["Conv:a"]]
