"""Real faults of ONNX Runtime, and differences that only look like faults, with no tolerance flag."""

import json

import pytest

from support import KNOWN_FAULTS, ORT_VERSIONS, check, ort_library

CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(KNOWN_FAULTS.glob("*/case.json"))}
SPARE_NODES = 2


@pytest.mark.parametrize("version", ORT_VERSIONS)
@pytest.mark.parametrize("name", CASES)
def test_a_known_case_gets_its_verdict(name, version):
    case = CASES[name]
    levels = {level: verdict for level, verdict in case["expect"][version].items() if verdict != "unsupported"}
    if not levels:
        pytest.skip("this version cannot run the case")
    options = [word for level in levels for word in ("-c", f"ort:lib={ort_library(version)},opt={level}")]
    status, report = check(KNOWN_FAULTS / name, *options)
    *candidates, stored = report["candidates"]
    assert (stored["label"], stored["findings"]) == ("stored", [])
    assert status == int(any(candidate["findings"] for candidate in candidates))
    for expected, candidate in zip(levels.values(), candidates, strict=True):
        assert expected == "either" or bool(candidate["findings"]) == (expected == "fault"), candidate["spec"]
        assert candidate["counts"]["unchecked"] == 0
        for finding in candidate["findings"]:
            assert set(finding["nodes"]) & set(case["pattern"])
            assert len(set(finding["nodes"]) - set(case["pattern"])) <= SPARE_NODES
            assert finding.get("bisection_runs", 0) <= 25


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("qdq-add-ties", "rounding tie"),
        ("topk-unsorted", "order of its results"),
        ("half-excess-precision-argmax", "can flip a choice"),
        ("reducesum-long", "long sum"),
    ],
)
def test_a_benign_difference_is_explained(name, words):
    status, report = check(KNOWN_FAULTS / name)
    assert status == 0
    assert any(words in note for note in report["candidates"][0]["notes"])


@pytest.mark.parametrize("folder", sorted(KNOWN_FAULTS.glob("gpu/*")), ids=lambda folder: folder.name)
def test_what_a_gpu_gave_is_found_and_the_right_outputs_pass(folder):
    assert check(folder, "-c", "cpu").status == 0
    if (folder / "actual").exists():
        [finding] = check(folder, "-c", f"dump:dir={folder}/actual").report["candidates"][0]["findings"]
        assert finding["nodes"] == list(json.loads((folder / "case.json").read_text())["pattern"])


def test_the_node_pass_alone_does_not_see_a_fusion():
    status, report = check(KNOWN_FAULTS / "pad-into-maxpool", "--quick")
    assert (status, report["quick"]) == (0, True)
