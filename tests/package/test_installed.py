"""The installed package, moved to another folder and used from outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import CACHE, KNOWN_FAULTS, ROOT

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
    call(CMAKE, "--install", Path(os.environ["NODEDIFF"]).parents[1], "--prefix", first)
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


def test_each_library_has_a_licence_and_none_is_nvidias(installed):
    licences = installed / "share/licenses"
    for package in ("nodediff", "onnxruntime-cpp", "libonnx", "libprotobuf", "libabseil", "tbb", "libzip", "libstdcxx"):
        assert any((licences / package).iterdir())
    assert not list(installed.glob("lib/libcu*"))


def test_the_headers_need_none_but_each_other(installed):
    for header in installed.glob("include/**/*.h"):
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
