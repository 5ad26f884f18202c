"""Cuts functions out of a recorded run, as source code that needs only PyTorch."""

import collections
import math
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch._ops import OpOverload

from nodediff.torch.operators import bound, updated_by, written_by
from nodediff.torch.tensors import copy_of, memory_of, tensors_in

_SCRIPT = '''"""torch.compile gives other results than eager PyTorch. Seen with PyTorch {version}."""

from pathlib import Path

import torch


{source}

def run(function):
    inputs = torch.load(Path(__file__).with_name("inputs.pt"))
    outputs = function(*inputs)
    ends = [each for each in outputs if each.requires_grad]
    if ends:
        torch.manual_seed(0)
        torch.autograd.backward(ends, [torch.randn(each.shape).to(each) for each in ends])
    return {{"outputs": outputs, "inputs": inputs, "gradients": [each.grad for each in inputs]}}


expected, actual = run(part), run(torch.compile(part, **{options!r}))
torch.testing.assert_close(actual, expected, equal_nan=True)
'''


@dataclass
class _Line:
    text: str
    #: By variable: what it held when this line read it, and whether it needed a gradient.
    reads: dict[str, tuple[torch.Tensor, bool]]
    defines: list[str] = field(default_factory=list)
    #: The call's number in the program. A view or an allocation has none, and goes along with its readers.
    call: int | None = None


@dataclass(frozen=True)
class Part:
    source: str
    inputs: tuple[torch.Tensor, ...]

    def function(self) -> Callable[..., Any]:
        names: dict[str, Any] = {"torch": torch}
        exec(compile(self.source, "<part>", "exec"), names)
        return names["part"]  # type: ignore[no-any-return]

    def save(self, folder: Path, options: Mapping[str, Any]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(self.inputs, folder / "inputs.pt")
        script = _SCRIPT.format(version=torch.__version__, source=self.source, options=dict(options))
        (folder / "repro.py").write_text(script, encoding="utf-8")


def command_for(folder: Path) -> str:
    return f"python {shlex.quote(str(folder / 'repro.py'))}"


class Replay:
    """The forward calls of a run as they were made, with their views and writes."""

    def __init__(self) -> None:
        self._lines: list[_Line] = []
        self._variables: dict[int, tuple[str, torch.Tensor]] = {}
        self._defined: dict[str, _Line] = {}
        #: The variable that each view is of.
        self._bases: dict[str, str] = {}
        self._readers: dict[int, list[tuple[_Line, str]]] = collections.defaultdict(list)
        self._returned: set[str] = set()

    def before(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Keeps what this call is going to overwrite."""
        values = bound(op, args, kwargs)
        for tensor in written_by(op, values) + updated_by(op, values):
            self._keep(memory_of(tensor))

    def begin(self, op: OpOverload, args: Sequence[Any], kwargs: Mapping[str, Any]) -> _Line:
        words = [*map(self._text, args), *(f"{key}={self._text(value)}" for key, value in kwargs.items())]
        line = _Line(f"torch.ops.{op}({', '.join(words)})", {})
        for tensor in tensors_in([args, list(kwargs.values())]):
            line.reads[self._name(tensor)] = tensor.detach(), tensor.requires_grad
            self._readers[memory_of(tensor)].append((line, self._name(tensor)))
        self.before(op, args, kwargs)
        return line

    def end(self, line: _Line, result: Any, call: int | None) -> None:
        several = isinstance(result, list | tuple)
        targets = []
        for each in result if several else [result]:
            is_new = isinstance(each, torch.Tensor) and each._cdata not in self._variables
            targets.append(self._name(each) if is_new else "_")
            if is_new:
                line.defines.append(targets[-1])
                self._defined[targets[-1]] = line
                viewed = (name for name, (read, _) in line.reads.items() if memory_of(read) == memory_of(each))
                self._bases[targets[-1]] = self._base(next(viewed, targets[-1]))
        if line.defines:
            line.text = f"{', '.join(targets)}{',' * (several and len(targets) == 1)} = {line.text}"
        line.call = call
        self._lines.append(line)

    def note_outputs(self, outputs: Iterable[torch.Tensor]) -> None:
        self._returned = set(map(self._name, outputs))

    def calls(self) -> list[int]:
        return [line.call for line in self._lines if line.call is not None]

    def part(self, calls: Collection[int]) -> Part:
        """It returns what the other calls read, and what the run returned."""
        chosen = {id(line) for line in self._lines if line.call in calls}
        wanted = set(self._returned)
        for line in self._lines:
            if id(line) in chosen:
                self._add_views(line.reads, chosen)
            elif line.call is not None:
                wanted.update(line.reads)
        bases = {name for line in self._lines if id(line) in chosen for name in line.defines}
        wanted = {name for name in wanted if self._base(name) in bases}
        self._add_views(wanted, chosen)
        lines = [line for line in self._lines if id(line) in chosen]
        made = [name for line in lines for name in line.defines]
        inputs: dict[str, torch.Tensor] = {}
        for name, (tensor, needs_gradient) in (read for line in lines for read in line.reads.items()):
            if name not in made and name not in inputs:
                inputs[name] = copy_of(tensor).requires_grad_(needs_gradient)
        returned = ", ".join(name for name in made if name in wanted)
        body = "".join(f"    {line.text}\n" for line in lines)
        return Part(f"def part({', '.join(inputs)}):\n{body}    return [{returned}]\n", tuple(inputs.values()))

    def _add_views(self, names: Iterable[str], chosen: set[int]) -> None:
        for maker in filter(None, map(self._defined.get, names)):
            if maker.call is None and id(maker) not in chosen:
                chosen.add(id(maker))
                self._add_views(maker.reads, chosen)

    def _keep(self, memory: int) -> None:
        for line, name in self._readers.pop(memory, ()):
            line.reads[name] = copy_of(line.reads[name][0]), line.reads[name][1]

    def _base(self, name: str) -> str:
        return self._bases.get(name, name)

    def _name(self, tensor: torch.Tensor) -> str:
        return self._variables.setdefault(tensor._cdata, (f"t{len(self._variables)}", tensor))[0]

    def _text(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._name(value)
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._text, value))}]"
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        return f"torch.device('{value}')" if isinstance(value, torch.device) else repr(value)
