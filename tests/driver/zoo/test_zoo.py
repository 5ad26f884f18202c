import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import EXAMPLES, run, save_model
from zoo_support import adapter, by_model, hanging_process, is_running, reported, wait_until, write_chain

SAMPLES = Path(__file__).parent / "samples"
NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def zoo(tmp_path):
    for name in ("a", "b", "deep/c"):
        write_chain(tmp_path / f"zoo/{name}.onnx", first="Tanh", second="Neg")
    return tmp_path / "zoo"


def redone(*args):
    """The models that a resumed run checks again."""
    lines = run("zoo", *args, "--resume").stderr.splitlines()
    assert lines
    return sorted(line.split()[2] for line in lines if not line.endswith("(resumed)"))


def test_finds_models_and_test_folders_once_each(zoo):
    shutil.copytree(NODE_TESTS / "test_add", zoo / "deep/test_add")
    write_chain(zoo / ".hidden/d.onnx", first="Neg")
    (zoo / "deep/loop").symlink_to(zoo)
    status, report = reported("zoo", zoo, zoo)
    assert (status, report["schema"], report["status"]) == (0, 1, "pass")
    assert list(by_model(report, "status")) == ["a.onnx", "b.onnx", "deep/c.onnx", "deep/test_add"]


def test_a_model_in_a_zoo_gets_the_result_of_checking_it_alone(zoo):
    alone = reported("check", zoo / "b.onnx").report
    assert reported("zoo", zoo, "-j", 1).report["models"][1] == alone | {"model": "b.onnx"}


def test_namesakes_in_two_folders_are_both_checked(tmp_path):
    for folder in "pq":
        write_chain(tmp_path / folder / "m.onnx", first="Neg")
    assert list(by_model(reported("zoo", "p", "q", cwd=tmp_path).report, "status")) == ["p/m.onnx", "q/m.onnx"]


def test_a_corrupt_file_and_a_crash_cost_one_model_each(zoo):
    (zoo / "corrupt.onnx").write_bytes(b"\xff" * 100)
    write_chain(zoo / "b.onnx", first="Tanh", victim="Neg")
    status, report = reported("zoo", zoo, "-j", 1, "--inject", "victim:crash")
    assert status == 1
    statuses = {"a.onnx": "pass", "b.onnx": "diverged", "corrupt.onnx": "error", "deep/c.onnx": "pass"}
    assert by_model(report, "status") == statuses
    [finding] = report["models"][1]["candidates"][0]["findings"]
    assert (finding["kind"], finding["nodes"]) == ("crash", ["victim"])
    assert "corrupt.onnx" in report["models"][2]["error"]


def test_a_model_that_kills_its_worker_is_an_error_with_its_last_words(zoo):
    status, report = reported("zoo", zoo / "a.onnx", "-c", "process:cmd=echo last words; kill -9 $PPID")
    assert status == 2
    assert report["models"][0]["error"] == "its worker was ended by signal 9 (Killed); it printed: last words"


def test_a_hang_costs_one_model_and_is_tried_again_under_a_longer_timeout(zoo, tmp_path):
    write_chain(zoo / "b.onnx", victim="Neg")
    suite = tmp_path / "suite.toml"
    text = '[[model]]\npath = "zoo/b.onnx"\ninject = "victim:hang"\ntimeout = {}\n[[model]]\npath = "zoo/deep"\n'
    suite.write_text(text.format(0.3))
    status, report = reported("zoo", suite, "-j", 1)
    assert (status, by_model(report, "status")) == (2, {"zoo/b.onnx": "error", "zoo/deep/c.onnx": "pass"})
    assert "timed out after 0.3 s" in report["models"][0]["error"]
    assert redone(suite) == []
    suite.write_text(text.format(0.4))
    assert redone(suite) == ["zoo/b.onnx"]


def test_a_model_too_large_for_its_share_gets_all_the_memory(zoo):
    write_chain(zoo / "large.onnx", size=1 << 20, first="Neg")
    write_chain(zoo / "vast.onnx", size=1 << 28, first="Neg")
    for i in range(15):
        write_chain(zoo / f"small-{i}.onnx", first="Neg")
    report = reported("zoo", zoo, "-j", 8, "--memory", "56M", "-c", "cpu").report
    assert [model["model"] for model in report["models"] if model["status"] != "pass"] == ["vast.onnx"]
    assert "56 MiB" in report["models"][-1]["error"]


def test_one_fault_in_many_models_is_one_line(zoo):
    result = run("zoo", zoo, "--inject", "first:scale=2")
    assert result.stdout.startswith("DIVERGED  3 models: 3 diverged\n")
    [line] = [line for line in result.stdout.splitlines() if "Tanh" in line]
    assert "3 models" in line


@pytest.mark.parametrize("killer", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_no_process_and_resumes_to_the_same_result(tmp_path, killer):
    for name, node in {"a": "fine", "b": "hangs"}.items():
        write_chain(tmp_path / f"zoo/{name}.onnx", **{node: "Neg"})
    words = [tmp_path / "zoo", "-j", "1", "-c", adapter(tmp_path)]
    with subprocess.Popen([os.environ["NODEDIFF"], "zoo", *words], stderr=subprocess.DEVNULL) as running:
        candidate = hanging_process(tmp_path)
        children = Path(f"/proc/{running.pid}/task").glob("*/children")
        workers = [int(child) for file in children for child in file.read_text().split()]
        running.send_signal(killer)
    assert running.returncode == -killer
    wait_until(lambda: not any(map(is_running, [candidate, *workers])))
    (tmp_path / "adapter.py.go").touch()
    assert redone(*words, "--json", tmp_path / "resumed.json") == ["b.onnx"]
    assert run("zoo", *words, "--json", "-").stdout == (tmp_path / "resumed.json").read_text()


def test_resume_redoes_what_changed_in_content(zoo, tmp_path):
    model = onnx.load(EXAMPLES / "mlp.onnx")
    onnx.save(model, zoo / "outside.onnx", save_as_external_data=True, location="weights.bin")
    negate = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
    save_model(zoo / "stored", negate, {"x": np.ones(2, np.float32)})
    assert run("zoo", zoo).returncode == 0
    (zoo / "a.onnx").touch()
    assert redone(zoo, "--threads", 1) == []

    write_chain(zoo / "b.onnx", first="Neg")
    (zoo / "weights.bin").write_bytes(bytes(4) + (zoo / "weights.bin").read_bytes()[4:])
    save_model(zoo / "stored", negate, {"x": np.zeros(2, np.float32)})
    assert redone(zoo) == ["b.onnx", "outside.onnx", "stored"]
    assert len(redone(zoo, "--seed", 1)) == 5

    for saved in (tmp_path / "cache").rglob("*.json"):
        saved.write_text("{")
    assert len(redone(zoo)) == 5


def test_resume_notices_a_changed_adapter(tmp_path):
    words = [write_chain(tmp_path / "a.onnx", first="Neg"), "-c", adapter(tmp_path)]
    run("zoo", *words)
    assert redone(*words) == []
    with (tmp_path / "adapter.py").open("a") as file:
        file.write("# changed\n")
    assert redone(*words) == ["a.onnx"]


def test_merged_shards_equal_the_single_run_and_a_missing_one_is_no_pass(zoo, tmp_path):
    files = [tmp_path / f"{index}.json" for index in range(1, 5)]
    for index, file in enumerate(files, 1):
        assert run("zoo", zoo, "--shard", f"{index}/4", "--json", file).returncode == 0
    assert run("report", *reversed(files), files[0], "--json", "-").stdout == run("zoo", zoo, "--json", "-").stdout
    status, report = reported("report", files[0], *files[2:])
    assert (status, report["warnings"]) == (3, ["shards are missing: 2/4"])


def test_a_suite_sets_options_by_model_and_accepts_findings(tmp_path):
    shutil.copy(SAMPLES / "suite-1.toml", tmp_path)
    write_chain(tmp_path / "open.onnx", size="n", first="Tanh", second="Neg")
    status, report = reported("zoo", tmp_path / "suite-1.toml")
    models = {model["model"]: model for model in report["models"]}
    assert by_model(report, "status") == {"accepted": "pass", "half-accepted": "diverged", "open.onnx": "pass"}
    assert status == 1
    assert [model["inputs"][0]["type"] for model in models.values()] == ["float32[7]", "float32[9]", "float32[5]"]
    assert [candidate["label"] for candidate in models["open.onnx"]["candidates"]] == ["ort", "cpu"]
    assert [(a["nodes"], a["reason"]) for a in models["accepted"]["accepted"]] == [(["first"], "known")]
    assert [f["nodes"] for f in models["half-accepted"]["candidates"][0]["findings"]] == [["second"]]

    report = reported("zoo", tmp_path / "suite-1.toml", "--dim", "n=3").report
    assert [inputs[0]["type"] for inputs in by_model(report, "inputs").values()] == [
        "float32[7]",
        "float32[9]",
        "float32[3]",
    ]


@pytest.mark.parametrize(
    ("suite", "complaint"),
    [
        ("version = 2\nnovelty = 1", "upgrade nodediff"),
        ("[[model]\n", "suite.toml:1: is not TOML"),
        ("[[model]]\npath = 'a'\ncandidate = 'ort'", "suite.toml:3: there is no key 'candidate' here; did you mean"),
        ("[[model]]\npath = 'a'\nseed = -1", "'seed' must be an integer"),
        ("[[model]]\npath = 'a'\n[[model]]\npath = 'a'", "'a' is taken"),
        ("[[model]]\npath = 'a'\naccept = [{reason = 'all'}]", "must name 'nodes' or 'ops'"),
        ("", "has no [[model]]"),
    ],
)
def test_a_bad_suite_is_refused(tmp_path, suite, complaint):
    (tmp_path / "suite.toml").write_text(suite)
    result = run("zoo", tmp_path / "suite.toml")
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["zoo", "-c", "orrt"], "did you mean 'ort'"),
        (["zoo", "--shard", "0/2"], "from 1/2 to 2/2"),
        (["zoo", "empty"], "holds no .onnx file"),
        (["nowhere"], "nowhere: No such file"),
    ],
)
def test_bad_usage_is_refused_before_any_model(zoo, tmp_path, words, complaint):
    (tmp_path / "empty").mkdir()
    result = run("zoo", *words, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_a_name_in_a_suite_cannot_move_reproducers_out_of_their_folder(tmp_path):
    write_chain(tmp_path / "a.onnx", first="Tanh")
    (tmp_path / "suite.toml").write_text("[[model]]\npath = 'a.onnx'\nname = '../out'\ninject = 'first:scale=2'")
    assert run("zoo", tmp_path / "suite.toml", "--repro", tmp_path / "repro").returncode == 1
    written = list(tmp_path.rglob("model.onnx"))
    assert written
    assert all(path.is_relative_to(tmp_path / "repro") for path in written)
