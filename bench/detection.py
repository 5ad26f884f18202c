"""Plants every kind of fault in trained models, and prints what nodediff and the usual fixed rules make of them."""

import argparse
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

KINDS = (
    *("scale=1.0001", "scale=1.01", "offset", "element", "tail", "border", "transpose", "nan", "zeros"),
    *("tf32", "f16-accumulate", "flaky", "fused"),
)
FATAL_KINDS = ("crash", "hang")
RULES = ("abs and rel 1e-5", "abs and rel 1e-3", "allclose(1e-5, 1e-8)", "normalised MSE 1e-7")
TARGET = 0.99


class Row(NamedTuple):
    model: str
    kind: str
    node: str
    op: str
    outcome: str
    rules: tuple[bool, ...]


def measure(programs: Path, model: Path, faults: int) -> Iterator[Row]:
    command = [str(programs / "nodediff-detection"), str(model), str(faults), *KINDS]
    for line in subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines():
        kind, node, op, outcome, *rules = line.split("\t")
        yield Row(model.stem, kind, node, op, outcome, tuple(rule == "1" for rule in rules))


def measure_fatal(programs: Path, model: Path, healthy: list[Row]) -> Iterator[Row]:
    """These take the process down, so they go through the program and its supervisor."""
    planted = dict(zip(FATAL_KINDS, (healthy[len(healthy) // 3], healthy[2 * len(healthy) // 3]), strict=True))
    command = [str(programs / "nodediff"), "check", str(model), "--quick", "--timeout", "3", "--json", "-"]
    for kind, row in planted.items():
        command += ["--inject", f"{row.node}:{kind}"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    blamed = [finding["nodes"] for finding in report["candidates"][0]["findings"] if finding["kind"] == "crash"]
    for kind, row in planted.items():
        yield row._replace(kind=kind, outcome="placed" if [row.node] in blamed else "missed", rules=())


def percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "-"


def summarise(rows: list[Row]) -> bool:
    print("| Fault | Above rounding | Placed | Missed | Misplaced | Within rounding |\n|---|---|---|---|---|---|")
    for kind in (*KINDS, *FATAL_KINDS):
        count = Counter(row.outcome for row in rows if row.kind == kind)
        above = count["placed"] + count["missed"] + count["misplaced"]
        print(
            f"| {kind} | {above} | {count['placed']} | {count['missed']} | {count['misplaced']} | {count['slight']} |"
        )

    healthy = [row for row in rows if row.kind == "healthy"]
    faults = [row for row in rows if row.outcome in ("placed", "missed", "misplaced")]
    tensors = [row for row in faults if row.rules]
    alarms = sum(row.outcome in ("alarm", "stray") for row in rows)
    placed = sum(row.outcome == "placed" for row in tensors)
    print(
        f"\n| Rule | False alarms, of {len(healthy)} healthy tensors | Faults seen, of {len(tensors)} |\n|---|---|---|"
    )
    print(
        f"| nodediff (placed exactly) | {alarms} ({percent(alarms, len(healthy))}) | {percent(placed, len(tensors))} |"
    )
    for i, rule in enumerate(RULES):
        false = sum(row.rules[i] for row in healthy)
        seen = sum(row.rules[i] for row in tensors)
        print(f"| {rule} | {false} ({percent(false, len(healthy))}) | {percent(seen, len(tensors))} |")

    print()
    for row in rows:
        if row.outcome in ("alarm", "stray", "missed", "misplaced"):
            print(f"{row.outcome}: {row.kind} at {row.node} ({row.op}) of {row.model}")
    return alarms == 0 and placed >= TARGET * len(tensors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of the built programs")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--faults", type=int, default=24, help="nodes per model and kind of fault")
    args = parser.parse_args()
    rows: list[Row] = []
    for model in args.models:
        print(f"planting faults in {model.stem}", file=sys.stderr)
        measured = list(measure(args.programs, model, args.faults))
        rows += [*measured, *measure_fatal(args.programs, model, [row for row in measured if row.kind == "healthy"])]
    return 0 if summarise(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
