"""Weights in files beside the model."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from support import check, make_model, run

WEIGHTS = np.arange(2048, dtype=np.float32)


def external(tensor, location):
    onnx.external_data_helper.set_external_data(tensor, location, 0, len(tensor.raw_data))
    tensor.ClearField("raw_data")
    return tensor


def save(folder, location):
    """A model that negates WEIGHTS, which it says lie at `location`."""
    model = make_model([onnx.helper.make_node("Neg", ["w"], ["y"])], {}, constants={"w": WEIGHTS})
    external(model.graph.initializer[0], location)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_reads_the_weights(model, saved):
    result = run("run", model, "-e", "cpu", "--save", saved)
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(numpy_helper.to_array(onnx.load_tensor(saved / "output_0.pb")), -WEIGHTS)


def assert_refused(model, cause):
    result = run("run", model, "-e", "cpu")
    assert result.returncode == 2
    assert all(part in result.stderr for part in (str(model), "'w'", cause)), result.stderr


def test_data_in_a_subfolder_is_read(tmp_path):
    (tmp_path / "data").mkdir()
    WEIGHTS.tofile(tmp_path / "data/w.bin")
    assert_reads_the_weights(save(tmp_path, "data/w.bin"), tmp_path / "out")


@pytest.mark.parametrize("how", ["relative", "absolute", "link"])
def test_data_outside_the_folder_is_refused(how, tmp_path):
    WEIGHTS.tofile(tmp_path / "w.bin")
    location = {"relative": "../w.bin", "absolute": str(tmp_path / "w.bin"), "link": "w.bin"}[how]
    model = save(tmp_path / "model", location)
    (tmp_path / "model/w.bin").symlink_to("../w.bin")
    assert_refused(model, "outside the model's folder")


def test_hugging_face_cache_works(tmp_path):
    blobs, snapshot = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots/0123/onnx"
    save(blobs, "model.onnx_data").rename(blobs / "1111")
    WEIGHTS.tofile(blobs / "2222")
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/1111")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/2222")
    assert_reads_the_weights(snapshot / "model.onnx", tmp_path / "out")
    assert check(snapshot / "model.onnx", "-c", "ort").status == 0


def test_missing_file_is_named(tmp_path):
    assert_refused(save(tmp_path, "w.bin"), "w.bin is missing")


def test_short_file_is_named(tmp_path):
    WEIGHTS[:-1].tofile(tmp_path / "w.bin")
    assert_refused(save(tmp_path, "w.bin"), "w.bin is too short")


def test_a_slice_carries_the_external_data_of_its_subgraphs(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        g (float[2048] x, bool c) => (float[2048] y) {
            t = If(c) <then_branch = a () => (float[2048] p) { p = Add(x, w) },
                       else_branch = b () => (float[2048] q) { v = Constant <value_float = 0.0> ()  q = Sub(x, v) }>
            y = Relu(t)
        }""")
    WEIGHTS.tofile(tmp_path / "w.bin")
    then_branch, else_branch = (attribute.g for attribute in model.graph.node[0].attribute)
    then_branch.initializer.append(external(numpy_helper.from_array(WEIGHTS, "w"), "w.bin"))
    value = external(numpy_helper.from_array(WEIGHTS), "w.bin")
    else_branch.node[0].attribute[0].CopyFrom(onnx.helper.make_attribute("value", value))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    status, report = check(tmp_path / "model.onnx", "-c", "ort")
    assert (status, report["candidates"][0]["counts"]["unchecked"]) == (0, 0), report
