"""The installed package, moved to another folder and used from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tomllib

from support import CACHE, KNOWN_FAULTS, ROOT

BUILD = Path(os.environ["NODEDIFF"]).parents[1]
ENVIRONMENT = CACHE / "env"
CMAKE = ENVIRONMENT / "bin/cmake"
COMPILER = ENVIRONMENT / "bin/x86_64-conda-linux-gnu-g++"

pytestmark = pytest.mark.skipif(os.environ.get("NODEDIFF_SANITIZE") == "1", reason="sanitizers are not packaged")


def call(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    first = tmp_path_factory.mktemp("package") / "first"
    call(CMAKE, "--install", BUILD, "--prefix", first)
    call(ROOT / "scripts/relocate", first)
    return first.rename(first.with_name("moved é"))


def test_it_loads_nothing_from_the_environment_or_the_build(installed):
    command = [installed / "bin/nodediff", "check", KNOWN_FAULTS / "pad-into-maxpool", "-c", "ort", "-c", "cuda-host"]
    done = subprocess.run(command, env={"LD_DEBUG": "libs"}, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "MaxPool" in done.stdout
    loaded = [line.split("calling init: ")[1] for line in done.stderr.splitlines() if "calling init: " in line]
    assert {"libonnxruntime.so.1", "libnodediff-cuda-host.so"} <= {Path(path).name for path in loaded}
    assert [path for path in loaded if not path.startswith((str(installed), "/lib", "/usr/lib"))] == []


def packages_that_hold(paths):
    """The conda package of each of these files that the environment has."""
    records = [json.loads(record.read_text()) for record in ENVIRONMENT.glob("conda-meta/*.json")]
    return {record["name"] for record in records if not paths.isdisjoint(record["files"])}


def test_each_library_that_is_copied_or_compiled_in_has_its_licence(installed):
    copied = packages_that_hold({f"lib/{file.name}" for file in installed.glob("lib/*.so*")})
    layers = ("engine", "importers", "executors", "driver", "cli")
    sources = "".join(file.read_text() for layer in layers for file in (ROOT / layer).rglob("*.[ch]*"))
    included = packages_that_hold({f"include/{name}" for name in re.findall(r"#include <(.*)>", sources)})
    assert {"onnxruntime-cpp", "libprotobuf", "libstdcxx"} <= copied
    assert {"xxhash", "cli11", "nlohmann_json"} <= included
    licences = installed / "share/licenses"
    assert (licences / "nodediff/LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert "Yibo Cai" in (licences / "libprotobuf/LICENSE.utf8_range").read_text()
    assert "MIT" in (licences / "onnxruntime-cpp/LICENSE.date").read_text()
    for package in {name.removesuffix("-devel") for name in copied | included}:
        assert any(file.is_file() for file in (licences / package).rglob("*")), package
        assert f"\n{package}-" in (licences / "README").read_text()


def test_of_nvidias_code_it_holds_only_the_cuda_runtime_with_its_licence(installed):
    assert not list(installed.glob("lib/libcu*"))
    notices = [file.read_text(errors="replace") for file in installed.glob("share/licenses/cuda-runtime/*")]
    has_module = (installed / "lib/libnodediff-cuda.so").exists()
    assert ["NVIDIA" in notice for notice in notices] == [True] * has_module
    assert ("CUDA runtime" in (installed / "share/licenses/README").read_text()) == has_module


def test_what_a_wheel_takes_has_no_links(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for component in project["tool"]["scikit-build"]["install"]["components"]:
        call(CMAKE, "--install", BUILD, "--prefix", tmp_path, "--component", component)
    assert [path for path in tmp_path.rglob("*") if path.is_symlink()] == []
    assert f"=> {tmp_path}/bin/../lib/libnodediff.so." in call("ldd", tmp_path / "bin/nodediff")


def test_the_headers_need_none_but_each_other(installed):
    headers = list(installed.glob("include/**/*.h"))
    assert installed / "include/nodediff/nodediff.h" in headers
    for header in headers:
        for line in header.read_text().splitlines():
            if line.startswith('#include "'):
                assert (installed / "include" / line.split('"')[1]).is_file(), f"{header}: {line}"
            elif line.startswith("#include <") and header.name != "gtest.h":
                assert "." not in line, f"{header}: {line}"


def test_the_example_builds_and_passes(installed, tmp_path):
    source = shutil.copytree(ROOT / "examples/kernel-test", tmp_path / "source")
    options = [f"-DCMAKE_CXX_COMPILER={COMPILER}", f"-DCMAKE_MAKE_PROGRAM={ENVIRONMENT}/bin/ninja", "-GNinja"]
    call(CMAKE, "-S", source, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed};{ENVIRONMENT}", *options)
    call(CMAKE, "--build", tmp_path / "build")
    assert "[  PASSED  ] 5 tests" in call(tmp_path / "build/kernel-test", env={})
