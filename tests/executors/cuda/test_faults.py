"""The real backend of `cuda`, over a stand-in for the CUDA runtime that defers its work and fails as CUDA does."""

import json
import os
import subprocess

import numpy as np
import pytest
from onnx.helper import make_node

from executors.devices import install_cuda_stand_in
from executors.operator_suite import write_family
from support import CACHE, EXAMPLES, check, make_model, run, save_model

LAYERS = 20
ROUNDS = int(os.environ.get("NODEDIFF_FAULT_ROUNDS", "4"))


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return install_cuda_stand_in(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture(autouse=True)
def _use_stand_in(stand_in, monkeypatch):
    monkeypatch.setenv("NODEDIFF", str(stand_in))


def width(layer):
    return 10 + layer


def save_chain(folder):
    """Each layer has a width of its own, by which the stand-in knows it."""
    random = np.random.default_rng(0)
    nodes, weights = [], {}
    for i in range(LAYERS):
        weights[f"w{i}"] = random.normal(0, 0.3, (width(i - 1), width(i))).astype(np.float32)
        nodes.append(make_node("MatMul", [f"x{i}", f"w{i}"], [f"p{i}"], f"product{i}"))
        nodes.append(make_node("Tanh", [f"p{i}"], [f"x{i + 1}"], f"tanh{i}"))
    return save_model(folder, make_model(nodes, {"x0": np.ones((1, width(-1)), np.float32)}, constants=weights))


def faulting(work, layer):
    return {**os.environ, "CUDA_STAND_IN_FAULT": f"{work}:{width(layer)}"}


def findings(candidate):
    return [(finding["kind"], finding["nodes"]) for finding in candidate["findings"]]


@pytest.mark.parametrize("turn", range(ROUNDS))
def test_a_fault_is_a_crash_of_its_node_and_all_else_is_checked(turn, tmp_path):
    layer = turn * 7 % LAYERS
    specs = ["cuda:label=faulty", "cuda:math=tf32,label=healthy"][:: 1 if turn % 2 else -1]
    arguments = "-c", specs[0], "-c", specs[1], "--threads", 8, "--json", "-"
    result = run("check", save_chain(tmp_path), *arguments, env=faulting("gemm", layer))
    assert (result.returncode, result.stderr.count("a GPU faulted; starting again")) == (1, 1)
    candidates = {candidate["label"]: candidate for candidate in json.loads(result.stdout)["candidates"]}
    assert findings(candidates["faulty"]) == [("crash", [f"product{layer}"])]
    assert "illegal memory access" in json.dumps(candidates["faulty"]["findings"])
    assert candidates["faulty"]["counts"]["match"] == 2 * LAYERS - 1
    assert (candidates["healthy"]["status"], candidates["healthy"]["counts"]["match"]) == ("pass", 2 * LAYERS)


def test_a_fault_hides_no_wrong_value_after_it(tmp_path):
    report = check(save_chain(tmp_path), "-c", "cuda", "--inject", "product9:scale", env=faulting("unary", 3)).report
    assert findings(report["candidates"][0]) == [("crash", ["tanh3"]), ("values", ["product9"])]


def test_a_zoo_goes_on_after_a_fault(tmp_path):
    models = save_chain(tmp_path), EXAMPLES / "cnn.onnx"
    result = run("zoo", *models, "-c", "cuda", "--json", "-", "--state", tmp_path / "state", env=faulting("gemm", 7))
    assert result.returncode == 1
    found = sorted(findings(model["candidates"][0]) for model in json.loads(result.stdout)["models"])
    assert found == [[], [("crash", ["product7"])]]


@pytest.mark.parametrize("family", ["products", "attention", "recurrences", "selection", "optimized"])
def test_no_operator_reads_device_memory_on_the_host_or_before_its_work_is_done(family, tmp_path):
    result = run("check", write_family(family, tmp_path), "-c", "cuda:device=1", "--quick")
    assert (result.returncode, result.stderr) == (0, "")
    assert "without tensor cores" in result.stdout


def test_with_no_room_on_the_device_the_host_compares(tmp_path):
    x = np.random.default_rng(0).normal(size=2**18).astype(np.float32)
    model = save_model(tmp_path, [make_node("Exp", ["x"], ["y"])], {"x": x})

    def exp_node(tensors):
        env = {**os.environ, "CUDA_STAND_IN_MEMORY": str(int(tensors * x.nbytes))}
        result = run("check", model, "-c", "cuda", "--quick", "--json", "-", env=env)
        return json.loads(result.stdout)["candidates"][0]["nodes"][0], "out of memory" in result.stderr

    roomy, ran_out = exp_node(99)
    assert (roomy["verdict"], roomy["score"] > 0, ran_out) == ("match", True, False)
    assert exp_node(2.5) == (roomy, True)
    cramped, _ = exp_node(1.5)
    assert (cramped["verdict"], "no room" in cramped["reason"]) == ("unchecked", True)


def test_threads_share_the_device_without_a_race(tmp_path):
    """Runs once `scripts/build nodediff-cuda-tsan` has built the instrumented module."""
    program = install_cuda_stand_in(tmp_path, "cuda-tsan")
    env = {
        **os.environ,
        "LD_PRELOAD": str(CACHE / "env/lib/libtsan.so"),
        "TSAN_OPTIONS": "ignore_noninstrumented_modules=1",
    }
    for model in EXAMPLES / "transformer.onnx", save_chain(tmp_path):
        command = ["setarch", "-R", program, "check", model, "-c", "cuda", "-c", "cuda:math=tf32", "--threads", "8"]
        result = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
        assert (result.returncode, result.stderr) == (0, "")
