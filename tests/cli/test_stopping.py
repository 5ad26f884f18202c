"""A check that is stopped reports what it has judged, and never passes."""

import json
import os
import signal
import subprocess

import pytest

from support import EXAMPLES, check, runtime, save_model
from zoo_support import adapter, hanging_process, is_running, wait_until, write_chain

CHAIN = """
chain (float[2, 4] x) => (float[2, 4] y) {
    [squash] t = Tanh(x)
    [double] a = Add(t, t)
    [again] b = Add(a, a)
    [flip] n = Neg(b)
    [twice] y = Add(n, n)
}"""


def test_a_check_with_no_time_is_inconclusive():
    status, report = check(EXAMPLES / "cnn.onnx", "--time", "1e-9", "--allow-unchecked")
    (candidate,) = report["candidates"]
    assert status == 3
    assert "--time" in candidate["problem"]
    assert candidate["counts"]["match"] == 0


def test_enough_time_changes_nothing():
    assert check(EXAMPLES / "cnn.onnx", "--time", "3600") == check(EXAMPLES / "cnn.onnx")


def test_ctrl_c_keeps_the_findings_so_far(tmp_path):
    words = ["check", save_model(tmp_path, CHAIN), *runtime("coarse", "interrupts"), "--threads", "1", "--json", "-"]
    done = subprocess.run(
        ["sh", "-c", 'echo $$ >"$PID_FILE"; exec "$NODEDIFF" "$@"', "sh", *words],
        env=os.environ | {"PID_FILE": str(tmp_path / "pid")},
        capture_output=True,
        text=True,
        check=False,
    )
    (candidate,) = json.loads(done.stdout)["candidates"]
    assert done.returncode == 1
    assert "interrupted" in candidate["problem"]
    assert [finding["nodes"] for finding in candidate["findings"]] == [["squash"]]


@pytest.mark.parametrize("candidate", [["-c", "cpu", "--inject", "squash:hang"], ["-c", "process:cmd=sleep 9999"]])
def test_time_does_not_wait_for_a_stuck_run_or_start(tmp_path, candidate):
    status, report = check(save_model(tmp_path, CHAIN), *candidate, "--time", 1, "--timeout", 9999)
    assert (status, "--time" in report["candidates"][0]["problem"]) == (3, True)


def test_ctrl_c_ends_a_stuck_run_and_claims_nothing_of_an_untried_reproducer(tmp_path):
    model = write_chain(tmp_path / "model.onnx", wrong="Tanh", second="Neg", third="Neg", hangs="Neg")
    words = ["check", model, "-c", adapter(tmp_path), "--threads=1", "--timeout=9999", "--repro=r", "--json=-"]
    with subprocess.Popen(
        [os.environ["NODEDIFF"], *words],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as program:
        stuck = hanging_process(tmp_path)
        program.send_signal(signal.SIGINT)
        (candidate,) = json.loads(program.communicate(timeout=300)[0])["candidates"]
    assert [(finding["kind"], finding["nodes"]) for finding in candidate["findings"]] == [("values", ["wrong"])]
    assert "stopped before this could be tried" in (tmp_path / "r/wrong/README.md").read_text()
    wait_until(lambda: not is_running(stuck))
