"""The far end of the link. Its text is all that the far side has at first, so it imports nothing of nodediff."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

# A login may print before it.
HELLO = b"nodediff link 1 "
BEAT_SECONDS = 1
PIECE_BYTES = 1 << 20
LOG_BYTES = 1 << 16
SECONDS_TO_EXIT = 1
# It outlives this process, however that ends. Each line that it reads names the process group to kill, or none.
CLEANER = """trap '' HUP INT TERM; group=; while read -r line; do group=$line; done
[ -z "$group" ] || kill -s KILL -- "-$group" 2>/dev/null; rm -rf -- "$1"
"""


def send_frame(stream: IO[bytes], do: str, data: bytes | memoryview = b"", **fields: Any) -> None:
    stream.write(json.dumps({"do": do, "size": len(data), **fields}).encode() + b"\n")
    stream.write(data)


def files_named_in(message: Any) -> Iterator[str]:
    """The tensors' files in a request or a reply, which lie directly in its folder."""
    if isinstance(message, dict):
        name = message.get("file")
        if isinstance(name, str) and "/" not in name and "\0" not in name:
            yield name
        message = list(message.values())
    for item in message if isinstance(message, list) else ():
        yield from files_named_in(item)


class _Ended(Exception):
    def __init__(self, cause: str, message: str) -> None:
        super().__init__(json.dumps({"status": "error", "cause": cause, "message": message}))


class _Executor:
    """The command, as nodediff would run it on its own machine."""

    def __init__(self, command: str, folder: Path, log: IO[bytes]) -> None:
        self._requests, self._replies = self._pipe(folder / "requests"), self._pipe(folder / "replies")
        self._received = b""
        environment = {
            **os.environ,
            "NODEDIFF_REQUESTS": str(folder / "requests"),
            "NODEDIFF_REPLIES": str(folder / "replies"),
            "NODEDIFF_PYTHON": sys.executable,
            "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder / "python")])),
            "ORT_DISABLE_TELEMETRY": "1",
        }
        self.process = subprocess.Popen(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            start_new_session=True,
        )

    @staticmethod
    def _pipe(path: Path) -> int:
        """With both ends open here, neither opening nor writing waits for the command."""
        path.unlink(missing_ok=True)
        os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def ask(self, request: bytes, seconds: float) -> bytes:
        """Raises _Ended if no line comes, and EOFError if the link ends meanwhile."""
        deadline = time.monotonic() + seconds
        while b"\n" not in self._received:
            status = self.process.poll()
            writers = [self._requests] if request else []
            readable, writable, _ = select.select([self._replies, 0], writers, [], 0.02 if status is None else 0)
            # The near side says nothing while it waits.
            if 0 in readable:
                raise EOFError
            if writable:
                request = request[os.write(self._requests, request) :]
            if readable:
                self._received += os.read(self._replies, PIECE_BYTES)
            elif status is not None:
                raise _Ended("crash", f"the process {self._ending(status)}")
            if time.monotonic() > deadline:
                raise _Ended("timeout", f"no answer within {seconds:g} s; raise --timeout if it is only slow")
        line, self._received = self._received.split(b"\n", 1)
        return line

    @staticmethod
    def _ending(status: int) -> str:
        # A shell reports the signal that ended its command as 128 and the signal's number.
        number = -status if status < 0 else status - 128
        if status < 0 or 0 < number < 32:
            return f"was ended by signal {number} ({signal.strsignal(number)})"
        return f"exited with status {status}"

    def end(self, grace: float) -> None:
        os.close(self._requests)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._replies)


class _Far:
    def __init__(self, frames: IO[bytes], answers: IO[bytes], folder: Path, log: IO[bytes]) -> None:
        self._frames, self._answers, self._folder, self._log = frames, answers, folder, log
        self._sending = threading.Lock()
        self._executor: _Executor | None = None
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", CLEANER, "nodediff-cleaner", folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        (folder / "kept").mkdir()

    def serve(self) -> None:
        self._answers.write(b"\n" + HELLO + json.dumps(str(self._folder)).encode() + b"\n")
        threading.Thread(target=self._beat, daemon=True).start()
        file, kept = Path(), self._folder / "kept"
        for line in self._frames:
            frame = json.loads(line)
            do, data = frame["do"], self._frames.read(frame["size"])
            if do == "open":
                file = self._folder / frame["path"]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(b"")
            elif do in ("write", "copy"):
                with file.open("ab") as stream:
                    stream.write(data if do == "write" else (kept / frame["key"]).read_bytes())
                if "keep" in frame:
                    (kept / frame["keep"]).write_bytes(data)
            elif do == "drop":
                (kept / frame["key"]).unlink()
            elif do == "clear":
                shutil.rmtree(self._folder / frame["path"], ignore_errors=True)
            elif do == "start":
                self._end_executor(0)
                self._executor = _Executor(frame["command"], self._folder, self._log)
                self._tell_cleaner(str(self._executor.process.pid))
                self._answer(b"", frame["seconds"], None)
            else:
                self._answer(data + b"\n", frame["seconds"], frame["folder"])

    def close(self) -> None:
        self._end_executor(SECONDS_TO_EXIT)
        self._cleaner.communicate()

    def _answer(self, request: bytes, seconds: float, folder: str | None) -> None:
        assert self._executor
        if folder:
            (self._folder / folder).mkdir(exist_ok=True)
        try:
            line = self._executor.ask(request, seconds)
        except _Ended as ended:
            line = str(ended).encode()
            self._end_executor(0)
        if folder:
            self._send_files(line, self._folder / folder)
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - LOG_BYTES))
        printed = self._log.read().decode(errors="replace")
        self._log.truncate(0)
        self._send("answer", line, printed=printed, ended=self._executor is None)

    def _send_files(self, reply: bytes, folder: Path) -> None:
        try:
            names = set(files_named_in(json.loads(reply)))
        except ValueError:
            # What is wrong with a reply is for nodediff to say.
            names = set()
        for name in names:
            if (folder / name).is_file():
                self._send("open", path=name)
                with (folder / name).open("rb") as file:
                    while piece := file.read(PIECE_BYTES):
                        self._send("write", piece)
        shutil.rmtree(folder, ignore_errors=True)

    def _end_executor(self, grace: float) -> None:
        if self._executor:
            self._executor.end(grace)
            self._executor = None
            self._tell_cleaner("")

    def _tell_cleaner(self, group: str) -> None:
        assert self._cleaner.stdin
        self._cleaner.stdin.write(f"{group}\n".encode())

    def _send(self, do: str, data: bytes = b"", **fields: Any) -> None:
        with self._sending:
            send_frame(self._answers, do, data, **fields)
            self._answers.flush()

    def _beat(self) -> None:
        try:
            while True:
                self._send("beat")
                time.sleep(BEAT_SECONDS)
        except OSError:
            os._exit(1)


def main() -> NoReturn:
    folder = Path(tempfile.mkdtemp(prefix="nodediff-"))
    with os.fdopen(0, "rb") as frames, os.fdopen(1, "wb") as answers, (folder / "log").open("a+b", 0) as log:
        far = _Far(frames, answers, folder, log)
        try:
            with suppress(EOFError):
                far.serve()
        finally:
            far.close()
        os._exit(0)
