"""The commands' contract: help, exit statuses, labels and what goes where."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import EXAMPLES, check, run, save_model

MLP = EXAMPLES / "mlp.onnx"
RELU = [helper.make_node("Relu", ["x"], ["y"], name="relu")]
X = np.array([[-1, 2], [3, -4]], np.float32)


def labels(report):
    return [(candidate["label"], candidate["status"]) for candidate in report["candidates"]]


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  ([a-z]+)  ", run("--help").stdout, re.MULTILINE)
    assert {"check", "run", "diff", "show", "executors"} <= set(commands)
    for command in commands:
        result = run(command, "--help")
        assert result.returncode == 0
        assert re.search(rf"Examples?:\n  nodediff {command}", result.stdout)


def test_version():
    assert re.fullmatch(r"nodediff \d+\.\d+\.\d+\n", run("--version").stdout)


def test_candidates_are_labelled_and_numbered_on_repeats():
    status, report = check(MLP, "-c", "ort", "-c", "ort:opt=none", "-c", "cpu:label=mine")
    assert status == 0
    assert labels(report) == [("ort", "pass"), ("ort-2", "pass"), ("mine", "pass")]


def test_a_missing_executor_is_inconclusive_and_the_others_still_run():
    status, report = check(MLP, "-c", "ort:lib=/absent/libonnxruntime.so,label=gone", "-c", "ort")
    assert status == 3
    assert labels(report) == [("gone", "inconclusive"), ("ort", "pass")]
    assert report["candidates"][0]["counts"]["unchecked"] == 4
    assert run("run", MLP, "-e", "ort:lib=/absent/libonnxruntime.so").returncode == 3


def test_an_outside_reference():
    assert check(MLP, "--reference", "ort:opt=none").status == 0
    assert check(MLP, "--reference", "ort:opt=none", "--inject", "tanh:scale=1.01").status == 1
    assert check(MLP, "--reference", "ort:lib=/absent/libonnxruntime.so").status == 3


def test_a_fault_seen_in_every_sample_is_one_finding():
    status, report = check(MLP, "--samples", "3", "--inject", "hidden:scale=1.01")
    assert status == 1
    assert [finding["nodes"] for finding in report["candidates"][0]["findings"]] == [["hidden"]]


@pytest.mark.parametrize(("stored", "status"), [(np.maximum(X, 0), "pass"), (np.abs(X), "diverged")])
def test_stored_outputs_are_the_last_candidate(tmp_path, stored, status):
    checked = check(save_model(tmp_path, RELU, {"x": X}, {"y": stored}))
    assert labels(checked.report) == [("ort", "pass"), ("stored", status)]
    assert checked.status == (status == "diverged")


def test_what_stored_outputs_leave_out_is_not_inconclusive(tmp_path):
    model = "g (float[2,2] x) => (float[2,2] y, float[2,2] z) { y = Relu(x)\n z = Neg(x) }"
    status, report = check(save_model(tmp_path, model, {"x": X}, {"y": np.maximum(X, 0)}))
    assert (status, labels(report)) == (0, [("ort", "pass"), ("stored", "pass")])


def test_every_data_set_of_a_folder_is_checked(tmp_path):
    folder = save_model(tmp_path, RELU, {"x": X}, {"y": np.maximum(X, 0)})
    (folder / "test_data_set_1").mkdir()
    for name in ("input_0.pb", "output_0.pb"):
        onnx.save_tensor(numpy_helper.from_array(X), folder / "test_data_set_1" / name)
    assert [finding["sample"] for finding in check(folder).report["candidates"][1]["findings"]] == [1]
    assert check(folder, "--samples", "1").status == 0


def test_run_saves_test_data(tmp_path):
    assert run("run", save_model(tmp_path, RELU, {"x": X}), "-e", "ort", "--save", tmp_path / "out").returncode == 0
    for file, name, array in [("input_0.pb", "x", X), ("output_0.pb", "y", np.maximum(X, 0))]:
        saved = onnx.load_tensor(tmp_path / "out" / file)
        assert saved.name == name
        np.testing.assert_array_equal(numpy_helper.to_array(saved), array)


def test_the_progress_bar_is_drawn_only_on_a_terminal():
    assert run("check", MLP).stderr == ""
    reader, terminal = pty.openpty()
    command = [os.environ["NODEDIFF"], "check", MLP, "--json", "-"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"})
    drawn = os.read(reader, 65536)
    os.close(reader)
    os.close(terminal)
    assert json.loads(result.stdout)["status"] == "pass"
    assert drawn.startswith(b"\r[")
    assert drawn.endswith(b"\r\x1b[K")


def test_show_prints_a_typed_graph():
    shown = run("show", EXAMPLES / "cnn.onnx").stdout
    assert "input  image float32[batch,3,32,32]" in shown
    assert "pool: MaxPool(relu1_out) -> pool_out float32[batch,16,16,16]" in shown


def test_show_prints_a_tensor(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[1, np.nan], [0, 5]], np.float32))
    shown = run("show", tmp_path / "t.npy").stdout
    assert shown.startswith("t  float32[2,2]  min 0  max 5  mean 2  std 2.16025  zeros 1  NaN 1\n[[1, ")
    np.save(tmp_path / "t.npy", np.zeros((9, 9, 9, 9, 9)))
    assert len(run("show", tmp_path / "t.npy").stdout.splitlines()) < 25


def test_executors_lists_versions():
    assert re.search(r"^ort +available .*1\.24\.2", run("executors").stdout, re.MULTILINE)


@pytest.mark.parametrize(
    ("actual", "options", "kind"),
    [
        (np.nextafter(X, 9), [], None),
        (X.astype(np.float16), [], None),
        (X * np.float32(1.001), [], "values"),
        (X * np.float32(1.001), ["--rtol", "0.01"], None),
        (np.where(X > 2, np.nan, X), [], "nonfinite"),
        (X.ravel(), [], "shape"),
        (X.astype(np.int32), [], "type"),
    ],
)
def test_diff_of_two_files(tmp_path, actual, options, kind):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", actual)
    result = run("diff", tmp_path / "a.npy", tmp_path / "b.npy", *options, "--json", "-")
    assert result.returncode == (kind is not None)
    assert [finding["kind"] for finding in json.loads(result.stdout)["candidates"][0]["findings"]] == [kind][
        : bool(kind)
    ]


def test_diff_holds_large_integers_exactly(tmp_path):
    np.save(tmp_path / "a.npy", np.array([2**62]))
    np.save(tmp_path / "b.npy", np.array([2**62 + 1]))
    assert run("diff", tmp_path / "a.npy", tmp_path / "b.npy").returncode == 1


def test_diff_of_dumps_leads_with_the_first_tensor_that_differs(tmp_path):
    for folder, options in [("a", []), ("b", ["-e", "ort"]), ("c", ["-e", "ort", "--inject", "pool:scale=1.01"])]:
        assert run("run", EXAMPLES / "cnn.onnx", "--dump", tmp_path / folder, *options).returncode == 0
    assert run("diff", tmp_path / "a", tmp_path / "b").returncode == 0
    result = run("diff", tmp_path / "a", tmp_path / "c")
    assert result.returncode == 1
    assert result.stdout.splitlines()[2].startswith("  pool_out ")


def test_diff_does_not_pass_over_a_missing_tensor(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=X)
    np.savez(tmp_path / "b.npz", x=X)
    result = run("diff", tmp_path / "a.npz", tmp_path / "b.npz")
    assert (result.returncode, "'y'" in result.stdout) == (3, True)
    assert run("diff", tmp_path / "a.npz", tmp_path / "b.npz", "--allow-unchecked").returncode == 0
