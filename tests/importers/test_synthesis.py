"""Generated graphs are valid by ONNX's own checker, and cover what the reference runs."""

import onnx
import pytest

from support import run
from zoo_support import reported


@pytest.mark.parametrize("size", [("--nodes", 1, "--graphs", 600), ("--graphs", 400)])
def test_graphs_are_valid(size, tmp_path):
    status, report = reported("hunt", "-c", "cpu", *size, "--save", tmp_path)
    assert (status, report["groups"]) == (0, [])
    models = list(tmp_path.glob("*/model.onnx"))
    assert len(models) == report["graphs"]
    for model in models:
        onnx.checker.check_model(model, full_check=True)


def test_every_standard_operator_of_the_reference_is_generated():
    rows = [[cell.strip() for cell in line.split("|")] for line in run("executors", "--operators").stdout.splitlines()]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    wanted = standard & {row[1] for row in rows if row[2] == "yes"} - {"Constant"}
    _, report = reported("hunt", "-c", "cpu", "--nodes", 1, "--graphs", 4000)
    assert len(wanted) > 180
    assert wanted - set(report["candidates"][0]["operators"]) == set()
