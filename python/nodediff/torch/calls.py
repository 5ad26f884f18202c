"""Watches the ATen calls of a run: judges each as it is made, or records them all."""

import collections
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from nodediff.torch.arguments import module_of
from nodediff.torch.judge import Judge
from nodediff.torch.operators import ALLOCATORS, is_composite, name_of, run_composite
from nodediff.torch.parts import Replay
from nodediff.torch.program import Json, Program
from nodediff.torch.tensors import is_plain, tensors_in

_OURS, _TORCH = (f"{Path(file).parent}/" for file in (__file__, torch.__file__))
_HALVES = {torch.float16: "f16", torch.bfloat16: "bf16"}
#: For each width, a NaN that no arithmetic makes.
_POISON = {
    torch.float16: (torch.int16, 0x7EA5),
    torch.bfloat16: (torch.int16, 0x7FE5),
    torch.float32: (torch.int32, 0x7FE5A5A5),
    torch.float64: (torch.int64, 0x7FFDA5A5A5A5A5A5),
}


def _precision(*path: str) -> str:
    setting: Any = torch.backends
    for name in (*path, "fp32_precision"):
        setting = getattr(setting, name, "")
    return str(setting)


def declared_arithmetic(op: OpOverload, tensors: Sequence[torch.Tensor]) -> set[str]:
    """What PyTorch's settings let this call's products do, as names for `allow`."""
    name = name_of(op)
    kind = "conv" if "convolution" in name else "rnn" if "rnn" in name else "matmul"
    if not any(tensor.is_cuda for tensor in tensors):
        precision = _precision("mkldnn", kind)
        return {precision} & {"tf32", "bf16"} if kind != "matmul" or name.endswith(("mm", "mv")) else set()
    library = "cuda" if kind == "matmul" else "cudnn"
    older = torch.backends.cuda.matmul if kind == "matmul" else torch.backends.cudnn
    precision = _precision(library, kind) or ("tf32" if older.allow_tf32 else "")
    narrow_sums = kind == "matmul" and getattr(torch.backends.cuda.matmul, "allow_fp16_accumulation", False)
    halves = any(tensor.dtype == torch.float16 for tensor in tensors)
    return ({precision} & {"tf32"}) | ({"f16-accumulate"} if narrow_sums and halves else set())


def stepwise_arithmetic(results: Iterable[torch.Tensor]) -> set[str]:
    """A kernel that gives halves may compute each step in that type, although its definition widens them."""
    return {_HALVES[each.dtype] for each in results if each.dtype in _HALVES}


class Watcher(TorchDispatchMode):  # type: ignore[misc]
    """Knows the module and the line of each call. Those of a gradient are the forward call's."""

    def __init__(self, reference: Any) -> None:
        super().__init__()
        module = module_of(reference)
        self._modules = {} if module is None else {id(each): name for name, each in module.named_modules()}
        self._forward: dict[int, Json] = {}
        self._counts: collections.Counter[str] = collections.Counter()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # The wrapper that this would add takes seconds to import.
        return "torch._dynamo" in sys.modules

    def __torch_dispatch__(self, op: OpOverload, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Such calls come whole only in inference mode.
        if is_composite(op):
            with self:
                return run_composite(op, *args, **(kwargs or {}))
        node = torch._C._current_autograd_node()
        place = self._forward.get(node._sequence_nr(), {}) if node else self._place()
        if not node and torch.is_grad_enabled():
            self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, place)
        return self.watch(op, args, kwargs or {}, place)

    def watch(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], place: Json) -> Any:
        raise NotImplementedError

    def describe(self, op: OpOverload, place: Json) -> Json:
        name = name_of(op)
        self._counts[name] += 1
        return {"name": f"{name}#{self._counts[name]}", "op": name} | place

    def _place(self) -> Json:
        """The innermost module, and the innermost line outside PyTorch, or else in its layers."""
        frame: FrameType | None = sys._getframe(1)
        module, source, layer = None if self._modules else "", "", ""
        while frame is not None and frame.f_code.co_name != "_run_watched" and not (source and module is not None):
            file = frame.f_code.co_filename
            if not source and not file.startswith((_OURS, _TORCH)):
                source = f"{file}:{frame.f_lineno}"
            elif not layer and file.startswith(f"{_TORCH}nn/modules/"):
                layer = f"{file}:{frame.f_lineno}"
            if module is None and frame.f_code.co_varnames[:1] == ("self",):
                module = self._modules.get(id(frame.f_locals.get("self")))
            frame = frame.f_back
        return {"module": module or "", "source": source or layer}


class EachCall(Watcher):
    """Sends each call to the judge with its real operands, and keeps nothing."""

    def __init__(self, reference: Any, judge: Judge) -> None:
        super().__init__(reference)
        self._judge = judge

    def watch(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], place: Json) -> Any:
        program = Program(self._judge.operators)
        result, computed = program.run(op, args, kwargs)
        if computed:
            call = self.describe(op, place)
            trace, inputs = program.trace((f"{call['name']}[{i}]", each) for i, each in enumerate(computed))
            if any("unknown" in step for step in trace["steps"]):
                trace, inputs, computed = _unknown_only(trace), [], []
            allowed = declared_arithmetic(op, [*inputs, *computed])
            if len(trace["steps"]) > 1:
                allowed |= stepwise_arithmetic(computed)
            self._judge.send(trace | {"alone": True, "calls": [call], "allow": sorted(allowed)}, inputs, computed)
        return result


def _unknown_only(trace: Json) -> Json:
    """Spares sending the tensors of a call that cannot be judged."""
    return {"steps": [step for step in trace["steps"] if "unknown" in step]}


class AllCalls(Watcher):
    """Records a whole run as one program."""

    def __init__(self, reference: Any, operators: Collection[str], replay: Replay | None = None) -> None:
        super().__init__(reference)
        self.program = Program(operators)
        self.calls: list[Json] = []
        self.allowed: set[str] = set()
        self._replay = replay

    def watch(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any], place: Json) -> Any:
        replay = None if torch._C._current_autograd_node() else self._replay
        if self._replay:
            self._replay.before(op, args, kwargs)
        line = replay and replay.begin(op, args, kwargs)
        self.program.call = len(self.calls)
        result, computed = self.program.run(op, args, kwargs)
        if name_of(op) in ALLOCATORS:
            result.zero_()
        if replay and line:
            replay.end(line, result, len(self.calls) if computed else None)
        if computed:
            self.calls.append(self.describe(op, place))
            self.allowed |= declared_arithmetic(op, computed)
        return result


class Poison(TorchDispatchMode):  # type: ignore[misc]
    """Fills new memory with a mark, which shows where a kernel did not write."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return Watcher._should_skip_dynamo()

    def __torch_dispatch__(self, op: OpOverload, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        for tensor in tensors_in(result) if name_of(op) in ALLOCATORS else ():
            if is_plain(tensor) and tensor.dtype in _POISON:
                bits, mark = _POISON[tensor.dtype]
                tensor.view(bits).fill_(mark)
        return result


def unwritten_in(name: str, tensor: torch.Tensor) -> str:
    if not is_plain(tensor) or tensor.dtype not in _POISON:
        return ""
    bits, mark = _POISON[tensor.dtype]
    marked = tensor.view(bits) == mark
    if not marked.any():
        return ""
    count, first = int(marked.sum()), marked.nonzero()[0].tolist()
    return f"{count} of {marked.numel()} elements of {name} hold memory that was never written, from {first} on"
