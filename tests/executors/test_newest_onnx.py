"""The reference gives the outputs of the newest onnx's node tests, and reads opsets later still."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnx_suite import DATA, Case, exported, run_case
from support import check, make_model, run, save_model

#: The cases whose stored outputs the reference does not give, by a pattern of their names.
EXCLUSIONS = {
    r"gguf_iq[123]_\w+": "the reference lacks the codebooks",
    r"test_cast_FLOAT(16)?_to_U?INT[24]": "they cast reals that are out of range, which Cast leaves undefined",
    r"test_attention_\w+(_bf16|_bf16_expanded|_fp16_expanded)": "the tolerance is below the half type's own rounding",
    r"test_logsoftmax_small\w+float16\S+_expanded(_ver18)?": "before opset 29, the body rounds 1 + 9e-5 to float16",
}
MAX_EXCLUDED = 32


def outcome(case, folder):
    try:
        return run_case(case, "cpu", folder / case.name)
    except AssertionError as error:
        return f"wrong: {error}"


def test_reference_gives_the_outputs_of_the_newest_node_tests(tmp_path):
    folder = exported("newest_onnx.py", tmp_path / "cases", DATA / "node")
    cases = [case for path in sorted(folder.iterdir()) if not (case := Case(path.name, path)).out_of_scope]
    failures = {case.name: message for case in cases if (message := outcome(case, tmp_path))}
    excluded = re.compile("|".join(EXCLUSIONS))
    assert {name: message for name, message in failures.items() if not excluded.fullmatch(name)} == {}
    assert len(failures) <= MAX_EXCLUDED
    assert len(cases) == 697


def at_opset(nodes, inputs, opset, **options):
    model = make_model(nodes, inputs, **options)
    model.ir_version = 14
    model.opset_import[0].version = opset
    return model


def verdicts(model, tmp_path):
    report = check(save_model(tmp_path, model), "-c", "cpu").report
    return {node["name"]: node for node in report["candidates"][0]["nodes"]}


X = {"x": np.ones((2, 3), np.float32)}


def test_a_later_opset_is_read_as_the_newest_but_for_unknown_attributes(tmp_path):
    nodes = [
        helper.make_node("Expm1", ["x"], ["a"], "known"),
        helper.make_node("Relu", ["a"], ["y"], "changed", leak=0.5),
    ]
    found = verdicts(at_opset(nodes, X, 35), tmp_path)
    assert (found["known"]["verdict"], found["changed"]["verdict"]) == ("match", "unchecked")
    assert "'leak'" in str(found["changed"])


def test_a_float6_weight_leaves_only_what_depends_on_it_unchecked(tmp_path):
    nodes = [
        helper.make_node("Relu", ["x"], ["a"], "before"),
        helper.make_node("Cast", ["w"], ["b"], "widen", to=TensorProto.FLOAT),
        helper.make_node("Add", ["a", "b"], ["y"], "after"),
    ]
    model = at_opset(nodes, X, 28)
    model.graph.initializer.append(TensorProto(name="w", dims=[4000, 1, 3], data_type=27, raw_data=bytes(9000)))
    found = verdicts(model, tmp_path)
    assert {name for name, node in found.items() if node["verdict"] == "match"} == {"before"}
    assert "float6e2m3" in str(found["w"])


@pytest.mark.parametrize(
    ("node", "shown"),
    [("y, state = CausalConvWithState <dilation = 3> (x, w)", "?"), ("state = Log1p(x)", "float32[1,2,5]")],
)
def test_static_types_are_right_or_absent(node, shown, tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 14, opset_import: ["" : 29]>'
        f"g (float[1,2,5] x, float[2,1,4] w) => (z) {{ {node} z = Relu(state) }}"
    )
    result = run("show", save_model(tmp_path, model))
    assert result.returncode == 0, result.stderr
    assert f"Relu(state) -> z {shown}\n" in result.stdout
