"""Each lock file gives exact versions, and satisfies the lists that it was made from."""

import re
from fnmatch import fnmatch

import pytest

from support import ROOT

FOLDER = ROOT / "scripts/lib/environments"
ELSEWHERE = {"env": [ROOT / "environment.yml"], "export": [ROOT / "models/requirements.txt"]}
NAMES = {re.sub(r"(-requirements\.txt|\.yml|\.lock)$", "", path.name) for path in FOLDER.iterdir()}


def plain(package):
    return package.lower().replace("_", "-")


def wishes(name):
    """Each package that is asked for, with the start of its version if that is given."""
    if name.startswith("ort-"):
        return [("onnxruntime-cpp", name.removeprefix("ort-"))]
    files = ELSEWHERE.get(name) or [*FOLDER.glob(f"{name}.yml"), *FOLDER.glob(f"{name}-requirements.txt")]
    text = "".join(file.read_text().split("dependencies:")[-1] for file in files)
    return re.findall(r"^(?:  - )?(\w[\w.-]*)(?:==?([\w.*]+))?", text, re.MULTILINE)


@pytest.mark.parametrize("name", sorted(NAMES | ELSEWHERE.keys()))
def test_a_lock_is_exact_and_up_to_date(name):
    _, *lines = (FOLDER / f"{name}.lock").read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+(==[\w.]+|=[\w.!+]+=[\w.]+)", line)] == []
    locked = {plain(package): version for package, version, *_ in (re.split("=+", line) for line in lines)}
    assert wishes(name)
    for package, version in wishes(name):
        assert plain(package) in locked, f"run scripts/lock {name}"
        assert fnmatch(locked[plain(package)] + ".", (version or "*") + ".*"), f"{package}: run scripts/lock {name}"
