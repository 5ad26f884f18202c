"""Where the program and its runtimes are, so that pytest also runs directly in any checkout, however it is started."""

import os
import signal
from pathlib import Path

import pytest

# ONNX Runtime's wheels report to their makers unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A shell starts a background job with SIGINT ignored, and every child would inherit that. A handler is not inherited.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)

pytest.register_assert_rewrite("support")

import sshd  # noqa: E402
from support import CACHE, ROOT  # noqa: E402

BUILD = ROOT / ("build-sanitize" if os.environ.get("NODEDIFF_SANITIZE") == "1" else "build")

DEFAULTS: dict[str, Path] = {
    "NODEDIFF": BUILD / "bin/nodediff",
    "NODEDIFF_ORT_1_24_2": CACHE / "env/lib/libonnxruntime.so.1.24.2",
    "NODEDIFF_ORT_1_20_1": CACHE / "ort-1.20.1/lib/libonnxruntime.so.1.20.1",
    "NODEDIFF_ORT_1_16_3": CACHE / "ort-1.16.3/lib/libonnxruntime.so.1.16.3",
}

for name, path in DEFAULTS.items():
    os.environ.setdefault(name, str(path))


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Not named after the test, whose words a message would otherwise hold just by naming a file."""
    return tmp_path_factory.mktemp("t")


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """Another machine, for `via=`."""
    with sshd.serving(tmp_path_factory.mktemp("sshd")) as served:
        yield served
