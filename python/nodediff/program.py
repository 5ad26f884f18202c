"""Finding and running the nodediff program."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


class NodediffError(Exception):
    """Bad usage or input, or anything else that left no result. The message is the program's own."""


def own_program() -> Path | None:
    """The wheel's program, or the build of the checkout that holds this package."""
    paths = (_PACKAGE / "native/bin/nodediff", _PACKAGE.parents[1] / "build/bin/nodediff")
    return next((path for path in paths if path.is_file()), None)


def find_program() -> Path:
    """The program named by $NODEDIFF, else the wheel's own, else the checkout's build, else the one on PATH."""
    if named := os.environ.get("NODEDIFF"):
        if found := shutil.which(named):
            return Path(found).absolute()
        raise FileNotFoundError(f"NODEDIFF is '{named}', which is not a program")
    if own := own_program():
        return own
    if found := shutil.which("nodediff"):
        return Path(found).absolute()
    raise FileNotFoundError("cannot find the nodediff program; install the wheel, or set NODEDIFF to its path")


def program_environment() -> dict[str, str]:
    """This one, telling the program which interpreter has the user's runtimes."""
    return {"NODEDIFF_PYTHON": sys.executable, **os.environ}


def run_program(words: Sequence[str], writes: Path) -> str:
    """Run the program, which must write the file `writes`, and return what it printed."""
    done = subprocess.run(
        [find_program(), *words],
        stdin=subprocess.DEVNULL,
        env=program_environment(),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode not in (0, 1, 3) or not writes.exists():
        message = re.sub(r"(?m)^\[\d+ s\] .*\n", "", done.stderr).strip().removeprefix("nodediff: ")
        raise NodediffError(message or f"nodediff ended with status {done.returncode}")
    return done.stdout
