"""The process executor, against adapters in Python and in the shell."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import EXAMPLES, KNOWN_FAULTS, ROOT, check, run, save_model

HERE = Path(__file__).parent
SHELL = f"process:cmd=sh {shlex.quote(str(HERE / 'protocol-1.sh'))}"
CHAIN = "g (float[8] x) => (float[8] y) { [first] a = Neg(x) [victim] b = Abs(a) [last] y = Floor(b) }"
COPY = "g (float[2] x) => (float[2] y) { [copy] y = Identity(x) }"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where nodediff makes its temporary folders. Each test must leave it empty."""
    folder = tmp_path / "temporary files"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    yield folder
    wait_until(lambda: not list(folder.glob("nodediff-*")))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def python(*words):
    return "process:cmd=" + shlex.join([sys.executable, *map(str, words)])


def check_misbehaving(tmp_path, how, *options):
    spec = python(HERE / "misbehave.py", how, tmp_path / "log")
    status, report = check(save_model(tmp_path, CHAIN), "-c", spec, *options)
    candidate = report["candidates"][0]
    return status, candidate, {node["name"]: node["verdict"] for node in candidate["nodes"]}


def test_the_example_adapter_passes():
    status, report = check(EXAMPLES / "cnn.onnx", "-c", python(ROOT / "examples/adapter.py"))
    assert (status, report["candidates"][0]["version"]) == (0, "1.24.2")


def test_one_process_serves_every_window_and_gets_the_users_own_file(tmp_path):
    assert check_misbehaving(tmp_path, "well")[0] == 0
    log = (tmp_path / "log").read_text().splitlines()
    assert log.count("start") == 1
    assert len(log) > 4
    assert f"load {tmp_path / 'model.onnx'}" in log


@pytest.mark.parametrize(
    ("how", "kind", "hint"),
    [("wrong", "values", "offset by 1"), ("raise", "crash", "the kernel failed"), ("kill", "crash", "signal 9")],
)
def test_a_failure_costs_only_its_own_node(tmp_path, how, kind, hint):
    status, candidate, verdicts = check_misbehaving(tmp_path, how)
    assert (status, verdicts) == (1, {"first": "match", "victim": "diverged", "last": "match"})
    [finding] = candidate["findings"]
    assert finding["kind"] == kind
    assert hint in finding["hint"]


def test_a_hang_is_a_finding(tmp_path):
    _, candidate, _ = check_misbehaving(tmp_path, "hang", "--timeout", 2)
    [finding] = candidate["findings"]
    assert (finding["kind"], finding["nodes"]) == ("crash", ["victim"])
    assert "no answer within 2 s" in finding["hint"]


def test_a_refusal_leaves_the_node_unchecked(tmp_path):
    status, candidate, verdicts = check_misbehaving(tmp_path, "refuse")
    assert (status, verdicts["victim"], candidate["findings"]) == (3, "unchecked", [])
    assert "no such kernel" in candidate["nodes"][1]["reason"]


def test_protocol_1_works_and_stray_prints_reach_only_standard_error(tmp_path):
    result = run("check", save_model(tmp_path, COPY), "-c", SHELL, "--json", "-")
    candidate = json.loads(result.stdout)["candidates"][0]
    assert (result.returncode, candidate["version"], candidate["nodes"][0]["kernel"]) == (0, "shell", "a shell script")
    assert "a stray print" in result.stderr


def reply(**changes):
    output = {"name": "y", "dtype": "float32", "shape": [2], "file": "input-0.bin", **changes}
    return json.dumps({"status": "ok", "outputs": [output]})


@pytest.mark.parametrize(
    ("message", "text", "expected"),
    [
        ("GREETING", '{"protocol": 2}', "it speaks protocol 2, and this nodediff only 1"),
        ("GREETING", "hello", "its greeting is malformed: it is not a JSON object: 'hello'"),
        ("GREETING", '{"protocol": 1, "arithmetic": ["f8"]}', "'f8' is not a kind of arithmetic"),
        ("GREETING", '{"status": "unsupported", "message": "no device"}', "no device"),
        ("LOADED", '{"status": "fine"}', "'status' is 'fine'"),
        ("RAN", '{"status": "ok", "outputs": [', "malformed reply: it is not a JSON object"),
        ("RAN", '{"status": "ok"}', "'outputs' is missing"),
        ("RAN", '{"status": "ok", "outputs": [7]}', "'outputs' must be an object"),
        ("RAN", '{"status": "ok", "outputs": [{}]}', "'name' is missing"),
        ("RAN", reply(shape=[None]), "'shape' must be an integer"),
        ("RAN", reply(name="z"), "it lacks the output 'y'"),
        ("RAN", reply(shape=[3]), "float32[3] takes 12 bytes, but its file has 8"),
        ("RAN", reply(shape=[2**40]), "but its file has 8"),
        ("RAN", reply(shape=[-1]), "negative extent"),
        ("RAN", reply(dtype="float"), "'float' is not an element type"),
        ("RAN", reply(dtype="string"), "ends inside a string"),
        ("RAN", reply(file="absent.bin"), "absent.bin: No such file"),
        ("RAN", reply(file="../requests"), "must be a name within the request's folder"),
    ],
)
def test_a_bad_message_is_a_clear_failure(tmp_path, message, text, expected):
    result = run("run", save_model(tmp_path, COPY), "-e", SHELL, env={**os.environ, message: text})
    assert result.returncode == 3
    assert expected in result.stderr


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("./no-such-program", "exited with status 127"),
        ('printf \'{"proto\' >"$NODEDIFF_REPLIES"', "exited with status 0, leaving a reply without its newline"),
    ],
)
def test_a_command_that_does_not_start_is_inconclusive(tmp_path, command, expected):
    status, report = check(save_model(tmp_path, COPY), "-c", f"process:cmd={command}")
    assert status == 3
    assert expected in report["candidates"][0]["problem"]


def test_a_command_is_required(tmp_path):
    result = run("check", save_model(tmp_path, COPY), "-c", "process")
    assert result.returncode == 2
    assert "needs a command" in result.stderr


def test_the_command_and_its_children_die_with_nodediff(tmp_path, scratch):
    note = tmp_path / "pid"
    spec = f"process:cmd=sleep 600 & echo $! >{shlex.quote(str(note))}; wait"
    with subprocess.Popen([os.environ["NODEDIFF"], "run", save_model(tmp_path, COPY), "-e", spec]) as parent:
        try:
            wait_until(lambda: note.exists() and note.read_text().endswith("\n"))
            [folder] = scratch.iterdir()
            assert folder.stat().st_mode & 0o777 == 0o700
        finally:
            parent.kill()

    def is_gone():
        try:
            return Path(f"/proc/{int(note.read_text())}/stat").read_text().split()[2] == "Z"
        except OSError:
            return True

    wait_until(is_gone)


def test_values_of_every_kind_cross_the_python_adapter_unchanged(tmp_path):
    arrays = {
        "half": np.float16([[1.5, -2]]),
        "brain": np.array([1.5, -3], ml_dtypes.bfloat16),
        "nibbles": np.array([-8, -1, 7], ml_dtypes.int4),
        "eighth": np.array([0.5, -2], ml_dtypes.float8_e4m3fn),
        "truth": np.array(True),
        "empty": np.zeros((0, 3), np.int64),
        "text/é:0": np.array(["", "naïve\n"], object),
    }
    nodes = [helper.make_node("Identity", [name], [name + "'"]) for name in arrays]
    folder = save_model(tmp_path / "model", nodes, arrays, {name + "'": a for name, a in arrays.items()}, opset=21)
    echo = "from nodediff.adapter import serve; serve(lambda model: lambda inputs: list(inputs.values()))"
    assert run("run", folder, "-e", python("-c", echo), "--save", tmp_path / "out").returncode == 0
    for i, array in enumerate(arrays.values()):
        got = numpy_helper.to_array(onnx.load_tensor(tmp_path / f"out/output_{i}.pb"))
        assert (got.dtype, got.shape, got.tolist()) == (array.dtype, array.shape, array.tolist())


def test_sequences_cross_the_python_adapter(tmp_path):
    text = """g (float[2] x, float[3] z) => (float[5] y) {
        s = SequenceConstruct(x, z)  y = ConcatFromSequence<axis = 0>(s) }"""
    assert check(save_model(tmp_path, text), "-c", python(ROOT / "examples/adapter.py")).status == 0


def test_a_fused_fault_is_found_through_the_protocol():
    _, report = check(KNOWN_FAULTS / "pad-into-maxpool", "-c", python(ROOT / "examples/adapter.py"))
    assert [(f["scope"], f["ops"]) for f in report["candidates"][0]["findings"]] == [("fused", ["Pad", "MaxPool"])]


def test_strict_comes_from_the_spec_of_any_executor(tmp_path):
    for spec in ("ort:math=strict", "cpu:math=strict", SHELL.replace("process:", "process:math=strict,")):
        assert check(save_model(tmp_path, COPY), "-c", spec).status == 0
