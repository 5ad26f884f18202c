"""A second opinion on each group of a hunt, from arithmetic that shares nothing with nodediff's.

Each reproducer is run by onnx.reference, and by ONNX Runtime without optimisation. A group is confirmed if one of them
gives the stored outputs, to within a tenth of the candidate's error. The others are printed in full, to be settled by
the specification.
"""

import json
import multiprocessing
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

Feeds = dict[str, Any]


def by_onnx(model: Path, feeds: Feeds) -> Any:
    return ReferenceEvaluator(str(model)).run(None, feeds)


def by_ort(model: Path, feeds: Feeds) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options).run(None, feeds)


def tensors(folder: Path, role: str) -> list[Any]:
    files = [folder / f"{role}_{i}.pb" for i in range(len(list(folder.glob(f"{role}_*.pb"))))]
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def tolerance_for(group: dict[str, Any]) -> float:
    """Not finite where the error of the candidate is no number."""
    found = re.search(r"expected (\S+), got (\S+)", " ".join(group["errors"]))
    try:
        error = abs(float(found[1]) - float(found[2])) if found else np.nan
    except ValueError:
        error = np.nan
    return error / 10


def agrees(run: Callable[[Path, Feeds], Any], group: dict[str, Any]) -> bool:
    folder = Path(group["reproducer"])
    data = max(folder.glob("test_data_set_*"))
    names = [value.name for value in onnx.load(folder / "model.onnx").graph.input]
    given = run(folder / "model.onnx", dict(zip(names, tensors(data, "input"), strict=True)))
    tolerance = tolerance_for(group)
    for actual, expected in zip(given, tensors(data, "output"), strict=True):
        if np.shape(actual) != expected.shape:
            return False
        if expected.dtype.kind in "iubO":
            if not np.array_equal(actual, expected):
                return False
            continue
        wide = expected.astype(float)
        usual = (2e-3 if expected.itemsize < 4 else 1e-5) * np.abs(wide[np.isfinite(wide)]).max(initial=0)
        if not np.allclose(np.asarray(actual, float), wide, 0, tolerance if np.isfinite(tolerance) else usual, True):
            return False
    return True


def end_with_verdict(run: Callable[[Path, Feeds], Any], group: dict[str, Any]) -> None:
    try:
        with np.errstate(all="ignore"):
            sys.exit(0 if agrees(run, group) else 1)
    except Exception:
        sys.exit(2)


def opinion(run: Callable[[Path, Feeds], Any], group: dict[str, Any]) -> str:
    """In a process of its own, since a reproducer may well crash it."""
    process = multiprocessing.get_context("fork").Process(target=end_with_verdict, args=(run, group))
    process.start()
    process.join(60)
    process.kill()
    return {0: "agrees", 1: "differs"}.get(process.exitcode if process.exitcode is not None else -1, "fails")


def main(result: Path) -> None:
    # Loads its operators once, before the forks.
    ReferenceEvaluator(
        onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 18]> g (float x) => (float y) { y = Neg(x) }')
    )
    totals: Counter[str] = Counter()
    for group in json.loads(result.read_text())["groups"]:
        opinions = {"onnx.reference": by_onnx, "unoptimised ONNX Runtime": by_ort} if group["reproducer"] else {}
        heard = []
        for name, run in opinions.items():
            heard.append(f"{name} {opinion(run, group)}")
            if heard[-1].endswith("agrees"):
                break
        verdict = "confirmed" if heard and heard[-1].endswith("agrees") else "open"
        totals[verdict] += 1
        print(f"{verdict:9} {group['count']:5}  {group['label']}: {group['group']}  ({', '.join(heard)})", flush=True)
        if verdict == "open":
            print("".join(f"{'':17}{line}\n" for line in (group["reproducer"], *group["listing"], *group["errors"])))
    print(f"{totals['confirmed']} confirmed, {totals['open']} open")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
