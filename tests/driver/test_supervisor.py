"""A candidate that crashes or hangs inside the program."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import EXAMPLES, KNOWN_FAULTS, check, run

MLP = EXAMPLES / "mlp.onnx"
ISOLATED = {"NODEDIFF_RESTARTED": "it was asked to"}


def findings(candidate):
    return [(finding["kind"], finding["nodes"]) for finding in candidate["findings"]]


@pytest.mark.parametrize("executor", ["ort", "cpu"])
def test_a_crash_is_placed_and_hides_no_other_fault(executor):
    faults = ["--inject", "hidden:scale", "--inject", "output:crash"]
    result = run("check", MLP, "-c", executor, *faults, "--json", "-")
    assert result.returncode == 1
    assert result.stderr.count("a candidate crashed; starting again") == 1
    candidate = json.loads(result.stdout)["candidates"][0]
    assert findings(candidate) == [("values", ["hidden"]), ("crash", ["output"])]
    assert candidate["counts"]["match"] == 2


def test_a_hang_is_placed():
    status, report = check(MLP, "--inject", "tanh:hang", "--timeout", 2)
    assert (status, findings(report["candidates"][0])) == (1, [("crash", ["tanh"])])


def test_run_survives_a_crash():
    result = run("run", MLP, "-e", "ort", "--inject", "tanh:crash")
    assert result.returncode == 3
    assert "cannot run it: the process" in result.stderr


@pytest.mark.parametrize(
    ("model", "executor"),
    [
        (KNOWN_FAULTS / "pad-into-maxpool", "ort:opt=all,label=mine"),
        (EXAMPLES / "transformer.onnx", "ort"),
        (EXAMPLES / "cnn.onnx", "cuda-host"),
    ],
)
def test_isolation_changes_no_verdict(model, executor):
    inside = check(model, "-c", executor).report["candidates"][0]
    outside = check(model, "-c", executor, env={**os.environ, **ISOLATED}).report["candidates"][0]
    for key in ("label", "spec", "version", "findings"):
        assert outside[key] == inside[key]
    for key in ("name", "verdict", "score", "kernel"):
        assert [node.get(key) for node in outside["nodes"]] == [node.get(key) for node in inside["nodes"]]


def test_a_crash_that_does_not_come_back_is_not_a_pass():
    status, report = check(MLP, env={**os.environ, "NODEDIFF_RESTARTED": "a candidate crashed"})
    assert status == 3
    assert "a candidate crashed" in report["candidates"][0]["problem"]


def test_an_isolated_candidate_still_rejects_a_bad_key():
    result = run("check", MLP, "-c", "ort:otp=all", env={**os.environ, **ISOLATED})
    assert result.returncode == 2
    assert "has no key 'otp'" in result.stderr


def test_a_crash_of_the_program_itself_does_not_loop(tmp_path):
    command = [os.environ["NODEDIFF"], "check", MLP, "--inject", "hidden:hang", "--timeout", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as program:
        while program.poll() is None and b"NODEDIFF_RESTARTED" not in Path(f"/proc/{program.pid}/environ").read_bytes():
            time.sleep(0.02)
        program.send_signal(signal.SIGABRT)
        assert program.stderr.read().count("starting again") == 1
    assert program.returncode == -signal.SIGABRT
