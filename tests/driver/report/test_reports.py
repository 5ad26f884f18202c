import importlib
import json
import os
import pty
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import ROOT, check, run
from zoo_support import by_model, reported, write_chain

SAMPLE = Path(__file__).parent / "samples/result-1.json"
AWKWARD = "<b>&\"'|`*_[x](y)]]>\x1b[2J\n\x00\u202eé"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def result():
    return json.loads(SAMPLE.read_text())


def saved(result, name="result.json"):
    Path(name).write_text(json.dumps(result))
    return name


def test_a_result_of_schema_1_reads_back_whole_and_gains_its_group_and_answer():
    rendered = run("report", SAMPLE, "--json", "-")
    grouped = SAMPLE.read_text().replace('"wrong": 61', '"group": "values fused MaxPool+Pad",\n     "wrong": 61')
    answer = re.search(r' *"answer": {\n(.*\n){3} *},\n', rendered.stdout)[0]
    assert (rendered.returncode, rendered.stdout.replace(answer, "")) == (1, grouped)


def test_the_terminal_report_leads_with_the_answer_and_gives_every_fact():
    text = run("report", SAMPLE).stdout
    assert text.startswith("DIVERGED  ort 1.24.2 (opt=all) against cpu: 1 finding in 4 nodes, 1 unchecked\n")
    for fact in [
        "n7 Pad -> n8 MaxPool right alone, wrong together",
        "t8 float32[1,4,8,8] 61 of 256 elements wrong (23.8%), only at the border",
        "inside loop > branch, iteration 3, on sample 1, in the converted model: pool",
        "0.952 absolute",
        "[0,0,0,3] expected 0 got -0.952 allowed 0 from 1.5, nan",
        "also save: t7",
        "reproduce: nodediff check repro/n7-n8 -c ort",
        "n9 Mystery: unknown operator",
        "off by 8.41% (22 dB) at 't6'",
        "1 cudnn",
        "a warning of the candidate",
        "a note of the model",
        "fusions were not tested",
        "x float32[1,4,8,8] normal",
    ]:
        assert fact in " ".join(text.split())


def test_a_hundred_findings_and_unchecked_nodes_fit_a_screen(result):
    candidate = result["candidates"][0]
    candidate["findings"] = [candidate["findings"][0] | {"group": str(i // 2)} for i in range(100)]
    candidate["nodes"] += [{"name": f"u{i}", "verdict": "unchecked", "reason": f"cause {i}"} for i in range(100)]
    lines = run("report", saved(result)).stdout.splitlines()
    assert "100 findings" in lines[0]
    assert len(lines) <= 40


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_is_for_a_terminal_that_wants_it(no_color, coloured):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([os.environ["NODEDIFF"], "report", SAMPLE], stdout=theirs, env=environment, check=False)
    assert (b"\x1b[" in os.read(ours, 4096)) == coloured
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("models", [1, 2])
def test_names_stay_text_in_every_format(result, models):
    candidate = result["candidates"][0]
    finding = candidate["findings"][0]
    result["model"] = candidate["label"] = candidate["nodes"][3]["reason"] = AWKWARD
    finding |= {"nodes": [AWKWARD], "ops": [AWKWARD], "tensor": AWKWARD, "hint": AWKWARD, "reproduce": AWKWARD}
    candidate["outputs"] = [{"name": AWKWARD, "sqnr": 3}]
    finding |= {"effect": candidate["outputs"][0], "allow": AWKWARD, "pass": AWKWARD, "trigger": AWKWARD}
    finding["inputs"] = [dict.fromkeys(["name", "type", "source"], AWKWARD)]
    candidate["findings"] += [finding | {"group": "g", "nodes": [f"{AWKWARD}/{AWKWARD}.{i}/{AWKWARD}"]} for i in (1, 2)]
    files = [saved(result), SAMPLE][:models]
    text = run("report", *files, "--junit", "j.xml", "--markdown", "m.md", "--json", "r.json").stdout
    assert text.replace("\n", "").isprintable()
    assert json.dumps(AWKWARD) in json.dumps(json.loads(Path("r.json").read_text()))
    assert ElementTree.parse("j.xml").find(".//testcase").get("classname").startswith("<b>&\"'|`*_[x](y)]]>\\x1b")
    prose = "\n".join(line for line in Path("m.md").read_text().splitlines() if not line.startswith("    "))
    assert "&lt;b&gt;&amp;\"'\\|\\`\\*\\_\\[x\\](y)" in prose
    assert "<b>" not in prose


def test_a_name_that_is_not_utf8_gives_strict_json():
    model = write_chain(Path("m.onnx"), **{"bad-XY": "Neg"})
    model.write_bytes(model.read_bytes().replace(b"bad-XY", b"bad-\xff\xc3"))
    assert check(model).report["candidates"][0]["nodes"][0]["name"] == "bad-\\xff\\xc3"


def test_junit_fails_whatever_does_not_pass():
    write_chain(Path("zoo/a.onnx"), first="Tanh")
    write_chain(Path("zoo/b.onnx"), other="Tanh")
    write_chain(Path("zoo/c.onnx"), other="Mystery")
    Path("zoo/d.onnx").write_text("corrupt")

    def outcomes(*words):
        root = ElementTree.fromstring(run(*words, "zoo", "--junit", "-").stdout)
        tags = [case[0].tag for case in root.iter("testcase")]
        totals = [int(root.get(name)) for name in ("tests", "failures", "errors")]
        assert totals == [len(tags), tags.count("failure"), tags.count("error")]
        return tags

    assert outcomes("zoo", "--inject", "first:scale=2") == ["failure", "system-out", "error", "error"]
    run("gate", "zoo", "--baseline", "b.json", "--inject", "first:scale=2", "--update")
    Path("zoo/b.onnx").unlink()
    gated = outcomes("gate", "--baseline", "b.json", "--inject", "first:scale=2")
    assert gated == ["system-out", "failure", "system-out", "system-out"]


def test_results_of_other_candidates_join_and_none_is_lost(result):
    result["candidates"][0] |= {"label": "cuda"}
    joined = reported("report", SAMPLE, saved(result)).report
    assert [candidate["label"] for candidate in joined["candidates"]] == ["ort", "cuda"]

    result |= {"status": "pass", "candidates": [{"label": "ort", "status": "pass"}]}
    status, both = reported("report", saved(result), SAMPLE)
    assert (status, len(both["models"]), list(by_model(both, "status"))) == (1, 2, ["sample"])


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"schema": 1', '"schema": 2', "upgrade nodediff"),
        ('"schema": 1,', "", "is not a nodediff result"),
        ('"schema": 1', '"schema": NaN', "is not JSON"),
        ('"runs": 9', '"runs": "9"', "'runs' must be an integer"),
        ('"scope": "fused"', '"scope": "novel"', "'novel'"),
        ('"producers": [2]', '"producers": [4]', "'producers' must be positions"),
        ('"rows": 2', '"rows": 3', "'map' must be"),
    ],
)
def test_a_damaged_result_is_refused(old, new, complaint):
    Path("bad.json").write_text(SAMPLE.read_text().replace(old, new))
    refused = run("report", "bad.json")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "bad.json" in refused.stderr
    assert complaint in refused.stderr


def test_fields_that_a_file_lacks_read_as_their_defaults():
    finding = {"kind": "crash", "scope": "node"}
    candidate = {"label": "a", "status": "diverged", "findings": [finding]}
    bare = {"schema": 1, "model": "m", "status": "diverged", "candidates": [candidate]}
    whole = reported("report", saved(bare)).report
    assert (whole["samples"], whole["reference"], whole["notes"]) == (1, "cpu", [])
    [finding] = whole["candidates"][0]["findings"]
    assert (finding["hint"], finding["score"], finding["map"]["cells"]) == ("", None, [])


def test_shards_merge_in_steps_and_only_what_is_still_missing_is_named(result):
    def shard(index):
        models = [result | {"model": f"m{index}"}]
        zoo = {"schema": 1, "status": "diverged", "shards": {"count": 3, "held": [index]}, "models": models}
        return saved(zoo, f"{index}.json")

    one = reported("report", shard(1)).report
    two = reported("report", saved(one), shard(3)).report
    whole = reported("report", saved(two), shard(2)).report
    assert [r["warnings"] for r in (one, two, whole)] == [
        ["shards are missing: 2/3, 3/3"],
        ["shards are missing: 2/3"],
        [],
    ]


def test_python_shows_fields_that_it_does_not_declare(result, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    result["candidates"][0]["findings"][0]["novel"] = [1, 2]
    result["candidates"][0]["node"] = "not the method"
    [candidate] = importlib.import_module("nodediff").Result.from_json(result).candidates
    assert (candidate.findings[0].novel, candidate.findings[0].kind) == ((1, 2), "values")
    assert candidate.node("n9").op == "Mystery"


def test_effects_causes_and_remarks_read_back_and_reach_python(result, monkeypatch):
    agreement = {"name": "y", "sqnr": 58.5, "cosine": 0.5, "top1": None}
    remark = {"code": "scaled", "parameters": ["2"]}
    candidate = result["candidates"][0]
    candidate |= {"loads": 4, "remarks": [remark], "outputs": [agreement]}
    candidate["nodes"][0]["resolution"] = 0.25
    cause = {"group": "g", "allow": "tf32", "trigger": "large", "pass": "PadFusion", "inputs": result["inputs"]}
    finding = candidate["findings"][0] | cause | {"effect": agreement, "diagnoses": [remark]}
    candidate["findings"] = [finding | {"kind": "state"}, finding | {"kind": "refused"}]
    again = reported("report", saved(result)).report
    del again["candidates"][0]["answer"]
    assert again == result

    monkeypatch.syspath_prepend(ROOT / "python")
    [read] = importlib.import_module("nodediff").Result.from_json(result).candidates
    first = read.findings[0]
    assert (first.effect.sqnr, first.pass_, first.inputs[0].name) == (58.5, "PadFusion", "x")
    assert (first.diagnoses, read.outputs, read.loads) == (read.remarks, (first.effect,), 4)
    assert read.nodes[0].resolution == 0.25


def test_a_finding_shows_its_trigger_and_inputs_and_comes_after_the_warning_that_may_explain_it(result):
    inputs = [{"name": "x", "type": "float32[3]", "source": "huge"}]
    result["candidates"][0]["findings"][0] |= {"kind": "state", "trigger": "large", "inputs": inputs}
    text = run("report", saved(result)).stdout
    facts = ["a warning of the model", "one run affects the next", "only with large values", "x float32[3] (huge)"]
    assert sorted(facts, key=text.rindex) == facts


def test_netron_gets_each_verdict_by_the_name_of_its_node():
    attachment = json.loads(run("report", SAMPLE, "--netron", "-").stdout)
    assert attachment["signature"] == "netron:attachment"
    entries = {(e["kind"], e["target"], e["name"]): e["value"] for e in attachment["metadata"] + attachment["metrics"]}
    assert [entries["node", name, "ort"] for name in ("n6", "n8", "n9")] == ["match", "diverged", "unchecked"]
    assert entries["node", "n6", "ort error / budget"] == "0.31"
    assert "only at the border" in entries["value", "t8", "ort finding"]
    assert entries["model", "", "ort"].startswith("DIVERGED")
    assert run("report", SAMPLE, "--netron", "attachment.txt").returncode == 2
