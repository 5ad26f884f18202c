"""The share of the bundled ONNX Runtime's known faults that a hunt finds again, without their files.

A group stands for a known fault if it is of the same kind, needs the same optimiser pass, has the same operators, and
needs no type or attribute that the known case lacks.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import onnx

CASES = Path(__file__).parents[1] / "models/known-faults"
VERSION = "1.24.2"
TYPES = {"float16": {10}, "bfloat16": {16}, "float64": {11}, "integers": {2, 3, 4, 5, 6, 7, 12, 13}}
#: Which of these a fault shows as depends on the values.
WRONG_VALUES = {"values", "precision", "nonfinite"}


def result_of(*words: object) -> Any:
    command = [os.environ["NODEDIFF"], *map(str, words), "--json", "-"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def stands_for(group: dict[str, Any], finding: dict[str, Any], model: onnx.ModelProto) -> bool:
    same_kind = group["kind"] == finding["kind"] or {group["kind"], finding["kind"]} <= WRONG_VALUES
    if not same_kind or group["pass"] != finding.get("pass", "") or set(group["ops"]) != set(finding["ops"]):
        return False
    nodes = [node for node in model.graph.node if node.name in finding["nodes"]]
    values = [*model.graph.input, *model.graph.value_info, *model.graph.output]
    read = {name for node in nodes for name in node.input}
    types = {value.type.tensor_type.elem_type for value in values if value.name in read}
    given = {attribute.name for node in nodes for attribute in node.attribute}
    schemas = [onnx.defs.get_schema(node.op_type) for node in nodes if not node.domain]
    absent = {name for schema in schemas for name in schema.attributes} - given
    needs = {need.partition("=")[0] for need in group["needs"]}
    return not needs & absent and all(types & TYPES[need] for need in needs & TYPES.keys())


def main(seconds: str) -> None:
    groups = result_of("hunt", "-c", "ort", "--time", seconds, "--timeout", 5)["groups"]
    outcomes = []
    for case in sorted(CASES.glob("*/case.json")):
        if json.loads(case.read_text())["expect"][VERSION]["all"] != "fault":
            continue
        model = onnx.shape_inference.infer_shapes(onnx.load(case.with_name("model.onnx")))
        findings = result_of("check", case.parent)["candidates"][0]["findings"]
        twins = [group["group"] for group in groups if any(stands_for(group, each, model) for each in findings)]
        outcomes.append(bool(twins))
        print(f"{case.parent.name:34}{twins[0] if twins else 'MISSED'}")
    print(f"{sum(outcomes)} of {len(outcomes)} found again, among {len(groups)} groups")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "300")
