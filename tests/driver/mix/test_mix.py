"""`nodediff mix`. Its models are measured by onnx's own evaluator, which computes in the declared types."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

from support import file_size_limit, make_model, run, save_model
from zoo_support import reported

SAMPLES = Path(__file__).parent / "samples"
MIX = ("mix", "model.onnx", "-o", "mixed.onnx")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def normal(seed, *shape, scale=1.0):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def save(steps, constants=None, inputs=None, opset=18):
    """Each step is (output, operator, inputs[, attributes]), and its node takes the output's name."""
    nodes = [helper.make_node(op, reads.split(), [name], name, **dict(*rest)) for name, op, reads, *rest in steps]
    model = make_model(nodes, inputs or {"x": normal(0, 4, 16)}, constants=constants, opset=opset)
    onnx.save(model, "model.onnx")


def save_samples(*samples):
    for number, sample in enumerate(samples):
        Path(f"samples/test_data_set_{number}").mkdir(parents=True)
        np.savez(f"samples/test_data_set_{number}/inputs.npz", **sample)
    return "--inputs", "samples"


def sqnr(feeds, path="mixed.onnx"):
    onnx.checker.check_model(path, full_check=True)
    right, given = (ReferenceEvaluator(onnx.load(file)).run(None, feeds)[0] for file in ("model.onnx", path))
    assert given.dtype == right.dtype
    return 10 * np.log10(np.sum(right.astype(float) ** 2) / np.sum((given - right).astype(float) ** 2))


def casts():
    return sum(node.op_type == "Cast" for node in onnx.load("mixed.onnx").graph.node)


def save_layers():
    save([("a", "MatMul", "x w"), ("b", "Tanh", "a"), ("y", "MatMul", "b w")], {"w": normal(1, 16, 16, scale=0.25)})


def save_norm(scale):
    steps = [("a", "MatMul", "x w"), ("square", "Mul", "a a"), ("mean", "ReduceMean", "square")]
    steps += [("root", "Sqrt", "mean"), ("unit", "Div", "a root"), ("y", "MatMul", "unit v")]
    save(steps, {"w": normal(1, 16, 16, scale=scale), "v": normal(2, 16, 16)})


def test_a_model_that_needs_nothing_gets_a_cast_at_each_end():
    save_layers()
    status, report = reported(*MIX)
    assert (status, report["kept"], report["files"], casts()) == (0, [], ["mixed.onnx"], 2)
    assert (report["searched"], report["held_out"]) == (2, 1)
    assert "real ones" in report["warnings"][0]
    assert sqnr({"x": normal(9, 4, 16)}) > 55


def test_only_what_overflows_is_kept():
    save_norm(scale=200)
    status, report = reported(*MIX, "--min-sqnr", 50, "-c", "ort")
    assert (status, report["kept"], report["before"]["sqnr"] < 10) == (0, ["square", "mean", "root"], True)
    assert {loss["cause"] for loss in report["losses"] if loss["keep_precise"]} == {"overflow"}
    assert report["candidates"][0]["sqnr"] > 50
    assert sqnr({"x": normal(9, 4, 16)}) > 50


def test_it_leaves_headroom_over_what_it_saw():
    save([("large", "Mul", "x k"), ("small", "Div", "large k"), ("y", "Tanh", "small")], {"k": np.float32(10_000)})
    ones = {"x": np.full((4, 16), 5, np.float32)}
    assert reported(*MIX, *save_samples(ones, ones)).report["kept"] == ["large", "small"]


@pytest.mark.parametrize(
    ("words", "kept", "largest"),
    [((), ["large", "small"], 1), (("--headroom", 6), [], 10_000), (("--headroom", 7), ["large", "small"], 1)],
)
def test_the_headroom_holds_on_every_sample_and_the_least_is_reported(words, kept, largest):
    save([("large", "Mul", "x k"), ("small", "Div", "large k"), ("y", "Tanh", "small")], {"k": np.float32(10_000)})
    samples = save_samples(*({"x": np.full((4, 16), value, np.float32)} for value in (0.25, 0.5, 1)))
    _, report = reported(*MIX, *samples, *words)
    assert (report["kept"], report["held_out"]) == (kept, 1)
    assert report["headroom"] == {"factor": pytest.approx(65504 / largest), "tensor": "small" if kept else "large"}


SQUARE = [("square", "Pow", "a two"), ("mean", "ReduceMean", "square last"), ("safe", "Add", "mean epsilon")]
NORMS = {
    "reciprocal": [*SQUARE, ("root", "Sqrt", "safe"), ("scale", "Reciprocal", "root"), ("unit", "Mul", "a scale")],
    "power": [*SQUARE, ("root", "Pow", "safe minus_half"), ("unit", "Mul", "a root")],
    "moments": [
        ("square", "Mul", "a a"),
        ("mean", "ReduceMean", "square last"),
        ("centre", "ReduceMean", "a last"),
        ("offset", "Mul", "centre centre"),
        ("variance", "Sub", "mean offset"),
        ("safe", "Add", "variance epsilon"),
        ("root", "Sqrt", "safe"),
        ("unit", "Div", "a root"),
    ],
}


def save_styled_norm(style, epsilon):
    constants = {"two": np.float32(2), "minus_half": np.float32(-0.5), "epsilon": np.float32(epsilon)}
    constants |= {"last": np.array([-1]), "w": normal(1, 16, 16, scale=0.25)}
    save([("a", "MatMul", "x w"), *NORMS[style], ("y", "MatMul", "unit w")], constants)


@pytest.mark.parametrize("style", NORMS)
def test_the_statistics_of_a_normalisation_stay_precise_although_the_samples_are_small(style):
    save_styled_norm(style, epsilon=1e-6)
    status, report = reported(*MIX, "-c", "ort")
    statistics = [name for name, *_ in NORMS[style] if name not in ("centre", "scale", "unit")]
    assert (status, report["kept"]) == (0, statistics)
    assert {loss["cause"] for loss in report["losses"] if loss["keep_precise"]} == {"normalisation"}
    assert sqnr({"x": normal(9, 4, 16, scale=1000)}) > 50


@pytest.mark.parametrize("style", NORMS)
def test_a_normalisation_with_a_tiny_epsilon_takes_zeros(style):
    save_styled_norm(style, epsilon=1e-20)
    assert run(*MIX).returncode == 0
    assert not ReferenceEvaluator("mixed.onnx").run(None, {"x": np.zeros((4, 16), np.float32)})[0].any()


def test_a_root_of_squares_that_are_not_summed_is_no_normalisation():
    save([("square", "Mul", "x x"), ("more", "Add", "square one"), ("y", "Sqrt", "more")], {"one": np.float32(1)})
    assert reported(*MIX).report["kept"] == []


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        (["head"], ["head"]),
        (["Tanh"], ["block.1/bend"]),
        (["block.*"], ["block.1/up", "block.1/bend"]),
        (["*.1/*p", "head"], ["block.1/up", "head"]),
    ],
)
def test_nodes_are_pinned_by_name_operator_or_pattern(patterns, kept):
    steps = [("block.1/up", "MatMul", "x w"), ("block.1/bend", "Tanh", "block.1/up")]
    save([*steps, ("head", "MatMul", "block.1/bend w")], {"w": normal(1, 16, 16)})
    _, report = reported(*MIX, *(f"--keep={pattern}" for pattern in patterns))
    assert report["kept"] == kept
    assert {loss["cause"] for loss in report["losses"] if loss["keep_precise"]} == {"request"}
    graph = onnx.shape_inference.infer_shapes(onnx.load("mixed.onnx")).graph
    single = {value.name for value in [*graph.value_info, *graph.output] if value.type.tensor_type.elem_type == 1}
    assert [node.name for node in graph.node if node.op_type != "Cast" and node.output[0] in single] == kept


def test_size_and_spread_are_reported():
    save_layers()
    done = run(*MIX, "--samples", 9, "--json", "mix.json")
    report = json.loads(Path("mix.json").read_text())
    sizes = [Path(name).stat().st_size for name in ("mixed.onnx", "model.onnx")]
    assert [report["bytes"], report["model_bytes"]] == sizes
    assert f"% of the work, {sizes[0] / 1000:.3g} kB" in done.stdout
    spread = report["held_out_sqnr"]
    assert (len(spread), min(spread)) == (3, report["sqnr"])
    assert f"{min(spread):.1f} dB to {max(spread):.1f} dB on 3 samples" in done.stdout
    assert run("report", "mix.json").stdout == done.stdout


@pytest.mark.parametrize(("to", "opset", "dtype"), [("f16", 11, 10), ("f16", 18, 10), ("bf16", 18, 16)])
def test_a_power_has_one_type(to, opset, dtype):
    save([("y", "Pow", "x three")], {"three": np.float32(3)}, opset=opset)
    assert run(*MIX, "--to", to, "--min-sqnr", 20).returncode == 0
    onnx.checker.check_model("mixed.onnx", full_check=True)
    assert [weights.data_type for weights in onnx.load("mixed.onnx").graph.initializer] == [dtype]


@pytest.mark.parametrize(("beta", "opset", "adds"), [(1.0, 18, 1), (0.5, 18, 0), (1.0, 9, 0)])
def test_a_plain_bias_is_added_apart_from_its_gemm(beta, opset, adds):
    constants = {"w": normal(1, 8, 16), "b": normal(2, 8)}
    save([("y", "Gemm", "x w b", {"transB": 1, "beta": beta})], constants, opset=opset)
    assert run(*MIX).returncode == 0
    assert sum(node.op_type == "Add" for node in onnx.load("mixed.onnx").graph.node) == adds
    assert sqnr({"x": normal(9, 4, 16)}) > 55


def test_an_optional_is_never_cast():
    save_model(
        Path(),
        """g (float[4,16] x) => (float[4,16] y, bool has) {
          o = Optional(x)  same = Identity(o)  has = OptionalHasElement(same)
          back = OptionalGetElement(same)  y = Tanh(back) }""",
    )
    onnx.checker.check_model("model.onnx", full_check=True)
    assert run(*MIX).returncode == 0
    onnx.checker.check_model("mixed.onnx", full_check=True)


@pytest.mark.parametrize(("dtype", "opset"), [(np.int32, 13), (np.float32, 22)])
def test_the_opset_is_raised_only_where_every_node_keeps_its_types(dtype, opset):
    """From opset 19 to 22, QuantizeLinear's input and scale have one type."""
    steps = [("q", "QuantizeLinear", "n step"), ("real", "DequantizeLinear", "q step"), ("wave", "Softsign", "x")]
    inputs = {"x": normal(0, 4, 16), "n": np.ones((4, 16), dtype)}
    save([*steps, ("y", "Add", "wave real")], {"step": np.float32(2)}, inputs, opset=13)
    assert run(*MIX, "--to", "bf16", "--min-sqnr", 20).returncode == 0
    onnx.checker.check_model("mixed.onnx", full_check=True)
    assert onnx.load("mixed.onnx").opset_import[0].version == opset


def test_a_cancellation_is_found_by_its_effect():
    steps = [("a", "MatMul", "x w"), ("up", "Add", "a k"), ("down", "Sub", "up k"), ("y", "MatMul", "down w")]
    save(steps, {"w": normal(1, 16, 16, scale=0.25), "k": np.float32(500)})
    _, report = reported(*MIX, "--min-sqnr", 50)
    assert report["kept"] == ["up", "down"]
    assert {loss["tensor"] for loss in report["losses"][:2]} == {"up", "down"}
    assert sqnr({"x": normal(9, 4, 16)}) > 50


def test_a_mask_of_the_lowest_float_goes_to_float16():
    steps = [
        ("off", "Sub", "one keep"),
        ("mask", "Mul", "off lowest"),
        ("sum", "Add", "x mask"),
        ("y", "Softmax", "sum"),
    ]
    keep = np.tile(np.float32([1, 1, 0, 1]), (4, 4))
    save(steps, {"one": np.float32(1), "lowest": np.finfo(np.float32).min}, {"x": normal(0, 4, 16), "keep": keep})
    _, report = reported(*MIX, *save_samples(*({"x": normal(seed, 4, 16), "keep": keep} for seed in range(3))))
    assert report["kept"] == []
    assert sqnr({"x": normal(9, 4, 16), "keep": keep}) > 55


def test_an_epsilon_does_not_become_zero():
    save(
        [("size", "Abs", "x"), ("safe", "Add", "size epsilon"), ("y", "Div", "x safe")], {"epsilon": np.float32(1e-12)}
    )
    assert reported(*MIX).report["kept"] == []
    signs = np.float32(np.eye(4, 16))
    np.testing.assert_array_equal(ReferenceEvaluator("mixed.onnx").run(None, {"x": signs})[0], signs)


def test_positions_stay_precise_although_the_samples_are_short():
    steps = [("real", "Cast", "position", {"to": 1}), ("angle", "Mul", "real rate"), ("wave", "Sin", "angle")]
    inputs = {"x": normal(0, 4, 16), "position": np.arange(4).reshape(4, 1)}
    save([*steps, ("y", "Mul", "x wave")], {"rate": np.linspace(0.1, 1, 16, dtype=np.float32)}, inputs)
    assert reported(*MIX, *save_samples(inputs, inputs)).report["kept"] == ["angle", "wave"]
    assert sqnr(inputs | {"position": inputs["position"] + 5000}) > 55


def test_a_body_is_narrowed_too():
    save_model(
        Path(),
        """loop (float[4,16] x) => (float[4,16] y) <int64 n = {3}, bool go = {1}, float k = {40000}> {
          y = Loop(n, go, x) <body = step (int64 i, bool c, float[4,16] s) => (bool d, float[4,16] t) {
            d = Identity(c)  [up] a = Mul(s, k)  [down] b = Div(a, k)  [bend] t = Tanh(b) }> }""",
    )
    assert reported(*MIX, "-c", "ort").report["kept"] == ["up", "down"]
    assert sqnr({"x": normal(9, 4, 16)}) > 55


def test_external_weights_stay_external():
    save([("y", "MatMul", "x w")], {"w": normal(1, 16, 64)})
    onnx.save(onnx.load("model.onnx"), "model.onnx", save_as_external_data=True, location="weights.bin")
    assert reported(*MIX).report["files"] == ["mixed.onnx", "mixed.onnx.data"]
    assert Path("mixed.onnx.data").stat().st_size == 16 * 64 * 2
    assert sqnr({"x": normal(9, 4, 16)}) > 55
    assert "is an input" in run("mix", "model.onnx", "-o", "weights.bin").stderr


def test_bfloat16_has_the_range():
    save_norm(scale=200)
    assert reported(*MIX, "--to", "bf16", "--min-sqnr", 30).report["kept"] == []
    onnx.checker.check_model("mixed.onnx", full_check=True)
    assert {weights.data_type for weights in onnx.load("mixed.onnx").graph.initializer} == {onnx.TensorProto.BFLOAT16}


def test_a_sample_that_was_held_out_and_fails_joins_the_search():
    save([("up", "Add", "x k"), ("down", "Sub", "up k"), ("y", "Relu", "down")], {"k": np.float32(500)})
    small = {"x": normal(2, 4, 16)}
    _, report = reported(*MIX, *save_samples(*({"x": normal(seed, 4, 16, scale=300)} for seed in range(2)), small))
    assert (report["held_out"], report["kept"]) == (0, ["up", "down"])
    assert "no sample was left" in report["warnings"][0]
    assert sqnr(small) > 40


def test_a_quantised_copy_is_repaired_where_it_loses():
    outlier = normal(2, 16, 16)
    outlier[0, 0] = 400
    steps = [("a", "MatMul", "x u"), ("b", "MatMul", "a v"), ("c", "Mul", "b k"), ("y", "MatMul", "c w")]
    spare = np.float32([0.01] + 15 * [1])
    save(steps, {"u": normal(1, 16, 16) * spare, "v": outlier, "k": spare, "w": normal(3, 16, 16)})

    class Calibration:
        remaining = ({"x": normal(seed, 4, 16, scale=1.3)} for seed in range(20))

        def get_next(self):
            return next(self.remaining, None)

    quantization.quantize_static("model.onnx", "int8.onnx", Calibration(), op_types_to_quantize=["MatMul"])
    status, report = reported(*MIX, "--candidate-model", "int8.onnx", "--min-sqnr", 25)
    assert (status, report["kept"], report["losses"][0]["cause"]) == (0, ["b"], "weights")
    assert "per channel" in " ".join(report["notes"]).replace("-", " ")
    feeds = {"x": normal(99, 4, 16)}
    right, before, after = (
        onnxruntime.InferenceSession(path, unoptimised()).run(None, feeds)[0]
        for path in ("model.onnx", "int8.onnx", "mixed.onnx")
    )
    assert np.linalg.norm(after - right) < 10 ** (-25 / 20) * np.linalg.norm(right) < np.linalg.norm(before - right)
    assert report["candidate_model_bytes"] == Path("int8.onnx").stat().st_size
    assert reported(*MIX, "--candidate-model", "int8.onnx", "--min-sqnr", 25, "--keep", "a").report["kept"] == [
        "a",
        "b",
    ]


def unoptimised():
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (("--keep", "*"), "every node must stay precise"),
        (("--min-sqnr", 200), "only with every node precise"),
        (("-c", "ort", "--to", "bf16", "--min-sqnr", 20), "ort cannot run"),
    ],
)
def test_without_a_model_that_works_nothing_is_written(words, problem):
    save_layers()
    status, report = reported(*MIX, *words)
    assert (status, report["files"], Path("mixed.onnx").exists()) == (1, [], False)
    assert problem in report["problem"]


def test_it_replaces_only_its_own_model():
    save_layers()
    assert [run(*MIX).returncode for _ in range(2)] == [0, 0]
    Path("mixed.onnx").write_bytes(Path("model.onnx").read_bytes())
    assert "nodediff did not write this file" in run(*MIX).stderr
    assert Path("mixed.onnx").read_bytes() == Path("model.onnx").read_bytes()


def test_a_model_that_the_user_edited_is_kept():
    save_layers()
    run(*MIX)
    model = onnx.load("mixed.onnx")
    model.graph.node[0].name = "mine"
    onnx.save(model, "mixed.onnx")
    assert (run(*MIX).returncode, onnx.load("mixed.onnx").graph.node[0].name) == (2, "mine")


def save_apart(seed):
    """Its weights are smaller than its graph."""
    save([("y", "MatMul", "x w")], {"w": normal(seed, 16, 64)})
    model = onnx.load("model.onnx")
    helper.set_model_props(model, {"vocabulary": "word " * 4000})
    Path("weights.bin").unlink(missing_ok=True)
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")


def test_a_write_that_fails_leaves_the_earlier_model_with_its_own_weights():
    save_apart(1)
    assert run(*MIX, preexec_fn=file_size_limit(8192)).returncode == 2
    assert run(*MIX).returncode == 0
    save_apart(2)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(*MIX, preexec_fn=file_size_limit(8192)).returncode == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_private_model_stays_private_and_so_do_its_weights():
    save_layers()
    run(*MIX)
    Path("mixed.onnx").chmod(0o600)
    save_apart(1)
    assert run(*MIX, umask=0o022).returncode == 0
    assert [path.stat().st_mode & 0o777 for path in Path().glob("mixed.onnx*")] == [0o600, 0o600]


def test_the_weights_of_a_model_that_was_renamed_are_kept():
    save_apart(1)
    run(*MIX)
    Path("mixed.onnx").rename("shipped.onnx")
    weights = Path("mixed.onnx.data").read_bytes()
    save_apart(2)
    assert (run(*MIX).returncode, Path("mixed.onnx.data").read_bytes()) == (2, weights)


def test_more_samples_than_memory_holds_give_the_same_result():
    save([("y", "Tanh", "x")], inputs={"x": normal(0, 256, 256)})
    tight, roomy = (run(*MIX, "--samples", 24, "--memory", size, "--json", "-") for size in ("8M", "1G"))
    assert (tight.returncode, tight.stdout) == (0, roomy.stdout)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o model.onnx", "is an input"),
        ("-o m.onnx --to int8", "--to must be f16 or bf16"),
        ("-o m.onnx --to f16 --candidate-model model.onnx", "give one"),
        ("-o m.json --json m.json", "would overwrite the mixed model"),
        ("-o m.onnx --json m.onnx.data", "would overwrite the mixed model"),
        ("-o m.textproto", "binary format"),
        ("-o m.onnx -c dump:dir=.", "a dump cannot run"),
        ("-o m.onnx --headroom 0.5", "--headroom must be a factor of 1 or more"),
        ("-o m.onnx --headroom 4 --candidate-model model.onnx", "--headroom is for a conversion"),
        ("-o m.onnx --keep Tahn", "no node or operator 'Tahn'"),
        ("--to f16", "--output"),
    ],
)
def test_bad_usage_is_named(words, message):
    save_layers()
    done = run("mix", "model.onnx", *words.split())
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]


def test_a_stored_result_opens_whole():
    done = run("report", SAMPLES / "result-1.json", "--json", "again.json")
    assert (done.returncode, done.stdout.split()[0]) == (0, "WROTE")
    assert json.loads(Path("again.json").read_text()) == json.loads((SAMPLES / "result-1.json").read_text())
