"""A second opinion on each group of a hunt, from arithmetic that shares nothing with nodediff's.

Each reproducer is run by onnx.reference, by ONNX Runtime without optimisation, and by onnx.reference in float64. Wrong
values are confirmed if one of them gives the disputed elements, to within a tenth of the candidate's error. A failure
is confirmed if one of them gives the stored outputs, or else if ONNX's checker accepts the model and ONNX Runtime fails
on it by itself. The other groups are printed in full, to be settled by the specification.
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


def by_onnx_in_float64(model: Path, feeds: Feeds) -> Any:
    """For a lone node, whose formula may cancel or overflow in its own type. Its first input's type is widened."""
    wide = onnx.load(model)
    (node,) = wide.graph.node
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in wide.graph.initializer} | feeds
    narrow = values[node.input[0]].dtype
    for name, value in values.items():
        if name == node.input[0] or value.dtype.kind == "f":
            values[name] = value.astype(np.float64)
    opsets = {opset.domain: opset.version for opset in wide.opset_import}
    if "stash_type" in onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain).attributes:
        kept = [attribute for attribute in node.attribute if attribute.name != "stash_type"]
        node.ClearField("attribute")
        node.attribute.extend([*kept, onnx.helper.make_attribute("stash_type", onnx.TensorProto.DOUBLE)])
    wide.graph.ClearField("initializer")
    wide.graph.ClearField("input")
    wide.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in values.items()
    )
    return [np.asarray(output).astype(narrow) for output in ReferenceEvaluator(wide).run(None, values)]


PLAIN_ORT = "unoptimised ONNX Runtime"
OPINIONS = {"onnx.reference": by_onnx, PLAIN_ORT: by_ort, "onnx.reference in float64": by_onnx_in_float64}


def tensors(folder: Path, role: str) -> list[Any]:
    files = [folder / f"{role}_{i}.pb" for i in range(len(list(folder.glob(f"{role}_*.pb"))))]
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def disputed(group: dict[str, Any]) -> list[tuple[str, tuple[int, ...], float]]:
    """The tensor, the index and the candidate's value of each element that the group shows."""
    found = (
        re.fullmatch(r"(.+)\[([\d,]*)\] expected \S+, got (-?[\d.e+-]+|-?inf|nan)", line) for line in group["errors"]
    )
    return [(m[1], tuple(int(i) for i in m[2].split(",") if i), float(m[3])) for m in found if m]


def is_close(actual: Any, expected: Any) -> bool:
    if expected.dtype.kind in "iubO":
        return bool(np.array_equal(actual, expected))
    wide = expected.astype(float)
    usual = (2e-3 if expected.itemsize < 4 else 1e-5) * np.abs(wide[np.isfinite(wide)]).max(initial=0)
    return bool(np.allclose(np.asarray(actual, float), wide, 0, usual, True))


def sides_with_reference(actual: float, expected: float, candidate: float) -> bool:
    error = abs(candidate - expected)
    rtol, atol = (0.0, error / 10) if np.isfinite(error) else (2e-3, 0.0)
    return bool(np.isclose(actual, expected, rtol, atol, equal_nan=True))


def sample_of(folder: Path) -> tuple[Feeds, Feeds]:
    """The inputs and the stored outputs, by name."""
    data = max(folder.glob("test_data_set_*"))
    graph = onnx.load(folder / "model.onnx").graph
    return (
        dict(zip((value.name for value in graph.input), tensors(data, "input"), strict=True)),
        dict(zip((value.name for value in graph.output), tensors(data, "output"), strict=True)),
    )


def agrees(run: Callable[[Path, Feeds], Any], group: dict[str, Any]) -> bool:
    folder = Path(group["reproducer"])
    feeds, expected = sample_of(folder)
    actual = dict(zip(expected, run(folder / "model.onnx", feeds), strict=True))
    if any(np.shape(actual[name]) != value.shape for name, value in expected.items()):
        return False
    if elements := disputed(group):
        return all(
            sides_with_reference(float(actual[name][index]), float(expected[name][index]), candidate)
            for name, index, candidate in elements
        )
    return group["kind"] == "shape" or all(is_close(actual[name], value) for name, value in expected.items())


def is_valid(model: Path) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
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
        heard = []
        for name, run in OPINIONS.items() if group["reproducer"] else ():
            heard.append(f"{name} {opinion(run, group)}")
            if heard[-1].endswith("agrees"):
                break
        confirmed = bool(heard) and heard[-1].endswith("agrees")
        if not confirmed and group["kind"] == "crash" and group["label"] == "ort" and f"{PLAIN_ORT} fails" in heard:
            confirmed = is_valid(Path(group["reproducer"]) / "model.onnx")
            heard.append(f"onnx.checker {'accepts' if confirmed else 'rejects'} it")
        verdict = "confirmed" if confirmed else "open"
        totals[verdict] += 1
        print(f"{verdict:9} {group['count']:5}  {group['label']}: {group['group']}  ({', '.join(heard)})", flush=True)
        if verdict == "open":
            print("".join(f"{'':17}{line}\n" for line in (group["reproducer"], *group["listing"], *group["errors"])))
    print(f"{totals['confirmed']} confirmed, {totals['open']} open")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
