"""nodediff.torch.check_export, with real PyTorch and both of its exporters."""

import json
import os
import re
import subprocess

import pytest

from support import CACHE, ROOT

CASES = ROOT / "tests/exporters/torch_cases.py"
FAULTS = ROOT / "tests/exporters/torch_faults.py"
#: By case: the modules to name, in order.
CHANGES = {
    "conv": ["blocks.1.conv"],
    "norm": ["blocks.0.norm"],
    "gain": ["blocks.1"],
    "act": ["blocks.0.act"],
    "shared": ["shared"],
    "two": ["blocks.0.conv", "head.1"],
    "training": ["blocks.1.norm", "drop"],
}
#: By case: what tracing is said to have frozen.
BLAMED_ON_TRACING = {
    "branch-on-value": ["a branch or a loop"],
    "branch-on-shape": ["a branch or a loop"],
    "frozen-view": ["a size"],
    "later-mean": ["a size"],
    "later-deviation": ["a size"],
    "later-atan2": [],
}


def run_with_torch(*words, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
    command = [CACHE / "torch/bin/python", *words]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def line_of(mark, file=CASES):
    lines = file.read_text().splitlines()
    return next(f"{file}:{number}" for number, line in enumerate(lines, 1) if line.endswith(f"# line: {mark}"))


def findings(result):
    return result["candidates"][0]["findings"]


def diagnoses(finding):
    return {diagnosis["code"]: diagnosis.get("parameters", []) for diagnosis in finding["diagnoses"]}


def holds_for_a_net(of):
    assert [of(name)["status"] for name in ("healthy", "healthy-again")] == ["pass", "pass"]
    assert {name: [finding["module"] for finding in findings(of(name))] for name in CHANGES} == CHANGES

    [gain] = findings(of("gain"))
    # PyTorch is the expected side, and its factor is twice the export's.
    assert (gain["source"], gain["ops"], diagnoses(gain)["scaled"]) == (line_of("gain"), ["Mul"], ["0.5"])
    assert f"module blocks.1, at {line_of('gain')}" in of("gain")["text"]
    assert findings(of("shared"))[0]["source"] == line_of("shared")
    assert diagnoses(findings(of("norm"))[0])["folded-with"] == ["'blocks.0.conv'"]
    assert all("in-training" in diagnoses(finding) for finding in findings(of("training")))
    assert "training mode" in of("training")["candidates"][0]["warnings"][0]
    assert of("fixed-input")["candidates"][0]["answer"]["outputs"].endswith("where the model ran")
    assert [(f["sample"], *diagnoses(f)) for f in findings(of("fixed-input"))] == [(1, "fixed-input")]


def test_check_export(tmp_path):
    """One test, since PyTorch takes longer to load than all cases take to run."""
    run_with_torch(CASES, tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_text())
    for exporter in ("torchscript", "dynamo"):
        holds_for_a_net(lambda name, exporter=exporter: results[f"{exporter}-{name}"])

    frozen = {name: findings(results[name]) for name in results if name.startswith(("branch", "frozen"))}
    assert {name: [(f["module"], f["sample"]) for f in found] for name, found in frozen.items()} == {
        name: [("0", 1)] for name in ("branch-on-value", "branch-on-shape", "frozen-view", "frozen-number")
    }
    assert diagnoses(frozen["branch-on-value"][0])["after-decision"] == [line_of("decision")]
    assert "only-in-export" in diagnoses(frozen["branch-on-shape"][0])
    assert (frozen["frozen-view"][0]["kind"], frozen["frozen-view"][0]["source"]) == ("shape", line_of("view"))
    blamed = {name: diagnoses(findings(results[name])[0])["right-on-first-inputs"] for name in BLAMED_ON_TRACING}
    assert blamed == BLAMED_ON_TRACING
    assert "frozen" not in findings(results["later-atan2"])[0]["hint"]
    assert results["written-through-a-view"]["status"] == "pass"
    assert "cannot be fed from the module's arguments" in results["other-rank"]


def test_faults_that_are_easily_missed_or_misplaced(tmp_path):
    run_with_torch(FAULTS, tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_text())

    def outcomes(group, key):
        chosen = {name.partition("/")[2]: result for name, result in results.items() if name.startswith(f"{group}/")}
        assert chosen
        return {name: key(result) for name, result in chosen.items()}

    def codes(result):
        return [finding["diagnoses"][0]["code"] for finding in findings(result)]

    right = outcomes("right", lambda result: result["status"])
    assert right == dict.fromkeys(right, "pass")
    assert set(outcomes("blind", lambda result: result["status"]).values()) == {"inconclusive"}
    wrong = outcomes("wrong", lambda result: [finding.get("module") for finding in findings(result)])
    assert wrong == {name: ["core"] for name in wrong}

    assert diagnoses(findings(results["wrong/lost-mean"])[0])["left-open"] == ["ScatterElements"]
    assert codes(results["wrong/narrow-mean"]) == ["narrower-export"]
    assert codes(results["wrong/random"]) == ["random-export"]
    assert [(f["module"], f["kind"]) for f in findings(results["nan-rows"])] == [("core.heads", "nonfinite")]
    for way in ("data", "numpy"):
        assert findings(results[f"wrong/through_{way}"])[0]["source"] == line_of(way, FAULTS)

    verdicts = {"healthy": ("pass", []), "faulty": ("diverged", ["only-compiled"]), "failing": ("inconclusive", [])}
    assert outcomes("compiled", lambda result: (result["status"], codes(result))) == {
        backend + part: verdict for backend, verdict in verdicts.items() for part in ("", "-part", "-function")
    }
    assert "eagerly and as torch.compile compiles it" in results["compiled/healthy"]["text"]
    assert "no compiler" in results["compiled/failing"]["candidates"][0]["problem"]

    swapped = {f"{shapes}-{order}": ["swapped-inputs"] for shapes in ("alike", "unlike") for order in ("bac", "bca")}
    assert outcomes("names", codes) == swapped | {
        "alike-abc": [],
        "unlike-abc": [],
        "declared": [],
        "ranks": ["swapped-inputs"],
        "and-a-fault": ["swapped-inputs", "in-calls"],
        "outputs": ["swapped-outputs"],
        "outputs-in-another-order": [],
    }
    assert "'b' stands for the argument a" in findings(results["names/alike-bac"])[0]["hint"]


@pytest.mark.parametrize("page", ["docs/pytorch.md"])
def test_the_manual_prints_what_it_says(tmp_path, page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    (tmp_path / "pool.py").write_text(next(code for language, code in blocks if language == "python"))
    printed = run_with_torch("pool.py", cwd=tmp_path).replace(f"{tmp_path}/", "")
    shown = next(code for language, code in blocks if language == "text")
    assert set(shown.splitlines()) <= set(printed.splitlines()), printed
