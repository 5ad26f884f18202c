"""TensorRT 10 or later. Device memory comes straight from NVIDIA's driver, so no other package is needed."""

import ctypes
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import tensorrt
from numpy.typing import NDArray

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import (
    Runtime,
    byte_size,
    from_bytes,
    require_types,
    tensor_core_arithmetic,
    to_bytes,
)

# By the names in tensorrt.DataType.
TYPES = {
    "BOOL": "bool",
    "HALF": "float16",
    "FLOAT": "float32",
    "BF16": "bfloat16",
    "FP8": "float8e4m3fn",
    "FP4": "float4e2m1",
    "E8M0": "float8e8m0",
    "INT4": "int4",
    "INT8": "int8",
    "UINT8": "uint8",
    "INT32": "int32",
    "INT64": "int64",
}


class _Driver:
    def __init__(self, index: int) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise NotImplementedError(f"TensorRT {tensorrt.__version__} finds no NVIDIA driver") from None
        device, context = ctypes.c_int(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", ctypes.byref(device), index)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            code, words = ctypes.c_char_p(), ctypes.c_char_p()
            self._library.cuGetErrorName(status, ctypes.byref(code))
            self._library.cuGetErrorString(status, ctypes.byref(words))
            raise RuntimeError(f"{name}: {(words.value or b'').decode()} ({(code.value or b'%d' % status).decode()})")

    @contextmanager
    def mirror(self, array: NDArray[Any]) -> Iterator[int]:
        """A copy on the device, which is copied back after the work."""
        address, host, size = ctypes.c_uint64(), ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
        self.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(array.nbytes, 1)))
        try:
            self.call("cuMemcpyHtoD_v2", address, host, size)
            yield address.value
            self.call("cuMemcpyDtoH_v2", host, address, size)
        finally:
            self._library.cuMemFree_v2(address)


def start(device: str = "0", tf32: str = "1") -> Runtime:
    driver, logger = _Driver(int(device)), tensorrt.Logger(tensorrt.Logger.ERROR)
    tensorrt.init_libnvinfer_plugins(logger, "")
    builder, runtime = tensorrt.Builder(logger), tensorrt.Runtime(logger)
    config = builder.create_builder_config()
    if tf32 == "0":
        config.clear_flag(tensorrt.BuilderFlag.TF32)
    # With one cache, a layer is timed once, and a window that is built again gets the same kernels.
    timings = config.create_timing_cache(b"")
    known = [ours for theirs, ours in TYPES.items() if hasattr(tensorrt.DataType, theirs)]

    def load(model: Model) -> Run:
        require_types(model, known)
        network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = tensorrt.OnnxParser(network, logger)
        if not parser.parse_from_file(model.path):
            raise NotImplementedError("; ".join(parser.get_error(i).desc() for i in range(parser.num_errors)))
        inputs = [network.get_input(i) for i in range(network.num_inputs)]
        for tensor in inputs:
            tensor.shape = model.shapes[_input_name(tensor.name, model.dtypes)]
        if any(tensor.is_shape_tensor for tensor in inputs):
            raise NotImplementedError("TensorRT must know an input that holds a shape when it builds")
        config.set_timing_cache(timings, ignore_mismatch=False)
        built = builder.build_serialized_network(network, config)
        if built is None:
            raise NotImplementedError("TensorRT does not build it")
        engine = runtime.deserialize_cuda_engine(built)
        context = engine.create_execution_context() if engine is not None else None
        if context is None:
            raise NotImplementedError("TensorRT does not load the engine that it built")
        return lambda inputs: _run(driver, engine, context, inputs)

    return Runtime(load, tensorrt.__version__, tensor_core_arithmetic(uses_tf32=tf32 == "1"))


def _input_name(name: str, known: Collection[str]) -> str:
    """The parser renames an input that is also an output, as a tensor cannot be both."""
    return name if name in known else name.removeprefix("__")


def _run(driver: _Driver, engine: Any, context: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    outputs = {}
    with ExitStack() as mirrors:
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if engine.get_tensor_mode(name) == tensorrt.TensorIOMode.OUTPUT:
                dtype, shape = TYPES[engine.get_tensor_dtype(name).name], tuple(context.get_tensor_shape(name))
                if -1 in shape:
                    raise NotImplementedError(f"the shape of '{name}' depends on values")
                data = np.zeros(byte_size(dtype, shape), np.uint8)
                outputs[name] = (data, dtype, shape)
            else:
                data = to_bytes(inputs[_input_name(name, inputs)])
            context.set_tensor_address(name, mirrors.enter_context(driver.mirror(data)))
        has_run = context.execute_async_v3(0)
        # A fault says more than that the run failed.
        driver.call("cuCtxSynchronize")
        if not has_run:
            raise RuntimeError("TensorRT did not run the engine")
    return {name: from_bytes(*output) for name, output in outputs.items()}
