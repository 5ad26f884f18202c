"""TensorRT 10 or later. Device memory comes straight from NVIDIA's driver, so no other package is needed."""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import tensorrt
from numpy.typing import NDArray

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import Runtime, require_types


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
            raise (MemoryError if status == 2 else RuntimeError)(f"{name} failed with CUDA error {status}")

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

    def load(model: Model) -> Run:
        require_types(model, ("bool", "float16", "float32", "int8", "uint8", "int32", "int64"))
        network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = tensorrt.OnnxParser(network, logger)
        if not parser.parse_from_file(model.path):
            raise NotImplementedError("; ".join(parser.get_error(i).desc() for i in range(parser.num_errors)))
        inputs = [network.get_input(i) for i in range(network.num_inputs)]
        for tensor in inputs:
            tensor.shape = model.shapes[tensor.name]
        if any(tensor.is_shape_tensor for tensor in inputs):
            raise NotImplementedError("TensorRT must know an input that holds a shape when it builds")
        config = builder.create_builder_config()
        if tf32 == "0":
            config.clear_flag(tensorrt.BuilderFlag.TF32)
        built = builder.build_serialized_network(network, config)
        if built is None:
            raise NotImplementedError("TensorRT does not build it")
        context = runtime.deserialize_cuda_engine(built).create_execution_context()
        return lambda inputs: _run(driver, context, inputs)

    return Runtime(load, tensorrt.__version__, ("truncating",))


def _run(driver: _Driver, context: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    engine, arrays = context.engine, dict(inputs)
    with ExitStack() as mirrors:
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            if engine.get_tensor_mode(name) == tensorrt.TensorIOMode.OUTPUT:
                shape = tuple(context.get_tensor_shape(name))
                if -1 in shape:
                    raise NotImplementedError(f"the shape of '{name}' depends on values")
                arrays[name] = np.zeros(shape, tensorrt.nptype(engine.get_tensor_dtype(name)))
            context.set_tensor_address(name, mirrors.enter_context(driver.mirror(arrays[name])))
        if not context.execute_async_v3(0):
            raise RuntimeError("TensorRT did not run the engine")
        driver.call("cuCtxSynchronize")
    return arrays
