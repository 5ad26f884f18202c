"""Records what a PyTorch module computes: each tensor, what it was made from, and in which module and line."""

import contextlib
import copy
import dataclasses
import inspect
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from nodediff.torch.arguments import Arguments, uncompiled
from nodediff.torch.state import full_float32, gpus_of, left_as_it_was, random_state
from nodediff.torch.tensors import is_plain

_FRAMEWORK = f"{Path(torch.__file__).parent}{os.sep}"
# Whatever torch.compile compiles is called from here.
_COMPILER = str(Path(_FRAMEWORK, "_dynamo", "eval_frame.py"))
# These lend a tensor's memory to code whose writes PyTorch does not see.
_LOANS = {"numpy", "__array__", "__dlpack__", "__cuda_array_interface__", "data_ptr", "untyped_storage", "storage"}
# These hand a tensor's value to Python, where tracing loses sight of it.
_DECISIONS = {"__bool__", "__int__", "__float__", "__index__", "__array__", "item", "tolist", "numpy", "equal"}
_COPIES = {"clone", "contiguous", "double", "flatten", "float", "reshape", "to", "type_as"}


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


def _storage(tensor: torch.Tensor) -> StorageWeakRef | None:
    """Equal for tensors that share their memory. Unlike an address, it is never given out twice."""
    # A tensor within vmap has none.
    with contextlib.suppress(RuntimeError):
        if is_plain(tensor) and tensor.untyped_storage().data_ptr():
            return StorageWeakRef(tensor.untyped_storage())
    return None


def _version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _array(tensor: torch.Tensor) -> NDArray[Any]:
    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    plain = torch.view_as_real(plain) if plain.is_complex() else plain
    # NumPy lacks the narrow types.
    plain = plain.float() if plain.is_floating_point() and plain.element_size() < 4 else plain
    array: NDArray[Any] = plain.contiguous().numpy()
    return array


def _frames() -> Iterator[FrameType]:
    """From here out to the start of the traced run."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not Tracer.run.__code__:
        yield frame
        frame = frame.f_back


def _users_line() -> str:
    """The innermost line outside PyTorch, or else that of PyTorch's own innermost module."""
    fallback = ""
    for frame in _frames():
        file = frame.f_code.co_filename
        if file != __file__ and not file.startswith((_FRAMEWORK, contextlib.__file__)):
            return f"{file}:{frame.f_lineno}"
        if not fallback and frame.f_code.co_name == "forward":
            fallback = f"{file}:{frame.f_lineno}"
    return fallback


def _describe(name: str, module: torch.nn.Module) -> dict[str, Any]:
    code = getattr(inspect.unwrap(module.forward), "__code__", None)
    source = f"{code.co_filename}:{code.co_firstlineno}" if code else type(module).__name__
    builtin = code is None or source.startswith(_FRAMEWORK)
    return {"name": name, "source": source, "training": bool(module.training), "builtin": builtin}


class Tracer:
    """Writes the tensors of a module's runs into a folder. importers/tensors/trace_file.cpp reads the rest."""

    def __init__(self, module: torch.nn.Module, folder: Path) -> None:
        named = [(name, each) for name, each in module.named_modules() if uncompiled(each) is each]
        self.module = module
        self.modules = [
            _describe(".".join(part for part in name.split(".") if part != "_orig_mod"), each) for name, each in named
        ]
        self.positions = {id(each): position for position, (_, each) in enumerate(named)}
        self.is_compiled = False
        self._folder = folder
        self._files = 0

    def save(self, tensor: torch.Tensor) -> str:
        self._files += 1
        np.save(self._folder / f"{self._files}.npy", _array(tensor), allow_pickle=False)
        return f"{self._files}.npy"

    def holds(self, file: str, tensor: torch.Tensor) -> bool:
        return bool(np.load(self._folder / file).tobytes() == _array(tensor).tobytes())

    def trace(self, sets: Sequence[Arguments], input_names: Sequence[str]) -> dict[str, Any]:
        with torch.compiler.set_stance("force_eager"):
            runs = [self.run(each, input_names, _Run.eagerly) for each in sets]
        trace: dict[str, Any] = {"modules": self.modules, "runs": runs}
        if not self.is_compiled:
            return trace
        try:
            compiled = [self.run(each, input_names, _Run.compiled) for each in sets]
        except Exception as error:
            cause = " ".join(str(error).split("\n\n")[0].split())
            return trace | {"compile_error": f"{type(error).__name__}: {cause}"}
        for run, eager in zip(compiled, runs, strict=True):
            run["types"] = eager["types"]
        return trace | {"compiled_runs": compiled}

    def run(self, given: Arguments, input_names: Sequence[str], call: Callable[..., Any]) -> dict[str, Any]:
        buffers = list(self.module.buffers())
        gpus = gpus_of([*_tensors(given), *self.module.parameters(), *buffers])
        # A buffer that was made in inference mode can be written only there.
        inference = torch.inference_mode(any(each.is_inference() for each in buffers))
        with inference, torch.no_grad(), full_float32(), left_as_it_was(self.module, gpus):
            # The module may write into its arguments.
            args, kwargs, named = copy.deepcopy(given, {id(each): each.detach().clone() for each in _tensors(given)})
            run = _Run(self)
            arguments = [
                {"name": name, "call": run.record(torch.as_tensor(leaf), "an argument", [])}
                for name, leaf in _leaves(named)
                if isinstance(leaf, int | float) or (isinstance(leaf, torch.Tensor) and is_plain(leaf))
            ]
            for argument, name in zip(arguments, input_names, strict=False):
                argument["name"] = name
            before = random_state(gpus)
            result = call(run, args, kwargs)
            random = run.has_generator or not torch.equal(before, random_state(gpus))
            leaves = [(name, leaf) for name, leaf in _leaves(result) if torch.is_tensor(leaf) and is_plain(leaf)]
            results = [run.result(leaf) for _, leaf in leaves]
        if not results:
            raise TypeError(f"the module gives no tensor, but {type(result).__name__}")
        entered, types = sorted(run.entered), sorted(run.types)
        found = {"calls": run.calls, "decisions": run.decisions, "entered": entered, "types": types, "random": random}
        names = ["" if name[:1].isdigit() else name for name, _ in leaves]
        return found | {"arguments": arguments, "results": results, "result_names": names}


class _Known(NamedTuple):
    """A tensor as it was when it was recorded."""

    tensor: weakref.ref[torch.Tensor]
    call: int
    version: int
    #: The last call that had written its memory.
    writer: int | None


class _Loan(NamedTuple):
    """A call that handed a tensor's memory to code outside PyTorch."""

    #: The function, the module and the line.
    place: dict[str, Any]
    reads: list[int]


class _Run(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.calls: list[dict[str, Any]] = []
        self.decisions: list[dict[str, Any]] = []
        self.entered = {0}
        self.types: set[str] = set()
        self.has_generator = False
        self._tracer = tracer
        self._stack = [0]
        self._is_own_work = False
        weights = [*tracer.module.parameters(), *tracer.module.buffers()]
        self._weights = {(_storage(each), each.numel()) for each in weights if is_plain(each)}
        # By id.
        self._known: dict[int, _Known] = {}
        # By storage, the last call that wrote it.
        self._writers: dict[StorageWeakRef | None, int] = {}
        self._loans: dict[StorageWeakRef | None, _Loan] = {}

    def eagerly(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with (
            register_module_forward_pre_hook(self._enter),
            register_module_forward_hook(self._leave, always_call=True),
            self,
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Using `torch.compile.* global hooks")
            return self._tracer.module(*args, **kwargs)

    def compiled(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Nothing watches it, as that would change what is compiled."""
        reads = list(range(len(self.calls)))
        result = self._tracer.module(*args, **kwargs)
        self.entered = set(range(len(self._tracer.modules)))
        for tensor in _tensors(result):
            self.record(tensor, "torch.compile", reads)
        return result

    @contextlib.contextmanager
    def _own_work(self) -> Iterator[None]:
        self._is_own_work = True
        try:
            yield
        finally:
            self._is_own_work = False

    def _enter(self, module: torch.nn.Module, args: Any) -> None:
        # What the caller wrote unseen is the caller's doing.
        with self._own_work():
            self._calls_of(_tensors(args))
        position = self._tracer.positions.get(id(module), self._stack[-1])
        described = self._tracer.modules[position]
        if described["builtin"] and position not in self.entered:
            described["source"] = _users_line() or described["source"]
        self.entered.add(position)
        self._stack.append(position)

    def _leave(self, module: torch.nn.Module, args: Any, result: Any) -> None:
        with self._own_work():
            # The calls of a scripted module are not seen, so its results are known only now.
            if isinstance(module, torch.jit.ScriptModule):
                reads = sorted({known.call for each in _tensors(args) if (known := self._find(each))})
                self._record_all(type(module).__name__, _tensors(args), reads, _tensors(result))
            self._calls_of(_tensors((args, result)))
        self._stack.pop()

    def __torch_function__(
        self, function: Callable[..., Any], _types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._is_own_work:
            return function(*args, **kwargs)
        name = getattr(function, "__name__", "a function")
        is_assignment = name == "__set__"
        if name == "__get__" or is_assignment:
            name = getattr(getattr(function, "__self__", None), "__name__", name)
        self._tracer.is_compiled |= any(frame.f_code.co_filename == _COMPILER for frame in _frames())
        self.has_generator |= kwargs.get("generator") is not None
        operands = _tensors((args, kwargs))
        reads = self._calls_of(operands)
        versions = [_version(each) for each in operands]
        result = function(*args, **kwargs)
        results = _tensors(result)
        if name in _DECISIONS and reads:
            self.decisions.append({"module": self._stack[-1], "source": _users_line(), "after": len(self.calls)})
        if name in _LOANS and operands:
            self._loans[_storage(operands[0])] = _Loan(self._place(name.strip("_")), reads)
        for operand, version in zip(operands, versions, strict=True):
            # An inference tensor counts no writes, and assigning to `data` is none.
            is_handed_back = result is None or any(operand is each for each in results)
            is_suspect = is_assignment or (operand.is_inference() and is_handed_back)
            if _version(operand) != version or (is_suspect and self._has_changed(operand)):
                self.record(operand, name.strip("_"), reads)
        self._record_all(name.strip("_"), operands, reads, results)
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
        storage = _storage(tensor)
        return (storage, tensor.numel()) in self._weights and (storage is None or storage not in self._writers)

    def _find(self, tensor: torch.Tensor) -> _Known | None:
        known = self._known.get(id(tensor))
        return known if known and known.tensor() is tensor else None

    def _has_changed(self, tensor: torch.Tensor) -> bool:
        known = self._find(tensor)
        file = self.calls[known.call].get("file") if known else None
        return file is not None and not self._tracer.holds(file, tensor)

    def _current(self, tensor: torch.Tensor) -> int | None:
        """Its call, unless it has none or has been written since."""
        known, storage = self._find(tensor), _storage(tensor)
        if known is None or (known.version, known.writer) != (_version(tensor), self._writers.get(storage)):
            return None
        return None if storage in self._loans and self._has_changed(tensor) else known.call

    def _calls_of(self, tensors: list[torch.Tensor]) -> list[int]:
        return sorted({self.result(each) for each in tensors if not self._is_weight(each)})

    def result(self, tensor: torch.Tensor) -> int:
        """The call that gave the tensor its present value. One is made up for a tensor whose making was not seen."""
        if (call := self._current(tensor)) is not None:
            return call
        known, storage = self._find(tensor), _storage(tensor)
        writer = self._writers.get(storage)
        if writer is None:
            return self._from_outside(tensor)
        reads = sorted({writer, known.call if known else writer})
        if known is None or known.writer != writer:
            # It shares its memory with a tensor that was written.
            call = self.record(tensor, "", reads, is_view=True)
            self.calls[call] |= {key: self.calls[writer][key] for key in ("function", "module", "source")}
            return call
        call = self.record(tensor, "a write in place", reads)
        if loan := self._loans.get(storage):
            self.calls[call] |= loan.place
        return call

    def _from_outside(self, tensor: torch.Tensor) -> int:
        """A constant, unless this module has handed tensors to other code, which may have made it from them."""
        loans = [loan for loan in self._loans.values() if loan.place["module"] == self._stack[-1] and loan.reads]
        call = self.record(tensor, "a constant", sorted({read for loan in loans for read in loan.reads}))
        self.calls[call] |= loans[-1].place if loans else {"moves": True}
        return call

    def _place(self, function: str) -> dict[str, Any]:
        module = self._stack[-1]
        source = _users_line() or self._tracer.modules[module]["source"]
        return {"function": function, "module": module, "source": source}

    def record(self, tensor: torch.Tensor, function: str, reads: list[int], *, is_view: bool = False) -> int:
        call = len(self.calls)
        self.calls.append(self._place(function) | {"reads": reads})
        storage = _storage(tensor)
        if storage is not None or (is_plain(tensor) and tensor.numel() == 0):
            self.calls[call]["file"] = self._tracer.save(tensor)
        if storage is not None and not is_view:
            self._writers[storage] = call
        self.types.add(str(tensor.dtype).removeprefix("torch."))
        self._known[id(tensor)] = _Known(weakref.ref(tensor), call, _version(tensor), self._writers.get(storage))
        return call
