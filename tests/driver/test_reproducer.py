"""A reproducer is a valid ONNX test case that fails on its own."""

import os
import shlex
import subprocess

import numpy as np
import onnx
import onnx.reference
import pytest
from onnx import numpy_helper

from support import EXAMPLES, KNOWN_FAULTS, check, file_size_limit, ort_library, run, save_model


def test_a_fusion_is_written_as_a_minimal_case_with_the_right_outputs(tmp_path):
    _, report = check(KNOWN_FAULTS / "pad-into-maxpool", "--repro", tmp_path / "out put")
    [finding] = report["candidates"][0]["findings"]
    folder = tmp_path / "out put/n7-n8"
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    # The Identity stands for the second reader of the pool's output.
    assert [node.op_type for node in model.graph.node] == ["Pad", "MaxPool", "Identity"]

    given, right = (
        numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{role}_0.pb")) for role in ("input", "output")
    )
    [computed, _] = onnx.reference.ReferenceEvaluator(model).run(None, {model.graph.input[0].name: given})
    np.testing.assert_array_equal(right, computed)

    status, again = check(*shlex.split(finding["reproduce"])[2:])
    assert (status, again["candidates"][0]["findings"][0]["nodes"]) == (1, ["n7", "n8"])
    readme = (folder / "README.md").read_text()
    assert "nodediff check . -c ort" in readme
    assert "1.24.2" in readme


def test_each_command_holds_only_its_own_planted_fault(tmp_path):
    faults = ("--inject", "conv1:scale=2", "--inject", "classifier:nan")
    _, report = check(EXAMPLES / "cnn.onnx", *faults, "--repro", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["classifier", "conv1"]
    for finding in report["candidates"][0]["findings"]:
        assert check(*shlex.split(finding["reproduce"])[2:]).status == 1


def test_an_earlier_reproducer_is_replaced_but_a_users_folder_is_not(tmp_path):
    (tmp_path / "conv1").mkdir()
    (tmp_path / "conv1/notes.txt").write_text("mine")
    for _ in range(2):
        check(EXAMPLES / "cnn.onnx", "--inject", "conv1:scale=2", "--repro", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["conv1", "conv1-2"]
    assert (tmp_path / "conv1/notes.txt").read_text() == "mine"


TWO = "g (float[2] x) => (float[2] z) { [first] y = Neg(x)  [second] z = Abs(y) }"
X = np.float32([1, -2])


def readme_status(folder):
    command, *_ = (line for line in (folder / "README.md").read_text().splitlines() if "nodediff check" in line)
    return run(*shlex.split(command)[1:], cwd=folder).returncode


def test_stale_reproducers_go_but_not_a_changed_one_or_another_models(tmp_path):
    model, other = (save_model(tmp_path / name, TWO) for name in "ab")
    repro = tmp_path / "repro"
    check(model, "--inject", "first:scale=2", "--inject", "second:scale=2", "--repro", repro)
    (repro / "first/notes.txt").write_text("mine")
    check(other, "--inject", "second:scale=2", "--repro", repro)
    assert check(model, "--repro", repro).status == 0
    assert sorted(path.name for path in repro.iterdir()) == ["first", "second-2"]
    assert (repro / "first/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("way", [["-c", "dump:dir=io.npz"], ["--inputs", "io.npz"]])
def test_a_reproducer_carries_the_stored_tensors(tmp_path, way):
    np.savez(tmp_path / "io.npz", x=X, y=-X, z=X)
    check(save_model(tmp_path, TWO), *way, "--repro", "r", cwd=tmp_path)
    (tmp_path / "io.npz").unlink()
    moved = (tmp_path / "r/second").rename(tmp_path / "moved")
    assert readme_status(moved) == 1
    assert np.load(moved / "actual/z.npy").tolist() == X.tolist()


@pytest.mark.parametrize(
    "words",
    [
        [KNOWN_FAULTS / "pad-into-maxpool"],
        [EXAMPLES / "cnn.onnx", "-c", "cuda-host", "--inject", "conv1:scale=1.001"],
        [EXAMPLES / "cnn.onnx", "--candidate-model", EXAMPLES / "cnn.onnx", "--inject", "conv1:nan"],
    ],
    ids=["fusion", "device", "copy"],
)
def test_what_the_candidate_gave_shows_the_finding_without_it(tmp_path, words):
    [finding] = check(*words, "--repro", tmp_path).report["candidates"][0]["findings"]
    [folder] = tmp_path.iterdir()
    [again] = check(folder, "-c", f"dump:dir={folder}/actual").report["candidates"][0]["findings"]
    assert [again[key] for key in ("kind", "tensor", "wrong")] == [finding[key] for key in ("kind", "tensor", "wrong")]
    assert "nodediff check . -c dump:dir=./actual" in (folder / "README.md").read_text()


def test_a_crash_leaves_no_values(tmp_path):
    check(save_model(tmp_path, TWO), "--inject", "first:crash", "--repro", tmp_path / "r")
    assert readme_status(tmp_path / "r/first") == 1
    assert not (tmp_path / "r/first/actual").exists()


def test_a_reproducer_carries_its_tolerances(tmp_path):
    model = save_model(tmp_path, "g (float[64] x) => (float[64] z) { [other] y = Neg(x)  [n] z = Exp(y) }")
    (tmp_path / "c.toml").write_text("[node.n]\natol = 1e-30\n[node.other]\natol = 1\n")
    assert check(model, "--inject", "n:scale=1.0000002").status == 0
    assert check(model, "--inject", "n:scale=1.0000002", "--config", "c.toml", "--repro", "r", cwd=tmp_path).status == 1
    assert readme_status(tmp_path / "r/n") == 1


def test_the_readmes_command_finds_executors_that_were_named_by_relative_paths(tmp_path):
    (tmp_path / "lib.so").symlink_to(ort_library("1.24.2"))
    (tmp_path / "serve.sh").write_text('exec "$NODEDIFF" serve cpu\n')
    candidates = ("-c", "ort:lib=./lib.so", "-c", "process:cmd=sh serve.sh")
    check(save_model(tmp_path, TWO), *candidates, "--inject", "first:scale=2", "--repro", "r", cwd=tmp_path)
    assert [readme_status(tmp_path / "r" / label / "first") for label in ("ort", "process")] == [1, 1]


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (["--time", 1e-9], {}),
        (["--quick"], {}),
        (["-c", "process:cmd=false,label=ort"], {}),
        (["--inject", "first:scale=3"], {"preexec_fn": file_size_limit(16)}),
    ],
    ids=["stopped", "quick", "no executor", "full disk"],
)
def test_earlier_reproducers_stay_until_there_is_reason_to_remove_them(tmp_path, words, options):
    model, repro = save_model(tmp_path, TWO), tmp_path / "repro"
    check(model, "--inject", "first:scale=2", "--repro", repro)
    before = {path: path.is_dir() or path.read_bytes() for path in repro.rglob("*")}
    check(model, *words, "--repro", repro, **options)
    assert {path: path.is_dir() or path.read_bytes() for path in repro.rglob("*")} == before != {}


@pytest.mark.parametrize("name", ["a\tb", "it's\n\\é"])
def test_the_readmes_command_holds_any_name(tmp_path, name):
    model = save_model(tmp_path, [onnx.helper.make_node("Neg", ["x"], ["y"], name)], {"x": X})
    check(model, "--inject", f"{name}:scale=2", "--repro", tmp_path / "r")
    [page] = tmp_path.glob("r/*/README.md")
    command, _ = (line for line in page.read_text().splitlines() if "nodediff check" in line)
    line = command.replace("nodediff", shlex.quote(os.environ["NODEDIFF"]), 1)
    assert subprocess.run(["bash", "-c", line], cwd=page.parent, capture_output=True, check=False).returncode == 1
