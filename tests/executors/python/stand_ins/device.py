"""What the stand-ins for runtimes share: arithmetic, and trouble on demand.

STAND_IN is JSON. At `when` (start, load or run), for a model that holds the operator `op` and has at least `nodes`
nodes, a stand-in prints `prints`, sleeps for `sleeps` seconds, and fails with `fails`. A `sticky` failure lasts until
the process ends. A provider has no kernel for the operators in `lacks`. Each start and each timing cache adds a line to
the file STAND_IN_LOG.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

PLAN = json.loads(os.environ.get("STAND_IN", "{}"))
TF32, BFLOAT16 = 10, 7
_stuck = []


def log(line):
    with Path(os.environ["STAND_IN_LOG"]).open("a") as file:
        print(line, file=file)


def failure(when, model=None):
    """The message to fail with, or None."""
    operators = [node.op_type for node in model.graph.node] if model else []
    if _stuck:
        return _stuck[0]
    if PLAN.get("when") != when or len(operators) < PLAN.get("nodes", 0):
        return None
    if "op" in PLAN and PLAN["op"] not in operators:
        return None
    print(PLAN.get("prints", ""), file=sys.stderr)
    time.sleep(PLAN.get("sleeps", 0))
    if PLAN.get("sticky"):
        _stuck.append(PLAN["fails"])
    return PLAN.get("fails")


def lacks(node):
    return node.op_type in PLAN.get("lacks", ())


def evaluator(model, bits=None):
    """Its float32 products round their operands to this many bits of mantissa."""

    def rounded(x):
        if bits is None or x.dtype != np.float32:
            return x
        mantissa, exponent = np.frexp(x)
        return np.ldexp(np.rint(np.ldexp(mantissa, bits + 1)), exponent - bits - 1)

    class MatMul(OpRun):
        def _run(self, a, b):
            return (rounded(a) @ rounded(b),)

    return ReferenceEvaluator(model, new_ops=[MatMul])


log("start")
