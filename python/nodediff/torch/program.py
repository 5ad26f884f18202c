"""Writes ATen calls down as steps without views or side effects, which importers/aten gives a meaning."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from nodediff.torch.decompositions import decomposition_of
from nodediff.torch.decompositions.norms import running_statistics
from nodediff.torch.operators import (
    ALLOCATORS,
    apply,
    bound,
    is_composite,
    is_random,
    name_of,
    pytorchs_decomposition,
    run_composite,
    updated_by,
    without_writes,
    written_by,
)
from nodediff.torch.tensors import copy_of, fills_memory, flat, is_plain, memory_of, tensors_in, type_of

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}

Json = dict[str, Any]


def _is_readable(tensor: torch.Tensor) -> bool:
    ordinary = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return ordinary and is_plain(tensor) and not tensor.is_complex() and "_x2" not in str(tensor.dtype)


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return (tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()) if is_plain(tensor) else ()


@dataclass
class _Memory:
    """What a storage holds now."""

    #: Keeps the storage, so that no other takes its address.
    owner: torch.Tensor
    #: The value that fills it, once a call has written to it.
    base: int | None = None
    dtype: torch.dtype | None = None
    strides: Sequence[int] = ()
    call: int = 0
    views: dict[tuple[Any, ...], int] = field(default_factory=dict)
    inputs: list[int] = field(default_factory=list)


class Program:
    """Values go by number. A view is worked out from its strides when it is read, so no view is a step."""

    def __init__(self, operators: Collection[str]) -> None:
        #: The call to which new steps belong.
        self.call = 0
        self._operators = operators
        self._count = 0
        self._inputs: dict[int, torch.Tensor] = {}
        self._steps: list[Json] = []
        self._memories: dict[int, _Memory] = {}
        self._decomposing: set[str] = set()

    def run(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, list[torch.Tensor]]:
        """Makes the call. Gives its result, and the tensors that it computed or wrote and that have right values."""
        values = bound(op, args, kwargs)
        if written := written_by(op, values):
            contents = self._before_writing(op, values, written)
            result = op(*args, **kwargs)
            for tensor, content in zip(written, contents, strict=True):
                self._define(tensor, self._step("_to_copy", [{"id": content}], [tensor])[0])
            return result, [tensor for tensor in written if tensor.numel()]
        statistics = updated_by(op, values)
        updates = self._before_updating(op, values, statistics) if statistics else []
        result = op(*args, **kwargs)
        known = {memory_of(tensor) for tensor in tensors_in(values)}
        fresh = any(memory_of(tensor) not in known for tensor in tensors_in(result))
        if not fresh or name_of(op) in ALLOCATORS:
            return result, []
        computed = []
        numbers = list(self._lower(op, values, result))
        if all(number is None for number in numbers):
            numbers = list(self._unknown(op, tensors_in(result), "the decomposition of {} has another shape"))
        for tensor, number in zip(tensors_in(result), numbers, strict=True):
            if number is None:
                self._define(tensor, self._unknown(op, [tensor], "only its kernel can read a result of {}")[0])
            elif tensor.numel():
                self._define(tensor, number)
                computed.append(tensor)
        for tensor, number in zip(statistics, updates, strict=True):
            self._define(tensor, number)
        return result, computed + statistics

    def read(self, tensor: torch.Tensor) -> int:
        memory, layout = self._memory(tensor), _layout(tensor)
        if layout in memory.views:
            return memory.views[layout]
        if not _is_readable(tensor) or (memory.base is not None and memory.dtype != tensor.dtype):
            reason = f"the reference cannot read this {tensor.dtype} tensor"
            number = self._step("read_view", [], [tensor], unknown=reason)[0]
        elif memory.base is None or not tensor.numel():
            number = self._input(tensor.detach())
            memory.inputs.append(number)
        else:
            view = [{"id": memory.base}, memory.strides, tensor.stride(), tensor.storage_offset()]
            number = self._step("read_view", view, [tensor], call=memory.call)[0]
        memory.views[layout] = number
        return number

    def has_written(self, tensor: torch.Tensor) -> bool:
        return self._memory(tensor).base is not None

    def trace(self, outputs: Iterable[tuple[str, torch.Tensor]]) -> tuple[Json, list[torch.Tensor]]:
        """The steps that lead to these, and the values of their inputs."""
        ends = [{"name": name, "id": self.read(each), "call": self._memory(each).call} for name, each in outputs]
        needed = {end["id"] for end in ends}
        steps = []
        for step in reversed(self._steps):
            if any(result["id"] in needed for result in step["results"]):
                steps.append(step)
                needed.update(step["reads"])
        inputs = {number: tensor for number, tensor in self._inputs.items() if number in needed}
        trace = {"inputs": [{"id": number} for number in inputs], "steps": steps[::-1], "outputs": ends}
        return trace, list(inputs.values())

    def _memory(self, tensor: torch.Tensor) -> _Memory:
        key = memory_of(tensor)
        if key not in self._memories:
            self._memories[key] = _Memory(tensor.detach())
        return self._memories[key]

    def _input(self, tensor: torch.Tensor) -> int:
        self._count += 1
        self._inputs[self._count] = tensor
        return self._count

    def _step(self, op: str, arguments: list[Any], results: Sequence[torch.Tensor], **more: Any) -> list[int]:
        numbers = list(range(self._count + 1, self._count + 1 + len(results)))
        self._count += len(results)
        types = [type_of(each) if is_plain(each) else {} for each in results]
        self._steps.append(
            {
                "op": op,
                "call": self.call,
                "arguments": arguments,
                "reads": [each["id"] for each in flat(arguments) if isinstance(each, dict)],
                "results": [{"id": number, **each} for number, each in zip(numbers, types, strict=True)],
            }
            | more
        )
        return numbers

    def _unknown(self, op: OpOverload, results: Sequence[torch.Tensor], reason: str = "") -> list[int]:
        reason = reason or ("{} draws random numbers" if is_random(op) else "the reference has no operator {}")
        return self._step(op.__name__, [], results, unknown=reason.replace("{}", str(op)))

    def _define(self, tensor: torch.Tensor, number: int) -> None:
        memory = self._memory(tensor)
        if not _is_readable(tensor) or fills_memory(tensor):
            memory.base, memory.strides = number, tensor.stride() if is_plain(tensor) else ()
        else:
            count = tensor.untyped_storage().nbytes() // tensor.element_size()
            whole = tensor.detach().as_strided((count,), (1,), 0)
            if memory.base is None:
                memory.base, memory.strides = self._input(whole.clone()), (1,)
            elif memory.dtype != tensor.dtype:
                memory.base, memory.strides = self.read(whole), (1,)
            view = [{"id": memory.base}, memory.strides, tensor.stride(), tensor.storage_offset(), {"id": number}]
            memory.base, memory.strides = self._step("write_view", view, [whole])[0], (1,)
        memory.dtype, memory.call, memory.views = tensor.dtype, self.call, {_layout(tensor): number}

    def _before_writing(self, op: OpOverload, values: Sequence[Any], written: Sequence[torch.Tensor]) -> list[int]:
        """What each of the tensors is going to hold."""
        twin, numbers = without_writes(op), []
        if twin is not None and not is_random(op):
            operands = [value for each, value in zip(op._schema.arguments, values, strict=True) if not each.is_out]
            numbers = [each for each in self._lower(twin, operands, apply(twin, twin, operands)) if each is not None]
        self._keep_inputs(written)
        return numbers if len(numbers) == len(written) else self._unknown(op, written)

    def _before_updating(self, op: OpOverload, values: Sequence[Any], statistics: list[torch.Tensor]) -> list[int]:
        numbers = self._decompose(op, values, lambda: running_statistics(*values), statistics) or []
        self._keep_inputs(statistics)
        return [each for each in numbers if each is not None]

    def _keep_inputs(self, written: Sequence[torch.Tensor]) -> None:
        for memory in map(self._memory, written):
            while memory.inputs:
                number = memory.inputs.pop()
                self._inputs[number] = copy_of(self._inputs[number])

    def _encoded(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return {"id": self.read(value)}
        if isinstance(value, list | tuple):
            return [self._encoded(each) for each in value]
        if isinstance(value, int):
            return int(value)
        # Results have their types with them, and devices and layouts change no value.
        return repr(value) if isinstance(value, float) else value if isinstance(value, str) else None

    def _lower(self, op: OpOverload, values: Sequence[Any], result: Any) -> Sequence[int | None]:
        """A value for each tensor of the result, or None for one that only its kernel can read."""
        results = tensors_in(result)
        if not all(map(_is_readable, tensors_in([values, result]))) or any(type(x) is complex for x in values):
            return self._unknown(op, results, "the reference has no {} of complex, sparse, packed or wrapped tensors")
        own = decomposition_of(op)
        if own and (numbers := self._decompose(op, values, lambda: own(*values), result)):
            return numbers
        if op.namespace == "aten" and (op.__name__ in self._operators or name_of(op) in self._operators):
            more = {}
            if name_of(op) in _COMPARISONS:
                more["promoted"] = type_of(torch.empty(0, dtype=torch.result_type(*values[:2])))["dtype"]
            return self._step(op.__name__, self._encoded(values), results, **more)
        theirs = pytorchs_decomposition(op)
        if theirs is None or is_random(op):
            return self._unknown(op, results)
        return self._decompose(op, values, lambda: apply(theirs, op, values), result) or self._unknown(op, results)

    def _decompose(
        self, op: OpOverload, values: Sequence[Any], decomposition: Callable[[], Any], result: Any
    ) -> list[int | None] | None:
        """It runs on the real tensors, but only its calls and their shapes are kept."""
        # Some of PyTorch's decompositions lead back to the same call.
        call = repr([op, *(x.dtype if isinstance(x, torch.Tensor) else x for x in flat(values))])
        if call in self._decomposing:
            return None
        self._decomposing.add(call)
        try:
            with torch._C._DisableAutocast(), _Parts(self):
                made = decomposition()
                if made is NotImplemented:
                    return None
                pairs = zip(flat(result), flat(made) + [None] * len(flat(result)), strict=False)
                parts = [_like(real, part) for real, part in pairs if isinstance(real, torch.Tensor)]
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
            cause = str(error).partition("\n")[0]
            return list(self._unknown(op, tensors_in(result), f"{{}} could not be decomposed: {cause}"))
        finally:
            self._decomposing.remove(call)
        return [None if part is None else self.read(part) for part in parts]


def _like(real: torch.Tensor, part: torch.Tensor | None) -> torch.Tensor | None:
    """A result of another size is left empty or padded to whole tiles, so only its kernel can read it."""
    return None if part is None or part.numel() != real.numel() else part.to(real.dtype).reshape(real.shape)


class _Parts(TorchDispatchMode):  # type: ignore[misc]
    """Adds the calls of a decomposition to the program."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, op: OpOverload, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_composite(op):
            with self:
                return run_composite(op, *args, **(kwargs or {}))
        if op is torch.ops.prims.copy_to.default:
            op = torch.ops.aten.copy_.default
        result = self._program.run(op, args, kwargs or {})[0]
        return result.zero_() if name_of(op) in ALLOCATORS else result
