"""Tensor files, as NumPy, ONNX and safetensors write them, read back through an Identity model."""

import base64
import io
import json
import struct

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import helper, numpy_helper

from support import check, make_model, run, save_model

X = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4)
AFFINE = "g (float[n,3,4] x, int64[n] k) => (float[n,3,4] y) { y = Neg(x) }"
K = np.array([1, 2])


def read_back(tmp_path, file, like):
    model = save_model(tmp_path / "model", make_model([helper.make_node("Identity", ["x"], ["y"])], {"x": like}))
    result = run("run", model, "--inputs", file, "--save", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    return numpy_helper.to_array(onnx.load_tensor(tmp_path / "out/output_0.pb"))


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def polygraphy_array(array):
    return {"array": base64.b64encode(npy_bytes(array)).decode(), "polygraphy_class": "ndarray"}


@pytest.mark.parametrize("code", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8", "c16"])
def test_npy_of_every_type_big_endian_and_in_fortran_order(tmp_path, code):
    array = np.abs(X).astype(code)
    np.save(tmp_path / "t.npy", np.asfortranarray(array.astype(array.dtype.newbyteorder(">"))))
    np.testing.assert_array_equal(read_back(tmp_path, tmp_path / "t.npy", array), array)


@pytest.mark.parametrize(
    "array", [np.array(2.5, np.float32), np.zeros((0, 3), np.float32), X.astype(ml_dtypes.bfloat16)], ids=str
)
def test_unusual_npy(tmp_path, array):
    np.save(tmp_path / "t.npy", array)
    np.testing.assert_array_equal(read_back(tmp_path, tmp_path / "t.npy", array), array)


def test_npy_strings(tmp_path):
    array = np.array(["é", "", "漢字 😀"])
    np.save(tmp_path / "t.npy", array)
    assert list(read_back(tmp_path, tmp_path / "t.npy", array.astype(object))) == list(array)


WRITERS = {
    "plain.npz": lambda path: np.savez(path, x=X),
    "compressed.npz": lambda path: np.savez_compressed(path, x=X),
    "positional.npz": lambda path: np.savez(path, X),
    "t.safetensors": lambda path: safetensors.numpy.save_file({"x": X}, path, metadata={"a": "b"}),
    "t.pb": lambda path: onnx.save_tensor(numpy_helper.from_array(X), path),
    "fields.pb": lambda path: onnx.save_tensor(helper.make_tensor("other", 1, X.shape, X.ravel().tolist()), path),
    "t.raw": X.tofile,
    "t.json": lambda path: path.write_text(json.dumps([{"x": polygraphy_array(X)}])),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(read_back(tmp_path, tmp_path / name, X), X)


@pytest.mark.parametrize("name", [*WRITERS, "t.npy"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS.get(name, lambda path: np.save(path, X))(path)
    path.write_bytes(path.read_bytes()[:-10])
    result = run("run", save_model(tmp_path, "g (float[2,3,4] x) => (float[2,3,4] y) { y = Neg(x) }"), "--inputs", path)
    assert (result.returncode, name in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("t.npy", npy_bytes(X).replace(b"(2, 3, 4), }" + b" " * 9, b"(99999999999, 99), } "), "needs"),
        ("t.npy", npy_bytes(np.array([{}])), "pickled"),
        ("t.npy", npy_bytes(np.zeros(2, [("a", "f4")])), "structured"),
        ("t.npz", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("t.safetensors", struct.pack("<Q", 2**62) + b"{}", "truncated"),
        ("t.json", b'{"a": 1}', "Polygraphy"),
        ("t.json", b"[" * 100_000, "nested"),
        ("t.raw", b"1234", "manifest.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_file_is_refused(tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    result = run("show", tmp_path / name)
    assert result.returncode == 2
    assert name in result.stderr
    assert cause in result.stderr


def test_wider_or_narrower_inputs_are_converted_with_a_note(tmp_path):
    np.savez(tmp_path / "in.npz", x=X.astype(np.float64), k=K.astype(np.int32))
    status, report = check(save_model(tmp_path, AFFINE), "--inputs", tmp_path / "in.npz")
    assert status == 0
    assert report["notes"] == [
        "input 'x' was converted from float64 to float32",
        "input 'k' was converted from int32 to int64",
    ]


@pytest.mark.parametrize(
    "tensors",
    [{"X": X, "k": K}, {"x": X}, {"x": X[0], "k": K}, {"x": X, "k": K + 0.5}],
    ids=["name", "missing", "shape", "type"],
)
def test_wrong_inputs_list_what_the_model_wants(tmp_path, tensors):
    np.savez(tmp_path / "in.npz", **tensors)
    result = run("check", save_model(tmp_path, AFFINE), "--inputs", tmp_path / "in.npz")
    assert result.returncode == 2
    assert "in.npz" in result.stderr
    assert "wants x float32[n,3,4], k int64[n]" in result.stderr


def test_polygraphy_outputs_beside_its_inputs_are_judged(tmp_path):
    inputs = [{"x": polygraphy_array(x), "k": polygraphy_array(K)} for x in (X, X + 1)]
    outputs = [{"outputs": {"y": {"values": polygraphy_array(-X)}}}] * 2
    (tmp_path / "inputs.json").write_text(json.dumps(inputs))
    (tmp_path / "outputs.json").write_text(json.dumps({"lst": [["trt-runner", outputs]]}))
    status, report = check(save_model(tmp_path, AFFINE), "--inputs", tmp_path / "inputs.json")
    assert status == 1
    assert [finding["sample"] for finding in report["candidates"][-1]["findings"]] == [1]


@pytest.mark.parametrize(("sign", "status"), [(-1, 0), (1, 1)])
def test_kyanite_check_data_beside_the_model(tmp_path, sign, status):
    model = save_model(tmp_path, "g (float[n,3,4] x) => (float[n,open,4] y) { y = Neg(x) }")
    (tmp_path / "model.bin").write_bytes(b"\x02" + X.tobytes() + (sign * X).tobytes())
    checked = check(model)
    assert (checked.status, checked.report["candidates"][-1]["label"]) == (status, "stored")


def test_a_test_data_file_goes_by_position_although_a_tensor_has_its_name(tmp_path):
    model = "g (float[1] input_1, float[1] input_0) => (float[1] y) { y = Sub(input_1, input_0) }"
    save_model(tmp_path, model)
    (tmp_path / "test_data_set_0").mkdir()
    for name, value in [("input_0", 5), ("input_1", 3), ("output_0", 2)]:
        onnx.save_tensor(
            numpy_helper.from_array(np.array([value], np.float32)), tmp_path / f"test_data_set_0/{name}.pb"
        )
    assert check(tmp_path).status == 0


def test_a_dimension_that_contradicts_the_file_is_refused(tmp_path):
    np.savez(tmp_path / "in.npz", x=X, k=K)
    result = run("check", save_model(tmp_path, AFFINE), "--inputs", tmp_path / "in.npz", "--dim", "n=5")
    assert (result.returncode, "--dim n=5 contradicts" in result.stderr) == (2, True)
