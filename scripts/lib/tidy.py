"""Run clang-tidy on the sources that have changed since they last passed, in this checkout or any other.

Usage: tidy.py CLANG_TIDY BUILD CACHE FILE...
"""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
JOBS = 2
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
# Only these decide how a file parses. GCC's warning and code generation flags are left out, as Clang rejects some.
PARSING_FLAG = re.compile(r"-(?:[DUI]|std=|m(?:arch=|avx|fma|f16c|sse|bmi))")
FLAGS_WITH_VALUE = ("-isystem", "-iquote", "-include", "-x")
# What, besides a file and its headers, can change the verdict.
SETTINGS = (
    ".clang-tidy",
    "scripts/lib/tidy.py",
    *(f"scripts/lib/environments/{name}.lock" for name in ("env", "lint")),
)


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]

    def project_files(self) -> set[Path]:
        """The source and every file of the checkout that it may include, whatever the conditions."""
        folders = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        found, pending = {self.source}, [self.source]
        while pending:
            file = pending.pop()
            for name in INCLUDE.findall(file.read_bytes()):
                for folder in (file.parent, *folders):
                    header = folder / name.decode()
                    if header.is_file() and (header := header.resolve()).is_relative_to(ROOT) and header not in found:
                        found.add(header)
                        pending.append(header)
        return found

    def fingerprint(self) -> str:
        digest = hashlib.sha256(shlex.join(self.flags).replace(str(ROOT), "").encode())
        for file in [*sorted(self.project_files()), *(ROOT / name for name in SETTINGS)]:
            digest.update(bytes(file.relative_to(ROOT)) + hashlib.sha256(file.read_bytes()).digest())
        return digest.hexdigest()


def clang_flags(command: str) -> Iterator[str]:
    """Translate a command of conda's GCC, so that Clang reads the same standard library and system headers."""
    words = iter(shlex.split(command))
    compiler = Path(next(word for word in words if word.endswith("++")))
    prefix, triple = compiler.parents[1], compiler.name.rpartition("-")[0]
    yield from (f"--target={triple}", f"--sysroot={prefix / triple / 'sysroot'}", f"--gcc-toolchain={prefix}", "-w")
    for word in words:
        if word in FLAGS_WITH_VALUE:
            yield from (word, next(words))
        # Without NDEBUG, assertions are checked too.
        elif PARSING_FLAG.match(word) and word != "-DNDEBUG":
            yield word
    yield from ("-isystem", str(prefix / "include"))


def main(tool: str, build: str, cache: str, *files: str) -> int:
    database = json.loads(Path(build, "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in database}
    sources = [Path(file).resolve() for file in files]
    units = [Unit(source, list(clang_flags(commands[source]))) for source in sources if source in commands]
    for source in sources:
        if source not in commands:
            print(f"{source.relative_to(ROOT)}: skipped, as this build does not compile it")

    passed = Path(cache, "tidy")
    passed.mkdir(parents=True, exist_ok=True)
    changed = [unit for unit in units if not (passed / unit.fingerprint()).exists()]

    def check(unit: Unit) -> bool:
        fingerprint = unit.fingerprint()
        command = [tool, "--quiet", str(unit.source), "--", *unit.flags]
        result = subprocess.run(command, capture_output=True, text=True, cwd=build, check=False)
        if result.returncode:
            print(result.stdout + result.stderr, end="", flush=True)
        elif unit.fingerprint() == fingerprint:
            (passed / fingerprint).touch()
        return result.returncode == 0

    with ThreadPoolExecutor(JOBS) as pool:
        failures = list(pool.map(check, changed)).count(False)
    print(f"{len(units)} files: {len(units) - len(changed)} unchanged, {failures} with errors")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
