"""Runs PyTorch's kernels, compiled programs and custom kernels for the judge. docs/kernels.md is the manual."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_leaves, tree_map_only

from nodediff.program import NodediffError
from nodediff.results import Result
from nodediff.torch_arguments import argument_sets
from nodediff.torch_calls import AllCalls, EachCall, Poison, unwritten_in
from nodediff.torch_judge import Judge, start_judge
from nodediff.torch_parts import Replay, command_for
from nodediff.torch_program import Json, copy_of, memory_of
from nodediff.torch_state import is_plain, left_as_it_was
from nodediff.torch_trace import Arguments, uncompiled

Function = Callable[..., Any]
Tensors = dict[str, torch.Tensor]

_HALVES = {torch.float16: "f16", torch.bfloat16: "bf16"}
_STRIDES = "other strides"
_UNWATCHED = contextlib.nullcontext()
#: How a function says that it does not take some arguments.
_REFUSALS = (RuntimeError, ValueError, IndexError, AssertionError, TypeError)


def check(
    reference: Function,
    args: Any,
    candidate: str | Mapping[str, Any] | Function | None = None,
    gradients: bool = False,
    kwargs: Mapping[str, Any] | None = None,
    *,
    thorough: bool = False,
    strides: bool = True,
    repro: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Hold a candidate to what `reference`, a plain function or module, means on `args`.

    The candidate is None for PyTorch's own kernels, call by call; a backend's name or a dict of `torch.compile`'s
    keywords for the compiled program; or any callable, such as a Triton kernel's wrapper. `args` is a tensor, a tuple
    or a dict of keywords, or a list of such sets. `gradients` checks the backward pass too. `thorough` tries other
    sizes and magnitudes, and `strides=False` gives a custom kernel no other strides than those of `args`. `repro` is a
    folder for a script that shows a compiled program's fault. Other keywords, such as `allow="tf32"`, are the judge's.
    """
    if not callable(reference):
        raise TypeError(f"the reference is a function or a module, not {type(reference).__name__}")
    compiled = {"backend": candidate} if isinstance(candidate, str) else candidate
    if not (compiled is None or isinstance(compiled, Mapping) or callable(compiled)):
        raise TypeError(f"a candidate is None, a backend's name, a dict or a callable, not {type(candidate).__name__}")
    if repro is not None:
        _require_reproducible(compiled, Path(repro))
    reference = uncompiled(reference)
    sets = argument_sets(reference, args, kwargs or {})
    with start_judge(options) as judge:
        run = _Check(judge, reference, gradients)
        if compiled is None:
            label = "eager"
            for arguments in sets + (list(_varied(sets[0], reference)) if thorough else []):
                run.eagerly(arguments)
        elif isinstance(compiled, Mapping):
            label = _name_of(compiled.get("backend", "inductor"))
            run.compiled(compiled, sets, thorough, None if repro is None else Path(repro))
        else:
            label = _name_of(compiled)
            run.kernel(compiled, sets, thorough, strides)
        return judge.conclude(model=_name_of(reference), label=label, sets=run.sets, notes=run.notes)


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return function if isinstance(function, str) else str(getattr(function, "__name__", type(function).__name__))


def _require_reproducible(compiled: Any, folder: Path) -> None:
    if not isinstance(compiled, Mapping) or not isinstance(compiled.get("backend", ""), str):
        raise ValueError("repro is for a compiled program, whose backend has a name")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise NodediffError(f"{folder}: is not an empty folder, so no reproducer is written there; choose another name")


def _named(prefix: str, tree: Any) -> Tensors:
    return {prefix + keystr(path): x for path, x in tree_flatten_with_path(tree)[0] if isinstance(x, torch.Tensor)}


def _tensors_of(arguments: Arguments) -> Tensors:
    return _named("args", arguments.args) | _named("kwargs", arguments.kwargs)


def _mapped(arguments: Arguments, change: Callable[[torch.Tensor], torch.Tensor]) -> Arguments:
    made: dict[int, torch.Tensor] = {}

    def once(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in made:
            changed = change(tensor.detach()) if is_plain(tensor) else tensor.detach()
            made[id(tensor)] = changed.requires_grad_(tensor.requires_grad)
        return made[id(tensor)]

    args, kwargs = tree_map_only(torch.Tensor, once, (arguments.args, arguments.kwargs))
    return Arguments(args, kwargs, {})


def _copied(arguments: Arguments) -> Arguments:
    """With the same strides and offsets. Tensors that share memory still do."""
    memories: dict[int, Any] = {}

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if memory_of(tensor) not in memories:
            memories[memory_of(tensor)] = tensor.untyped_storage().clone()
        memory = memories[memory_of(tensor)]
        return tensor.new_empty(0).set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())

    return _mapped(arguments, copy)


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    if not (is_plain(a) and is_plain(b)):
        return True
    bits = [each.detach().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8) for each in (a, b)]
    return bool(a.shape == b.shape) and bool(torch.equal(*bits))


def _with_values(change: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[torch.Tensor], torch.Tensor]:
    """Changes the reals that hold no mask, in the strides that they have."""

    def changed(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point() or not tensor.numel() or (0 in tensor.stride() and tensor.numel() > 1):
            return tensor
        wide, limit = tensor.double(), torch.finfo(tensor.dtype).max / 2
        values = change(wide)
        return copy_of(tensor).copy_(values) if max(wide.abs().max(), values.abs().max()) < limit else tensor

    return changed


def _restrided(tensor: torch.Tensor) -> torch.Tensor:
    """With a gap behind each element."""
    return tensor.new_zeros(*tensor.shape, 2)[..., 0].copy_(tensor) if tensor.ndim else tensor


def _resized(size: int, wanted: int, tensor: torch.Tensor) -> torch.Tensor:
    for axis in (axis for axis in range(tensor.ndim) if tensor.shape[axis] == size):
        tensor = tensor.index_select(axis, torch.arange(wanted, device=tensor.device) % size)
    return tensor


@dataclass(frozen=True)
class _Variant:
    """Arguments that the user did not give, which the reference or the candidate may refuse."""

    arguments: Arguments
    trigger: str
    description: str


def _thorough(arguments: Arguments) -> Iterator[_Variant]:
    tensors = [each for each in _tensors_of(arguments).values() if is_plain(each)]
    # An index that is out of range would end a GPU's whole process.
    may_shrink = all(each.is_floating_point() or each.dtype == torch.bool for each in tensors)
    for size in sorted({size for each in tensors for size in each.shape if size > 1}):
        tile = 1 << (size - 1).bit_length()
        for wanted in sorted({1, size - 1, size + 1, tile - 1, tile, tile + 1} - {size}):
            if wanted > size or may_shrink:
                resized = _mapped(arguments, functools.partial(_resized, size, wanted))
                yield _Variant(resized, "shape", f"a size of {wanted} in place of {size}")
    for trigger, factor in (("large", 32), ("small", 1 / 32)):
        scaled = _mapped(arguments, _with_values(functools.partial(torch.mul, other=factor)))
        yield _Variant(scaled, trigger, f"values times {factor}")


def _varied(arguments: Arguments, reference: Function) -> Iterator[Arguments]:
    """Those of the thorough variants that the reference takes."""
    for variant in _thorough(arguments):
        try:
            _run_watched(reference, variant.arguments, None)
        except _REFUSALS:
            continue
        yield variant.arguments


@dataclass(frozen=True)
class _Run:
    #: With the gradients.
    outputs: Tensors
    #: The arguments, afterwards.
    arguments: Tensors
    has_gradients: bool


def _run_watched(function: Function, given: Arguments, parameters: Tensors | None, watcher: Any = _UNWATCHED) -> _Run:
    """Runs on copies of the arguments. With `parameters`, it also takes gradients, of them and of the arguments."""
    arguments = _copied(given)
    tensors = _tensors_of(arguments)
    leaves = {name: each for name, each in (tensors | (parameters or {})).items() if each.requires_grad}
    if parameters is not None and not leaves:
        leaves = {name: each.requires_grad_() for name, each in tensors.items() if each.is_floating_point()}
    owner = getattr(function, "__self__", function)
    module = owner if isinstance(owner, torch.nn.Module) else torch.nn.Module()
    gpus = sorted({each.device.index for each in (*tensors.values(), *module.parameters()) if each.is_cuda})
    with left_as_it_was(module, gpus), torch.set_grad_enabled(parameters is not None):
        with watcher:
            result = function(*arguments.args, **arguments.kwargs)
        outputs = _named("output", result)
        ends = [each for each in outputs.values() if each.requires_grad]
        if parameters is not None and ends and leaves:
            generator = torch.Generator().manual_seed(0)
            slopes = [torch.randn(each.shape, generator=generator, device="cpu").to(each) for each in ends]
            with watcher:
                found = torch.autograd.grad(ends, list(leaves.values()), slopes, allow_unused=True)
            for (name, leaf), slope in zip(leaves.items(), found, strict=True):
                outputs[f"gradient of {name}"] = torch.zeros_like(leaf) if slope is None else slope
    return _Run(outputs, tensors, bool(ends and leaves))


@dataclass(frozen=True)
class _Trace:
    """The reference's run on one set of arguments."""

    message: Json
    inputs: list[torch.Tensor]
    outputs: Tensors
    #: The arguments that it writes to, which count as outputs.
    written: list[str]


class _Check:
    def __init__(self, judge: Judge, reference: Function, gradients: bool) -> None:
        self.sets = 0
        self.notes: list[str] = []
        self._judge, self._reference, self._gradients = judge, reference, gradients
        self._each_call = EachCall(getattr(reference, "__self__", reference), judge)

    def eagerly(self, arguments: Arguments) -> None:
        self.sets += 1
        self._run(self._reference, arguments, self._each_call)

    def kernel(self, kernel: Function, sets: Sequence[Arguments], thorough: bool, strides: bool) -> None:
        for arguments in sets:
            trace = self._trace_reference(arguments)
            first = self._run(kernel, arguments)
            # It may keep its results in memory of its own.
            first = replace(first, outputs={name: copy_of(each) for name, each in first.outputs.items()})
            again = self._run(kernel, arguments, Poison())
            marks = filter(None, (unwritten_in(*output) for output in again.outputs.items()))
            if self._is_wrong(trace, arguments, first, unwritten=next(marks, None)):
                return
            if not _gave_the_same(first, again) and self._is_wrong(trace, arguments, again, repeats=True):
                return
        other = _mapped(sets[0], _with_values(lambda x: (x.flip(0) if x.ndim else x) * 0.875))
        variants = [_Variant(other, "", "other values")]
        if strides:
            variants.append(_Variant(_mapped(sets[-1], _restrided), _STRIDES, _STRIDES))
        for variant in (*variants, *(_thorough(sets[0]) if thorough else ())):
            if self._is_wrong_on(variant, kernel, first if variant.trigger == _STRIDES else None):
                return

    def compiled(
        self, options: Mapping[str, Any], sets: Sequence[Arguments], thorough: bool, repro: Path | None
    ) -> None:
        program = torch.compile(self._reference, **options)
        for number, arguments in enumerate((*sets, *(_varied(sets[0], self._reference) if thorough else ()))):
            # Past its limit of recompilations, Dynamo would run the reference in the candidate's place.
            if number % torch._dynamo.config.cache_size_limit == 0:
                torch.compiler.reset()
            replay = Replay()
            trace = self._trace_reference(arguments, replay)
            needed = {step["call"] for step in trace.message["steps"]}
            parts = [call for call in replay.calls() if call in needed]
            run = self._run(program, arguments)
            self._send(trace, arguments, run, parts=parts, reproduce=repro and command_for(repro), sample=self.sets)
            self.sets += 1
            while "run" in (request := self._judge.receive()):
                self._run_part(replay, request["run"], options)
            if blamed := request["blamed"]:
                if repro:
                    replay.part(blamed).save(repro, options)
                return

    def _run_part(self, replay: Replay, calls: Sequence[int], options: Mapping[str, Any]) -> None:
        torch.compiler.reset()
        part = replay.part(calls)
        arguments = Arguments(part.inputs, {}, {})
        parameters: Tensors | None = {} if any(each.requires_grad for each in part.inputs) and self._gradients else None
        try:
            trace = self._trace(part.function(), arguments, parameters)
            run = _run_watched(torch.compile(part.function(), **options), arguments, parameters)
        except (*_REFUSALS, NodediffError) as error:
            if not self.notes:
                self.notes.append(f"a part of the program could not be run while bisecting: {error!r:.200}")
            self._judge.send({})
        else:
            self._send(trace, arguments, run)

    def _parameters(self, function: Function) -> Tensors | None:
        """A candidate that is no module of its own is taken to use the reference's."""
        if not self._gradients:
            return None
        for each in (uncompiled(function), self._reference):
            owner = getattr(each, "__self__", each)
            if isinstance(owner, torch.nn.Module):
                return dict(owner.named_parameters())
        return {}

    def _run(self, function: Function, arguments: Arguments, watcher: Any = _UNWATCHED) -> _Run:
        run = _run_watched(function, arguments, self._parameters(function), watcher)
        if self._gradients and not run.has_gradients:
            raise NodediffError(f"no output of {_name_of(function)} has a gradient, so there is none to check")
        return run

    def _trace_reference(self, arguments: Arguments, replay: Replay | None = None) -> _Trace:
        return self._trace(self._reference, arguments, self._parameters(self._reference), replay)

    def _trace(
        self, function: Function, arguments: Arguments, parameters: Tensors | None, replay: Replay | None = None
    ) -> _Trace:
        watcher = AllCalls(getattr(function, "__self__", function), self._judge.operators, replay)
        run = _run_watched(function, arguments, parameters, watcher)
        if replay:
            replay.note_outputs(run.outputs.values())
        written = [name for name, each in run.arguments.items() if watcher.program.has_written(each)]
        outputs = run.outputs | {name: run.arguments[name] for name in written}
        given = set(map(memory_of, run.arguments.values()))
        if not watcher.calls and all(memory_of(each) in given for each in outputs.values()):
            watcher.calls.append(watcher.describe(torch.ops.aten.alias.default, {}))
        if not watcher.calls or not outputs:
            raise NodediffError(f"{_name_of(function)} gives no tensor that it computes with PyTorch's operators")
        message, inputs = watcher.program.trace(outputs.items())
        return _Trace(message | {"calls": watcher.calls, "allow": sorted(watcher.allowed)}, inputs, outputs, written)

    def _send(self, trace: _Trace, arguments: Arguments, run: _Run, **more: Any) -> None:
        outputs = [*run.outputs.values(), *(run.arguments[name] for name in trace.written)]
        if len(outputs) != len(trace.outputs):
            names = [", ".join(each) or "no tensor" for each in (trace.outputs, [*run.outputs, *trace.written])]
            raise NodediffError(f"the reference gives {names[0]}, but the candidate gives {names[1]}")
        for name, tensor in _tensors_of(arguments).items():
            if name not in trace.written and not _is_same(tensor, run.arguments[name]):
                more.setdefault("overwritten", name)
        self._judge.send(trace.message | more, trace.inputs, outputs)

    def _is_wrong(self, trace: _Trace, arguments: Arguments, run: _Run, **more: Any) -> bool:
        # A kernel that gives halves may compute each step in that type, where PyTorch's own would widen them.
        halves = {_HALVES[each.dtype] for each in trace.outputs.values() if each.dtype in _HALVES}
        self.sets += not more.get("repeats")
        self._send(
            trace, arguments, run, allow=sorted({*trace.message["allow"], *halves}), sample=self.sets - 1, **more
        )
        return bool(self._judge.receive()["blamed"])

    def _is_wrong_on(self, variant: _Variant, kernel: Function, judged: _Run | None) -> bool:
        """`judged` is a run on the same values that has passed."""
        try:
            trace = self._trace_reference(variant.arguments)
        except _REFUSALS:
            return False
        try:
            run = self._run(kernel, variant.arguments)
        except Exception as error:
            self.notes.append(f"the candidate refused {variant.description}: {error!r:.200}")
            return False
        unchanged = all(map(_is_same, _tensors_of(variant.arguments).values(), run.arguments.values()))
        if judged and unchanged and _gave_the_same(judged, run):
            self.sets += 1
            return False
        wrong = self._is_wrong(trace, variant.arguments, run, variant=True, trigger=variant.trigger)
        if wrong:
            self.notes.append(f"it is right on the given arguments, and wrong with {variant.description}")
        return wrong


def _gave_the_same(a: _Run, b: _Run) -> bool:
    tensors = [tree_leaves((each.outputs, each.arguments)) for each in (a, b)]
    return len(tensors[0]) == len(tensors[1]) and all(map(_is_same, *tensors))
