"""Which of the GPU executors can run here, and how to run them where there is no GPU."""

import os
import shutil
from functools import cache
from pathlib import Path

import pytest

from support import EXAMPLES, run

LIBRARIES = Path(os.environ["NODEDIFF"]).resolve().parents[1] / "lib"


@cache
def obstacle(executor: str) -> str | None:
    result = run("run", EXAMPLES / "mlp.onnx", "-e", executor)
    assert result.returncode in (0, 3), result.stderr
    return result.stderr.strip() if result.returncode else None


def skip_without_gpu(spec: str) -> None:
    executor = spec.partition(":")[0]
    if executor in ("cuda", "cudnn") and (reason := obstacle(executor)):
        pytest.skip(reason)


def cudnn_stand_in(*, driver: bool = False, **settings: object) -> dict[str, str]:
    """An environment in which `cudnn` plans with the real library and computes on the CPU. cudnn/stand_in.cpp lists
    the settings. With a `driver`, cuDNN also offers the engines that it compiles, at about a second a plan."""
    names = ["libcudnn-stand-in.so", "libdriver-stand-in.so"][: 1 + driver]
    if not (LIBRARIES / names[0]).exists():
        pytest.skip("this build has no cuDNN")
    variables = {f"CUDNN_STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
    return {**os.environ, "LD_PRELOAD": ":".join(str(LIBRARIES / name) for name in names), **variables}


def install_cuda_stand_in(folder: Path, kind: str = "cuda-stand-in") -> Path:
    """A copy of the program whose `cuda` runs its real backend over cuda/stand_in.cpp."""
    module = LIBRARIES.parent / kind / "libnodediff-cuda.so"
    if not module.exists():
        pytest.skip(f"this build has no target nodediff-{kind}")
    (folder / "bin").mkdir()
    (folder / "lib").mkdir()
    for library in (*LIBRARIES.glob("libnodediff.so.*"), LIBRARIES / "libnodediff-cuda-host.so", module):
        shutil.copy(library, folder / "lib")
    return Path(shutil.copy(os.environ["NODEDIFF"], folder / "bin"))
