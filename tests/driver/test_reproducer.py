"""A reproducer is a valid ONNX test case that fails on its own."""

import shlex

import numpy as np
import onnx
import onnx.reference
from onnx import numpy_helper

from support import EXAMPLES, KNOWN_FAULTS, check


def test_a_fusion_is_written_as_a_minimal_case_with_the_right_outputs(tmp_path):
    _, report = check(KNOWN_FAULTS / "pad-into-maxpool", "--repro", tmp_path / "out put")
    [finding] = report["candidates"][0]["findings"]
    folder = tmp_path / "out put/n7-n8"
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    # The Identity stands for the second reader of the pool's output.
    assert [node.op_type for node in model.graph.node] == ["Pad", "MaxPool", "Identity"]

    given, right = (
        numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{role}_0.pb")) for role in ("input", "output")
    )
    [computed, _] = onnx.reference.ReferenceEvaluator(model).run(None, {model.graph.input[0].name: given})
    np.testing.assert_array_equal(right, computed)

    status, again = check(*shlex.split(finding["reproduce"])[2:])
    assert (status, again["candidates"][0]["findings"][0]["nodes"]) == (1, ["n7", "n8"])
    readme = (folder / "README.md").read_text()
    assert "nodediff check . -c ort" in readme
    assert "1.24.2" in readme


def test_each_command_holds_only_its_own_planted_fault(tmp_path):
    faults = ("--inject", "conv1:scale=2", "--inject", "classifier:nan")
    _, report = check(EXAMPLES / "cnn.onnx", *faults, "--repro", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["classifier", "conv1"]
    for finding in report["candidates"][0]["findings"]:
        assert check(*shlex.split(finding["reproduce"])[2:]).status == 1


def test_an_earlier_reproducer_is_replaced_but_a_users_folder_is_not(tmp_path):
    (tmp_path / "conv1").mkdir()
    (tmp_path / "conv1/notes.txt").write_text("mine")
    for _ in range(2):
        check(EXAMPLES / "cnn.onnx", "--inject", "conv1:scale=2", "--repro", tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["conv1", "conv1-2"]
    assert (tmp_path / "conv1/notes.txt").read_text() == "mine"
