"""The reference gives the outputs that ONNX stores with its own tests."""

import pytest

from onnx_suite import EXCLUSIONS, MAX_EXCLUSIONS, cases, run_case


def parameter(case):
    marks = []
    if case.out_of_scope:
        marks = [pytest.mark.skip(reason=case.out_of_scope)]
    elif case.name in EXCLUSIONS:
        marks = [pytest.mark.xfail(reason=EXCLUSIONS[case.name])]
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [parameter(case) for case in cases()])
def test_reference_gives_the_stored_outputs(case, tmp_path):
    assert run_case(case, "cpu", tmp_path) is None


def test_the_whole_suite_is_there():
    assert sum(case.name.startswith("node/") for case in cases()) == 1765


def test_exclusions_are_few_and_name_real_cases():
    assert len(EXCLUSIONS) <= MAX_EXCLUSIONS
    assert set(EXCLUSIONS) <= {case.name for case in cases() if not case.out_of_scope}
