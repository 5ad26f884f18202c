"""Records what a PyTorch module computes: each tensor, what it was made from, and in which module and line."""

import contextlib
import copy
import dataclasses
import inspect
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

_FRAMEWORK = f"{Path(torch.__file__).parent}{os.sep}"
# These hand a tensor's value to Python, where tracing loses sight of it.
_DECISIONS = {"__bool__", "__int__", "__float__", "__index__", "__array__", "item", "tolist", "numpy", "equal"}
_COPIES = {"clone", "contiguous", "flatten", "float", "reshape", "to", "type_as"}


class Arguments(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    #: The same, by the names and in the order of the signature.
    named: dict[str, Any]


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """What lies in nested containers, named as the dynamo exporter names its inputs."""
    if isinstance(value, Mapping):
        items: Any = value.items()
    elif isinstance(value, list | tuple):
        items = enumerate(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        items = ((field.name, getattr(value, field.name)) for field in dataclasses.fields(value))
    elif type(value) in torch.utils._pytree.SUPPORTED_NODES:
        items = enumerate(torch.utils._pytree.tree_leaves(value))
    else:
        yield name, value
        return
    for key, item in items:
        yield from _leaves(item, f"{name}_{key}" if name else str(key))


def _tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in _leaves(value) if isinstance(leaf, torch.Tensor)]


def _is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta)


def _storage(tensor: torch.Tensor) -> int | None:
    # A tensor within vmap has none.
    with contextlib.suppress(RuntimeError):
        return tensor.untyped_storage().data_ptr() or None
    return None


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _users_line() -> str:
    """The innermost line outside PyTorch, or else that of PyTorch's own innermost module."""
    fallback = ""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not Tracer.run.__code__:
        file = frame.f_code.co_filename
        if file != __file__ and not file.startswith((_FRAMEWORK, contextlib.__file__)):
            return f"{file}:{frame.f_lineno}"
        if not fallback and frame.f_code.co_name == "forward":
            fallback = f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return fallback


def _describe(name: str, module: torch.nn.Module) -> dict[str, Any]:
    code = getattr(inspect.unwrap(module.forward), "__code__", None)
    source = f"{code.co_filename}:{code.co_firstlineno}" if code else type(module).__name__
    builtin = code is None or source.startswith(_FRAMEWORK)
    return {"name": name, "source": source, "training": bool(module.training), "builtin": builtin}


class Tracer:
    """Writes the tensors of a module's runs into a folder. importers/tensors/trace_file.cpp reads the rest."""

    def __init__(self, module: torch.nn.Module, folder: Path) -> None:
        named = list(module.named_modules())
        self.module = module
        self.modules = [_describe(name, each) for name, each in named]
        self.positions = {id(each): position for position, (_, each) in enumerate(named)}
        self._folder = folder
        self._files = 0

    def save(self, tensor: torch.Tensor) -> str:
        plain = tensor.detach().cpu().resolve_conj().resolve_neg()
        plain = torch.view_as_real(plain) if plain.is_complex() else plain
        # NumPy lacks the narrow types.
        plain = plain.float() if plain.is_floating_point() and plain.element_size() < 4 else plain
        self._files += 1
        np.save(self._folder / f"{self._files}.npy", plain.contiguous().numpy(), allow_pickle=False)
        return f"{self._files}.npy"

    def run(self, given: Arguments, input_names: Sequence[str]) -> dict[str, Any]:
        with torch.inference_mode(False), torch.no_grad(), self._left_as_it_was():
            # The module may write into its arguments.
            args, kwargs, named = copy.deepcopy(given, {id(each): each.detach().clone() for each in _tensors(given)})
            run = _Run(self)
            arguments = [
                {"name": name, "call": run.record(torch.as_tensor(leaf), "an argument", [])}
                for name, leaf in _leaves(named)
                if isinstance(leaf, int | float) or (isinstance(leaf, torch.Tensor) and _is_plain(leaf))
            ]
            for argument, name in zip(arguments, input_names, strict=False):
                argument["name"] = name
            with (
                register_module_forward_pre_hook(run.enter),
                register_module_forward_hook(run.leave, always_call=True),
                run,
            ):
                result = self.module(*args, **kwargs)
            results = [run.result(tensor) for tensor in _tensors(result) if _is_plain(tensor)]
        if not results:
            raise TypeError(f"the module gives no tensor, but {type(result).__name__}")
        entered, types = sorted(run.entered), sorted(run.types)
        found = {"calls": run.calls, "decisions": run.decisions, "entered": entered, "types": types}
        return found | {"arguments": arguments, "results": results}

    @contextlib.contextmanager
    def _left_as_it_was(self) -> Iterator[None]:
        """In training mode, a run draws random numbers and moves running statistics."""
        owners = [each for each in self.module.modules() if not isinstance(each, torch.jit.ScriptModule)]
        buffers = [(each, name, buffer) for each in owners for name, buffer in each.named_buffers(recurse=False)]
        kept = [buffer.clone() for _, _, buffer in buffers]
        try:
            with torch.random.fork_rng(devices=[]):
                yield
        finally:
            for (owner, name, buffer), before in zip(buffers, kept, strict=True):
                if _is_plain(buffer) and not torch.equal(buffer, before):
                    buffer.copy_(before)
                setattr(owner, name, buffer)


class _Run(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.calls: list[dict[str, Any]] = []
        self.decisions: list[dict[str, Any]] = []
        self.entered = {0}
        self.types: set[str] = set()
        self._tracer = tracer
        self._stack = [0]
        self._is_own_work = False
        weights = [*tracer.module.parameters(), *tracer.module.buffers()]
        self._weights = {(_storage(each), each.numel()) for each in weights if _is_plain(each)}
        # By id: the tensor, its version when it was recorded, and its call.
        self._known: dict[int, tuple[weakref.ref[torch.Tensor], int, int]] = {}
        # By storage, the last call that wrote it.
        self._writers: dict[int | None, int] = {}

    def enter(self, module: torch.nn.Module, _args: Any) -> None:
        position = self._tracer.positions.get(id(module), self._stack[-1])
        described = self._tracer.modules[position]
        if described["builtin"] and position not in self.entered:
            described["source"] = _users_line() or described["source"]
        self.entered.add(position)
        self._stack.append(position)

    def leave(self, module: torch.nn.Module, args: Any, result: Any) -> None:
        # The calls of a scripted module are not seen, so its results are known only now.
        if isinstance(module, torch.jit.ScriptModule):
            self._is_own_work = True
            self._record_all(type(module).__name__, _tensors(args), self._calls_of(_tensors(args)), _tensors(result))
            self._is_own_work = False
        self._stack.pop()

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = getattr(function, "__name__", "a function")
        if self._is_own_work:
            return function(*args, **(kwargs or {}))
        if name == "__get__":
            name = getattr(getattr(function, "__self__", None), "__name__", name)
        operands = _tensors((args, kwargs))
        reads = self._calls_of(operands)
        result = function(*args, **(kwargs or {}))
        if name in _DECISIONS and reads:
            self.decisions.append({"module": self._stack[-1], "source": _users_line(), "after": len(self.calls)})
        self._record_all(name.strip("_"), operands, reads, operands[:1] if name == "__setitem__" else _tensors(result))
        return result

    def _record_all(
        self, name: str, operands: list[torch.Tensor], reads: list[int], results: list[torch.Tensor]
    ) -> None:
        for tensor in results:
            if self._current(tensor) is not None or self._is_weight(tensor):
                continue
            is_operand = any(tensor is each for each in operands)
            is_view = not is_operand and any(_storage(tensor) == _storage(each) for each in operands)
            call = self.record(tensor, name, reads, is_view=is_view)
            self.calls[call] |= {"moves": is_view or name in _COPIES, "folds": name == "batch_norm"}

    def _is_weight(self, tensor: torch.Tensor) -> bool:
        return _is_plain(tensor) and (_storage(tensor), tensor.numel()) in self._weights

    def _current(self, tensor: torch.Tensor) -> int | None:
        """Its call, unless it has none or has been written since."""
        reference, version, call = self._known.get(id(tensor), (lambda: None, 0, 0))
        return call if reference() is tensor and version == _version(tensor) else None

    def _calls_of(self, tensors: list[torch.Tensor]) -> list[int]:
        return sorted({self.result(each) for each in tensors if not self._is_weight(each)})

    def result(self, tensor: torch.Tensor) -> int:
        """The call that gave the tensor its present value. One is made up for a tensor whose making was not seen."""
        if (call := self._current(tensor)) is not None:
            return call
        writer = self._writers.get(_storage(tensor))
        if writer is None:
            call = self.record(tensor, "a constant", [])
            self.calls[call]["moves"] = True
            return call
        # It shares its memory with a tensor that was written.
        reference, _, earlier = self._known.get(id(tensor), (lambda: None, 0, 0))
        call = self.record(tensor, "", sorted({writer, earlier if reference() is tensor else writer}), is_view=True)
        self.calls[call] |= {key: self.calls[writer][key] for key in ("function", "module", "source")}
        return call

    def record(self, tensor: torch.Tensor, function: str, reads: list[int], *, is_view: bool = False) -> int:
        call = len(self.calls)
        self.calls.append({"function": function, "module": self._stack[-1], "source": _users_line(), "reads": reads})
        self.calls[call]["source"] = self.calls[call]["source"] or self._tracer.modules[self._stack[-1]]["source"]
        storage = _storage(tensor) if _is_plain(tensor) else None
        if storage is not None or (_is_plain(tensor) and tensor.numel() == 0):
            self.calls[call]["file"] = self._tracer.save(tensor)
        if storage is not None and not is_view:
            self._writers[storage] = call
        self.types.add(str(tensor.dtype).removeprefix("torch."))
        self._known[id(tensor)] = (weakref.ref(tensor), _version(tensor), call)
        return call
