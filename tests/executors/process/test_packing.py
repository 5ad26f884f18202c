"""What a program is given: valid slices, and packs of them if it asks."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from support import EXAMPLES, ROOT, check, run, save_model

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "python")}


def picky(log, packing):
    return "process:cmd=" + shlex.join(map(str, [sys.executable, Path(__file__).with_name("picky.py"), log, packing]))


def check_picky(model, log, packing):
    [candidate] = check(model, "-c", picky(log, packing), env=ENVIRONMENT).report["candidates"]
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


def test_what_is_wrong_only_in_a_pack_is_no_finding(tmp_path):
    chain = " ".join(f"x{i + 1} = {'Atan' if i % 5 == 2 else 'Sin'}(x{i})" for i in range(40))
    model = save_model(tmp_path, f"g (float[8] x0) => (float[8] x40) {{ {chain} }}")
    candidate, _ = check_picky(model, tmp_path / "log", 256)
    assert (candidate["status"], candidate["counts"]["match"]) == ("pass", 40)


def with_sites(count):
    """Twelve layers, of which the first so many have a fused fault. Its size is open, so that a variant follows."""
    layer = """a{0} = Sin(x{0})  [first{0}] b{0} = {2}(a{0})  [second{0}] c{0} = Cosh(b{0})  d{0} = Log(c{0})
        e{0} = Tanh(d{0})  x{1} = Sub(x{0}, e{0})"""
    body = " ".join(layer.format(i, i + 1, "Sinh" if i < count else "Tan") for i in range(12))
    return f"g (float[n] x0) => (float[n] x12) {{ {body} }}"


@pytest.mark.parametrize("packing", [1, 256])
def test_a_further_site_of_a_fused_fault_costs_three_loads(packing, tmp_path):
    (one, _), (twelve, _) = (
        check_picky(save_model(tmp_path, with_sites(n)), tmp_path / "log", packing) for n in (1, 12)
    )
    assert [finding["nodes"] for finding in twelve["findings"]] == [[f"first{i}", f"second{i}"] for i in range(12)]
    assert [finding["nodes"] for finding in one["findings"]] == [["first0", "second0"]]
    assert twelve["loads"] - one["loads"] <= 3 * 11


def test_a_like_site_is_blamed_only_if_it_is_wrong(tmp_path):
    wrong = (1, 4, 5, 10)
    faults = [f"--inject=second{i}:fused" for i in wrong]
    [candidate] = check(save_model(tmp_path, with_sites(12)), *faults).report["candidates"]
    assert [finding["nodes"] for finding in candidate["findings"]] == [[f"first{i}", f"second{i}"] for i in wrong]


def test_a_hunt_asks_a_compiler_about_operators_only_after_a_refusal(tmp_path):
    def hunt(operators, packing):
        log = tmp_path / f"{operators}{packing}"
        words = ("--ops", operators, "--graphs", 8, "--nodes", 4, "--jobs", 1, "--json", "-")
        [candidate] = json.loads(run("hunt", "-c", picky(log, packing), *words, env=ENVIRONMENT).stdout)["candidates"]
        return candidate["operators"], len(log.read_text().splitlines())

    (asked, many), (unasked, few) = (hunt("Sin,Tanh,Sigmoid", packing) for packing in (1, 256))
    assert (unasked, few < many) == (asked, True)
    (asked, _), (unasked, _) = (hunt("Sin,Floor", packing) for packing in (1, 256))
    assert unasked == asked
    assert all(tally["unsupported"] > 0 for tally in unasked["Floor"].values())
