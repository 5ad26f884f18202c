"""Which of the GPU executors can run here, and how to run `cudnn` where there is no GPU."""

import os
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


def cudnn_stand_in() -> dict[str, str]:
    """An environment in which `cudnn` plans with the real library and computes on the CPU. See cudnn/stand_in.cpp."""
    library = LIBRARIES / "libcudnn-stand-in.so"
    if not library.exists():
        pytest.skip("this build has no cuDNN")
    return {**os.environ, "LD_PRELOAD": str(library)}
