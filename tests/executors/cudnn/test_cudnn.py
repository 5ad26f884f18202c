"""The real cuDNN accepts all that the cudnn executor builds, and it means what the node means. No GPU is needed."""

import re
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from executors.devices import cudnn_stand_in
from executors.operator_suite import BFLOAT16, write_family
from support import KNOWN_FAULTS, check, run, save_model
from zoo_support import reported


def plan(model, spec="cudnn", *args, **settings):
    return check(model, "-c", spec, *args, env=cudnn_stand_in(**settings)).report["candidates"][0]


def lone_convolution(folder, dtype=np.float32):
    random = np.random.default_rng(0)
    shapes = {"x": (1, 8, 9, 9), "w": (8, 8, 3, 3)}
    inputs = {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
    return save_model(folder, [make_node("Conv", ["x", "w"], ["y"], "conv")], inputs, opset=22)


@pytest.mark.parametrize(
    ("family", "operators"),
    [
        ("activations", "Relu Sigmoid Tanh Elu"),
        ("normalizations", "Softmax BatchNormalization InstanceNormalization LRN"),
        ("pooling", "MaxPool AveragePool GlobalAveragePool GlobalMaxPool"),
        ("reductions", "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2"),
    ],
)
def test_layers_go_to_cudnn_and_match(family, operators, tmp_path):
    candidate = plan(write_family(family, tmp_path))
    assert (candidate["status"], candidate["findings"]) == ("pass", [])
    assert {node["op"] for node in candidate["nodes"] if "cuDNN" in node["kernel"]} == set(operators.split())


@pytest.mark.parametrize("math", ["strict", "tf32"])
def test_every_convolution_gets_an_engine_and_matches(math, tmp_path):
    candidate = plan(write_family("convolutions", tmp_path), f"cudnn:math={math}")
    assert (candidate["status"], candidate["findings"]) == ("pass", [])
    kernels = [node["kernel"] for node in candidate["nodes"]]
    assert all(kernel.startswith("cuDNN") and "engine" in kernel for kernel in kernels)
    assert any("tensor cores" in kernel for kernel in kernels) == (math == "tf32")
    assert not any("nondeterministic" in kernel for kernel in kernels)


def test_generated_graphs_match():
    _, report = reported("hunt", "-c", "cudnn", "--graphs", 1500, env=cudnn_stand_in())
    assert report["groups"] == []
    assert report["candidates"][0]["judged"] > 1400


def test_an_engine_can_be_picked(tmp_path):
    model = lone_convolution(tmp_path)
    for engine in (0, 1):
        (node,) = plan(model, f"cudnn:engine={engine}")["nodes"]
        assert (node["verdict"], node["kernel"]) == ("match", f"cuDNN convolution engine {engine}")
    (node,) = plan(model, "cudnn:engine=9999")["nodes"]
    assert node["verdict"] == "unchecked"
    assert "engine 9999 cannot run" in node["reason"]


def test_a_transposed_convolution_that_cudnn_cannot_express_says_what_ran_it(tmp_path):
    inputs = {"x": np.ones((1, 2, 3, 3), np.float32), "w": np.ones((2, 2, 2, 2), np.float32)}
    nodes = [make_node("ConvTranspose", ["x", "w"], ["y"], output_shape=[6, 6])]
    (node,) = plan(save_model(tmp_path, nodes, inputs))["nodes"]
    assert node["verdict"] == "match"
    assert "cuDNN" not in node["kernel"]


@pytest.mark.parametrize("family", ["pooling", "normalizations", "convolutions", "fusions"])
def test_channels_last_matches(family, tmp_path):
    candidate = plan(
        write_family(family, tmp_path), "cudnn:layout=nhwc,math=tf32", *["--quick"] * (family != "fusions")
    )
    assert (candidate["status"], candidate["findings"]) == ("pass", [])
    assert any(re.match("cuDNN.* copy", node["kernel"]) for node in candidate["nodes"])


def test_a_fault_of_the_fused_graph_alone_is_found_in_a_window(tmp_path):
    model = """block (float[1,8,9,9] x, float[8,8,3,3] w, float[8] b) => (float[1,8,9,9] y) {
        [first] t = Tanh(x)
        [conv] c = Conv<pads = [1, 1, 1, 1]>(t, w, b)
        [add] s = Add(x, c)
        [relu] r = Relu(s)
        [last] y = Neg(r) }"""
    path = save_model(tmp_path, model)
    assert plan(path)["status"] == "pass"
    (finding,) = plan(path, wrong="fused")["findings"]
    assert finding["nodes"] == ["conv", "add"]
    assert plan(path, "cudnn", "--quick", wrong="fused")["status"] == "pass"


def test_attention_goes_to_cudnn_in_half_types_and_matches(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"q": (2, 4, 19, 16), "k": (2, 2, 19, 16), "v": (2, 2, 19, 16)}
    inputs = {name: random.normal(size=shape).astype(np.float16) for name, shape in shapes.items()}
    inputs["mask"] = random.random((2, 1, 1, 19)) < 0.7
    nodes = [
        make_node("Attention", ["q", "k", "v"], ["past"], is_causal=1),
        make_node("Attention", ["past", "k", "v", "mask"], ["y"]),
    ]
    model = save_model(tmp_path, nodes, inputs, opset=23)
    candidate = plan(model, "cudnn:math=tf32", driver=True)
    assert candidate["status"] == "pass"
    assert [re.findall(r"cuDNN (\S*attention)", node["kernel"]) for node in candidate["nodes"]] == [
        ["causal-attention"],
        ["attention"],
    ]
    for candidate in plan(model, "cudnn", driver=True), plan(model, "cudnn:math=tf32", driver=True, card="T4"):
        assert candidate["status"] == "pass"
        assert not any(re.search(r"cuDNN \S*attention", node["kernel"]) for node in candidate["nodes"])


@pytest.mark.parametrize("restarted", [False, True])
def test_all_engines_are_checked_and_the_wrong_ones_named(restarted, tmp_path, monkeypatch):
    model = lone_convolution(tmp_path)
    (node,) = plan(model, "cudnn:engine=all")["nodes"]
    usual, count = map(int, re.fullmatch(r"cuDNN convolution engine (\d+).*, 1 of (\d+)", node["kernel"]).groups())
    assert (node["verdict"], count > 2) == ("match", True)

    if restarted:
        monkeypatch.setenv("NODEDIFF_RESTARTED", "it was asked to")
    wrong = sorted({0, 1, 28} - {usual})[:2]
    candidate = plan(model, "cudnn:engine=all", wrong=",".join(map(str, wrong)))
    (finding,) = candidate["findings"]
    assert (finding["kind"], finding["nodes"]) == ("values", ["conv"])
    assert sorted(map(int, re.findall(r"engine (\d+)", candidate["nodes"][0]["kernel"]))) == wrong
    assert plan(model, wrong=",".join(map(str, wrong)))["findings"] == []
    shown = run("check", model, "-c", "cudnn:engine=all", env=cudnn_stand_in(wrong=wrong[0])).stdout
    assert f"kernel at fault: conv: cuDNN convolution engine {wrong[0]}," in shown


def test_a_bias_does_not_rest_on_an_engine_adding_to_its_output():
    (node,) = plan(KNOWN_FAULTS / "gpu/cudnn-engine-71-ignores-beta", "cudnn:engine=71,layout=nhwc", driver=True)[
        "nodes"
    ]
    assert node["verdict"] == "match"


@pytest.mark.parametrize(("activation", "status"), [("Relu", "diverged"), ("Tanh", "pass"), ("Sigmoid", "pass")])
def test_only_relu_is_fused_into_a_convolution(activation, status, tmp_path):
    model = f"g (float[1,8,9,9] x, float[8,8,3,3] w) => (float[1,8,7,7] y) {{ c = Conv(x, w) y = {activation}(c) }}"
    assert plan(save_model(tmp_path, model), wrong="fused")["status"] == status


def test_a_hunt_has_one_group_for_each_wrong_engine_and_names_it(tmp_path):
    hunt = "hunt", "-c", "cudnn:engine=all", "--ops", "Conv", "--nodes", 1, "--graphs", 25
    env = cudnn_stand_in(wrong="0,1")
    _, report = reported(*hunt, "--repro", tmp_path / "repro", env=env)
    groups = sorted(report["groups"], key=lambda group: group["kernel"])
    assert [group["kernel"] for group in groups] == [f"cuDNN convolution engine {engine}" for engine in (0, 1)]
    for group in groups:
        assert group["count"] > 3
        assert group["kernel"] in Path(group["reproducer"], "README.md").read_text()
        assert check(group["reproducer"], "-c", f"dump:dir={group['reproducer']}/actual").status == 1


def test_a_reproducer_names_the_engine(tmp_path):
    plan(lone_convolution(tmp_path), "cudnn:engine=1", "--repro", tmp_path / "repro", wrong=1)
    assert "cuDNN convolution engine 1" in (tmp_path / "repro/conv/README.md").read_text()


@pytest.mark.parametrize("refusal", [{"card": "T4"}, {"refuses": 1}])
def test_what_cudnn_refuses_runs_on_the_kernels_of_cuda(refusal, tmp_path):
    model = lone_convolution(tmp_path, BFLOAT16)
    (node,) = plan(model, **refusal)["nodes"]
    assert (node["verdict"], "cuDNN" in node["kernel"]) == ("match", False)
    assert plan(model, "cudnn:engine=1", **refusal)["nodes"][0]["verdict"] == "unchecked"


@pytest.mark.parametrize(("spec", "said"), [("cudnn", True), ("cudnn:math=tf32", False), ("cudnn:engine=1", False)])
def test_a_strict_pass_says_that_tensor_cores_were_not_used(spec, said, tmp_path):
    result = run("check", lone_convolution(tmp_path), "-c", spec, env=cudnn_stand_in())
    assert (result.returncode, "without tensor cores" in result.stdout) == (0, said)
