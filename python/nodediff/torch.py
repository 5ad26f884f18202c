"""Holds an ONNX export to the PyTorch module that it came from. docs/pytorch.md is the manual."""

import inspect
import io
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from nodediff.client import Model, check
from nodediff.results import Result
from nodediff.torch_trace import Arguments, Tracer, uncompiled

__all__ = ["check_export"]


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
        plain = uncompiled(module)
        sets = [_arguments(plain, each, kwargs or {}) for each in _sets(plain, args)]
        trace = {"schema": 1, "version": str(torch.__version__)} | tracer.trace(sets, input_names)
        (folder / "trace.json").write_text(json.dumps(trace), encoding="utf-8")
        executors = [candidates] if isinstance(candidates, str) else list(candidates)
        return check(_saved(model, folder), candidates=[f"export:dir={folder}", *executors], **options)


def _saved(model: Any, folder: Path) -> Any:
    if isinstance(model, io.BytesIO):
        return model.getvalue()
    if not hasattr(model, "model_proto"):
        return model
    model.save(folder / "export.onnx")
    return folder / "export.onnx"


def _bound(module: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments | None:
    try:
        return inspect.signature(module.forward).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return None


def _sets(module: torch.nn.Module, args: Any) -> list[Any]:
    if not isinstance(args, list):
        return [args]
    if not args:
        raise ValueError("the list of sets of arguments is empty")
    is_one_set = torch.is_tensor(args[0]) and _bound(module, args, {}) and not _bound(module, args[:1], {})
    return [tuple(args)] if is_one_set else args


def _arguments(module: torch.nn.Module, given: Any, more: Mapping[str, Any]) -> Arguments:
    args = tuple(given) if isinstance(given, tuple | list) else (given,)
    kwargs = dict(more)
    # As for torch.onnx.export, a last dict holds keyword arguments. A module may also take one as it is.
    if args and isinstance(args[-1], Mapping) and _bound(module, args[:-1], {**args[-1], **kwargs}):
        args, kwargs = args[:-1], {**args[-1], **kwargs}
    bound = _bound(module, args, kwargs)
    if bound is None:
        return Arguments(args, kwargs, {f"args_{i}": value for i, value in enumerate(args)} | kwargs)
    named: dict[str, Any] = {}
    for name, value in bound.arguments.items():
        named |= value if bound.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    return Arguments(args, kwargs, named)
