"""Random graphs raise no false alarm when ONNX Runtime fuses them. NODEDIFF_TEST_SEED draws other graphs."""

import os

import numpy as np
import onnx
import pytest

from random_graphs import random_graph, random_quantised_graph
from zoo_support import reported

COUNT = 150
FIRST = COUNT * int(os.environ.get("NODEDIFF_TEST_SEED", "0"))
#: In float16, these amplify errors at an element where the reference happens to round well.
LUCKY_ROUNDINGS = (741, 768, 1020, 1996)
#: ONNX Runtime without the three things that really change results, so that no finding needs an excuse.
FAITHFUL = "ort:" + ",".join(
    (
        "session.x64quantprecision=1",  # Without VNNI, int8 kernels saturate the sum of two products.
        "session.disable_double_qdq_remover=1",  # It merges two quantisations into one.
        "optimization.disable_specified_optimizers=WeightBiasQuantization",  # It quantises float weights.
    )
)


def assert_no_finding(folder):
    models = reported("zoo", folder, "-c", FAITHFUL, "--state", folder / ".state").report["models"]
    assert [(model["model"], f["ops"]) for model in models for f in model["candidates"][0]["findings"]] == []
    assert sum(model["status"] == "pass" for model in models) > 0.95 * len(models)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_no_false_alarm(dtype, tmp_path):
    for seed in (*range(FIRST, FIRST + COUNT), *LUCKY_ROUNDINGS):
        onnx.save(random_graph(seed, dtype), tmp_path / f"{seed}.onnx")
    assert_no_finding(tmp_path)


def test_no_false_alarm_on_integer_convolutions_and_products(tmp_path):
    for seed in range(FIRST, FIRST + COUNT // 3):
        onnx.save(random_quantised_graph(seed), tmp_path / f"{seed}.onnx")
    assert_no_finding(tmp_path)
