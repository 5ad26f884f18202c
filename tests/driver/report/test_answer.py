"""The first lines of a report: how far off the outputs are, whether that is rounding or a fault, and what to do."""

import importlib
import json
import sys
from pathlib import Path

import pytest

from support import KNOWN_FAULTS, ROOT, check, run, save_model
from zoo_support import write_chain

SAMPLE = Path(__file__).parent / "samples/result-1.json"

# Runs chains of Sin, Cos, Abs and Neg. Abs is always a little off. With `errs`, Sin is wrong when it is alone. With
# `fails`, Cos beside Neg fails unless Sin is there too.
ADAPTER = f"""
import sys
sys.path.insert(0, {str(ROOT / "python")!r})
import numpy as np, onnx
from nodediff.adapter import serve

def load(model):
    nodes = onnx.load(model.path).graph.node
    ops = [node.op_type for node in nodes]
    def run(inputs):
        if sys.argv[1] == "fails" and "Cos" in ops and "Neg" in ops and "Sin" not in ops:
            raise RuntimeError("no such kernel")
        values = dict(inputs)
        for node in nodes:
            x = values[node.input[0]]
            y = {{"Sin": np.sin(x), "Cos": np.cos(x), "Abs": abs(x) * 1.001, "Neg": -x}}[node.op_type]
            values[node.output[0]] = y * 2 if sys.argv[1] == "errs" and ops == ["Sin"] else y
        return [values[name] for name in model.outputs]
    return run

serve(load, version="1")
"""


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    return write_chain(Path("m.onnx"), first="Sin", second="Neg")


def answer(*words):
    return check(*words).report["candidates"][0]["answer"]


def wrong_when_cut_out(how):
    Path("adapter.py").write_text(ADAPTER)
    return "-c", f"process:cmd={sys.executable} adapter.py {how}"


def rendered(**fields):
    result = json.loads(SAMPLE.read_text())
    result["candidates"][0] |= fields
    Path("result.json").write_text(json.dumps(result))
    return run("report", "result.json").stdout


def test_every_format_leads_with_the_same_answer(model, monkeypatch):
    files = ["--json", "r.json", "--markdown", "m.md", "--junit", "j.xml"]
    lines = run("check", model, "--inject", "first:scale=1.01", *files).stdout.splitlines()
    report = json.loads(Path("r.json").read_text())
    said = report["candidates"][0]["answer"]
    assert said == {
        "outputs": "'t1' is off by 1% (SQNR 40 dB, cosine 1.000000)",
        "cause": "a fault, not rounding, in first Sin",
        "next": "do not ship before it is fixed; --repro DIR writes a small model for a bug report",
    }
    assert lines[1:4] == [f"  {topic}: {words}" for topic, words in said.items()]
    bullets = [line for line in Path("m.md").read_text().splitlines() if line.startswith("- ")]
    assert bullets[:3] == [f"- {topic.title()}: {words}" for topic, words in said.items()]
    assert lines[2] in Path("j.xml").read_text()
    monkeypatch.syspath_prepend(ROOT / "python")
    assert vars(importlib.import_module("nodediff").Result.from_json(report).candidates[0].answer) == said


def test_a_pass_is_rounding_and_says_if_its_inputs_were_generated(model):
    generated = answer(model)
    assert generated["cause"] == "no fault was found; that is rounding"
    assert generated["next"] == "nothing needs fixing; the inputs were generated, so confirm with real ones (--inputs)"
    assert answer(KNOWN_FAULTS / "pad-into-maxpool", "-c", "ort:opt=none")["next"] == "nothing needs fixing"


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        (["--quick"], "nodes were not run together"),
        (["--inject", "first:scale=1.01", "--rtol", 0.1], "your tolerance passes any error within it"),
        (["--inject", "first:scale=2", "--config", "accept.toml"], "there are findings that you accepted"),
    ],
)
def test_a_partial_pass_says_so(model, words, limit):
    Path("accept.toml").write_text('[[accept]]\nops = ["Sin"]\n')
    status, report = check(model, *words)
    said = report["candidates"][0]["answer"]
    assert (status, said["cause"]) == (0, f"nothing failed, but {limit}")
    assert said["next"].startswith("this pass is partial")


def test_unchecked_nodes_never_read_as_a_full_pass():
    text = "g (float[8] x) => (float[8] y, float[8] z) { y = Sin(x) z = example.Mystery(x) }"
    model = save_model(Path("m"), '<ir_version: 8, opset_import: ["" : 18, "example" : 1]>' + text)
    strict, lenient = answer(model), answer(model, "--allow-unchecked")
    assert strict["cause"] == "not known, since 1 node went unchecked"
    assert strict["next"].startswith("do not take this as a pass")
    assert lenient["cause"] == "nothing failed, but 1 node went unchecked"
    assert lenient["next"].startswith("this pass is partial")


def test_a_check_that_was_cut_short_says_so():
    cut = {"remarks": [{"code": "cut-short"}], "problem": "--time 1 ran out before all was tried"}
    assert "cause: not known, since the check was cut short" in rendered(status="inconclusive", findings=[], **cut)
    assert "cut short, so there may be others" in rendered(**cut)


def test_an_approximation_is_named_and_hides_no_smaller_fault():
    text = "g (float[64,64] a, float[64,64] b) => (float[64,64] y) { [mm] p = MatMul(a, b) [neg] y = Neg(p) }"
    model = save_model(Path("m"), text)
    alone = answer(model, "--inject", "mm:tf32")
    assert alone["cause"] == "an approximation in mm MatMul that the model does not ask for: TF32 arithmetic"
    assert alone["next"] == "if the approximation is acceptable, add --allow tf32; if not, turn it off"
    both = answer(model, "--inject", "mm:tf32", "--inject", "neg:scale=1.00001")
    assert (
        both["cause"] == alone["cause"].replace("mm ", "") + "; also a fault in Neg, which makes little of that error"
    )
    assert both["next"].startswith("do not ship")


def test_a_fault_that_the_whole_model_does_not_show_says_so_and_comes_last(model):
    said = answer(model, *wrong_when_cut_out("errs"))
    assert said["cause"] == "a fault in first Sin, which the whole model does not show on these inputs"
    text = run("check", write_chain(model, first="Sin", second="Abs"), *wrong_when_cut_out("errs")).stdout
    assert "cause: a fault, not rounding, in Abs; 1 more cause below" in text
    assert text.index("effect: slight") < text.index("effect: not seen in the whole model")
    assert "severe" not in text


def test_a_failure_to_run_that_the_whole_model_does_not_show_says_so_and_comes_last():
    model = write_chain(Path("m.onnx"), first="Sin", second="Abs", **{f"n{i}": "Neg" for i in range(40)}, last="Cos")
    text = run("check", model, *wrong_when_cut_out("fails")).stdout
    assert text.index("effect: slight") < text.index("fails to run") < text.index("not seen in the whole model")


def test_a_fault_without_effect_is_said_in_plain_words():
    model = write_chain(Path("m.onnx"), first="Exp", second="Sign")
    text = run("check", model, "--inject", "first:scale=2").stdout
    assert "cause: a fault in first Exp, which does not reach the outputs on these inputs" in text
    assert "effect: the outputs do not change on these inputs" in text


def test_a_pass_says_in_plain_words_what_it_would_have_caught(model):
    def coverage(*words):
        [candidate] = check(model, *words).report["candidates"]
        return next(note for note in candidate["notes"] if note.startswith("tried ")).partition("; ")[2]

    assert run("run", model, "--dump", "all").returncode == 0
    assert coverage().startswith("an error of 0.000")
    assert "% in a node would typically be caught" in coverage()
    for name in ("t0.npy", "manifest.json"):
        Path("all", name).unlink()
    assert coverage("-c", "dump:dir=all") == "how small an error would have been caught was not measured"
    assert "2 nodes, 2 checked only in a group" in run("check", model, "-c", "dump:dir=all").stdout


def test_a_loss_is_said_in_plain_words_and_no_figure_is_absurd():
    losses = [
        {"nodes": ["conv"], "tensor": "t", "sqnr": 20, "cause": "ranges", "effect": 40},
        {"nodes": ["add"], "tensor": "u", "sqnr": 749.7, "cause": "rounding"},
    ]
    text = rendered(losses=losses, outputs=[{"name": "y", "sqnr": 749.7}])
    assert (
        "loss: conv is off by 10% (20 dB) at 't', mostly from rounding its activations; "
        "that alone changes the outputs by 1% (40 dB)"
    ) in text
    assert (text.count("over 150 dB"), "749" in text or "750" in text) == (2, False)


def test_the_headline_keeps_the_name_of_a_gpu_whole():
    version = "without tensor cores, cuDNN 9.14.0, NVIDIA H100 80GB HBM3 (sm_90), cuBLAS 13.1.0, CUDA 13.0"
    assert version in rendered(version=version).splitlines()[0]
