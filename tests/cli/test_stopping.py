"""A check that is stopped reports what it has judged, and never passes."""

import json
import os
import subprocess

from support import EXAMPLES, check, runtime, save_model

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
