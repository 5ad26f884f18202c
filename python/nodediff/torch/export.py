"""Holds an ONNX export to the module that it was made from. docs/pytorch.md is the manual."""

import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from nodediff import client
from nodediff.client import Model
from nodediff.results import Result
from nodediff.torch.arguments import argument_sets, uncompiled
from nodediff.torch.export_trace import Tracer


def check_export(
    module: torch.nn.Module,
    args: Any,
    model: Model | io.BytesIO | torch.onnx.ONNXProgram,
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] = (),
    candidates: str | Sequence[str] = (),
    **options: Any,
) -> Result:
    """Run `module` eagerly, and name each of its modules that the export `model` computes otherwise.

    `args` is a tensor, a tuple of arguments or a dict of keyword arguments; or a list of such sets, of which the first
    should be the one that was exported. `kwargs` are added to each. `input_names` are the export's names for the
    tensors among the arguments, for when neither their own names nor their order tell. `candidates` are executors to
    check on the same inputs, and other keywords are as for `nodediff.check`. A module that `torch.compile` compiles, in
    whole or in part, also runs compiled. The module is left as it was.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"the module is a torch.nn.Module, not {type(module).__name__}")
    with tempfile.TemporaryDirectory(prefix="nodediff-") as name:
        folder = Path(name)
        tracer = Tracer(module, folder)
        sets = argument_sets(uncompiled(module), args, kwargs or {})
        trace = {"schema": 1, "version": str(torch.__version__)} | tracer.trace(sets, input_names)
        (folder / "trace.json").write_text(json.dumps(trace), encoding="utf-8")
        executors = [candidates] if isinstance(candidates, str) else list(candidates)
        return client.check(_saved(model, folder), candidates=[f"export:dir={folder}", *executors], **options)


def _saved(model: Any, folder: Path) -> Any:
    if isinstance(model, io.BytesIO):
        return model.getvalue()
    if not hasattr(model, "model_proto"):
        return model
    model.save(folder / "export.onnx")
    return folder / "export.onnx"
