"""Graphs of 10 nodes that nodediff and NNSmith generate, run on ONNX Runtime and judge, per second of CPU time.

They take turns on one core each. NNSmith's start, which probes the runtime's operators, is not counted; nodediff's is.
"""

import json
import os
import resource
import subprocess
import sys
import time

from nnsmith_graphs import NODES, NNSmith

TURNS = 3


def hunt(seed: int, seconds: float) -> tuple[int, int, float]:
    """The graphs and nodes that it judged, and the CPU time of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    options = ["--nodes", NODES, "--time", seconds, "--seed", seed, "--jobs", 1, "--timeout", 1, "--json", "-"]
    done = subprocess.run([os.environ["NODEDIFF"], "hunt", *map(str, options)], capture_output=True, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    [candidate] = json.loads(done.stdout)["candidates"]
    return candidate["judged"], candidate["nodes"], after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(seconds: float) -> None:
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


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 60)
