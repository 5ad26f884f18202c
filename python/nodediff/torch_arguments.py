"""Reads the forms in which users give a function's or a module's arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from nodediff.torch_trace import Arguments

Function = Callable[..., Any]


def argument_sets(module: Function, args: Any, kwargs: Mapping[str, Any]) -> list[Arguments]:
    return [_arguments(module, each, kwargs) for each in _sets(module, args)]


def _bound(module: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments | None:
    try:
        return inspect.signature(getattr(module, "forward", module)).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return None


def _sets(module: Function, args: Any) -> list[Any]:
    if not isinstance(args, list):
        return [args]
    if not args:
        raise ValueError("the list of sets of arguments is empty")
    is_one_set = torch.is_tensor(args[0]) and _bound(module, args, {}) and not _bound(module, args[:1], {})
    return [tuple(args)] if is_one_set else args


def _arguments(module: Function, given: Any, more: Mapping[str, Any]) -> Arguments:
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
