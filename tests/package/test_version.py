"""A project that asks for a released version goes on finding later ones."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support import CACHE, ROOT, run

PROJECT = "cmake_minimum_required(VERSION 3.20)\nproject(user NONE)\nfind_package(nodediff {} CONFIG REQUIRED)\n"


def test_the_changelog_and_the_manual_state_the_programs_version():
    current = run("--version").stdout.split()[-1]
    assert re.findall(r"^## (\d.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == current
    assert set(re.findall(r"nodediff-([\d.]+)-", (ROOT / "docs/install.md").read_text())) == {current}


@pytest.mark.parametrize(
    ("asked", "installed", "found"),
    [("0.1", "0.1.0", True), ("0.1", "0.2.0", True), ("0.1", "1.0.0", True), ("0.3", "0.2.0", False)],
)
def test_find_package_accepts_any_later_version(asked, installed, found, tmp_path):
    name = "nodediff-config-version.cmake"
    rule = (Path(os.environ["NODEDIFF"]).parents[1] / name).read_text()
    current = run("--version").stdout.split()[-1]
    assert f'"{current}"' in rule
    (tmp_path / name).write_text(rule.replace(f'"{current}"', f'"{installed}"'))
    (tmp_path / "nodediff-config.cmake").touch()
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(asked))
    tools = CACHE / "env/bin"
    options = ["-GNinja", f"-DCMAKE_MAKE_PROGRAM={tools}/ninja", f"-Dnodediff_DIR={tmp_path}"]
    command = [tools / "cmake", "-S", tmp_path, "-B", tmp_path / "build", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == found, done.stderr
    assert found or f"version: {installed}" in done.stderr
