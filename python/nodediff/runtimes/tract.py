"""tract."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import tract

from nodediff.adapter import Model, Run
from nodediff.runtimes.common import Runtime, open_or_fixed, require_types


def start() -> Runtime:
    return Runtime(lambda model: open_or_fixed(model, partial(_build, model)), tract.version())


def _build(model: Model, shapes: Mapping[str, tuple[int, ...]]) -> Run:
    require_types(model)
    graph = tract.onnx().load(model.path)
    names = [graph.input_name(i) for i in range(graph.input_count())]
    for i, name in enumerate(names if shapes else ()):
        dtype = np.dtype(model.dtypes[name])
        kind = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
        graph.set_input_fact(i, ",".join([*map(str, shapes[name]), kind]))
    for i in range(graph.output_count()):
        graph.set_output_fact(i, None)
    plan = graph.into_model().into_runnable()
    return lambda inputs: list(map(_to_numpy, plan.run([inputs[name] for name in names])[: len(model.outputs)]))


def _to_numpy(tensor: Any) -> Any:
    try:
        tensor.datum_type()
    except (ValueError, tract.TractError):
        # What is computed from shapes has a type of its own, which numpy lacks.
        try:
            tensor = tensor.convert_to(tract.DatumType.I64)
        except tract.TractError as error:
            raise NotImplementedError("tract gives no value for a result that is a symbolic dimension") from error
    return tensor.to_numpy()
