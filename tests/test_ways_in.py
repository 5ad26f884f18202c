"""Every way in gives the same verdict for the same fault, as far as it can observe it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest

from support import EXAMPLES, ROOT, check, run, save_model

BIN = Path(os.environ["NODEDIFF"]).parent
#: Far above the milliseconds that a healthy node takes. Only a hang is run with it.
TIMEOUT = 2


class Finding(NamedTuple):
    kind: str
    scope: str
    nodes: list[str]


def at_conv2(kind):
    return Finding(kind, "node", ["conv2"])


#: The kinds of `--inject`, with what each must be called. They are planted in the last of the nodes.
PLANTED = {
    **dict.fromkeys(("scale", "offset", "element", "tail", "border", "transpose", "zeros"), at_conv2("values")),
    "nan": at_conv2("nonfinite"),
    "tf32": at_conv2("precision"),
    "f16-accumulate": at_conv2("precision"),
    "flaky": at_conv2("nondeterministic"),
    "crash": at_conv2("crash"),
    "hang": at_conv2("crash"),
    "fused": Finding("values", "fused", ["conv2", "residual"]),
}
EVENTS = {event: at_conv2(event) for event in ("unwritten", "out-of-bounds")}
FAULTS = PLANTED | EVENTS

#: The cells that are not run, and why.
UNOBSERVABLE = {
    ("dump", "crash"): "a run that crashes saves nothing",
    ("dump", "hang"): "a run that hangs saves nothing",
    ("dump", "unwritten"): "a dump holds values, and no events",
    ("dump", "out-of-bounds"): "a dump holds values, and no events",
}
#: The cells that blame the same nodes under another name, and why.
SEEN_IN_PART = {
    ("dump", "flaky"): ({"kind": "values"}, "one run cannot differ from another"),
    ("dump", "fused"): ({"scope": "stretch"}, "the nodes cannot be run alone"),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The example CNN, with the fixed shapes that the library's random inputs need."""
    cnn = onnx.load(EXAMPLES / "cnn.onnx")
    for value in (*cnn.graph.input, *cnn.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    return save_model(tmp_path_factory.mktemp("cnn"), cnn)


@pytest.fixture(autouse=True)
def program_with_events(monkeypatch):
    monkeypatch.setenv("NODEDIFF", str(BIN / "nodediff-eventful"))


def executor(fault):
    """The spec and options of an executor with this fault, or with None of a healthy one."""
    if fault is None:
        return ["ort"]
    node = FAULTS[fault].nodes[-1]
    return [f"eventful:node={node},event={fault}"] if fault in EVENTS else ["ort", "--inject", f"{node}:{fault}"]


def patience(fault):
    return ["--timeout", str(TIMEOUT)] if fault == "hang" else []


def served(*words):
    """The spec of the same executor in a process of its own."""
    return "process:cmd=exec " + shlex.join([os.environ["NODEDIFF"], "serve", *words])


def findings_of(report):
    return [Finding(f["kind"], f["scope"], f["nodes"]) for f in report["candidates"][0]["findings"]]


def outcome(*words, **options):
    status, report = check(*words, **options)
    counts = report["candidates"][0]["counts"]
    assert (counts["diverged"], counts["unchecked"]) == (sum(len(f.nodes) for f in findings_of(report)), 0)
    return status, findings_of(report)


def built_in(model, fault, _folder):
    return outcome(model, "-c", *executor(fault), *patience(fault))


def process(model, fault, _folder):
    return outcome(model, "-c", served(*executor(fault)), *patience(fault))


def via(model, fault, _folder, host):
    spec = served(*executor(fault)).replace("cmd=", f"via={host.command},python={sys.executable},cmd=", 1)
    hidden = shutil.copy(model, host.hidden)
    return outcome(hidden, "-c", spec, *patience(fault), env=os.environ | {"TMPDIR": str(host.hidden)})


def dump(model, fault, folder):
    saved = run("run", model, "-e", *executor(fault), "--dump", folder)
    assert saved.returncode == 0, saved.stderr
    if fault == "fused":
        # A fused kernel never makes the tensor between its nodes.
        (folder / "conv2_out.npy").unlink()
        (folder / "manifest.json").unlink()
    return outcome(model, "-c", f"dump:dir={folder}")


def converted(model, fault, _folder):
    return outcome(model, "--candidate-model", model, "-c", *executor(fault), *patience(fault))


def library(model, fault, _folder):
    spec = served(*executor(fault))
    if fault == "hang":
        # The library leaves it to the executor to report a hang, which this one in between does.
        spec = served(spec, *patience(fault))
    done = subprocess.run(
        [BIN / "nodediff-library-check", model, spec], stdout=subprocess.PIPE, text=True, timeout=300, check=False
    )
    lines = map(str.split, done.stdout.splitlines())
    return done.returncode, [Finding(kind, scope, nodes) for kind, scope, *nodes in lines]


WAYS = {way.__name__: way for way in (built_in, process, via, dump, converted, library)}


@pytest.fixture
def verdict(way, model, tmp_path, request):
    far = [request.getfixturevalue("host")] if way == "via" else []
    return lambda fault: WAYS[way](model, fault, tmp_path, *far)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("way", WAYS)
def test_a_fault_gets_the_same_verdict(way, fault, verdict):
    if (way, fault) in UNOBSERVABLE:
        pytest.skip(UNOBSERVABLE[way, fault])
    changes, reason = SEEN_IN_PART.get((way, fault), ({}, "this way in can observe all of it"))
    assert verdict(fault) == (1, [FAULTS[fault]._replace(**changes)]), reason


@pytest.mark.parametrize("way", WAYS)
def test_a_healthy_executor_passes(verdict):
    assert verdict(None) == (0, [])


def test_the_matrix_has_every_kind_that_the_manual_lists():
    section = (ROOT / "docs/commands.md").read_text().split("## Planted faults")[1].split("\n## ")[0]
    cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`([\w-]+)", cells)) == set(PLANTED)


@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_each_node_of_a_converted_copy_has_a_score_for_the_gate(name):
    path = EXAMPLES / f"{name}.onnx"
    status, report = check(path, "--candidate-model", path)
    matched = {node["name"]: node["score"] for node in report["candidates"][0]["nodes"] if node["verdict"] == "match"}
    assert status == 0
    assert len(matched) == len(onnx.load(path).graph.node)
    assert [node for node, score in matched.items() if score is None] == []
    assert 0 < max(matched.values()) <= 1


def assert_reproduced(folder, *words):
    """The one finding has a reproducer, which needs none of the files in `folder/given`, and fails in the same way."""
    status, report = check(*words, "--repro", folder / "repro")
    [finding] = report["candidates"][0]["findings"]
    assert (status, report["candidates"][0]["warnings"]) == (1, [])
    assert finding.get("reproduce"), "no reproducer was written"
    files = list(folder.glob("repro/*/*.onnx"))
    assert "model.onnx" in [file.name for file in files]
    for file in files:
        onnx.checker.check_model(file, full_check=True)
    (folder / "given").rename(folder / "gone")
    status, again = check(*shlex.split(finding["reproduce"])[2:])
    assert (status, findings_of(again)) == (1, findings_of(report))
    return findings_of(report)


@pytest.mark.parametrize("fault", ["scale", "fused", "out-of-bounds"])
def test_an_executors_fault_in_a_converted_copy_has_a_reproducer(fault, model, tmp_path):
    path = save_model(tmp_path / "given", onnx.load(model))
    assert assert_reproduced(tmp_path, path, "--candidate-model", path, "-c", *executor(fault)) == [FAULTS[fault]]


def test_a_converters_fault_has_a_reproducer(model, tmp_path):
    cnn = onnx.load(model)
    original = save_model(tmp_path / "given/original", cnn)
    bias = next(tensor for tensor in cnn.graph.initializer if tensor.name == "conv2_bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(bias), bias.name))
    copy = save_model(tmp_path / "given/copy", cnn)
    assert assert_reproduced(tmp_path, original, "--candidate-model", copy) == [at_conv2("values")]


BODY = "[before] a = Tanh(x)  [inner] b = {op}(a)  [after] w = Neg(b)"
CONTROL_FLOW = {
    "If": """g (float[8] x, bool c) => (float[8] y) {{
        [outer] t = If(c) <then_branch = yes () => (float[8] w) {{ BODY }},
                           else_branch = no () => (float[8] e) {{ [other] e = Abs(x) }}>
        [last] y = Neg(t)
    }}""",
    "Loop": """g (float[8] x, bool c) => (float[8] y) <int64 n = {{3}}> {{
        [outer] t = Loop(n, c, x) <body = each (int64 i, bool go, float[8] v) => (bool on, float[8] s) {{
            [keep] on = Identity(go)  BODY  [sum] s = Add(v, w)
        }}>
        [last] y = Neg(t)
    }}""",
}


def with_body(folder, operator, inner="Sigmoid"):
    text = CONTROL_FLOW[operator].replace("BODY", BODY).format(op=inner)
    return save_model(folder, text, {"x": np.linspace(-2, 2, 8, dtype=np.float32), "c": np.array(True)})


def blamed_within(*words):
    status, report = check(*words)
    return status, [(f["kind"], f["nodes"], f.get("path")) for f in report["candidates"][0]["findings"]]


@pytest.mark.parametrize("operator", CONTROL_FLOW)
@pytest.mark.parametrize("way", ["built_in", "process", "converted"])
def test_an_executors_fault_in_a_body_is_blamed_on_the_inner_node(way, operator, tmp_path):
    folder = with_body(tmp_path, operator)
    faulty = ["ort", "--inject", "inner:scale"]
    candidate = [served(*faulty)] if way == "process" else faulty
    copy = ["--candidate-model", folder / "model.onnx"] if way == "converted" else []
    assert blamed_within(folder, *copy, "-c", *candidate) == (1, [("values", ["inner"], ["outer"])])
    assert blamed_within(folder, *copy) == (0, [])


@pytest.mark.parametrize("operator", CONTROL_FLOW)
def test_a_converters_fault_in_a_body_is_blamed_on_the_inner_node(operator, tmp_path):
    original = with_body(tmp_path / "original", operator)
    copy = with_body(tmp_path / "copy", operator, inner="HardSigmoid") / "model.onnx"
    assert blamed_within(original, "--candidate-model", copy) == (1, [("values", ["inner"], ["outer"])])
