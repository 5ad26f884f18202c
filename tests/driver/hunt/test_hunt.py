"""`nodediff hunt`, on the reference with faults planted in it."""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

from support import file_size_limit, run, runtime
from zoo_support import adapter, reported, wait_until

SAMPLES = Path(__file__).parent / "samples"
SMALL = ("hunt", "-c", "cpu", "--ops", "Tanh,Add,Transpose,Neg", "--graphs", 60)
WRONG_TANH = ("--inject", "Tanh:scale=2")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_healthy_executor_passes_and_its_nodes_are_counted():
    status, report = reported(*SMALL)
    assert (status, report["status"], report["graphs"], report["groups"]) == (0, "pass", 60, [])
    [candidate] = report["candidates"]
    assert set(candidate["operators"]) == {"Tanh", "Add", "Transpose", "Neg"}
    tallies = [tally for types in candidate["operators"].values() for tally in types.values()]
    assert sum(tally["right"] for tally in tallies) == candidate["nodes"] > candidate["judged"] == 60


def test_one_fault_is_one_group_with_a_small_reproducer():
    status, report = reported(*SMALL, *WRONG_TANH, "--repro", "bugs")
    [group] = report["groups"]
    assert (status, group["label"], group["scope"], group["ops"], group["needs"]) == (1, "cpu", "node", ["Tanh"], [])
    assert group["count"] > 5
    assert report["candidates"][0]["operators"]["Tanh"]["float32"]["wrong"] > 0
    [folder] = Path("bugs").iterdir()
    assert folder == Path(group["reproducer"])
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    assert onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb")).size == 1
    command, _ = re.findall(r"^    nodediff (check .*)", (folder / "README.md").read_text(), re.MULTILINE)
    assert run(*shlex.split(command), cwd=folder).returncode == 1


def test_a_fault_of_nodes_together_is_cut_down_to_them():
    _, report = reported("hunt", "-c", "cpu", "--ops", "Tanh,Neg", "--nodes", 6, "--graphs", 5, "--inject=Tanh:fused")
    assert {(group["scope"], len(group["ops"])) for group in report["groups"]} == {("fused", 2)}


@pytest.mark.parametrize(("fault", "graphs"), [("crash", 8), ("hang", 4)])
def test_a_crash_or_a_hang_costs_one_graph(fault, graphs):
    words = ("hunt", "-c", "cpu", "--ops", "Tanh,Abs", "--nodes", 1, "--graphs", graphs)
    healthy = reported(*words).report["candidates"][0]["operators"]
    status, report = reported(*words, "--inject", f"Tanh:{fault}", "--timeout", 30 if fault == "crash" else 1)
    assert (status, report["graphs"]) == (1, graphs)
    assert {(group["kind"], *group["ops"]) for group in report["groups"]} == {("crash", "Tanh")}
    assert report["candidates"][0]["operators"]["Abs"] == healthy["Abs"]


def test_a_worker_that_is_killed_loses_only_its_graph():
    once = 'process:cmd=mkdir killed && kill -9 $PPID; exec "$NODEDIFF" serve cpu'
    status, report = reported("hunt", "-c", once, "--ops", "Neg", "--graphs", 3, "-j1")
    assert (status, report["graphs"], report["candidates"][0]["judged"]) == (3, 3, 2)
    assert report["problems"] == ["graph 0 was lost: its worker was ended by signal 9 (Killed)"]


def test_workers_and_shards_do_not_change_the_result():
    whole = reported(*SMALL, *WRONG_TANH, "--jobs", 1)
    assert reported(*SMALL, *WRONG_TANH, "--jobs", 3) == whole != reported(*SMALL, *WRONG_TANH, "--seed", 1)
    for shard in (1, 2):
        run(*SMALL, *WRONG_TANH, "--shard", f"{shard}/2", "--json", f"{shard}.json")
    assert reported("report", "2.json", "1.json") == whole
    assert "would overwrite the result of shard 1" in run("report", "--json", "1.json", "2.json").stderr


def test_a_missing_shard_is_no_pass():
    assert run(*SMALL, "--shard", "1/2", "--json", "1.json").returncode == 0
    assert run("report", "1.json").returncode == 3


def test_a_gate_fails_only_on_a_new_group():
    gate = (*SMALL, *WRONG_TANH, "--baseline", "known.json")
    assert run(*gate, "--update").returncode == 0
    assert json.loads(Path("known.json").read_text()) == json.loads((SAMPLES / "baseline-1.json").read_text())
    assert run(*gate, "--seed", 7).returncode == 0
    status, report = reported(*gate, "--inject", "Add:offset=3")
    assert status == 1
    assert {op for group in report["groups"] if not group.get("known") for op in group["ops"]} == {"Add"}
    Path("known.json").write_text(Path("known.json").read_text().replace("values", "precision"))
    assert run(*gate).returncode == 0


def test_a_stored_result_gives_every_report():
    done = run("report", SAMPLES / "result-1.json", "--junit", "r.xml", "--markdown", "r.md", "--json", "r.json")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "DIVERGED  1 group in 60 graphs")
    assert Path("r.json").read_text() == (SAMPLES / "result-1.json").read_text()
    assert "| Tanh |" in Path("r.md").read_text()
    assert len(ElementTree.parse("r.xml").findall(".//failure")) == 1


def test_little_is_spent_on_what_the_candidate_refuses():
    _, report = reported("hunt", "-c", "ort", "--ops", "Erf", "--nodes", 1, "--graphs", 40)
    [candidate] = report["candidates"]
    assert list(candidate["operators"]["Erf"]["float64"]) == ["unsupported"]
    assert candidate["judged"] >= 38


def test_an_adapter_can_be_hunted_in(tmp_path):
    # It negates, whatever the model says.
    status, report = reported("hunt", "-c", adapter(tmp_path), "--ops", "Neg,Tanh", "--nodes", 1, "--graphs", 6, "-j1")
    assert status == 1
    assert {tuple(group["ops"]) for group in report["groups"]} == {("Tanh",)}


def test_a_runtime_without_true_float64_gets_one_group_for_that():
    _, report = reported("hunt", *runtime("float32-only"), "--nodes", 1, "--graphs", 80, "-j1")
    [group] = [group for group in report["groups"] if "float64" in group["needs"]]
    assert (group["ops"], group["errors"][1]) == (["Neg"], "y[0] expected -0.1, got -0.10000000149011612")


def test_a_candidate_that_cannot_start_is_no_pass():
    status, report = reported("hunt", "-c", "process:cmd=false", "--graphs", 5)
    assert (status, report["candidates"][0]["judged"]) == (3, 0)
    assert report["candidates"][0]["problem"]


def test_an_interrupted_hunt_reports_what_it_found():
    words = [os.environ["NODEDIFF"], *map(str, SMALL[:-2]), *WRONG_TANH, "--time=600", "--repro=bugs", "--json=-"]
    hunt = subprocess.Popen(
        words, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: list(Path().glob("bugs/cpu*")))
    hunt.send_signal(signal.SIGINT)
    report = json.loads(hunt.communicate()[0])
    assert (hunt.returncode, report["notes"]) == (1, ["it was interrupted"])


def test_a_hunt_that_time_stops_before_its_graphs_is_no_pass_then_or_later():
    assert run(*SMALL[:-1], 10**9, "--time", 0.2, "--json", "hunt.json").returncode == 3
    assert run("report", "hunt.json").returncode == 3


def test_an_interrupted_hunt_is_no_pass_then_or_later():
    words = [os.environ["NODEDIFF"], *SMALL[:-2], "--time=600", "--save=graphs", "--json=hunt.json"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as hunt:
        wait_until(Path("graphs/0.3").exists)
        hunt.send_signal(signal.SIGINT)
    assert (hunt.returncode, run("report", "hunt.json").returncode) == (3, 3)
    # As the release before the field wrote it.
    result = json.loads(Path("hunt.json").read_text())
    del result["incomplete"]
    Path("earlier.json").write_text(json.dumps(result))
    assert run("report", "earlier.json").returncode == 3


def test_a_lost_graph_is_no_pass_beside_known_groups():
    run(*SMALL, *WRONG_TANH, "--baseline", "known.json", "--update", "--json", "known-run.json")
    stuck = ("hunt", "-c", "cpu", "--ops", "Neg", "--inject", "Neg:hang", "--time", 0.5, "--timeout", 9999, "-j1")
    assert run(*stuck, "--baseline", "known.json", "--json", "stuck.json").returncode == 3
    assert run("report", "known-run.json", "stuck.json").returncode == 3


def test_saved_graphs_are_this_hunts_unless_the_user_changed_them():
    def save(op, **options):
        return run("hunt", "-c", "cpu", "--ops", op, "--graphs", 2, "--save", "graphs", **options).returncode

    def saved():
        return [{node.op_type for node in onnx.load(path).graph.node} for path in Path().glob("graphs/*/model.onnx")]

    assert (save("Neg", preexec_fn=file_size_limit(0)), saved()) == (2, [])
    assert (save("Neg"), save("Tanh"), saved()) == (0, 0, [{"Tanh"}] * 2)
    Path("graphs/0.1/model.onnx").write_text("mine")
    assert (save("Neg"), Path("graphs/0.1/model.onnx").read_text()) == (2, "mine")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--ops Sofmax", "no operator 'Sofmax' that can be generated; did you mean 'Softmax'"),
        ("--graphs 0", "--graphs must be from 1"),
        ("--update", "--update needs --baseline"),
        ("--baseline missing.json", "there is no such baseline"),
        ("--baseline mine.json --update", "mine.json"),
        ("--baseline new.json --update --json new.json", "would overwrite the baseline"),
        ("--json mine.json", "would overwrite this file"),
        ("--repro mine.json", "mine.json"),
        ("--save mine.json", "mine.json"),
        ("-c dump:dir=.", "a dump cannot run new graphs"),
        ("-c nonsense", "nonsense"),
        ("--inject Tanh:nonsense", "nonsense"),
        ("--inject Tnah:zeros", "Tnah"),
    ],
)
def test_bad_usage_is_named_and_loses_nothing(words, message):
    Path("mine.json").write_text('{"mine": 1}')
    done = run("hunt", *words.split(), *([] if "--graphs" in words else ["--graphs", 2]))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert [path.read_text() for path in Path().iterdir()] == ['{"mine": 1}']
