"""Stands in for TensorRT, and for the driver whose memory it uses."""

import ctypes
import enum
import sys
from types import SimpleNamespace

import device
import numpy as np
import onnx
from onnx import helper, numpy_helper

__version__ = "11.4.0"
BuilderFlag = SimpleNamespace(TF32="TF32")
NetworkDefinitionCreationFlag = SimpleNamespace(STRONGLY_TYPED=1)
TensorIOMode = SimpleNamespace(INPUT="input", OUTPUT="output")
# With ONNX's numbers.
DataType = enum.Enum("DataType", {"FLOAT": 1, "INT64": 7, "HALF": 10, "BF16": 16, "FP8": 17, "INT4": 22})
ERRORS = {
    2: (b"CUDA_ERROR_OUT_OF_MEMORY", b"out of memory"),
    700: (b"CUDA_ERROR_ILLEGAL_ADDRESS", b"an illegal memory access was encountered"),
}


class Driver:
    def __init__(self):
        self.memory, self.status = {}, 0

    def __getattr__(self, _name):
        return lambda *_: self.status

    def cuMemAlloc_v2(self, address, _size):
        address._obj.value = len(self.memory) + 1
        return self.status or device.failure("allocate") or 0

    def cuMemcpyHtoD_v2(self, address, host, size):
        self.memory[address.value] = ctypes.string_at(host, size.value)

    def cuMemcpyDtoH_v2(self, host, address, size):
        assert len(self.memory[address.value]) == size.value
        ctypes.memmove(host, self.memory[address.value], size.value)

    def cuGetErrorName(self, status, text):
        text._obj.value = ERRORS[status][0]

    def cuGetErrorString(self, status, text):
        text._obj.value = ERRORS[status][1]


driver = Driver()
ctypes.CDLL = lambda _: driver


class Logger:
    ERROR = 1

    def __init__(self, _level):
        pass


def init_libnvinfer_plugins(*_):
    pass


class OnnxParser:
    def __init__(self, network, _logger):
        self.network = network

    def parse_from_file(self, path):
        model = self.network.model = onnx.load(path)
        outputs = {value.name for value in model.graph.output}
        self.network.inputs = [
            SimpleNamespace(
                name="__" * (v.name in outputs) + v.name,
                value=v,
                dtype=v.type.tensor_type.elem_type,
                is_shape_tensor=False,
            )
            for v in model.graph.input
        ]
        self.network.num_inputs, self.network.get_input = len(self.network.inputs), self.network.inputs.__getitem__
        return True


class Config:
    def __init__(self):
        self.flags, self.cache = {"TF32"}, None

    def clear_flag(self, flag):
        self.flags.remove(flag)

    def create_timing_cache(self, _bytes):
        device.log("cache")
        return "cache"

    def set_timing_cache(self, cache, ignore_mismatch):
        self.cache = cache


class Builder:
    def __init__(self, _logger):
        self.create_builder_config = Config

    def create_network(self, _flags):
        return SimpleNamespace()

    def build_serialized_network(self, network, config):
        assert config.cache
        if message := device.failure("load", network.model):
            return print(f"[TRT] [E] {message}", file=sys.stderr)
        return Engine(network, device.TF32 if "TF32" in config.flags else None)


def Runtime(_logger):
    return SimpleNamespace(deserialize_cuda_engine=lambda built: built)


class Engine:
    """It is its own execution context."""

    def __init__(self, network, bits):
        self.model, self.inputs, self.addresses = network.model, network.inputs, {}
        self.evaluator = device.evaluator(self.model, bits)
        zeros = {t.value.name: np.zeros(t.shape, helper.tensor_dtype_to_np_dtype(t.dtype)) for t in self.inputs}
        self.outputs = dict(zip(self.evaluator.output_names, self.evaluator.run(None, zeros), strict=True))
        names = [*(tensor.name for tensor in self.inputs), *self.outputs]
        self.num_io_tensors, self.get_tensor_name = len(names), names.__getitem__
        self.set_tensor_address = self.addresses.__setitem__

    def create_execution_context(self):
        return self

    def get_tensor_mode(self, name):
        return "output" if name in self.outputs else "input"

    def get_tensor_dtype(self, name):
        return DataType(helper.np_dtype_to_tensor_dtype(self.outputs[name].dtype))

    def get_tensor_shape(self, name):
        return self.outputs[name].shape

    def execute_async_v3(self, _stream):
        driver.status = device.failure("run", self.model) or 0
        feed = {}
        for tensor in self.inputs:
            data = driver.memory[self.addresses[tensor.name]]
            feed[tensor.value.name] = numpy_helper.to_array(
                onnx.TensorProto(data_type=tensor.dtype, dims=tensor.shape, raw_data=data)
            )
        for name, result in zip(self.outputs, self.evaluator.run(None, feed), strict=True):
            driver.memory[self.addresses[name]] = numpy_helper.from_array(np.asarray(result)).raw_data
        return True
