"""The executors that are Python packages, on the real packages."""

import json
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import onnx
import pytest

from support import CACHE, EXAMPLES, KNOWN_FAULTS, ROOT, check, run, save_model

PYTHON = CACHE / "runtimes/bin/python"
SIX = ("mnn", "opencv", "openvino", "tinygrad", "tract", "tvm")
CASES = {path.parent: json.loads(path.read_text()) for path in sorted(KNOWN_FAULTS.glob("runtimes/*/case.json"))}
NEGATE = "g (float[8] x) => (float[8] y) { [negate] y = Neg(x) }"
#: The one finding on an example, and the loads that placing it may take. Any other example is clean in 20.
EXPECTED = {
    ("mnn", "cnn"): (("values", ["BatchNormalization"], None), 20),
    ("mnn", "transformer"): (("precision", ["Div", "Erf", "Add", "Mul", "Mul"], "gelu-tanh"), 30),
}


def in_float32(name):
    """OpenVINO's default depends on the processor."""
    return f"{name}:{'precision=f32,' if name == 'openvino' else ''}python={PYTHON}"


@pytest.fixture(autouse=True)
def no_package(monkeypatch):
    """The interpreters lack nodediff."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("NODEDIFF_PYTHON", raising=False)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a bare one")
    venv.create(folder, symlinks=True)
    return folder / "bin/python"


@pytest.mark.parametrize("model", ["mlp", "cnn", "transformer"])
@pytest.mark.parametrize("name", SIX)
def test_every_node_of_an_example_is_judged_in_few_loads(name, model):
    done = run("check", EXAMPLES / f"{model}.onnx", "-c", in_float32(name), "--json", "-")
    [candidate] = json.loads(done.stdout)["candidates"]
    assert (candidate.get("problem"), candidate["counts"]["unchecked"], done.stderr) == (None, 0, "")
    expected, loads = EXPECTED.get((name, model), (None, 20))
    assert [(f["kind"], f["ops"], f.get("allow")) for f in candidate["findings"]] == ([expected] if expected else [])
    assert candidate["loads"] <= loads


def test_the_finding_of_mnn_on_the_cnn_is_its_default_epsilon(tmp_path):
    cnn = onnx.load(EXAMPLES / "cnn.onnx")
    [norm] = [node for node in cnn.graph.node if node.op_type == "BatchNormalization"]
    norm.attribute.append(onnx.helper.make_attribute("epsilon", 1e-5))
    assert check(save_model(tmp_path, cnn), "-c", f"mnn:python={PYTHON}").status == 0


@pytest.mark.parametrize("name", ["openvino", "tract"])
def test_drift_is_measured_in_few_loads(name, tmp_path):
    model, spec = EXAMPLES / "transformer.onnx", ("-c", in_float32(name))
    [plain] = check(model, *spec).report["candidates"]
    [paged] = check(model, *spec, "--html", tmp_path / "page.html").report["candidates"]
    assert paged["loads"] <= plain["loads"] + 3
    products = [node["drift"] for node in paged["nodes"] if node["op"] == "MatMul"]
    assert 0 < min(products) <= max(products) < 1e-5


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_known_fault_is_found(folder):
    case = CASES[folder]
    status, report = check(folder, "-c", in_float32(case["executor"]), "-c", "cpu")
    faulty, healthy, stored = report["candidates"]
    assert (status, healthy["findings"], stored["findings"]) == (1, [], [])
    assert [finding["nodes"] for finding in faulty["findings"]] == [list(case["pattern"])]


def test_an_empty_result_of_mnn_is_judged_although_it_cannot_be_read(tmp_path):
    model = save_model(tmp_path, "g (float[3,0] x) => (float[3,0] y) { y = Neg(x) }")
    [candidate] = check(model, "-c", f"mnn:python={PYTHON}").report["candidates"]
    assert [node["verdict"] for node in candidate["nodes"]] == ["match"]


def test_a_sequence_that_mnn_cannot_give_out_is_no_fault(tmp_path):
    model = save_model(tmp_path, "g (float[3] x) => (seq(float[3]) y) { e = SequenceEmpty() y = SequenceInsert(e, x) }")
    [candidate] = check(model, "-c", f"mnn:python={PYTHON}").report["candidates"]
    assert (candidate["findings"], candidate["counts"]["unchecked"]) == ([], 2)


def test_openvino_is_fed_strings(tmp_path):
    model = save_model(tmp_path, "g (string[2] a, string[3] b) => (string[5] y) { y = Concat<axis = 0>(a, b) }")
    assert check(model, "-c", f"openvino:python={PYTHON}").status == 0


def test_a_failure_is_not_laid_on_a_dimension_that_tract_cannot_give_out(tmp_path):
    """The mask is that of the known fault tract-symbolic-causal-mask."""
    masked = """g (float[length, length] x) => (float[length, length] y)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, float kept = {0}, float masked = {-9}> {
        s = Shape<start = 1>(x)  n = Squeeze(s)  r = Range(zero, n, one)  u = Unsqueeze(r, last)
        c = LessOrEqual(r, u)  mask = Where(c, kept, masked)  y = Add(x, mask) }"""
    found = check(save_model(tmp_path, masked), "-c", f"tract:python={PYTHON}").report["candidates"][0]["findings"]
    assert found
    assert all("Where" in finding["ops"] for finding in found)


@pytest.fixture
def offline(tmp_path):
    """An environment that leaves telemetry to nodediff, in which no connection can be made and attempts are noted."""
    (tmp_path / "home").mkdir()
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "LD_PRELOAD": str(Path(os.environ["NODEDIFF"]).parents[1] / "lib/libnodediff-offline.so"),
        "NODEDIFF_ATTEMPTS": str(tmp_path / "attempts"),
    }


def test_an_attempt_to_connect_would_be_seen(offline, tmp_path):
    subprocess.run([PYTHON, "-c", "import socket; socket.socket()"], env=offline, capture_output=True, check=False)
    assert (tmp_path / "attempts").read_text() == "socket\n"


@pytest.mark.skipif(os.environ.get("NODEDIFF_SANITIZE") == "1", reason="the sanitizer must be loaded first")
@pytest.mark.parametrize("spec", [*(f"{name}:" for name in (*SIX, "ort")), "ort:provider=azure,"])
def test_no_runtime_tries_to_connect_or_keeps_an_identity(spec, offline, tmp_path):
    _, report = check(save_model(tmp_path, NEGATE), "-c", f"{spec}python={PYTHON}", env=offline)
    assert report["candidates"][0]["runs"] > 0
    assert not (tmp_path / "attempts").exists()
    kept = [path for path in (tmp_path / "home").rglob("*") if path.is_file() and "tinygrad" not in path.parts]
    assert kept == []


def test_executors_gives_each_version_or_what_to_install(bare_python):
    listed = run("executors", env=os.environ | {"NODEDIFF_PYTHON": str(PYTHON)}).stdout
    for name in SIX:
        assert re.search(rf"^{name} +available .*version .*\d+\.\d+", listed, re.MULTILINE)
    listed = run("executors", env=os.environ | {"NODEDIFF_PYTHON": str(bare_python)}).stdout
    for name in (*SIX, "tensorrt"):
        assert re.search(rf"^{name} +unavailable .*pip install \S*{name}", listed, re.MULTILINE | re.IGNORECASE)


def test_the_python_package_passes_on_its_own_interpreter(tmp_path):
    code = "import nodediff, sys; print(nodediff.check(sys.argv[1], candidates='openvino').status)"
    environment = os.environ | {"PATH": str(tmp_path), "PYTHONPATH": str(ROOT / "python")}
    words = [sys.executable, "-c", code, save_model(tmp_path, NEGATE)]
    assert subprocess.check_output(words, env=environment, text=True) == "pass\n"


@pytest.mark.parametrize(
    ("spec", "status", "words"),
    [
        ("openvino:precison=f16", 2, "did you mean 'precision'?"),
        ("tinygrad:jit=yes", 2, "jit must be one of 0, 1"),
        ("tract:python=./absent", 3, "./absent: "),
        (f"openvino:device=NONE,python={PYTHON}", 3, "NONE"),
    ],
)
def test_a_bad_spec_names_its_cause(tmp_path, spec, status, words):
    done = run("check", save_model(tmp_path, NEGATE), "-c", spec)
    assert (done.returncode, words in done.stdout + done.stderr) == (status, True)


def test_what_a_runtime_prints_is_shown_only_when_it_fails(tmp_path):
    (tmp_path / "tract.py").write_text("""
import os
print("a banner")
def version(): return "0"
def onnx():
    print("its last words")
    os.abort()
""")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = run("check", save_model(tmp_path, NEGATE), "-c", f"tract:python={sys.executable}", env=environment)
    assert (done.returncode, done.stderr) == (1, "")
    assert "its last words" in done.stdout
    assert "a banner" not in done.stdout


def test_the_program_needs_no_python_file_beside_it(tmp_path):
    build = Path(os.environ["NODEDIFF"]).parents[1]
    for file in ("bin/nodediff", (build / "lib/libnodediff.so").resolve().relative_to(build.resolve())):
        (tmp_path / file).parent.mkdir()
        shutil.copy(build / file, tmp_path / file)
    words = [tmp_path / "bin/nodediff", "check", save_model(tmp_path, NEGATE), "-c", f"tract:python={PYTHON}"]
    subprocess.run(words, cwd=tmp_path, check=True)
