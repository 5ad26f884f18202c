"""Times whole processes, and measures the best dgemm."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[object]

DGEMM = """
import time, numpy
best = 0
for size in (1024, 2048, 3072):
    a, b, out = numpy.random.rand(3, size, size)
    for _ in range(4):
        start = time.perf_counter()
        numpy.matmul(a, b, out)
        best = max(best, 2 * size**3 / (time.perf_counter() - start))
print(best)
"""

# A child inherits its parent's peak memory, so a small parent starts the command.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), file=file)
"""


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def run_once(command: Command, status: int | None) -> Cost:
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as figures:
        launcher = [sys.executable, "-IS", "-c", LAUNCHER, figures.name, *words]
        done = subprocess.run(launcher, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
        seconds, mebibytes, ended = figures.read().split()
    if int(ended) not in ((0, 1) if status is None else (status,)):
        sys.exit(f"{' '.join(words)} ended with {ended}, not {status}:\n{done.stdout[-2000:]}")
    return Cost(float(seconds), float(mebibytes))


def side_by_side(commands: Sequence[Command], repeats: int, status: int | None = 0) -> list[Cost]:
    """Each command's medians. They take turns, so that a change in the machine's speed reaches all alike."""
    rounds = [[run_once(command, status) for command in commands] for _ in range(repeats)]
    return [
        Cost(statistics.median(cost.seconds for cost in costs), statistics.median(cost.mebibytes for cost in costs))
        for costs in zip(*rounds, strict=True)
    ]


def peak_beside(command: Command, mapped: Path) -> float:
    """The peak memory in MiB that is not the pages of a mapped file: the most that looking every 10 ms finds, or if
    that is more, the kernel's own peak less the whole file."""
    words = [str(word) for word in command]
    most = 0.0
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            sizes = {line.split(":")[0]: int(line.split()[1]) / 1024 for line in lines if line.endswith(" kB")}
            most = max(most, sizes.get("RssAnon", 0), sizes.get("VmHWM", 0) - mapped.stat().st_size / 2**20)
            time.sleep(0.01)
    if process.returncode != 0:
        sys.exit(f"{' '.join(words)} ended with {process.returncode}")
    return most


def output_of(command: Command) -> str:
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True).stdout


def best_dgemm() -> float:
    """FLOP/s of NumPy's OpenBLAS on all cores, left to choose its own kernels."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OPENBLAS_", "OMP_"))}
    return float(subprocess.check_output([sys.executable, "-c", DGEMM], env=environment))
