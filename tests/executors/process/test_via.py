"""`via=COMMAND`. tests/test_ways_in.py has its verdicts."""

import os
import shlex
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from support import EXAMPLES, check, make_model, run, save_model

MLP = EXAMPLES / "mlp.onnx"
SHELL = Path(__file__).with_name("protocol-1.sh")


@pytest.fixture(autouse=True)
def no_package(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def ort(via):
    return f"ort:via={via},python={sys.executable}"


def assert_emptied(folder):
    deadline = time.monotonic() + 30
    while any(folder.iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("external", [False, True], ids=["inline", "external data"])
def test_weights_cross_once_although_the_executor_crashes(external, host, tmp_path):
    random = np.random.default_rng(0)
    weights = {f"w{i}": random.standard_normal((600, 600), np.float32) / 25 for i in range(3)}
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"product{i}") for i in range(3)]
    model = make_model(nodes, {"x0": np.ones((1, 600), np.float32)}, constants=weights)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=external, location="weights.bin")
    spec = f"process:via=tee -a {tmp_path}/sent | {host.command},python={sys.executable},cmd=exec "
    spec += shlex.join([os.environ["NODEDIFF"], "serve", "ort"])
    for faults, status in (("", 0), (" --inject product1:crash", 1)):
        (tmp_path / "sent").write_bytes(b"")
        assert check(tmp_path / "model.onnx", "-c", spec + faults).status == status
        assert 1 < (tmp_path / "sent").stat().st_size / sum(weight.nbytes for weight in weights.values()) < 1.1


def test_the_far_side_needs_no_file_from_here_and_keeps_none(host):
    script = f"""
import os, onnxruntime
from nodediff.adapter import serve
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
def load(model):
    assert model.path.startswith("{host.folder}/")
    session = onnxruntime.InferenceSession(model.path)
    return lambda inputs: session.run(None, inputs)
serve(load)
"""
    spec = f"process:via={host.command},python={sys.executable},cmd=" + shlex.join([sys.executable, "-c", script])
    model = save_model(host.hidden, onnx.load(MLP))
    assert check(model, "-c", spec, env=os.environ | {"TMPDIR": str(host.hidden)}).status == 0
    assert_emptied(host.folder)


def test_a_runtime_by_name_is_reached(host):
    status, report = check(MLP, "-c", f"openvino:via={host.command},precision=f32,python={sys.executable}")
    assert (status, report["candidates"][0]["version"].endswith(" in f32")) == (0, True)


def test_an_executor_of_protocol_1_in_a_shell_script_works(tmp_path):
    model = save_model(tmp_path, "g (float[2] x) => (float[2] y) { [copy] y = Identity(x) }")
    done = run("check", model, "-c", f"process:via=echo a banner; env 'A=1,B=2',cmd=sh {SHELL}")
    assert (done.returncode, "a stray print" in done.stderr) == (0, True)


@pytest.mark.parametrize(
    ("end", "words"),
    [("sys.exit(255)", "its command exited with status 255"), ("time.sleep(600)", "nothing came for 5 s")],
    ids=["ends", "stalls"],
)
def test_a_link_that_is_lost_at_the_whole_model_is_inconclusive(end, words, host, tmp_path):
    (tmp_path / "link.py").write_text(f"""
import os, subprocess, sys, time
ssh = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, bufsize=0)
while b'"deployed":true' not in (data := os.read(0, 1 << 16)) and data:
    ssh.stdin.write(data)
ssh.kill()
{end}
""")
    via = f"{sys.executable} {tmp_path}/link.py {host.command}"
    status, report = check(MLP, "-c", ort(via), "--allow-unchecked", "--timeout", 5)
    [candidate] = report["candidates"]
    assert (status, candidate["findings"]) == (3, [])
    assert f"the link through '{via}' was lost: {words}" in candidate["problem"]
    assert_emptied(host.folder)


@pytest.mark.parametrize(
    ("spec", "status", "words"),
    [
        (ort("echo Permission denied >&2; exit 255;"), 3, "exited with status 255; it printed: Permission denied"),
        ("ort:via=env,python=/absent/python", 3, "no link to Python through 'env'"),
        (f"tract:via=env,python={sys.executable}", 3, "-m pip install tract"),
        ("process:via=env,cmd=exit 7", 3, "no executor started through 'env': the process exited with status 7"),
        ("ort:via=", 2, "via needs a command"),
        ("ort:via=env,lib=x.so", 2, "takes lib or via, not both"),
        ("ort:via=env,python=my python", 2, "needs no quotes"),
        (ort("env") + ",provider=azure,provider.no_such_thing=1", 2, "has no option 'no_such_thing'"),
    ],
    ids=range(8),
)
def test_what_keeps_it_from_starting_is_named(spec, status, words):
    done = run("check", MLP, "-c", spec)
    assert (done.returncode, words in done.stdout + done.stderr) == (status, True), done.stdout + done.stderr
