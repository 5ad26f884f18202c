"""A model of over 256 MiB, whose weights stay in its file although they are misaligned there."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import check, findings, make_model, run

WIDTH = 1024
LAYERS = 72


@pytest.fixture(scope="module", params=["inside", "beside"])
def large(request, tmp_path_factory):
    """Each layer turns its row by one place, and doubles or halves it."""
    folder = tmp_path_factory.mktemp("large")
    turn = np.roll(np.eye(WIDTH, dtype=np.float32), 1, axis=1)
    weights = {f"w{i}": turn * np.float32(0.5 if i % 2 else 2) for i in range(LAYERS)}
    names = ["x", *(f"h{i}" for i in range(1, LAYERS)), "y"]
    nodes = [helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]], f"layer{i}") for i in range(LAYERS)]
    model = make_model(nodes, {"x": np.zeros((4, WIDTH), np.float32)}, constants=weights)
    if request.param == "beside":
        with (folder / "weights").open("wb") as file:
            file.write(b"\0")
            for tensor in model.graph.initializer:
                onnx.external_data_helper.set_external_data(tensor, "weights", file.tell(), len(tensor.raw_data))
                file.write(tensor.raw_data)
                tensor.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    yield folder / "model.onnx"
    for file in folder.iterdir():
        file.unlink()


def test_its_weights_are_read_rightly_in_less_memory_than_they_take(large, tmp_path):
    result = run("run", large, "-e", "cpu", "--save", tmp_path / "case")
    assert result.returncode == 0, result.stderr
    x, y = (numpy_helper.to_array(onnx.load_tensor(tmp_path / f"case/{role}_0.pb")) for role in ("input", "output"))
    np.testing.assert_array_equal(y, np.roll(x, LAYERS, axis=1))
    assert check(large, "-c", "cpu", "--memory", "128M").status == 0


def test_a_fused_fault_in_a_band_that_repeats_others_is_placed(large):
    assert findings(large, "--inject", "layer40:fused") == [("values", ["layer39", "layer40"])]
