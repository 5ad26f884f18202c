"""The bundle's script skips what a machine lacks, in so many words, and its sanitizer step keeps to its time."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support import CACHE, EXAMPLES, ROOT

HERE = ROOT / "tests/executors/cuda"


@pytest.fixture
def bundle(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nodediff").symlink_to(os.environ["NODEDIFF"])
    shutil.copytree(EXAMPLES, tmp_path / "models")
    shutil.copy(HERE / "pytorch_layers.py", tmp_path / "models")
    shutil.copy(HERE / "run-checks", tmp_path / "run")
    return tmp_path


def start(bundle, *words, **variables):
    env = os.environ | {"PATH": f"{bundle / 'bin'}:{os.environ['PATH']}"} | variables
    return subprocess.run(["bash", "run", *words], cwd=bundle, env=env, capture_output=True, text=True, check=False)


def results(bundle):
    rows = (line.split("\t") for line in (bundle / "nodediff-gpu-results/results.tsv").read_text().splitlines()[1:])
    return {name: (result, detail) for name, result, _, detail in rows}


def test_a_runtime_that_is_absent_is_skipped_with_the_reason(bundle):
    venv.create(bundle / "bare", symlinks=True)
    words = "-e", "cuda-host", "--only", "ort-cuda,tensorrt,pytorch"
    done = start(bundle, *words, NODEDIFF_PYTHON=str(bundle / "bare/bin/python"))
    assert done.returncode == 0, done.stdout
    for name, package in ("ort-cuda", "onnxruntime"), ("tensorrt", "tensorrt"), ("pytorch", "PyTorch"):
        result, detail = results(bundle)[name]
        assert (result, package in detail, detail in done.stdout) == ("skip", True, True), detail


def test_pytorchs_layers_pass(bundle):
    done = start(bundle, "-e", "cuda-host", "--only", "pytorch", NODEDIFF_PYTHON=str(CACHE / "torch/bin/python"))
    assert results(bundle)["pytorch"][0] == "pass", (
        done.stdout + (bundle / "nodediff-gpu-results/pytorch.log").read_text()
    )


def test_the_decoder_is_timed_with_the_reference_on_the_device_unless_that_would_take_hours(bundle):
    (bundle / "bin/nodediff-gpu-tool").symlink_to(Path(os.environ["NODEDIFF"]).with_name("nodediff-gpu-tool"))

    def step(layers, width):
        command = [sys.executable, ROOT / "bench/synthetic.py", bundle / "models/decoder-8b.onnx", layers, width]
        subprocess.run(list(map(str, command)), check=True)
        start(bundle, "-e", "cuda-host", "--only", "decoder-8b")
        return results(bundle)["decoder-8b"]

    assert step(40, 4096) == ("skip", "it needs a GPU")
    result, detail = step(1, 64)
    assert result == "pass"
    assert re.fullmatch(r"on cuda-host: --quick [\d.]+ s \(\d+ CPU s\), full [\d.]+ s \(\d+ CPU s\)", detail)
    assert (bundle / "nodediff-gpu-results/decoder-8b.log").read_text().count("multiplied on cuda-host") == 2


def test_the_sanitizer_stops_in_time_and_goes_on_where_it_was(bundle):
    for family in "all", "pooling", "reductions":
        (bundle / "suite" / family).mkdir(parents=True)

    def sanitize(script):
        tool = bundle / "bin/compute-sanitizer"
        tool.write_text(f'#!/bin/sh\necho "$2" >>calls\n{script}\n')
        tool.chmod(0o755)
        (bundle / "calls").write_text("")
        done = start(bundle, "--step", "sanitizer", own="cuda", usable="cuda", allowed="8", logs="logs")
        return done.returncode, done.stdout.splitlines()[-1], sorted((bundle / "calls").read_text().split())

    status, said, _ = sanitize('[ "$2" = memcheck ] || exec sleep 60')
    assert (status, said.startswith("= 2 of 4 runs are clean")) == (75, True)
    assert sanitize('echo "========= Internal Sanitizer Error"; exit 9')[::2] == (75, ["racecheck", "synccheck"])
    assert sanitize('[ "$2" = racecheck ] || exit 9')[0] == 1
    assert sanitize("") == (0, "= 4 of 4 runs are clean", ["synccheck"])
