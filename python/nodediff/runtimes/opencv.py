"""OpenCV's dnn module."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from nodediff.adapter import Model, Output, Run
from nodediff.runtimes.common import NUMPY_TYPES, Runtime, compiled_by_first_run, require_types, threads_for

# Before version 5, every tensor is float32 and has at least two axes.
IS_TYPED = int(cv2.__version__.split(".")[0]) >= 5


def start(winograd: str = "1") -> Runtime:
    def load(model: Model) -> Run:
        require_types(model, NUMPY_TYPES if IS_TYPED else ("float32", "int32", "int64", "bool"))
        net = cv2.dnn.readNetFromONNX(model.path)
        if winograd == "0":
            net.enableWinograd(False)

        def run(inputs: dict[str, Any]) -> list[NDArray[Any]]:
            cv2.setNumThreads(threads_for(model))
            for name, array in inputs.items():
                net.setInput(_to_opencv(array), name)
            results = net.forward(list(model.outputs))
            return [_from_opencv(*pair) for pair in zip(results, model.outputs.values(), strict=True)]

        return compiled_by_first_run(run)

    return Runtime(load, cv2.__version__)


def _to_opencv(array: NDArray[Any]) -> Any:
    if not IS_TYPED and array.dtype != np.float32:
        if not np.array_equal(array.astype(np.float32).astype(array.dtype), array):
            raise NotImplementedError(f"OpenCV 4 takes {array.dtype} as float32, which cannot hold these values")
        array = array.astype(np.float32)
    # Otherwise the last of three axes would be taken for colours.
    return cv2.Mat(array, wrap_channels=False) if array.ndim == 3 else array


def _from_opencv(array: NDArray[Any] | None, declared: Output) -> NDArray[Any]:
    if array is None:
        raise NotImplementedError("OpenCV gives no empty tensor")
    if declared.shape is not None and len(declared.shape) < 2 and np.squeeze(array).ndim <= len(declared.shape):
        array = array.reshape([-1] * len(declared.shape))
    is_stand_in = not IS_TYPED or (declared.dtype, array.dtype.name) == ("float16", "float32")
    return array.astype(declared.dtype) if is_stand_in and declared.dtype else array
