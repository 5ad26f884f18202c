"""Checking ONNX Runtime on ONNX's own backend tests raises no false alarm.

The evidence for a finding is independent of the reference: ONNX Runtime must also fail the test's stored outputs.
"""

import pytest

from onnx_suite import cases, run_case
from support import check

#: What ONNX Runtime 1.24.2 gets wrong.
FINDINGS = {
    "node/test_attention_3d_with_past_and_present_qk_matmul_softcap": "applies softcap after the mask",
    "node/test_attention_4d_softcap_neginf_mask": "applies softcap after the mask",
    "node/test_attention_4d_softcap_neginf_mask_poison": "applies softcap after the mask",
    "node/test_attention_4d_with_qk_matmul_softcap": "applies softcap after the mask",
    "node/test_attention_4d_diff_heads_mask4d_padded_kv": "loads, then fails on a mask shorter than the keys",
    "node/test_attention_4d_with_past_and_present_qk_matmul_bias_3d_mask_causal": "gives -3.4e38 for -inf",
    "node/test_attention_4d_with_past_and_present_qk_matmul_bias_4d_mask_causal": "gives -3.4e38 for -inf",
    "node/test_convinteger_with_padding": "loads, then fails on a zero point per channel",
    "node/test_maxunpool_export_with_output_shape": "reads the indices as positions in output_shape",
}


@pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in cases() if case.name not in FINDINGS])
def test_no_false_alarm(case):
    status, report = check(case.folder, "-c", "ort", "--threads", 1)
    assert report["candidates"][0]["findings"] == []
    assert status in (0, 3)


@pytest.mark.parametrize("name", FINDINGS)
def test_finding_is_confirmed_by_the_stored_outputs(name, tmp_path):
    case = next(case for case in cases() if case.name == name)
    assert check(case.folder, "-c", "ort", "--threads", 1).status == 1
    if FINDINGS[name].startswith("loads, then fails"):
        assert "ort cannot run it" in run_case(case, "ort", tmp_path)
        return
    with pytest.raises(AssertionError):
        run_case(case, "ort", tmp_path)
