"""Where the nodediff program is."""

import os
import shutil
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def find_program() -> Path:
    """The program named by $NODEDIFF, else the wheel's own, else the checkout's build, else the one on PATH."""
    if named := os.environ.get("NODEDIFF"):
        if found := shutil.which(named):
            return Path(found).absolute()
        raise FileNotFoundError(f"NODEDIFF is '{named}', which is not a program")
    for path in (_PACKAGE / "native/bin/nodediff", _PACKAGE.parents[1] / "build/bin/nodediff"):
        if path.is_file():
            return path
    if found := shutil.which("nodediff"):
        return Path(found).absolute()
    raise FileNotFoundError("cannot find the nodediff program; install the wheel, or set NODEDIFF to its path")
