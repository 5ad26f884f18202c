"""Reads the forms in which users give a function's or a module's arguments, and copies those."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_map_only

from nodediff.torch.tensors import is_plain, memory_of

Function = Callable[..., Any]
Tensors = dict[str, torch.Tensor]


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The same, by the names and in the order of the signature.
    named: dict[str, Any]


def uncompiled(module: Function) -> Function:
    """What torch.compile wraps."""
    return getattr(module, "_orig_mod", module)


def module_of(function: Function) -> torch.nn.Module | None:
    """The module that it is, that it compiles or that it is a method of."""
    owner = uncompiled(getattr(function, "__self__", function))
    return owner if isinstance(owner, torch.nn.Module) else None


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


def named_tensors(prefix: str, tree: Any) -> Tensors:
    return {prefix + keystr(path): x for path, x in tree_flatten_with_path(tree)[0] if isinstance(x, torch.Tensor)}


def tensors_of(arguments: Arguments) -> Tensors:
    return named_tensors("args", arguments.args) | named_tensors("kwargs", arguments.kwargs)


def mapped(arguments: Arguments, change: Callable[[torch.Tensor], torch.Tensor]) -> Arguments:
    made: dict[int, torch.Tensor] = {}

    def once(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in made:
            changed = change(tensor.detach()) if is_plain(tensor) else tensor.detach()
            made[id(tensor)] = changed.requires_grad_(tensor.requires_grad)
        return made[id(tensor)]

    args, kwargs = tree_map_only(torch.Tensor, once, (arguments.args, arguments.kwargs))
    return Arguments(args, kwargs, {})


def copied(arguments: Arguments) -> Arguments:
    """With the same strides and offsets. Tensors that share memory still do."""
    memories: dict[int, Any] = {}

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if memory_of(tensor) not in memories:
            memories[memory_of(tensor)] = tensor.untyped_storage().clone()
        memory = memories[memory_of(tensor)]
        return tensor.new_empty(0).set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())

    return mapped(arguments, copy)
