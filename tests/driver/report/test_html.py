import json
import re
from pathlib import Path

import pytest

from browser import CHROMIUM, Browser
from support import run
from zoo_support import write_chain

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium: install chromium-headless-shell")

SAMPLE = Path(__file__).parent / "samples/result-1.json"
NAMES = ["<script>", "</script><script>window.hit=1</script>", '"><img src=x onerror="window.hit=1">', "<!--"]
NODE_NAMES = ".card:has(input) td:nth-child(2)"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium, tmp_path, monkeypatch):
    """Each page must load nothing but itself, and raise no error."""
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))
    yield chromium
    assert chromium.evaluate("window.hit") is None
    assert chromium.heard("Runtime.exceptionThrown") == chromium.heard("Log.entryAdded") == []
    assert len(chromium.heard("Network.requestWillBeSent")) == 1


def search(browser, words):
    browser.evaluate(f"""{{
        const input = document.querySelector("input");
        input.value = {json.dumps(words)};
        input.dispatchEvent(new Event("input"));
    }}""")


def click(browser, selector, text):
    browser.evaluate(f"""{{
        [...document.querySelectorAll({json.dumps(selector)})]
            .find((e) => e.textContent.includes({json.dumps(text)})).click();
        new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    }}""")


def test_a_finding_is_shown_and_names_stay_text(browser, tmp_path):
    model = write_chain(tmp_path / "<b>.onnx", **dict.fromkeys(NAMES, "Tanh"))
    assert run("check", model, "--inject", "<script>:scale=2", "--html", tmp_path / "page.html").returncode == 1
    browser.open(tmp_path / "page.html")
    assert browser.texts(".verdict") == ["diverged"]
    assert "<b>" in browser.texts("h1")[0]
    assert browser.texts(NODE_NAMES) == NAMES
    assert browser.texts(".finding h2 code") == browser.texts(".graph .blamed .name") == ["<script>"]
    assert browser.evaluate("[document.scripts.length, document.images.length]") == [2, 0]
    for picture in (".chart rect.diverged", ".chart polyline.drift", "canvas.heat", ".histogram"):
        assert len(browser.texts(picture)) == 1, picture


def test_causes_lead_the_page_by_effect_and_each_finding_can_be_shown(browser, tmp_path):
    model = write_chain(tmp_path / "m.onnx", a="Tanh", b="Tanh", c="Sin")
    faults = [f"--inject={fault}" for fault in ("a:scale=1.001", "b:scale=1.002", "c:scale=2")]
    text = run("check", model, *faults, "--html", tmp_path / "page.html").stdout
    browser.open(tmp_path / "page.html")
    assert browser.texts(".cause b") == ["c Sin", "2 Tanh"]
    effects = zip(browser.texts(".cause .pill"), browser.texts(".cause .pill + p"), strict=True)
    assert [f"{grade}: {size}" for grade, size in effects] == re.findall("effect: (.*)", text)
    assert browser.texts(".cause ~ dl dd")[0] == "a Tanh"
    assert browser.texts(".graph .blamed .name") == ["c", "b"]
    browser.evaluate("""{
        const list = document.querySelector("select");
        list.selectedIndex = 0;
        list.dispatchEvent(new Event("change"));
    }""")
    assert browser.texts(".graph .blamed .name") == ["c", "a"]


@pytest.mark.parametrize("faults", [[], ["--inject=a:scale=2"], ["--inject=a:nan"], ["--quick"]])
def test_the_page_leads_with_the_answer_of_the_terminal(browser, tmp_path, faults):
    model = write_chain(tmp_path / "m.onnx", a="Tanh", b="Sin")
    lines = run("check", model, *faults, "--html", tmp_path / "page.html").stdout.splitlines()
    browser.open(tmp_path / "page.html")
    assert browser.texts(".banner + .answer p") == [line.partition(": ")[2] for line in lines[1:4]]


def test_a_finding_that_the_whole_model_does_not_show_comes_last(browser, tmp_path):
    result = json.loads(SAMPLE.read_text())
    [finding] = result["candidates"][0]["findings"]
    unseen = {"diagnoses": [{"code": "not-in-whole-model"}], "effect": {"name": "y", "sqnr": 3}}
    seen = {"scope": "node", "nodes": ["n6"], "ops": ["Conv"], "effect": {"name": "y", "sqnr": 60}}
    result["candidates"][0]["findings"] = [finding | unseen, finding | seen]
    (tmp_path / "result.json").write_text(json.dumps(result))
    text = run("report", tmp_path / "result.json", "--html", tmp_path / "page.html").stdout
    browser.open(tmp_path / "page.html")
    assert browser.texts(".cause .pill") == ["slight", "not seen"]
    assert "effect: not seen " + browser.texts(".cause .pill + p")[1] in text


def test_findings_that_were_stored_without_groups_keep_their_causes_apart(browser, tmp_path):
    result = json.loads(SAMPLE.read_text())
    findings = result["candidates"][0]["findings"]
    findings += [findings[0], findings[0] | {"scope": "node", "nodes": ["n6"], "ops": ["Conv"]}]
    (tmp_path / "result.json").write_text(json.dumps(result))
    run("report", tmp_path / "result.json", "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert browser.texts(".cause b") == ["2 Pad → MaxPool", "n6 Conv"]


def test_ten_thousand_nodes_sort_and_search_on_a_small_page(browser, tmp_path):
    result = json.loads(SAMPLE.read_text())
    candidate = result["candidates"][0]
    candidate["nodes"] = [
        {"name": f"n{i}", "op": "Add", "verdict": "match", "score": i * 7 % 10000 / 1e4, "producers": [i - 1][:i]}
        for i in range(10000)
    ]
    candidate["nodes"][5001] |= {"verdict": "diverged", "score": 1e300}
    candidate["findings"] = [candidate["findings"][0] | {"group": str(i // 2)} for i in range(500)]
    (tmp_path / "result.json").write_text(json.dumps(result))
    run("report", tmp_path / "result.json", "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert browser.evaluate("document.querySelectorAll('*').length") < 5000
    assert len(browser.texts(".chart rect.diverged")) == 1
    click(browser, "th button", "Error / allowed")
    assert browser.texts(NODE_NAMES)[:2] == ["n5001", "n2857"]
    search(browser, "N9999 add")
    assert browser.texts(NODE_NAMES) == ["n9999"]


@pytest.mark.parametrize("command", ["zoo", "gate"])
def test_a_zoo_links_each_model_and_candidate(browser, tmp_path, command):
    write_chain(tmp_path / "zoo/<script>.onnx", first="Tanh")
    write_chain(tmp_path / "zoo/fine.onnx", other="Tanh")
    (tmp_path / "zoo/corrupt.onnx").write_text("corrupt")
    words = [command, tmp_path / "zoo", "-c", "ort", "-c", "cpu", "--inject", "first:scale=2"]
    words += ["--baseline", tmp_path / "baseline.json", "--update"] * (command == "gate")
    run(*words, "--html", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert browser.texts(".card:has(input) th")[-2:] == ["ort", "cpu"]
    assert browser.texts(".card:has(input) td:first-child") == ["<script>.onnx", "corrupt.onnx", "fine.onnx"]
    click(browser, "td:last-child a", "1 finding")
    assert browser.texts("h1") == ["<script>.onnx"]
    assert browser.texts(".tabs [aria-current]") == ["cpu diverged"]
    click(browser, "a", "All models")
    click(browser, "td a", "corrupt.onnx")
    assert browser.texts(".verdict") == ["error"]
