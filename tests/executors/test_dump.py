"""Dumps written by ONNX Runtime's Python package, judged by `-c dump:dir=`."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from support import EXAMPLES, ROOT, check, run, save_model

CNN = EXAMPLES / "cnn.onnx"
MANIFEST = ROOT / "tests/importers/samples/manifest-1/manifest.json"


def tensors_of(scaled=None):
    model = onnx.load(CNN)
    for weights in model.graph.initializer:
        if weights.name == scaled:
            weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) * np.float32(1.001), scaled))
    names = [node.output[0] for node in model.graph.node]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names[:-1])
    feed = {"image": np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return feed | dict(
        zip(names, onnxruntime.InferenceSession(model.SerializeToString(), options).run(names, feed), strict=True)
    )


def dump(folder: Path, tensors) -> str:
    folder.mkdir(exist_ok=True)
    for name, array in tensors.items():
        np.save(folder / f"{name}.npy", array)
    return f"dump:dir={folder}"


def findings(report):
    return report["candidates"][0]["findings"]


def test_a_healthy_dump_passes_node_by_node(tmp_path):
    status, report = check(CNN, "-c", dump(tmp_path / "données du NPU", tensors_of()))
    assert (status, report["candidates"][0]["counts"]["match"]) == (0, 12)


def test_scaled_weights_are_blamed_on_their_node_alone(tmp_path):
    status, report = check(CNN, "-c", dump(tmp_path, tensors_of("conv2_weight")))
    assert (status, [finding["nodes"] for finding in findings(report)]) == (1, [["conv2"]])


def test_a_sparse_dump_names_the_stretch_and_what_to_save(tmp_path):
    kept = {name: array for name, array in tensors_of("conv2_weight").items() if name.startswith(("relu", "image"))}
    status, report = check(CNN, "-c", dump(tmp_path, kept))
    [finding] = findings(report)
    assert (status, finding["scope"], finding["nodes"]) == (1, "stretch", ["pool", "conv2", "residual", "relu2"])
    assert "conv2_out" in finding["save_next"]


def test_each_dump_is_judged_on_its_own_inputs(tmp_path):
    assert run("run", CNN, "-e", "ort", "--seed", "5", "--dump", tmp_path / "b").returncode == 0
    assert check(CNN, "-c", dump(tmp_path / "a", tensors_of()), "-c", f"dump:dir={tmp_path}/b", "-c", "ort").status == 0


def test_a_dump_needs_its_inputs(tmp_path):
    tensors = tensors_of()
    np.save(tmp_path / "x.npy", tensors.pop("image"))
    spec = dump(tmp_path / "dump", tensors)
    result = run("check", CNN, "-c", spec)
    assert (result.returncode, "lacks input 'image'" in result.stderr) == (2, True)
    assert check(CNN, "-c", spec, "--inputs", tmp_path / "x.npy").status == 0


def test_a_dump_of_another_model_is_refused(tmp_path):
    result = run("check", EXAMPLES / "mlp.onnx", "-c", dump(tmp_path, tensors_of()))
    assert (result.returncode, "no output of any node" in result.stderr) == (2, True)


@pytest.mark.parametrize("file", ["_block_Neg_0", "block_Neg_0", "-block-Neg-0", "block/Neg:0"])
def test_names_with_punctuation_replaced_still_match(tmp_path, file):
    x = np.ones(3, np.float32)
    folder = save_model(tmp_path, [helper.make_node("Neg", ["in:0"], ["/block/Neg:0"])], {"in:0": x})
    (tmp_path / "dump/block").mkdir(parents=True)
    assert check(folder / "model.onnx", "-c", dump(tmp_path / "dump", {"in_0": x, file: -x})).status == 0


def test_run_dumps_names_that_would_collide_and_types_that_numpy_lacks(tmp_path):
    nodes = [
        helper.make_node("Neg", ["x"], ["a/b"]),
        helper.make_node("Exp", ["a/b"], ["a:b"]),
        helper.make_node("Cast", ["a:b"], ["A_B"], to=onnx.TensorProto.BFLOAT16),
        helper.make_node("SequenceConstruct", ["a/b", "a:b"], ["../list"]),
    ]
    folder = save_model(tmp_path, nodes, {"x": np.ones(3, np.float32)})
    assert run("run", folder, "--dump", tmp_path / "dump").returncode == 0
    status, report = check(folder, "-c", f"dump:dir={tmp_path}/dump")
    assert (status, report["candidates"][0]["counts"]["match"]) == (0, 4)


def test_a_manifest_of_schema_1_as_windows_saves_it(tmp_path):
    tensors = tensors_of()
    np.save(tmp_path / "picture.npy", tensors["image"])
    (tmp_path / "arena.bin").write_bytes(bytes(64) + tensors["pool_out"].transpose(0, 2, 3, 1).tobytes() + bytes(9))
    np.pad(tensors["flatten_out"], [(0, 0), (0, 8)]).tofile(tmp_path / "padded.bin")
    np.savez(tmp_path / "results.npz", scores=tensors["logits"])
    (tmp_path / "manifest.json").write_bytes(b"\xef\xbb\xbf" + MANIFEST.read_bytes().replace(b"\n", b"\r\n"))
    status, report = check(CNN, "-c", f"dump:dir={tmp_path}")
    assert (status, report["candidates"][0]["counts"]["unchecked"]) == (0, 0)


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ('{"schema": 2, "tensors": {}}', "schema 2 is newer"),
        ('{"tensor": {}}', "did you mean 'tensors'"),
        ('{"tensors": {"image": {"file": "t.bin", "shap": [1]}}}', "did you mean 'shape'"),
        ('{"tensors": {"image": {"file": "t.bin", "type": "flaot32", "shape": [1]}}}', "did you mean 'float32'"),
        ('{"tensors": {"image": "absent.npy"}}', "absent.npy is missing"),
        ('{"tensors": {"image": "../t.npy"}}', "inside the folder"),
        ('{"tensors": {"t": {"file": "t.bin", "type": "int8", "shape": [3], "strides": [4]}}}', "t.bin"),
        ('{"tensors": ', "not valid JSON"),
    ],
)
def test_a_bad_manifest(tmp_path, manifest, message):
    (tmp_path / "t.bin").write_bytes(bytes(8))
    (tmp_path / "manifest.json").write_text(manifest)
    result = run("show", tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_a_finding_in_a_dump_gets_a_reproducer(tmp_path):
    _, report = check(CNN, "-c", dump(tmp_path / "dump", tensors_of("conv2_weight")), "--repro", tmp_path / "repro")
    assert str(tmp_path / "repro/conv2") in findings(report)[0]["reproduce"]
    assert [node.name for node in onnx.load(tmp_path / "repro/conv2/model.onnx").graph.node] == ["conv2"]


@pytest.mark.parametrize(("error", "status"), [(0, 0), (3e-4, 1)])
def test_values_that_were_printed_are_judged_to_their_last_place(tmp_path, error, status):
    x = np.linspace(0.1, 2, 7, dtype=np.float32)
    printed = np.round(np.sqrt(x.astype(float)) + error, 4).astype(np.float32)
    folder = save_model(tmp_path, [onnx.helper.make_node("Sqrt", ["x"], ["y"])], {"x": x}, {"y": printed})
    assert check(folder).status == status
