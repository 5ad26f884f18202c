"""Checking ONNX Runtime on ONNX's own backend tests raises no false alarm.

The evidence for a finding is independent of the reference: ONNX Runtime must also fail the test's stored outputs.
"""

import pytest

from onnx_suite import DATA, SETS, cases, run_case
from support import check
from zoo_support import reported

#: What ONNX Runtime 1.24.2 gets wrong.
FINDINGS = {
    "node/test_attention_3d_with_past_and_present_qk_matmul_softcap": "applies softcap after the mask",
    "node/test_attention_4d_softcap_neginf_mask": "applies softcap after the mask",
    "node/test_attention_4d_softcap_neginf_mask_poison": "applies softcap after the mask",
    "node/test_attention_4d_with_qk_matmul_softcap": "applies softcap after the mask",
    "node/test_attention_4d_diff_heads_mask4d_padded_kv": "loads, then fails on a mask shorter than the keys",
    "node/test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal": "gives -3.4e38 for -inf",
    "node/test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal": "gives -3.4e38 for -inf",
    "node/test_attention_4d_gqa_with_past_and_present_fp16": "accumulates in float16",
    "node/test_convinteger_with_padding": "loads, then fails on a zero point per channel",
    "node/test_flexattention_double_expanded_ver26": "cannot load: fuses a float64 MatMul into one with no kernel",
    "node/test_maxunpool_export_with_output_shape": "reads the indices as positions in output_shape",
}

#: For each set, the fewest cases that must pass with every node checked, and the fewest operators that they hold.
#: A case that either side cannot run raises no alarm, but proves nothing. Both ONNX and ONNX Runtime are pinned.
FLOORS = {"node": (1591, 181), "simple": (15, 12), "pytorch-converted": (59, 18), "pytorch-operator": (23, 21)}


@pytest.mark.parametrize("name", SETS)
def test_no_false_alarm_in_all_that_can_be_checked(name, tmp_path):
    models = reported("zoo", DATA / name, "-c", "ort", "--state", tmp_path, timeout=1200).report["models"]
    results = {f"{name}/{model['model']}": model for model in models}
    assert set(results) == {case.name for case in cases() if case.name.startswith(f"{name}/")}
    assert {case: model["error"] for case, model in results.items() if "error" in model} == {}
    on_ort = {case: model["candidates"][0] for case, model in results.items()}
    assert {case for case, result in on_ort.items() if result["findings"]} == FINDINGS.keys() & results.keys()
    assert {case for case, model in results.items() if model["status"] == "diverged"} <= FINDINGS.keys()

    passed = [result for result in on_ort.values() if result["status"] == "pass" and result["runs"] > 0]
    operators = {node["op"] for result in passed for node in result["nodes"] if node["verdict"] == "match"}
    fewest_cases, fewest_operators = FLOORS[name]
    assert len(passed) >= fewest_cases
    assert len(operators) >= fewest_operators


@pytest.mark.parametrize("name", FINDINGS)
def test_finding_is_confirmed_by_the_stored_outputs(name, tmp_path):
    case = next(case for case in cases() if case.name == name)
    assert check(case.folder, "-c", "ort", "--threads", 1).status == 1
    if FINDINGS[name].startswith(("loads, then fails", "cannot load")):
        assert "ort cannot run it" in run_case(case, "ort", tmp_path)
        return
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        run_case(case, "ort", tmp_path)
