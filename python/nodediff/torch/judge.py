"""The way to `nodediff torch`, which judges traces. Tensors go through a pipe, as driver/torch/messages.h says."""

import contextlib
import fcntl
import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn, cast

import torch

from nodediff.client import option_words
from nodediff.program import NodediffError, find_program, program_environment
from nodediff.results import Result
from nodediff.torch.program import Json
from nodediff.torch.tensors import span_of, type_of

_PROTOCOL = 1
_PIPE_BYTES = 1 << 20
_OPTIONS = (
    "allow",
    "allow_unchecked",
    "reference_device",
    "atol",
    "rtol",
    "seed",
    "threads",
    "memory",
    "json",
    "html",
    "junit",
    "markdown",
)


def _packed(tensor: torch.Tensor) -> tuple[Json, Any]:
    """Its memory goes as it lies, unless most of that is gaps."""
    tensor, span = tensor.detach().resolve_neg(), span_of(tensor)
    if span > 4 * tensor.numel():
        tensor, span = tensor.contiguous(), tensor.numel()
    memory = tensor.as_strided((span,), (1,)).view(torch.uint8).numpy(force=True)
    return type_of(tensor) | {"strides": tensor.stride(), "span": span}, memory


class Judge:
    def __init__(self, process: "subprocess.Popen[bytes]", report: Path, errors: IO[bytes]) -> None:
        self._process, self._report, self._errors = process, report, errors
        self._to, self._from = cast("IO[bytes]", process.stdin), cast("IO[bytes]", process.stdout)
        greeting = self.receive()
        if greeting["protocol"] != _PROTOCOL:
            raise NodediffError(f"{find_program()} is of another version than this package")
        self.operators = frozenset(greeting["operators"])

    def send(self, message: Json, inputs: Sequence[torch.Tensor] = (), outputs: Sequence[torch.Tensor] = ()) -> None:
        """The message has an entry in its `inputs` and `outputs` for each of the tensors."""
        memories = []
        for entry, tensor in zip(
            [*message.get("inputs", ()), *message.get("outputs", ())], [*inputs, *outputs], strict=True
        ):
            form, memory = _packed(tensor)
            entry.update(form)
            memories.append(memory)
        try:
            self._to.writelines([json.dumps(message).encode(), b"\n", *memories])
            self._to.flush()
        except BrokenPipeError:
            self._fail()

    def receive(self) -> Any:
        return json.loads(self._from.readline() or self._fail())

    def conclude(self, **end: Any) -> Result:
        self.send({"end": end | {"version": str(torch.__version__)}})
        text = self._from.read().decode(errors="replace")
        if self._process.wait() not in (0, 1, 3) or not self._report.exists():
            self._fail()
        return Result.from_json(json.loads(self._report.read_bytes()), text.rstrip())

    def _fail(self) -> NoReturn:
        status = self._process.wait()
        self._errors.seek(0)
        message = self._errors.read().decode(errors="replace").strip().removeprefix("nodediff: ")
        raise NodediffError(message or f"nodediff ended with status {status}") from None


@contextlib.contextmanager
def start_judge(options: Mapping[str, Any]) -> Iterator[Judge]:
    for keyword, value in options.items():
        if keyword not in _OPTIONS:
            raise TypeError(f"there is no option '{keyword}'; those of the judge are {', '.join(_OPTIONS)}")
        if value == "-":
            raise ValueError(f"{keyword} must name a file")
    with tempfile.TemporaryDirectory(prefix="nodediff-") as folder, tempfile.TemporaryFile() as errors:
        report = Path(options.get("json") or Path(folder, "result.json")).absolute()
        words = [str(find_program()), "torch", *option_words({**options, "json": report})]
        pipe = subprocess.PIPE
        process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=errors, env=program_environment())
        try:
            # With the usual 64 KiB, the two processes would spend much of their time waking each other.
            with contextlib.suppress(OSError):
                fcntl.fcntl(cast("IO[bytes]", process.stdin), fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            yield Judge(process, report, errors)
        finally:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                pass
