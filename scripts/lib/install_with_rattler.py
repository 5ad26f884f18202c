"""Install conda-forge packages with py-rattler, for machines without micromamba, mamba or conda.

Usage: install_with_rattler.py PREFIX SPEC...
"""

import asyncio
import os
import re
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    # Rattler reads conda's NAME=VERSION=BUILD only as NAME ==VERSION BUILD.
    specs = [re.sub(r"^([\w.-]+)=([^=]+)=([^=]+)$", r"\1 ==\2 \3", spec) for spec in specs]
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
    # Rattler's worker threads can outlive the interpreter and crash its shutdown.
    os._exit(0)
