"""Spreads `nodediff zoo`, `gate` or `hunt` over a Dask cluster whose workers see the same files.

python -m nodediff.dask --scheduler tcp://HOST:8786 zoo models/ --html zoo.html
"""

import argparse
import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed, get_worker

from nodediff.program import NodediffError, find_program

_REPORTS = ("--json", "--html", "--junit", "--markdown")
_SHARDS_PER_THREAD = 4
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Outcome:
    """What the same command gives on one machine."""

    exit_status: int
    # The result, as `--json` writes it.
    report: dict[str, Any]
    # Its standard output.
    text: str


def run(
    client: Client,
    command: Sequence[str | os.PathLike[str]],
    *,
    shards: int | None = None,
    gpu: bool = False,
    retries: int = 2,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Run a command such as ["zoo", "models", "--html", "zoo.html"] in shards, and write its reports here.

    With `gpu`, each shard holds one of the worker resource "GPU". The shards of a lost worker go to the others, and a
    shard whose program fails is tried `retries` more times. `progress` gets the shards done and their number.
    Raises NodediffError for bad usage, and for a shard that gave no result.
    """
    words, reports = _split([os.fspath(word) for word in command])
    if shards is not None and shards < 1:
        raise NodediffError(f"there must be at least one shard, not {shards}")
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if gpu and workers and not any(worker["resources"].get("GPU", 0) >= 1 for worker in workers):
        raise NodediffError("no worker has a GPU; start one for each with 'dask worker --resources GPU=1'")
    hunts = words[0] == "hunt"
    count = shards or _shard_count(workers, gpu=gpu, at_once=hunts)
    if "--html" in reports and not hunts:
        # The page shows each node's drift, which is measured only when a page is asked for.
        words += ["--html", os.devnull]

    with tempfile.TemporaryDirectory(prefix="nodediff-") as folder:
        futures = [
            client.submit(
                _run_shard,
                (*words, "--shard", f"{index}/{count}"),
                str(Path.cwd()),
                gpu,
                resources={"GPU": 1} if gpu else None,
                retries=retries,
                pure=False,
            )
            for index in range(1, count + 1)
        ]
        files = {future.key: Path(folder, f"{index}.json") for index, future in enumerate(futures)}
        try:
            for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
                files[future.key].write_bytes(future.result())
                if progress:
                    progress(done, count)
        except KilledWorker as error:
            raise NodediffError(f"a shard was lost with every worker that took it: {error}") from error
        finally:
            client.cancel(futures)
        return _merge(list(files.values()), reports, Path(folder, "merged.json"))


def _shard_count(workers: Iterable[dict[str, Any]], *, gpu: bool, at_once: bool) -> int:
    """The shards of a hunt run `at_once`, since each takes all of its --time."""
    if not at_once:
        return _SHARDS_PER_THREAD * max(2, sum(int(worker["nthreads"]) for worker in workers))
    places = (min(w["nthreads"], int(w["resources"].get("GPU", 0))) if gpu else w["nthreads"] for w in workers)
    return max(1, int(sum(places)))


def _split(command: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The words that each shard gets, and where the merged reports go."""
    if not command or command[0] not in ("zoo", "gate", "hunt"):
        raise NodediffError("the command must start with 'zoo', 'gate' or 'hunt'")
    words: list[str] = []
    reports: dict[str, str] = {}
    rest = iter(command)
    for word in rest:
        option, _, value = word.partition("=")
        if option == "--shard":
            raise NodediffError("the driver chooses each --shard; give it the number of shards instead")
        if option not in _REPORTS:
            words.append(word)
        elif path := value or next(rest, ""):
            reports[option] = path
        else:
            raise NodediffError(f"{option} needs a value")
    return words, reports


def _share_of_worker(words: Sequence[str], gpu: bool) -> list[str]:
    """The limits that keep the shards on one worker within its threads and memory, unless the user set them."""
    worker = get_worker()
    threads = worker.state.nthreads
    at_once = min(threads, int(worker.state.total_resources["GPU"])) if gpu else threads
    limits = {"--threads": threads // at_once, "--memory": (worker.memory_manager.memory_limit or 0) // at_once}
    given = {"--jobs" if word.startswith("-j") else word.partition("=")[0] for word in words}
    return [f"{option}={value}" for option, value in {**limits, "--jobs": 1}.items() if value and option not in given]


def _run_shard(words: Sequence[str], folder: str, gpu: bool) -> bytes:
    prctl = ctypes.CDLL(None).prctl
    # It must not outlive a lost worker, beside the copy that takes its place.
    setup = {"cwd": folder, "stdin": subprocess.DEVNULL, "preexec_fn": lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)}
    return _call(*words, *_share_of_worker(words, gpu), "--json", "-", **setup).stdout


def _call(*words: str | Path, **setup: Any) -> subprocess.CompletedProcess[bytes]:
    """Raises NodediffError unless the program printed a result."""
    done = subprocess.run([find_program(), *words], capture_output=True, check=False, **setup)
    if done.returncode < 0 or not done.stdout:
        _, found, message = done.stderr.decode(errors="replace").strip().rpartition("nodediff: ")
        raise NodediffError(message if found else f"nodediff ended with status {done.returncode}")
    return done


def _merge(files: Sequence[Path], reports: dict[str, str], merged: Path) -> Outcome:
    done = _call("report", *files, "--json", merged)
    if reports:
        done = _call("report", *files, *(f"{option}={path}" for option, path in reports.items()))
        # It names any report that could not be written.
        sys.stderr.write(done.stderr.decode(errors="replace"))
    return Outcome(done.returncode, json.loads(merged.read_bytes()), done.stdout.decode())


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m nodediff.dask", description=__doc__.splitlines()[0])
    parser.add_argument("--scheduler", required=True, metavar="ADDRESS", help="such as tcp://HOST:8786")
    parser.add_argument(
        "--shards", type=int, metavar="N", help=f"default: {_SHARDS_PER_THREAD} per worker thread; 1 for hunt"
    )
    parser.add_argument("--gpu", action="store_true", help="each shard holds one of the worker resource GPU")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="zoo, gate or hunt, with its arguments")
    options = parser.parse_args(arguments)

    def progress(done: int, count: int) -> None:
        print(f"[{done}/{count}] shards", file=sys.stderr)

    try:
        with Client(options.scheduler) as client:
            outcome = run(client, options.command, shards=options.shards, gpu=options.gpu, progress=progress)
    except (NodediffError, OSError, ValueError) as error:
        print(f"nodediff: {error}", file=sys.stderr)
        return 2
    sys.stdout.write(outcome.text)
    return outcome.exit_status


if __name__ == "__main__":
    sys.exit(main())
