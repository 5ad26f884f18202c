"""A saved result is replayed only while all that it depends on is unchanged."""

import shutil

import numpy as np
import pytest

from support import run, save_model
from zoo_support import reported

X = np.float32([[1, -2]])


@pytest.fixture
def zoo(tmp_path):
    save_model(tmp_path, "g (float[1,2] x) => (float[1,2] y) { [n] y = Neg(x) }")
    return lambda *words: run("zoo", "model.onnx", "--state", "state", "--resume", *words, cwd=tmp_path)


def test_outputs_that_appear_or_change_beside_the_inputs_are_noticed(zoo, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=X)
    assert zoo("--inputs", "inputs.npz").returncode == 0
    assert "(resumed)" in zoo("--inputs", "inputs.npz").stderr
    for y, status in ((X, 1), (-X, 0)):
        np.savez(tmp_path / "outputs.npz", y=y)
        assert zoo("--inputs", "inputs.npz").returncode == status


def test_check_data_that_appears_or_changes_beside_the_model_is_noticed(zoo, tmp_path):
    assert zoo().returncode == 0
    for y, status in ((X, 1), (-X, 0)):
        (tmp_path / "model.bin").write_bytes(b"\1" + X.tobytes() + y.tobytes())
        assert zoo().returncode == status


def test_a_reproducer_that_is_gone_is_written_again(zoo, tmp_path):
    words = ("--inject", "n:scale=2", "--repro", "r")
    zoo(*words)
    assert "(resumed)" in zoo(*words).stderr
    shutil.rmtree(tmp_path / "r")
    zoo(*words)
    assert (tmp_path / "r/model.onnx/n/README.md").exists()


def test_a_failure_to_start_is_explained_and_not_replayed(zoo, tmp_path):
    (tmp_path / "serve.sh").write_text('test -e up || { echo no licence >&2; exit 1; }; exec "$NODEDIFF" serve cpu\n')
    first = zoo("-c", "process:cmd=sh serve.sh", "--json", "-")
    assert first.returncode == 3
    assert "no licence" in first.stdout
    (tmp_path / "up").touch()
    assert zoo("-c", "process:cmd=sh serve.sh").returncode == 0


def test_an_extension_in_upper_case_is_found(zoo, tmp_path):
    shutil.copy(tmp_path / "model.onnx", tmp_path / "A.ONNX")
    assert [model["model"] for model in reported("zoo", tmp_path).report["models"]] == ["A.ONNX", "model.onnx"]


def test_a_check_that_was_cut_short_is_not_replayed(zoo):
    for _ in range(2):
        done = zoo("--time", 1e-9)
        assert (done.returncode, "(resumed)" in done.stderr) == (3, False)
