"""Checks NNSmith's graphs on ONNX Runtime, with a second opinion on each finding. It keeps the graphs for reruns."""

import itertools
import json
import os
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import numpy_helper

import hunt_triage
from nnsmith_graphs import NNSmith


def generate(folder: Path, count: int) -> None:
    seeds = [int(case.name) for case in folder.glob("*")]
    nnsmith, missing = NNSmith(), count - len(seeds)
    for seed in itertools.count(max(seeds, default=0) + 1):
        if missing <= 0:
            return
        try:
            case = nnsmith.case(seed)
            model = case.model.native_model
        except Exception:
            continue
        (data := folder / str(seed) / "test_data_set_0").mkdir(parents=True)
        onnx.save(model, data.with_name("model.onnx"))
        for i, value in enumerate(model.graph.input):
            onnx.save_tensor(numpy_helper.from_array(case.oracle.input[value.name], value.name), data / f"input_{i}.pb")
        missing -= 1


def groups_of(result: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each finding, in the form of a hunt's group."""
    for finding in result["candidates"][0]["findings"] if result["candidates"] else ():
        yield {
            "label": "ort",
            "count": 1,
            "kind": finding["kind"],
            "group": f"{finding['kind']} {'+'.join(finding['ops'])} {finding.get('pass', '')}",
            "reproducer": shlex.split(finding["reproduce"])[2] if "reproduce" in finding else "",
            "listing": [result["model"], finding["hint"]],
            "errors": [
                f"{finding['tensor']}[{','.join(map(str, worst['index']))}] "
                f"expected {worst['expected']}, got {worst['actual']}"
                for worst in finding.get("worst", ())
            ],
        }


def main(folder: Path, count: int) -> None:
    generate(folder / "graphs", count)
    repro = str(folder / "repro")
    zoo = [os.environ["NODEDIFF"], "zoo", "graphs", "--repro", repro, "--state", "state", "--json", "-"]
    results = json.loads(subprocess.run(zoo, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)["models"]
    print(dict(Counter(result["status"] for result in results)))
    (groups := folder / "groups.json").write_text(json.dumps({"groups": [g for r in results for g in groups_of(r)]}))
    hunt_triage.main(groups)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if len(sys.argv) > 2 else 5000)
