"""MNN, through its converter."""

import tempfile
from pathlib import Path
from typing import Any

# Never MNN.tools: importing that installs a package and reports to a server.
import _tools
import MNN
import numpy as np
from numpy.typing import NDArray

from nodediff.adapter import Model, Output, Run, as_int32
from nodediff.pipes import scratch_folder
from nodediff.runtimes.common import Runtime, compiled_by_first_run, require_types, threads_for


def start(precision: str = "normal") -> Runtime:
    def load(model: Model) -> Run:
        require_types(model, ("float16", "float32", "int32", "int64", "bool", "uint8"))
        if model.sequences:
            raise NotImplementedError("MNN's Python interface gives only tensors")
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            file = Path(folder, "model.mnn")
            _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", model.path, "--MNNModel", str(file)])
            if not file.exists():
                raise NotImplementedError("MNN does not convert it")
            module = MNN.nn.load_module_from_file(
                str(file),
                list(model.dtypes),
                list(model.outputs),
                precision_mode=getattr(MNN.expr.PrecisionMode, precision.capitalize()),
                thread_num=threads_for(model),
            )

        @compiled_by_first_run
        def forward(inputs: dict[str, Any]) -> Any:
            results = module.forward([_to_mnn(inputs[name]) for name in model.dtypes])
            if len(results) != len(model.outputs):
                raise RuntimeError("MNN gave no result")
            return results

        # A result that cannot be read is no refusal: inside a larger model, its readers get whatever the memory holds.
        return lambda inputs: list(map(_from_mnn, forward(inputs), model.outputs.items()))

    return Runtime(load, MNN.version())


def _to_mnn(array: NDArray[Any]) -> Any:
    if array.dtype.kind == "f":
        array, dtype = array.astype(np.float32), MNN.expr.float
    else:
        array, dtype = (array, MNN.expr.uint8) if array.dtype == np.uint8 else (as_int32(array), MNN.expr.int)
    return MNN.expr.const(array, list(array.shape), MNN.expr.NCHW, dtype)


def _from_mnn(result: Any, output: tuple[str, Output]) -> NDArray[Any]:
    name, (declared, _) = output
    if result.data_format == MNN.expr.NC4HW4:
        result = MNN.expr.convert(result, MNN.expr.NCHW)
    if 0 in result.shape:
        return np.empty(result.shape, declared or np.float32)
    try:
        array = np.array(result.read()).reshape(result.shape)
    except SystemError:
        raise RuntimeError(f"the result '{name}' cannot be read") from None
    return array.astype(declared) if (array.dtype, declared) in ((np.int32, "bool"), (np.float32, "float16")) else array
