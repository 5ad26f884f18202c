"""nodediff.adapter, spoken to directly."""

import json
import os
import subprocess
import sys

import numpy as np

from support import ROOT


def converse(tmp_path, code, *requests):
    (tmp_path / "requests").write_text("".join(json.dumps(request) + "\n" for request in requests))
    pipes = {f"NODEDIFF_{name.upper()}": str(tmp_path / name) for name in ("requests", "replies")}
    environment = os.environ | pipes | {"PYTHONPATH": str(ROOT / "python")}
    prelude = "import numpy as np\nfrom nodediff.adapter import *\n"
    subprocess.run([sys.executable, "-c", prelude + code], env=environment, check=True)
    return [json.loads(line) for line in (tmp_path / "replies").read_text().splitlines()]


def requests_for(tmp_path, *arrays, output="float32"):
    """A load for the first array as `x`, then a run on each."""
    inputs = [
        {"name": "x", "dtype": array.dtype.name, "shape": array.shape, "file": f"x{i}"}
        for i, array in enumerate(arrays)
    ]
    for value, array in zip(inputs, arrays, strict=True):
        array.tofile(tmp_path / value["file"])
    load = {"request": "load", "model": "m.onnx", "inputs": inputs[:1], "outputs": [{"name": "y", "dtype": output}]}
    return load, *({"request": "run", "folder": str(tmp_path), "inputs": [x], "outputs": ["y"]} for x in inputs)


def test_a_changed_input_is_an_event_and_a_nan_is_not(tmp_path):
    code = "serve(lambda model: lambda inputs: [np.abs(inputs['x'], out=inputs['x'])])"
    *_, kept, changed = converse(tmp_path, code, *requests_for(tmp_path, np.float32([1, np.nan]), np.float32([1, -1])))
    assert kept["events"] == []
    assert changed["events"] == [{"kind": "overwritten", "node": "", "text": "x"}]


def test_only_an_adapter_that_reads_the_shapes_declines_others(tmp_path):
    requests = requests_for(tmp_path, np.float32([1]), np.float32([1, 2]))
    reads = [
        "model.shapes['x']",
        "model.shapes.get('x')",
        "{**model.shapes}['x']",
        "json.loads(json.dumps(model.shapes))['x']",
    ]
    for shape, expected in (*((read, "unsupported") for read in reads), ("len(list(model.shapes))", "ok")):
        code = f"import json\ndef load(model):\n  y = np.zeros({shape})\n  return lambda inputs: [y]\nserve(load)"
        assert converse(tmp_path, code, *requests)[-1]["status"] == expected


def test_int32_stands_for_int64_while_the_values_fit(tmp_path):
    code = "serve(lambda model: lambda inputs: [as_int32(inputs['x'])])"
    requests = requests_for(tmp_path, np.int64([-7]), np.int64([2**31]), output="int64")
    *_, small, large = converse(tmp_path, code, *requests)
    assert np.fromfile(tmp_path / small["outputs"][0]["file"], np.int64).tolist() == [-7]
    assert (small["outputs"][0]["dtype"], large["status"]) == ("int64", "unsupported")


def test_a_full_disk_is_not_the_runtimes_fault(tmp_path):
    (tmp_path / "output-0.bin").symlink_to("/dev/full")
    code = "serve(lambda model: lambda inputs: [inputs['x']])"
    assert converse(tmp_path, code, *requests_for(tmp_path, np.float32([1])))[-1]["status"] == "unsupported"
