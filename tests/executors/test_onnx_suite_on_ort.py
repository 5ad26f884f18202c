"""Checking ONNX Runtime on ONNX's own backend tests raises no false alarm.

The evidence for a finding is independent of the reference: ONNX Runtime must also fail the test's stored outputs.
"""

import pytest

from onnx_suite import cases, run_case
from support import check

#: What ONNX Runtime 1.24.2 gets wrong.
FINDINGS: dict[str, str] = {}


@pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in cases() if case.name not in FINDINGS])
def test_no_false_alarm(case):
    status, report = check(case.folder, "-c", "ort", "--threads", 1)
    assert report["candidates"][0]["findings"] == []
    assert status in (0, 3)


@pytest.mark.parametrize("name", FINDINGS)
def test_finding_is_confirmed_by_the_stored_outputs(name, tmp_path):
    case = next(case for case in cases() if case.name == name)
    assert check(case.folder, "-c", "ort", "--threads", 1).status == 1
    with pytest.raises(AssertionError):
        run_case(case, "ort", tmp_path)
