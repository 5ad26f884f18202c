"""Usage: seeds.py FOLDER. Writes valid inputs for each target of targets.cpp to FOLDER/TARGET."""

import base64
import hashlib
import io
import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
KNOWN_FAULTS = Path(__file__).resolve().parents[2] / "models/known-faults"
GRID = np.arange(6).reshape(2, 3)
NUMBERS = [GRID.astype(code) for code in ("f2", "f4", "f8", "i1", "i8", "u2", "?")] + [np.zeros((0, 2)), np.array(1.0)]
SMALL = [GRID.astype(dtype) for dtype in (ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4)]
ARRAYS = [
    *NUMBERS,
    *SMALL,
    GRID.astype(">f4"),
    GRID.astype(">c8"),
    GRID.T,
    np.array(["a", "é€"]),
    np.array([b"ab", b""]),
]


def written(save, *args, **kwargs):
    file = io.BytesIO()
    save(file, *args, **kwargs)
    return file.getvalue()


def small(paths, limit):
    return [path.read_bytes() for path in sorted(paths) if path.stat().st_size <= limit]


def models():
    yield from small(KNOWN_FAULTS.glob("*/model.onnx"), 4096)
    yield from small((path for path in NODE_TESTS.glob("*/model.onnx") if "expanded" not in path.parent.name), 4096)
    text = """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        main (float[2] x) => (float[2] y) { y = local.Leaky<slope = 0.5>(x) }
        <domain: "local", opset_import: ["" : 18]>
        Leaky <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    model = onnx.parser.parse_model(text)
    for example in [model, *map(onnx.load, sorted(KNOWN_FAULTS.glob("*/model.onnx")))]:
        forms = (onnx.serialization.registry.get(name) for name in ("onnxtxt", "textproto", "json"))
        yield from (seed for form in forms if len(seed := form.serialize_proto(example)) <= 4096)
    values = numpy_helper.from_array(np.float32([1, 2]), "sparse")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, numpy_helper.from_array(GRID[0, :2]), [4]))
    yield model.SerializeToString()


def protos():
    for dtype in TensorProto.DataType.values()[1:]:
        values = [b"a", b""] if dtype == TensorProto.STRING else [1, 1]
        yield helper.make_tensor("x", dtype, [2], values).SerializeToString()
    yield from (numpy_helper.from_array(array, "x").SerializeToString() for array in NUMBERS)
    yield from small([*NODE_TESTS.glob("*seq*/*/*.pb"), *NODE_TESTS.glob("*opt*/*/*.pb")], 256)


def polygraphy():
    for array in ARRAYS:
        encoded = {"array": base64.b64encode(written(np.save, array)).decode(), "polygraphy_class": "ndarray"}
        yield json.dumps([{"x": encoded}]).encode()
        yield json.dumps({"x": encoded}).encode()
        yield json.dumps({"lst": [["runner", [{"outputs": {"y": {"values": encoded}}}]]]}).encode()


def safetensors_files():
    yield from (safetensors.numpy.save({"x": array, "y": GRID}, {"a": "b"}) for array in NUMBERS)
    header = json.dumps({"x": {"dtype": "F4", "shape": [2, 3], "data_offsets": [0, 3]}}).encode()
    yield len(header).to_bytes(8, "little") + header + bytes(3)


def manifests():
    raw = {"file": "x.raw", "type": "float32", "shape": [1, 2, 2, 2]}
    for entry in ("x.npy", raw, {**raw, "layout": "NHWC"}, {**raw, "strides": [0, 1, 2, 0], "offset": 4, "key": "k"}):
        yield json.dumps({"schema": 1, "tensors": {"x": entry}}).encode() + bytes(33)


SEEDS = {
    "model": models(),
    "npy": (written(np.save, array) for array in ARRAYS),
    "npz": (written(save, x=array, y=GRID) for array in ARRAYS for save in (np.savez, np.savez_compressed)),
    "proto": protos(),
    "safetensors": safetensors_files(),
    "polygraphy": polygraphy(),
    "manifest": manifests(),
    "raw": (bytes([dtype, 2, 255, 2, 0]) + bytes(32) for dtype in range(1, 27)),
    "check-data": [bytes([1, 2, 255, 3, 0, 1, 1, 255, 0, 0, 2]) + bytes(32)],
}

if __name__ == "__main__":
    for target, seeds in SEEDS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
