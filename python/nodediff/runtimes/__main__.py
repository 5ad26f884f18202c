"""Serves one runtime. The arguments are its name, then KEY=VALUE for its adapter's `start`."""

import importlib
import importlib.util
import os
import shlex
import sys

from nodediff.pipes import open_pipes, say

# For each runtime, the modules that it needs and the packages that hold them.
PACKAGES = {
    "mnn": {"MNN": "MNN"},
    "opencv": {"cv2": "opencv-python-headless"},
    "openvino": {"openvino": "openvino"},
    "ort": {"onnxruntime": "onnxruntime"},
    "tensorrt": {"tensorrt": "tensorrt"},
    "tinygrad": {"tinygrad": "tinygrad"},
    "tract": {"tract": "tract"},
    "tvm": {"tvm": "apache-tvm", "onnx": "onnx"},
}


def main() -> None:
    name, options = sys.argv[1], dict(word.split("=", 1) for word in sys.argv[2:])
    needed = {**PACKAGES[name], "numpy": "numpy"}
    if missing := [package for module, package in needed.items() if not importlib.util.find_spec(module)]:
        return _decline(f"not installed; run: {shlex.quote(sys.executable)} -m pip install {' '.join(missing)}")
    # Both report to their makers when they are imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    from nodediff.runtimes.common import BadOption

    try:
        runtime = importlib.import_module(f"nodediff.runtimes.{name}").start(**options)
    except BadOption as error:
        return _decline(f"executor '{name}': {error}", "error")
    except NotImplementedError as error:
        return _decline(str(error))
    except Exception as error:
        return _decline(f"{name} does not start: {type(error).__name__}: {error}")
    runtime.serve()


def _decline(message: str, status: str = "unsupported") -> None:
    with open_pipes() as (_, replies):
        say(replies, {"status": status, "message": message})


if __name__ == "__main__":
    main()
