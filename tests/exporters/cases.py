"""Saves a model with its inputs and right outputs, in the layout of ONNX's backend tests."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def save_case(folder: Path, model: onnx.ModelProto, inputs, outputs) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for role, declared, values in (("input", model.graph.input, inputs), ("output", model.graph.output, outputs)):
        for index, (info, value) in enumerate(zip(declared, values, strict=False)):
            (data / f"{role}_{index}.pb").write_bytes(_proto_of(value, info).SerializeToString())


def _proto_of(value, info):
    if isinstance(value, onnx.TensorProto):
        return value
    if info.type.HasField("sequence_type"):
        return numpy_helper.from_list(value, info.name)
    if info.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, info.name)
    return numpy_helper.from_array(np.asarray(value), info.name)
