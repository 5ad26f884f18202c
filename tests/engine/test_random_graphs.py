"""Random graphs raise no false alarm when ONNX Runtime fuses them. NODEDIFF_TEST_SEED draws other graphs."""

import os

import numpy as np
import onnx
import pytest

from random_graphs import random_graph
from zoo_support import reported

COUNT = 150
FIRST = COUNT * int(os.environ.get("NODEDIFF_TEST_SEED", "0"))
#: In float16, these amplify errors at an element where the reference happens to round well.
LUCKY_ROUNDINGS = (741, 768, 1020, 1996)
#: Real faults: two quantisations merged into one, and float weights that the optimiser quantises.
KNOWN = (["QuantizeLinear", "DequantizeLinear"] * 2, ["DequantizeLinear", "Conv", "QuantizeLinear"])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_no_false_alarm(dtype, tmp_path):
    for seed in (*range(FIRST, FIRST + COUNT), *LUCKY_ROUNDINGS):
        onnx.save(random_graph(seed, dtype), tmp_path / f"{seed}.onnx")
    models = reported("zoo", tmp_path, "--state", tmp_path / ".state").report["models"]
    found = [(model["model"], f["ops"]) for model in models for f in model["candidates"][0]["findings"]]
    assert [(name, ops) for name, ops in found if ops not in KNOWN] == []
    assert sum(model["status"] == "pass" for model in models) > 0.95 * len(models)
