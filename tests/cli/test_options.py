"""An option means the same on the command line, in a suite, in a worker and in a reproducer."""

import os
import shlex
from pathlib import Path

import pytest

from support import check, run
from zoo_support import by_model, reported, write_chain


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_chain(tmp_path / "a.onnx", size="n", first="Tanh", second="Neg")


def write_suite(defaults, own=""):
    Path("suite.toml").write_text(
        f"[defaults]\n{defaults}\n[[model]]\npath = 'a.onnx'\n[[model]]\npath = 'a.onnx'\nname = 'own'\n{own}"
    )


@pytest.mark.parametrize("command", [["zoo"], ["gate", "--baseline", "base.json", "--update"]], ids=["zoo", "gate"])
def test_a_given_option_outranks_a_suites_default_even_at_its_own_default(command):
    write_suite("seed = 5\nreference = 'ort'", own="seed = 9")
    report = reported(*command, "suite.toml", "--seed", 0, "--reference", "cpu").report
    assert by_model(report, "seed") == {"a.onnx": 0, "own": 9}
    assert by_model(report, "reference") == {"a.onnx": "cpu", "own": "cpu"}


def test_a_suites_defaults_hold_until_a_model_undoes_them():
    write_suite("seed = 5\nquick = true\ninject = 'first:scale=2'", own="seed = 0\nquick = false\ninject = []")
    report = reported("zoo", "suite.toml").report
    assert [(m["seed"], m["quick"], m["status"]) for m in report["models"]] == [
        (5, True, "diverged"),
        (0, False, "pass"),
    ]


def test_a_worker_gets_every_option():
    Path("config.toml").write_text("[op.Neg]\natol = 0.25")
    words = ["a.onnx", "-c", "cpu", "-c", "ort", "--reference", "ort", "--dim", "n=7", "--range", "x=-2:-1"]
    words += ["--seed", 2**63 - 1, "--samples", 2, "--rtol", "0.1", "--config", "config.toml", "--allow", "tf32"]
    words += ["--quick", "--inject", "first:scale=2", "--inject", "second:offset=0.125"]
    assert reported("zoo", *words).report["models"] == [reported("check", *words).report]


def test_a_worker_gets_a_path_that_is_not_utf8():
    path = write_chain(Path("b.onnx"), first="Neg").rename(os.fsdecode(b"caf\xe9.onnx"))
    assert reported("zoo", path).status == 0


def test_a_reproducer_repeats_what_its_verdict_depends_on():
    repeated = ["--inject", "first:scale=2", "--atol", "0.001", "--rtol", "0.01", "--allow", "tf32", "--timeout", "50"]
    report = check("a.onnx", *repeated, "--seed", 3, "--dim", "n=7", "--threads", 1, "--repro", "out").report
    words = shlex.split(report["candidates"][0]["findings"][0]["reproduce"])[5:]
    assert set(zip(words[::2], words[1::2], strict=True)) == set(zip(repeated[::2], repeated[1::2], strict=True))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("samples = 0", "'samples' must be from 1 to 65536"),
        ("seed = 1.5", "'seed': '1.5' is not an integer"),
        ("atol = [1, 2]", "'atol' must be a number or text"),
        ("timeout = inf", "'timeout' must be a positive number of seconds"),
        ("quick = 'no'", "'quick' must be true or false"),
        ("dims = 3", "'dims' must be a table"),
        ("candidates = []", "'candidates' must name at least one executor"),
        ("threads = 2", "there is no key 'threads'"),
        ('inject = "a\\u0000b"', "holds a zero byte"),
    ],
)
def test_a_bad_value_in_a_suite_is_refused_with_its_line(line, complaint):
    write_suite(line)
    result = run("zoo", "suite.toml")
    assert (result.returncode, result.stdout) == (2, "")
    assert f"suite.toml:2: {complaint}" in result.stderr
