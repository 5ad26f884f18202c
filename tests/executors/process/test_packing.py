"""What a program is given: valid slices, and packs of them if it asks."""

import os
import shlex
import sys
from pathlib import Path

from support import EXAMPLES, ROOT, check, save_model


def check_picky(model, log, packing):
    command = shlex.join(map(str, [sys.executable, Path(__file__).with_name("picky.py"), log, packing]))
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    [candidate] = check(model, "-c", f"process:cmd={command}", env=environment).report["candidates"]
    return candidate, [line.split() for line in log.read_text().splitlines()]


def test_every_slice_and_pack_passes_the_checker(tmp_path):
    for packing in (1, 64):
        candidate, _ = check_picky(EXAMPLES / "transformer.onnx", tmp_path / "log", packing)
        assert (candidate["status"], candidate["counts"]["covered"]) == ("pass", 0)


def test_a_slice_has_the_lowest_versions_that_its_nodes_need(tmp_path):
    text = '<ir_version: 10, opset_import: ["" : 21]> g (float[8] x) => (float[8] y) { a = Neg(x) y = Mish(a) }'
    _, loads = check_picky(save_model(tmp_path, text), tmp_path / "log", 1)
    assert ["7", "13", "Neg"] in loads
    assert ["8", "18", "Mish"] in loads


def test_packing_keeps_the_verdicts_in_fewer_loads(tmp_path):
    branch = "a{0} = Sin(x)  b{0} = Add(a{0}, x)  c{0} = Tanh(b{0})"
    text = f"""g (float[8] x, bool p) => (float[8] y) {{
        {" ".join(branch.format(i) for i in range(20))}
        [refused] d = Floor(x)  [wrong] e = Abs(x)
        f = If(p) <then_branch = t () => (float[8] r) {{ r = Neg(x) }},
                   else_branch = u () => (float[8] r) {{ r = Cos(x) }}>
        y = Sum(d, e, f, {", ".join(f"c{i}" for i in range(20))}) }}"""
    model = save_model(tmp_path, text)
    (alone, many), (packed, few) = (check_picky(model, tmp_path / f"log{n}", n) for n in (1, 128))
    verdicts = {node["name"]: node["verdict"] for node in packed["nodes"]}
    assert verdicts == {node["name"]: node["verdict"] for node in alone["nodes"]}
    assert (verdicts["refused"], [f["nodes"] for f in packed["findings"]]) == ("unchecked", [["wrong"]])
    assert packed["loads"] == len(few) < len(many) / 2


def test_a_size_that_cannot_be_given_out_is_judged_by_its_readers_beside_a_fused_fault(tmp_path):
    text = """g (float[n] x) => (float[n] y) {
        [size] s = Size(x)  f = Cast<to = 1>(s)  [sinh] a = Sinh(x)  [cosh] b = Cosh(a)  y = Div(b, f) }"""
    candidate, _ = check_picky(save_model(tmp_path, text), tmp_path / "log", 64)
    assert [finding["nodes"] for finding in candidate["findings"]] == [["sinh", "cosh"]]
    assert [node["verdict"] for node in candidate["nodes"] if node["name"] == "size"] == ["covered"]
