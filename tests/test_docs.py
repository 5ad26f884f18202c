"""The manual's commands and examples work as written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from support import EXAMPLES, KNOWN_FAULTS, ROOT, ort_library, run

PAGES = [page for pattern in ("*.md", "docs/*.md", "models/**/README.md") for page in sorted(ROOT.glob(pattern))]
#: Commands that build, install or download, or that need another machine or a long run.
NOT_RUN = re.compile(
    r"scripts/(test|lint|lock|setup|build|package|relocate|gpu-bundle)|bench/|models/fetch|git clone|pip install"
    r"|tar -x|nodediff-0|build-fuzz|^(scp|ssh) |tcp://"
)
#: Slurm's part: the wrapped command, once for each task of the array.
SBATCH = 'sbatch() { for i in $(seq 8); do SLURM_ARRAY_TASK_ID=$i sh -c "${@: -1}" || return; done; }\n'


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines() if line)
    return [line for line in lines if not NOT_RUN.search(line)]


@pytest.fixture
def shell(page, tmp_path):
    """Runs a line in a folder that has the files that the manual speaks of."""
    shutil.copytree(EXAMPLES, tmp_path / "models/examples")
    if "known-faults/pad-into-maxpool" in page.read_text():
        shutil.copytree(KNOWN_FAULTS / "pad-into-maxpool", tmp_path / "models/known-faults/pad-into-maxpool")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "new").mkdir()
    (tmp_path / "new/libonnxruntime.so").symlink_to(ort_library("1.24.2"))
    shutil.copy(EXAMPLES / "cnn.onnx", tmp_path / "model.onnx")
    onnx.save(
        convert_float_to_float16(onnx.load(tmp_path / "model.onnx"), keep_io_types=True), tmp_path / "model-f16.onnx"
    )
    np.savez(tmp_path / "batch.npz", image=np.random.default_rng(0).standard_normal((2, 3, 32, 32), np.float32))
    assert run("run", tmp_path / "model.onnx", "--dump", tmp_path / "tensors").returncode == 0
    folders = [Path(os.environ["NODEDIFF"]).parent, Path(sys.executable).parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": ":".join(map(str, folders)), "PYTHONPATH": str(ROOT / "python")}

    def execute(line, **options):
        words = ["bash", "-c", SBATCH + line]
        folder = ROOT if line.startswith("scripts/") else tmp_path
        return subprocess.run(
            words, cwd=folder, env=environment, capture_output=True, text=True, check=False, **options
        )

    return execute


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_commands_end_as_the_page_says(page, shell):
    printed = ""
    for line in commands(page):
        done = shell(line)
        said = re.search(r"# exits with (\d)", line)
        without_gpu = re.search(r"-c cud(a|nn)\b|report shard", line) and "NVIDIA" in done.stdout
        assert done.returncode == (3 if without_gpu else int(said[1]) if said else 0), line + done.stdout + done.stderr
        printed += done.stdout
    for block in re.findall(r"^```\w*\n.*?^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if block.startswith("```\n"):
            assert set(block.splitlines()[1:-1]) <= set(printed.splitlines()), block


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "docs/python.md"], ids=name_of)
def test_python_examples_run(page, shell):
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        calls = "".join(f"\n{name}()" for name in re.findall(r"^def (test_\w+)", block, re.MULTILINE))
        done = shell("python -", input=block + calls)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\w`?\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], path
