"""The near end of the link, which nodediff takes for the executor.

The arguments are the via command, the far side's Python, the executor's command there, and the seconds that a start,
a load and a run may take.
"""

import hashlib
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

from nodediff.pipes import open_pipes, say, scratch_folder
from nodediff.via import far
from nodediff.via.pieces import LEAST_BYTES, contents_of, cuts_in

# Of the inputs of runs, which windows share, the far side keeps the latest. It keeps all weights.
INPUT_BYTES_KEPT = 256 << 20
# Beats that may be missed, however short the timeout.
LEAST_SILENCE = 5 * far.BEAT_SECONDS
# Python's prompt is the one way to run code that comes on standard input, and to read on from there, with no quoted
# argument. It would survive an error, hence the hook.
WORDS = "-I -S -q -i"
PRELUDE = "import os, sys; sys.excepthook = lambda *e: (print(e[0].__name__ + ':', e[1], file=sys.stderr), os._exit(1))"
OLD_PYTHON = "nodediff needs Python 3.10 or later there"


class LinkLost(Exception):
    pass


class Link:
    """The via command. Threads do all that could block, so that a link that stalls is noticed like one that ends."""

    def __init__(self, via: str, python: str, log: IO[bytes]) -> None:
        self._log = log
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(f"{via} {python} {WORDS}", shell=True, stdin=pipe, stdout=pipe, stderr=log)
        assert self._process.stdin and self._process.stdout
        self._out, self._in = self._process.stdin, self._process.stdout
        self._answers: queue.Queue[Any] = queue.Queue()
        self._heard = time.monotonic()
        # Where the files of the next answer go.
        self.folder: Path | None = None
        threading.Thread(target=self._guarded, args=(self._read,), daemon=True).start()

    def connect(self, seconds: float) -> str:
        """Gives the far side's folder."""
        check = f"assert sys.version_info >= (3, 10), {OLD_PYTHON!r}\n"
        source = check + Path(far.__file__).read_text(encoding="utf-8") + "main()\n"
        return str(self.exchange(lambda: self._out.write(f"{PRELUDE}; exec({source!a})\n".encode()), seconds))

    def send(self, do: str, data: bytes | memoryview = b"", **fields: Any) -> None:
        far.send_frame(self._out, do, data, **fields)

    def exchange(self, write: Callable[[], object], silence: float) -> Any:
        """Runs `write`, and gives the answer."""

        def write_all() -> None:
            write()
            self._out.flush()

        self._heard = time.monotonic()
        threading.Thread(target=self._guarded, args=(write_all,), daemon=True).start()
        while time.monotonic() - self._heard < silence:
            with suppress(queue.Empty):
                answer = self._answers.get(timeout=far.BEAT_SECONDS)
                if isinstance(answer, Exception):
                    raise LinkLost(self._why(answer))
                return answer
        raise LinkLost(f"nothing came for {silence:g} s{self._printed()}")

    def close(self) -> None:
        with suppress(OSError):
            self._out.close()
        self._process.wait()

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._answers.put(error)

    def _read(self) -> None:
        while not (line := self._line()).startswith(far.HELLO):
            pass
        self._answers.put(json.loads(line.removeprefix(far.HELLO)))
        file = None
        while True:
            frame = json.loads(self._line())
            data = self._bytes(frame["size"])
            if frame["do"] == "open" and self.folder:
                file = self.folder / Path(frame["path"]).name
                # It may be an input's, which is mapped.
                file.unlink(missing_ok=True)
                file.touch()
            elif frame["do"] == "write" and file:
                with file.open("ab") as stream:
                    stream.write(data)
            elif frame["do"] == "answer":
                self._answers.put((data, frame))

    def _line(self) -> bytes:
        line: bytes = self._in.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        self._heard = time.monotonic()
        return line

    def _bytes(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            # In small steps, so that a slow link is not taken for a silent one.
            if not (piece := self._in.read(min(size - len(data), 1 << 14))):
                raise EOFError
            data += piece
            self._heard = time.monotonic()
        return bytes(data)

    def _why(self, error: Exception) -> str:
        if not isinstance(error, EOFError | BrokenPipeError):
            return f"{type(error).__name__}: {error}{self._printed()}"
        try:
            return f"its command exited with status {self._process.wait(far.BEAT_SECONDS)}{self._printed()}"
        except subprocess.TimeoutExpired:
            return f"its command closed its output{self._printed()}"

    def _printed(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").replace(">>> ", "").strip().splitlines()
        return f"; it printed: {' | '.join(lines)[-400:]}" if lines else ""


class Relay:
    def __init__(self, link: Link, command: str, seconds: dict[str, float]) -> None:
        self._link, self._command, self._seconds = link, command, seconds
        self._silence = max(seconds["run"], LEAST_SILENCE)
        self._root = link.connect(seconds["start"])
        self._weights: set[str] = set()
        # The sizes of the inputs' pieces that the far side keeps, the least recently used first.
        self._inputs: dict[str, int] = {}
        self._model, self._models = Path(), 0
        self._has_ended = True

    def greet(self) -> bytes:
        def write() -> None:
            for file in (scratch_folder() / "python").rglob("*.py"):
                self._send_file(file, str(file.relative_to(scratch_folder())), (), is_weights=True)
            # OpenVINO reports to its makers, unless this module cannot be imported.
            self._link.send("open", path="python/openvino_telemetry.py")
            self._link.send("write", b"raise ImportError('nodediff turns telemetry off')")
            self._send_start()

        return self._exchange(write)

    def answer(self, request: dict[str, Any]) -> bytes:
        if request["request"] == "restart":
            self._has_ended = True
            return b'{"status": "ok"}'
        if self._has_ended:
            greeting = self._exchange(self._send_start)
            if (said := json.loads(greeting)).get("status", "ok") != "ok":
                self._has_ended = True
                return _trouble(f"it does not start again: {said.get('message')}")
        return self._exchange(lambda: self._send_load(request) if "model" in request else self._send_run(request))

    def _exchange(self, write: Callable[[], None]) -> bytes:
        line, frame = self._link.exchange(write, self._silence)
        print(frame["printed"], end="", file=sys.stderr, flush=True)
        self._has_ended = frame["ended"]
        return bytes(line)

    def _send_start(self) -> None:
        self._link.send("start", command=self._command, seconds=self._seconds["start"])

    def _send_load(self, request: dict[str, Any]) -> None:
        model = Path(request["model"])
        if model != self._model:
            self._link.send("clear", path=f"model-{self._models}")
            self._model, self._models = model, self._models + 1
            for name, cuts in cuts_in(model).items():
                self._send_file(model.parent / name, f"model-{self._models}/{name}", cuts, is_weights=True)
        self._ask(request | {"model": f"{self._root}/model-{self._models}/{model.name}"}, None)

    def _send_run(self, request: dict[str, Any]) -> None:
        self._link.folder = folder = Path(request["folder"])
        for name in far.files_named_in(request):
            self._send_file(folder / name, f"{folder.name}/{name}", (), is_weights=False)
        excess = sum(self._inputs.values()) - INPUT_BYTES_KEPT
        while excess > 0:
            key = next(iter(self._inputs))
            excess -= self._inputs.pop(key)
            self._link.send("drop", key=key)
        self._ask(request | {"folder": f"{self._root}/{folder.name}"}, folder.name)

    def _ask(self, request: dict[str, Any], folder: str | None) -> None:
        # In nodediff's own form, which a shell script may match.
        line = json.dumps(request, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogateescape")
        self._link.send("ask", line, seconds=self._seconds[request["request"]], folder=folder)

    def _send_file(self, file: Path, path: str, cuts: Iterable[int], *, is_weights: bool) -> None:
        data = contents_of(file)
        self._link.send("open", path=path)
        for start, end in pairwise(sorted({0, len(data), *(cut for cut in cuts if 0 < cut < len(data))})):
            for at in range(start, end, far.PIECE_BYTES):
                self._send_piece(data[at : min(at + far.PIECE_BYTES, end)], is_weights=is_weights)

    def _send_piece(self, piece: memoryview, *, is_weights: bool) -> None:
        if len(piece) < LEAST_BYTES:
            return self._link.send("write", piece)
        key = hashlib.sha256(piece).hexdigest()
        if self._inputs.pop(key, None) or key in self._weights:
            self._link.send("copy", key=key)
        else:
            self._link.send("write", piece, keep=key)
        if is_weights:
            self._weights.add(key)
        elif key not in self._weights:
            self._inputs[key] = len(piece)


def _trouble(message: str) -> bytes:
    return json.dumps({"status": "unsupported", "cause": "machine", "message": message}).encode()


def main() -> None:
    via, python, command, *seconds = sys.argv[1:]
    with open_pipes() as (requests, replies), tempfile.TemporaryFile("a+b", 0, dir=scratch_folder()) as log:

        def reply(line: bytes) -> None:
            replies.buffer.write(line + b"\n")
            replies.buffer.flush()

        link = Link(via, python, log)
        try:
            relay = Relay(link, command, dict(zip(("start", "load", "run"), map(float, seconds), strict=True)))
            greeting = relay.greet()
        except LinkLost as lost:
            say(replies, {"status": "unsupported", "message": f"no link to Python through '{via}': {lost}"})
            os._exit(0)
        with suppress(ValueError, AttributeError):
            if (said := json.loads(greeting)).get("cause") in ("crash", "timeout"):
                greeting = _trouble(f"no executor started through '{via}': {said['message']}")
        reply(greeting)
        trouble = b""
        for line in requests.buffer:
            try:
                reply(trouble or relay.answer(json.loads(line.decode(errors="surrogateescape"))))
            except LinkLost as lost:
                reply(trouble := _trouble(f"the link through '{via}' was lost: {lost}"))
        if not trouble:
            link.close()
        # A thread may be stuck on the link.
        os._exit(0)
