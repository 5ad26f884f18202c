"""Runs PyTorch's kernels, compiled programs and custom kernels for the judge. docs/kernels.md is the manual."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from nodediff.program import NodediffError
from nodediff.results import Result
from nodediff.torch.arguments import (
    Arguments,
    Function,
    Tensors,
    argument_sets,
    copied,
    module_of,
    named_tensors,
    tensors_of,
    uncompiled,
)
from nodediff.torch.calls import AllCalls, EachCall, Poison, stepwise_arithmetic, unwritten_in
from nodediff.torch.judge import Judge, start_judge
from nodediff.torch.parts import Replay, command_for
from nodediff.torch.program import Json
from nodediff.torch.state import gpus_of, left_as_it_was
from nodediff.torch.tensors import copy_of, is_same, memory_of
from nodediff.torch.variants import STRIDES, Variant, other_strides, other_values, thorough_variants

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


def _varied(arguments: Arguments, reference: Function) -> Iterator[Arguments]:
    """Those of the thorough variants that the reference takes."""
    for variant in thorough_variants(arguments):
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
    #: The module's own, which have been put back, and what the run had left in them.
    buffers: Tensors
    stored: Tensors
    has_gradients: bool


def _run_watched(function: Function, given: Arguments, parameters: Tensors | None, watcher: Any = _UNWATCHED) -> _Run:
    """Runs on copies of the arguments. With `parameters`, it also takes gradients, of them and of the arguments."""
    arguments = copied(given)
    tensors = tensors_of(arguments)
    leaves = {name: each for name, each in (tensors | (parameters or {})).items() if each.requires_grad}
    if parameters is not None and not leaves:
        leaves = {name: each.requires_grad_() for name, each in tensors.items() if each.is_floating_point()}
    module = module_of(function)
    module = torch.nn.Module() if module is None else module
    gpus = gpus_of([*tensors.values(), *module.parameters()])
    with left_as_it_was(module, gpus), torch.set_grad_enabled(parameters is not None):
        buffers = {f"buffer {name}": each for name, each in module.named_buffers()}
        with watcher:
            result = function(*arguments.args, **arguments.kwargs)
        outputs = named_tensors("output", result)
        ends = [each for each in outputs.values() if each.requires_grad]
        if parameters is not None and ends and leaves:
            generator = torch.Generator().manual_seed(0)
            slopes = [torch.randn(each.shape, generator=generator, device="cpu").to(each) for each in ends]
            with watcher:
                found = torch.autograd.grad(ends, list(leaves.values()), slopes, allow_unused=True)
            for (name, leaf), slope in zip(leaves.items(), found, strict=True):
                outputs[f"gradient of {name}"] = torch.zeros_like(leaf) if slope is None else slope
        stored = {name: copy_of(each) for name, each in buffers.items()}
    return _Run(outputs, tensors, buffers, stored, bool(ends and leaves))


@dataclass(frozen=True)
class _Trace:
    """The reference's run on one set of arguments."""

    message: Json
    inputs: list[torch.Tensor]
    outputs: Tensors
    #: The arguments and buffers that it writes to, which count as outputs.
    written: list[str]


class _Check:
    def __init__(self, judge: Judge, reference: Function, gradients: bool) -> None:
        self.sets = 0
        self.notes: list[str] = []
        self._judge, self._reference, self._gradients = judge, reference, gradients
        self._each_call = EachCall(reference, judge)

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
        variants = [other_values(sets[0]), *([other_strides(sets[-1])] if strides else [])]
        for variant in (*variants, *(thorough_variants(sets[0]) if thorough else ())):
            if self._is_wrong_on(variant, kernel, first if variant.trigger == STRIDES else None):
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
        modules = (module_of(each) for each in (function, self._reference))
        return next((dict(each.named_parameters()) for each in modules if each is not None), {})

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
        watcher = AllCalls(function, self._judge.operators, replay)
        run = _run_watched(function, arguments, parameters, watcher)
        if replay:
            replay.note_outputs(run.outputs.values())
        # Only a compiled program is known to keep its state where the reference does.
        state = run.arguments | (run.buffers if replay else {})
        written = [name for name, each in state.items() if watcher.program.has_written(each)]
        outputs = run.outputs | {name: state[name] for name in written}
        given = set(map(memory_of, run.arguments.values()))
        if not watcher.calls and all(memory_of(each) in given for each in outputs.values()):
            watcher.calls.append(watcher.describe(torch.ops.aten.alias.default, {}))
        if not watcher.calls or not outputs:
            raise NodediffError(f"{_name_of(function)} gives no tensor that it computes with PyTorch's operators")
        message, inputs = watcher.program.trace(outputs.items())
        return _Trace(message | {"calls": watcher.calls, "allow": sorted(watcher.allowed)}, inputs, outputs, written)

    def _send(self, trace: _Trace, arguments: Arguments, run: _Run, **more: Any) -> None:
        outputs = [*run.outputs.values(), *((run.arguments | run.stored)[name] for name in trace.written)]
        if len(outputs) != len(trace.outputs):
            names = [", ".join(each) or "no tensor" for each in (trace.outputs, [*run.outputs, *trace.written])]
            raise NodediffError(f"the reference gives {names[0]}, but the candidate gives {names[1]}")
        for name, tensor in tensors_of(arguments).items():
            if name not in trace.written and not is_same(tensor, run.arguments[name]):
                more.setdefault("overwritten", name)
        self._judge.send(trace.message | more, trace.inputs, outputs)

    def _is_wrong(self, trace: _Trace, arguments: Arguments, run: _Run, **more: Any) -> bool:
        halves = stepwise_arithmetic(trace.outputs.values())
        self.sets += not more.get("repeats")
        self._send(
            trace, arguments, run, allow=sorted({*trace.message["allow"], *halves}), sample=self.sets - 1, **more
        )
        return bool(self._judge.receive()["blamed"])

    def _is_wrong_on(self, variant: Variant, kernel: Function, judged: _Run | None) -> bool:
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
        unchanged = all(map(is_same, tensors_of(variant.arguments).values(), run.arguments.values()))
        if judged and unchanged and _gave_the_same(judged, run):
            self.sets += 1
            return False
        wrong = self._is_wrong(trace, variant.arguments, run, variant=True, trigger=variant.trigger)
        if wrong:
            self.notes.append(f"it is right on the given arguments, and wrong with {variant.description}")
        return wrong


def _gave_the_same(a: _Run, b: _Run) -> bool:
    tensors = [tree_leaves((each.outputs, each.arguments)) for each in (a, b)]
    return len(tensors[0]) == len(tensors[1]) and all(map(is_same, *tensors))
