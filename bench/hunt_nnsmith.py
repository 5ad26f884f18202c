"""NNSmith on ONNX Runtime: its speed beside a hunt's, and nodediff's findings in its graphs."""

import functools
import importlib
import itertools
import json
import os
import resource
import shlex
import subprocess
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper

import hunt_triage

NODES = 10
TURNS = 3


class NNSmith:
    """Its generator and its judge, with its default settings."""

    def __init__(self) -> None:
        warnings.simplefilter("ignore")
        torch.set_num_threads(1)
        # It is written for older releases of these two.
        vars(onnx)["_serialize"] = lambda model: model.SerializeToString()
        torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
        self.materialize, factory, narrow_spec, self.graph_gen, self.util = (
            importlib.import_module(f"nnsmith.{name}")
            for name in ("materialize", "backends.factory", "narrow_spec", "graph_gen", "util")
        )
        self.model_type = self.materialize.Model.init("onnx", backend_target="cpu")
        self.model_type.add_seed_setter()
        self.backend = factory.BackendFactory.init("onnxruntime", target="cpu", optmax=True)
        self.operators = narrow_spec.auto_opset(self.model_type, self.backend)

    def case(self, seed: int) -> Any:
        """A model with its inputs and PyTorch's outputs. Raises where NNSmith cannot make one."""
        self.util.set_seed(seed)
        graph = self.graph_gen.model_gen(
            opset=self.operators, method="symbolic-cinit", seed=seed, max_nodes=NODES, timeout_ms=10000
        )
        model = self.model_type.from_gir(graph.make_concrete())
        model.refine_weights()
        return self.materialize.TestCase(model, model.make_oracle())

    def judges(self, seed: int) -> bool:
        """One round of its fuzzing loop."""
        try:
            self.backend.verify_testcase(self.case(seed))
        except Exception:
            return False
        return True


def hunt(seed: int, seconds: float) -> tuple[int, int, float]:
    """The graphs and nodes that it judged, and the CPU time of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    options = ["--nodes", NODES, "--time", seconds, "--seed", seed, "--jobs", 1, "--timeout", 1, "--json", "-"]
    done = subprocess.run([os.environ["NODEDIFF"], "hunt", *map(str, options)], capture_output=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    [candidate] = json.loads(done.stdout)["candidates"]
    return candidate["judged"], candidate["nodes"], after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def speed(seconds: float = 60) -> None:
    """Graphs that nodediff and NNSmith generate, run and judge, per second of CPU time. They take turns on one core.

    NNSmith's start, which probes the runtime's operators, is not counted; nodediff's is.
    """
    nnsmith = NNSmith()
    ours, nodes, our_time, theirs, their_time, seed = 0, 0, 0.0, 0, 0.0, 0
    for turn in range(TURNS):
        graphs, more_nodes, spent = hunt(turn, seconds / TURNS)
        ours, nodes, our_time = ours + graphs, nodes + more_nodes, our_time + spent
        start, end = time.process_time(), time.monotonic() + seconds / TURNS
        while time.monotonic() < end:
            seed += 1
            theirs += nnsmith.judges(seed)
        their_time += time.process_time() - start
    print(f"nodediff  {ours / our_time:7.1f} graphs a second ({ours}, of {nodes / ours:.1f} nodes on average)")
    print(
        f"NNSmith   {theirs / their_time:7.1f} graphs a second ({theirs}, and {seed - theirs} that it could not make)"
    )
    print(f"ratio     {ours / our_time / (theirs / their_time):7.1f} (target: 10)")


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


def check_graphs(folder: Path, count: int = 5000) -> None:
    """With a second opinion on each finding. It keeps the graphs for reruns."""
    generate(folder / "graphs", count)
    repro = str(folder / "repro")
    zoo = [os.environ["NODEDIFF"], "zoo", "graphs", "--repro", repro, "--state", "state", "--json", "-"]
    results = json.loads(subprocess.run(zoo, cwd=folder, stdout=subprocess.PIPE, check=False).stdout)["models"]
    print(dict(Counter(result["status"] for result in results)))
    (groups := folder / "groups.json").write_text(json.dumps({"groups": [g for r in results for g in groups_of(r)]}))
    hunt_triage.main(groups)


if __name__ == "__main__":
    if sys.argv[1] == "speed":
        speed(*map(float, sys.argv[2:3]))
    else:
        check_graphs(Path(sys.argv[2]).absolute(), *map(int, sys.argv[3:4]))
