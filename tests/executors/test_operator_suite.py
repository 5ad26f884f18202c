"""Every executor passes one operator suite."""

import pytest

from executors.devices import skip_without_gpu
from executors.operator_suite import FAMILIES, family_of, write_family
from support import check

#: Where ONNX Runtime 1.24 departs from the specification.
ORT_FAULTS = {
    "Attention-float16-6": "in float16, packed heads that share one key head are wrong; float32 is right",
    "AveragePool-float32-6": "with count_include_pad, the divisor takes the padding at the start for that at the end",
    "AveragePool-float16-6": "the same",
    "LayerNormalization-float16-1": "the float32 mean is rounded to float16",
}


def verdicts(family, executor, folder, *options):
    (candidate,) = check(write_family(family, folder), "-c", executor, *options).report["candidates"]
    assert {node.name for node in family_of(family).nodes} <= {node["name"] for node in candidate["nodes"]}
    return {node["name"]: node["verdict"] for node in candidate["nodes"]}, candidate["findings"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "executor", ["cpu", "cuda-host", "cuda-host:math=tf32", "cuda", "cuda:math=tf32", "cudnn", "cudnn:math=tf32"]
)
def test_every_node_matches(executor, family, tmp_path):
    skip_without_gpu(executor)
    nodes, findings = verdicts(family, executor, tmp_path)
    assert findings == []
    assert [name for name, verdict in nodes.items() if verdict != "match"] == []


@pytest.mark.parametrize("family", FAMILIES)
def test_onnx_runtime_matches_wherever_it_has_a_kernel(family, tmp_path):
    nodes, _ = verdicts(family, "ort", tmp_path, "--quick")
    assert {name for name, verdict in nodes.items() if verdict == "diverged"} == ORT_FAULTS.keys() & nodes.keys()
    assert list(nodes.values()).count("match") > len(nodes) / 2
