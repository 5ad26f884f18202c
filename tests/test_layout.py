"""The rules of docs/architecture.md on what lies where."""

import re
from pathlib import Path

from support import ROOT

# Each includes only those before it.
LAYERS = ["engine", "importers", "executors", "driver", "cli"]
ENGINE = [
    "support",
    "platform",
    "ir",
    "analysis",
    "generate",
    "evaluate",
    "arithmetic",
    "judge",
    "diagnose",
    "pairing",
    "trial",
    "search",
    "attribution",
    "check",
    "decode",
]
MOST_FILES = 30
# A header with an extension that belongs to none of these libraries counts as the system's.
LIBRARY_HEADER = re.compile(
    r"(CLI|fmt|google|gperftools|hwy|nlohmann|onnx|tbb|toml\+\+)/.*|(onnxruntime_c_api|xxhash|zip)\.h"
)


def includes(*folders):
    """Each source file, relative to the root, with each header that it includes and whether that is in brackets."""
    for folder in folders:
        sources = [path for path in sorted((ROOT / folder).rglob("*")) if path.suffix in {".h", ".cpp", ".cu"}]
        assert sources, f"{folder} has no sources"
        for path in sources:
            for mark, header in re.findall(r'^\s*#\s*include\s*([<"])(.*?)[>"]', path.read_text(), re.MULTILINE):
                yield path.relative_to(ROOT), header, mark == "<"


def place_of(path):
    layer, folder = Path(path).parts[:2]
    return LAYERS.index(layer), ENGINE.index(folder) if layer == "engine" else 0


def test_only_the_platform_includes_the_systems_headers():
    exempt = ("engine/platform", "executors/cuda", "executors/cudnn")
    found = [
        f"{path}: {header}"
        for path, header, bracketed in includes(*LAYERS)
        if bracketed and ("." in header or header == "csignal")
        if not LIBRARY_HEADER.fullmatch(header) and not any(map(path.is_relative_to, exempt))
    ]
    assert found == []


def test_includes_point_one_way():
    found = [
        f"{path}: {header}"
        for path, header, _ in includes(*LAYERS)
        if header.split("/")[0] in LAYERS and place_of(header) > place_of(path)
    ]
    assert found == []


def test_no_folder_is_crowded():
    folders = [path for layer in ("engine", "driver") for path in (ROOT / layer).rglob("*") if path.is_dir()]
    counts = {str(path.relative_to(ROOT)): sum(entry.is_file() for entry in path.iterdir()) for path in folders}
    assert {name: count for name, count in counts.items() if count > MOST_FILES and name != "engine/ir/ops"} == {}


def test_no_file_lies_loose():
    assert [path.name for layer in ("engine", "driver") for path in (ROOT / layer).iterdir() if path.is_file()] == []
