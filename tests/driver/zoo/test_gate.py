import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import KNOWN_FAULTS, ort_library, run
from zoo_support import by_model, reported, write_chain

SAMPLES = Path(__file__).parent / "samples"
ABSENT = "cuda:device=4096,label=ort"


@pytest.fixture(autouse=True)
def zoo(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_chain(tmp_path / "zoo/a.onnx", first="Tanh", second="Neg")
    write_chain(tmp_path / "zoo/b.onnx", other="Neg")


def gate(*args, path="zoo"):
    status, report = reported("gate", path, "--baseline", "base.json", *args)
    return status, by_model(report, "change")


def record(*args, path="zoo"):
    assert gate("--update", *args, path=path)[0] == 0


def baseline():
    return json.loads(Path("base.json").read_text())


def changes(a="same", b="same"):
    return {"a.onnx": a, "b.onnx": b}


def test_the_baseline_is_sorted_versioned_and_the_same_each_time():
    record("--inject", "first:scale=2")
    text = Path("base.json").read_text()
    assert json.dumps(baseline()) == json.dumps(baseline(), sort_keys=True)
    assert baseline()["version"] == 2
    assert str(Path.cwd()) not in text
    Path("base.json").unlink()
    record("--inject", "first:scale=2", "-j", 1)
    assert Path("base.json").read_text() == text


def test_an_accepted_finding_passes_and_hides_no_other():
    record("--inject", "first:scale=1.001")
    assert gate("--inject", "first:scale=1.001") == (0, changes())
    assert gate("--inject", "first:scale=1.001", "--inject", "second:scale=2") == (1, changes("regressed"))
    assert gate("--inject", "first:nan") == (1, changes("regressed"))
    assert gate("--inject", "first:scale=2") == (1, changes("drifted"))
    assert gate() == (0, changes("fixed"))


def test_an_error_that_grows_tenfold_within_the_budget_has_drifted():
    record("--atol", 0.1, "--inject", "other:scale=1.0001")
    assert gate("--atol", 0.1, "--inject", "other:scale=1.0005") == (0, changes())
    assert gate("--atol", 0.1, "--inject", "other:scale=1.002") == (1, changes(b="drifted"))


def test_an_exact_node_may_round_the_other_way_but_no_more():
    record("--atol", 0.1)
    assert gate("--atol", 0.1, "--inject", "other:scale=1.0000001") == (0, changes())
    assert gate("--atol", 0.1, "--inject", "other:scale=1.0001") == (1, changes(b="drifted"))


def test_findings_of_one_cause_take_one_line_as_they_come_grow_and_go():
    norms = [f"layer.{i}/norm" for i in range(13)]
    write_chain(Path("zoo/a.onnx"), **dict.fromkeys(norms, "Neg"), last="Sin")

    def lines(*args):
        return run("gate", "zoo", "--baseline", "base.json", *args).stdout.splitlines()[2:]

    def scaled(factor):
        return [f"--inject={name}:scale={factor}" for name in norms]

    record()
    grave, many = lines(*scaled(1.0001), "--inject=last:offset=1")
    assert "new finding: last Sin: wrong values; severe" in grave
    assert "new findings: 13 Neg, at " in many
    record(*scaled(1.0001))
    [grown] = lines(*scaled(1.01))
    [gone] = lines()
    assert (grown.split()[0], gone.split()[0], "13 Neg" in grown, "13 Neg" in gone) == ("drifted", "fixed", True, True)


@pytest.mark.parametrize("words", [["--quick"], ["-c", "ort:label=renamed"], ["-c", ABSENT], ["--samples", 1]], ids=str)
def test_checking_less_is_lost_coverage(words):
    record("--samples", 2)
    samples = [] if "--samples" in words else ["--samples", 2]
    assert gate(*words, *samples) == (1, changes("regressed", "regressed"))


@pytest.mark.parametrize(
    ("recorded", "now"),
    [
        ("--steps=4", []),
        ("--steps=4", ["--steps=2"]),
        ("--min-sqnr=60", []),
        ("--inputs=x.npy", []),
        ("--thorough", []),
    ],
)
def test_asking_less_than_the_baseline_did_is_lost_coverage(recorded, now):
    np.save("x.npy", np.linspace(-1, 1, 64, dtype=np.float32))
    record(recorded)
    assert gate(recorded) == (0, changes())
    assert gate(*now) == (1, changes("regressed", "regressed"))


@pytest.mark.parametrize("words", [[], ["--prune"]])
def test_an_update_that_is_cut_short_records_nothing(words):
    record("--inject", "second:scale=2")
    whole = baseline()
    write_chain(Path("zoo/c.onnx"), third="Neg")
    stuck = ("--inject", "second:hang", "--inject", "third:hang", "--time", 1, "--timeout", 9999)
    assert gate("--update", *stuck, *words)[0] == 3
    assert (baseline()["models"]["a.onnx"], "c.onnx" in baseline()["models"]) == (whole["models"]["a.onnx"], False)


def test_a_gate_that_is_cut_short_does_not_pass_where_the_baseline_was_inconclusive():
    write_chain(Path("zoo/a.onnx"), first="Tanh", second="Mystery")
    record()
    assert gate("--samples", 65536, "--time", 1)[0] in (1, 3)


def test_a_node_that_goes_unchecked_is_lost_coverage_and_no_fix():
    record("--inject", "second:scale=2")
    write_chain(Path("zoo/a.onnx"), first="Tanh", second="Mystery")
    status, report = reported("gate", "zoo", "--baseline", "base.json", "--allow-unchecked")
    assert (status, by_model(report, "change")) == (1, changes("regressed"))
    assert "fixed" not in [difference["change"] for difference in report["models"][0]["differences"]]
    record()
    assert gate() == (0, changes())


def test_a_missing_model_fails_until_the_baseline_is_updated():
    record()
    Path("zoo/b.onnx").unlink()
    assert gate() == (1, changes(b="missing"))
    record()
    assert gate() == (0, {"a.onnx": "same"})


def test_a_new_model_fails_only_if_it_is_not_clean():
    record()
    write_chain(Path("zoo/c.onnx"), third="Tanh")
    assert gate() == (0, changes() | {"c.onnx": "new"})
    assert gate("--inject", "third:scale=2") == (1, changes() | {"c.onnx": "new"})
    Path("zoo/c.onnx").write_text("corrupt")
    assert gate() == (2, changes() | {"c.onnx": "new"})


def test_updating_a_shard_or_a_subset_keeps_the_other_models():
    record("--inject", "first:scale=2")
    whole = baseline()
    record("--shard", "2/2")
    record(path="zoo/b.onnx")
    assert baseline() == whole
    write_chain(Path("more/c.onnx"), third="Neg")
    record(path="more")
    assert list(baseline()["models"]) == ["a.onnx", "b.onnx", "c.onnx"]
    record("--prune", path="more")
    assert list(baseline()["models"]) == ["c.onnx"]


def test_updating_keeps_the_findings_of_what_could_not_run():
    record("--inject", "first:scale=2")
    whole = baseline()
    assert gate("--update", "-c", ABSENT)[0] == 3
    Path("zoo/a.onnx").write_text("corrupt")
    assert gate() == (1, changes("regressed"))
    assert gate("--update")[0] == 3
    assert baseline() == whole
    record("--prune")
    assert gate() == (0, changes())


def test_an_executor_that_cannot_run_is_never_recorded():
    assert gate("--update", "-c", ABSENT)[0] == 3
    assert not Path("base.json").exists()


def test_merged_shards_of_a_gate_equal_the_single_run():
    write_chain(Path("zoo/c.onnx"), third="Neg")
    record()
    Path("zoo/c.onnx").unlink()
    words = ["gate", "zoo", "--baseline", "base.json", "--inject", "first:scale=2"]
    for index in (1, 2):
        run(*words, "--shard", f"{index}/2", "--json", f"{index}.json")
    merged = reported("report", "1.json", "2.json")
    assert merged == reported(*words)
    assert by_model(merged.report, "change") == changes("regressed") | {"c.onnx": "missing"}


@pytest.mark.parametrize("worse", ["zeros", "nan", "scale=1000"])
def test_a_large_recorded_error_does_not_cover_a_worse_one(worse):
    record("--inject", "first:scale=1.5")
    assert gate("--inject", "first:scale=1.5") == (0, changes())
    assert gate("--inject", f"first:{worse}")[0] == 1


def test_a_baseline_of_version_1_is_checked_as_any_other():
    write_chain(Path("zoo/a.onnx"), "n", first="Tanh", second="Neg")
    shutil.copy(SAMPLES / "baseline-1.json", "base.json")
    known = ("gate", "zoo", "--baseline", "base.json", "--inject", "first:scale=2")
    assert by_model(reported(*known, "--thorough").report, "inputs")["a.onnx"][0]["type"] == "float32[67]"

    for fault in ("first:nan", "first:scale=0"):
        worse = run("gate", "zoo", "--baseline", "base.json", "--inject", fault)
        assert worse.returncode == 1
        assert "run --update" in worse.stdout

    assert run(*known, "--update").returncode == 0
    worse = run("gate", "zoo", "--baseline", "base.json", "--inject", "first:nan")
    assert worse.returncode == 1
    assert "tried less" not in worse.stdout


@pytest.mark.parametrize("version", [1, 2])
def test_a_baseline_of_each_version_is_read(version):
    shutil.copy(SAMPLES / f"baseline-{version}.json", "base.json")
    assert gate("--inject", "first:scale=2") == (0, changes(b="new"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"version": 3, "models": {}}', "upgrade nodediff"),
        ("<<<<<<<", "is not JSON"),
        ("[]", "not a nodediff baseline"),
    ],
)
def test_a_file_that_is_no_baseline_is_neither_used_nor_overwritten(text, complaint):
    Path("base.json").write_text(text)
    for words in ([], ["--update"]):
        result = run("gate", "zoo", "--baseline", "base.json", *words)
        assert result.returncode == 2
        assert complaint in result.stderr
    assert Path("base.json").read_text() == text


def test_a_gate_with_no_baseline_does_not_pass():
    result = run("gate", "zoo", "--baseline", "base.json")
    assert result.returncode == 2
    assert "--update" in result.stderr


def test_upgrading_onnx_runtime_changes_what_the_known_faults_predict():
    old, new = "1.20.1", "1.24.2"
    predictions = {
        ("pass", "pass"): "same",
        ("fault", "fault"): "same",
        ("pass", "fault"): "regressed",
        ("fault", "pass"): "fixed",
    }
    cases = {case.parent.name: json.loads(case.read_text()) for case in KNOWN_FAULTS.glob("*/case.json")}
    # Stray memory can hold NaN throughout one process and numbers in the next, which a gate takes for another fault.
    stray = {name for name, case in cases.items() if case.get("stray_memory")}
    record("-c", f"ort:lib={ort_library(old)}", path=KNOWN_FAULTS)
    status, again = gate("-c", f"ort:lib={ort_library(old)}", path=KNOWN_FAULTS)
    changed = {name for name, change in again.items() if change != "same"}
    assert changed <= stray
    assert status == (1 if changed else 0)

    status, upgraded = gate("-c", f"ort:lib={ort_library(new)}", path=KNOWN_FAULTS)
    expected = {}
    for name in cases.keys() - stray:
        expect = cases[name]["expect"]
        if change := predictions.get((expect[old]["all"], expect[new]["all"])):
            expected[name] = change
    assert status == 1
    assert {name: upgraded[name] for name in expected} == expected
