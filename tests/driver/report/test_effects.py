"""The agreement at the outputs, each finding's effect there, and what a report makes of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from support import KNOWN_FAULTS, check, make_model, ort_library, run, save_model
from zoo_support import write_chain

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def sqnr(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


def candidate_of(*words):
    return check(*words).report["candidates"][0]


def injected(*faults):
    return [word for fault in faults for word in ("--inject", fault)]


def test_each_finding_has_the_effect_of_its_fault_alone():
    x = RANDOM.standard_normal((32, 8)).astype(np.float32)
    w = RANDOM.standard_normal((8, 5)).astype(np.float32)
    nodes = [
        make_node("Tanh", ["x"], ["a"], "first"),
        make_node("Sin", ["a"], ["b"], "second"),
        make_node("MatMul", ["b", "w"], ["y"], "head"),
    ]
    model = save_model(Path("m"), nodes, {"x": x}, constants={"w": w})
    candidate = candidate_of(model, *injected("first:scale=1.01", "second:offset=0.5"))

    def forward(scale=1.0, offset=0.0):
        return (np.sin(np.tanh(x.astype(float)) * scale) + offset) @ w

    right = forward()
    measured = [*(finding["effect"] for finding in candidate["findings"]), *candidate["outputs"]]
    for agreement, wrong in zip(measured, [forward(1.01), forward(1, 0.5), forward(1.01, 0.5)], strict=True):
        assert agreement == {
            "name": "y",
            "sqnr": pytest.approx(sqnr(right, wrong), abs=0.01),
            "cosine": pytest.approx(np.sum(right * wrong) / np.linalg.norm(right) / np.linalg.norm(wrong), abs=1e-6),
            "top1": np.mean(right.argmax(1) == wrong.argmax(1)),
        }


def test_padding_is_left_out():
    x = RANDOM.standard_normal((2, 4, 3)).astype(np.float32)
    mask = np.array([[1, 1, 1, 0], [1, 1, 0, 0]])
    x[mask == 0] = 1000
    nodes = [make_node("Neg", ["x"], ["y"], "neg"), make_node("Identity", ["attention_mask"], ["same"], "pass")]
    inputs = {"x": x, "attention_mask": mask}
    model = save_model(Path("m"), make_model(nodes, inputs, ["y", "same"]), inputs)
    y, same = candidate_of(model, *injected("neg:offset=0.5"))["outputs"]
    assert y["sqnr"] == pytest.approx(sqnr(-x[mask == 1], 0.5 - x[mask == 1]), abs=0.01)
    assert (y["top1"], same["sqnr"]) == (None, None)


def test_nan_at_an_output_does_not_read_as_agreement():
    candidate = candidate_of(write_chain(Path("m.onnx"), first="Tanh", second="Neg"), *injected("first:nan"))
    assert candidate["outputs"][0]["sqnr"] == candidate["findings"][0]["effect"]["sqnr"] == -999


@pytest.mark.parametrize(("least", "status"), [(39, 0), (41, 1)])
def test_min_sqnr_fails_a_model_whose_nodes_are_all_tolerated(least, status):
    model = write_chain(Path("m.onnx"), only="Neg")
    checked = check(model, *injected("only:scale=1.01"), "--rtol", 0.1, "--min-sqnr", least)
    findings = checked.report["candidates"][0]["findings"]
    assert (checked.status, [(f["kind"], f["tensor"]) for f in findings]) == (status, [("precision", "t0")] * status)


def test_min_sqnr_never_passes_what_it_did_not_measure():
    model = write_chain(Path("m.onnx"), first="Neg", second="RandomUniformLike")
    status, report = check(model, "--min-sqnr", 40)
    assert (status, "--min-sqnr" in report["candidates"][0]["problem"]) == (3, True)
    assert run("check", model, "--min-sqnr", 40, "--quick").returncode == 2


def test_causes_come_by_effect_and_the_first_node_is_still_named():
    prefix = "/model/encoder/blocks/"
    tanhs = [f"{prefix}layer.{i}/activation/Tanh" for i in range(3)]
    model = write_chain(Path("m.onnx"), **dict.fromkeys(tanhs, "Tanh"), **{prefix + "last": "Sin"})
    faults = injected(*(f"{name}:scale=1.001" for name in tanhs), f"{prefix}last:offset=1")
    text = run("check", model, *faults, "--json", "r.json", "--markdown", "m.md").stdout
    findings = json.loads(Path("r.json").read_text())["candidates"][0]["findings"]
    assert [finding["nodes"] for finding in findings] == [[name] for name in [*tanhs, prefix + "last"]]
    assert [finding["group"] == findings[0]["group"] for finding in findings] == [True, True, True, False]
    assert "4 findings in 4 nodes, from 2 causes" in text
    for report in (text, Path("m.md").read_text().replace("\\", "")):
        assert report.count(prefix) == 1
        assert report.index("layer.0/activation/Tanh") < report.index("last Sin") < report.index("3 Tanh")
        assert report.index("severe") < report.index("slight")
        assert "layer.{0, 1, 2}/activation/Tanh" in report


def test_a_zoo_ranks_causes_by_effect():
    for name in "ab":
        write_chain(Path(f"zoo/{name}.onnx"), mild="Tanh")
    write_chain(Path("zoo/c.onnx"), grave="Sin")
    text = run("zoo", "zoo", *injected("mild:scale=1.001", "grave:scale=2")).stdout
    assert text.index("1 model  Sin") < text.index("severe") < text.index("2 models  Tanh") < text.index("(60 dB)")


def test_a_pass_says_after_its_answer_what_it_covered():
    text = run("check", write_chain(Path("m.onnx"), only="Tanh")).stdout
    assert text.splitlines()[4].startswith("  tried ")
    assert text.count("tried ") == 1


def test_the_optimiser_pass_is_named_with_an_option_that_avoids_it():
    model = KNOWN_FAULTS / "pad-into-maxpool"
    spec = f"ort:lib={ort_library('1.24.2')}"
    text = run("check", model, "-c", spec, "--json", "r.json").stdout
    assert json.loads(Path("r.json").read_text())["candidates"][0]["findings"][0]["pass"] == "Pad_Fusion"
    assert run("check", model, "-c", text.split("avoid it with -c ")[1].split()[0].strip("'")).returncode == 0


def test_no_pass_is_blamed_for_a_fault_that_is_not_the_optimisers():
    model = write_chain(Path("m.onnx"), first="Tanh", second="Sin")
    [finding] = candidate_of(model, *injected("second:fused"))["findings"]
    assert (finding["scope"], finding.get("pass")) == ("fused", None)


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ('ops = ["Tanh", "Sin"]', []),
        ('nodes = ["first"]', ["second"]),
        ('ops = ["Sin"]\nkind = "state"', ["first", "second"]),
    ],
)
def test_a_config_accepts_findings(rule, left):
    Path("c.toml").write_text(f'[[accept]]\n{rule}\nreason = "known upstream"\n')
    model = write_chain(Path("m.onnx"), first="Tanh", second="Sin")
    status, report = check(model, *injected("first:scale=2", "second:scale=2"), "--config", "c.toml")
    [candidate] = report["candidates"]
    assert (status, [finding["nodes"][0] for finding in candidate["findings"]]) == (int(bool(left)), left)
    assert any("known upstream" in note for note in candidate["notes"]) == (len(left) < 2)


def test_a_config_that_accepts_an_unknown_node_is_refused():
    Path("c.toml").write_text('[[accept]]\nnodes = ["frist"]\n')
    refused = run("check", write_chain(Path("m.onnx"), first="Tanh"), "--config", "c.toml")
    assert (refused.returncode, "did you mean 'first'" in refused.stderr) == (2, True)
