"""A runtime's own defaults, and its machine's trouble, on stand-ins that say what the real ones do."""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support import CACHE, check, run, save_model

RUNTIMES = CACHE / "runtimes/bin/python"
CUDA = f"ort:provider=cuda,python={sys.executable}"
TENSORRT = f"tensorrt:python={sys.executable}"
OPENVINO = f"openvino:python={sys.executable}"
CHAIN = "g (float[8] x) => (float[8] y) { [first] a = Neg(x)  [second] b = Abs(a)  [third] y = Relu(b) }"
RUNNING = "Non-zero status code returned while running Abs node. Name:'second' Status Message: "
FAIL = f"[ONNXRuntimeError] : 1 : FAIL : {RUNNING}"
NO_CUDNN = "cuDNN is unavailable or disabled for CUDA Execution Provider: dlopen failed for libcudnn.so"
FULL_ARENA = "Available memory of 0 is smaller than requested bytes of 1048576"
FAULT = "CUDA failure 700: an illegal memory access was encountered ; GPU=0"


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Puts the stand-ins first. It takes their plan, and gives the path of their log."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_ins")))
    monkeypatch.setenv("STAND_IN_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)

    def plan(**fields):
        monkeypatch.setenv("STAND_IN", json.dumps(fields))
        return tmp_path / "log"

    return plan


@pytest.fixture
def products(tmp_path):
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("MatMul", ["x", "v"], ["a"], "first"),
        helper.make_node("Relu", ["a"], ["b"], "relu"),
        helper.make_node("MatMul", ["b", "w"], ["y"], "second"),
    ]
    x, v, w = random.standard_normal((3, 64, 64), np.float32)
    return save_model(tmp_path, nodes, {"x": x}, constants={"v": v, "w": w})


def outcome(*words):
    status, report = check(*words)
    [candidate] = report["candidates"]
    return status, [(finding["kind"], finding["nodes"]) for finding in candidate["findings"]], candidate


@pytest.mark.parametrize(
    ("spec", "arithmetic", "key"),
    [(OPENVINO, "bfloat16", "precision=f32"), (CUDA, "TF32", "provider.use_tf32=0"), (TENSORRT, "TF32", "tf32=0")],
    ids=["openvino", "cuda", "tensorrt"],
)
def test_a_default_passes_and_the_first_lines_say_so(spec, arithmetic, key, stand_in, products):
    done = run("check", products, "-c", spec)
    _, outputs, _, _, default = done.stdout.splitlines()[:5]
    assert done.returncode == 0
    assert default == f"  it uses {arithmetic} arithmetic by default, which is accepted; the key {key} turns that off"
    assert "'y' is off by" in outputs
    assert outcome(products, "-c", spec, "--inject", "second:scale=1.01")[:2] == (1, [("values", ["second"])])


@pytest.mark.parametrize(
    "spec", [f"{OPENVINO},precision=f32", f"{CUDA},provider.use_tf32=0", f"{TENSORRT},tf32=0"], ids=lambda s: s[:3]
)
def test_with_its_default_off_a_runtime_is_held_to_float32(spec, stand_in, products):
    status, found, candidate = outcome(products, "-c", spec, "--inject", "second:tf32")
    assert (status, found, candidate.get("arithmetic")) == (1, [("precision", ["second"])], None)


@pytest.mark.parametrize(
    ("spec", "plan", "words"),
    [
        (
            CUDA,
            {"when": "run", "op": "Abs", "fails": f"[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : {NO_CUDNN}"},
            NO_CUDNN,
        ),
        (CUDA, {"when": "run", "op": "Abs", "fails": FAIL + FULL_ARENA}, FULL_ARENA),
        (CUDA, {"when": "load", "nodes": 3, "fails": "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED"}, "ALLOC_FAILED"),
        (TENSORRT, {"when": "allocate", "fails": 2}, "out of memory"),
        (TENSORRT, {"when": "load", "nodes": 3, "fails": "Error Code 2: OutOfMemory (no more)"}, "OutOfMemory"),
    ],
    ids=["no cuDNN", "full arena", "too large to load", "full GPU", "too large to build"],
)
def test_the_machines_trouble_is_inconclusive(spec, plan, words, stand_in, tmp_path):
    stand_in(**plan)
    status, found, candidate = outcome(save_model(tmp_path, CHAIN), "-c", spec, "--allow-unchecked")
    assert (status, found) == (3, [])
    assert "through no fault of a node" in candidate["problem"]
    assert words in candidate["problem"]


def test_a_request_for_more_than_any_machine_has_is_the_kernels_fault(stand_in, tmp_path):
    stand_in(when="run", op="Abs", fails=FAIL + "Failed to allocate memory for requested buffer of size " + "9" * 18)
    assert outcome(save_model(tmp_path, CHAIN), "-c", CUDA)[:2] == (1, [("crash", ["second"])])


@pytest.mark.parametrize(
    ("spec", "when"), [(TENSORRT, "load"), (CUDA.replace("=cuda", "=tensorrt"), "run")], ids=["tensorrt", "provider"]
)
def test_a_build_gets_ten_timeouts_and_is_no_hang(spec, when, stand_in, tmp_path):
    model = save_model(tmp_path, "g (float[8] x) => (float[8] y) { y = Abs(x) }")
    stand_in(when=when, sleeps=600)
    status, found, candidate = outcome(model, "-c", spec, "--timeout", 0.1)
    assert (status, found) == (3, [])
    assert "its engine was not built within 1 s; raise --timeout" in candidate["problem"]


NO_CUBLAS = "libcublasLt.so.13: cannot open shared object file: No such file or directory"
NO_DRIVER = "CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version"


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        (
            {"prints": f"[E:onnxruntime:Default] [ONNXRuntimeError] : 1 : FAIL : {NO_CUBLAS}\n{'[W:] ' * 200}"},
            NO_CUBLAS,
        ),
        ({"fails": NO_DRIVER}, NO_DRIVER),
    ],
    ids=["falls back to the CPU", "raises"],
)
def test_a_provider_that_cannot_start_gives_its_reason_at_once(plan, words, stand_in, tmp_path):
    stand_in(when="start", **plan)
    status, found, candidate = outcome(save_model(tmp_path, CHAIN), "-c", CUDA)
    assert (status, found, candidate["runs"]) == (3, [], 0)
    assert candidate["problem"].startswith("the provider cuda does not start: ")
    assert words in candidate["problem"]


def test_an_unknown_option_of_a_provider_is_bad_usage(stand_in, tmp_path):
    done = run("check", save_model(tmp_path, CHAIN), "-c", f"{CUDA},provider.use_tf23=0")
    assert done.returncode == 2
    assert 'the provider cuda rejects its options: Unknown provider option: "use_tf23"' in done.stdout + done.stderr


@pytest.mark.parametrize(
    "message", [f"[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : {RUNNING}", FAIL + "Unsupported data type: 1"]
)
def test_a_kernel_that_lacks_a_type_leaves_its_node_unchecked(message, stand_in, tmp_path):
    stand_in(when="run", op="Abs", fails=message)
    status, found, candidate = outcome(save_model(tmp_path, CHAIN), "-c", CUDA)
    assert (status, found) == (3, [])
    assert [node["verdict"] for node in candidate["nodes"]] == ["match", "unchecked", "match"]
    assert message.strip() in candidate["nodes"][1]["reason"]


@pytest.mark.parametrize(
    ("spec", "fails"),
    [(CUDA, FAIL + FAULT), (TENSORRT, 700), (f"{CUDA},via=env", FAIL + FAULT)],
    ids=["cuda", "tensorrt", "via"],
)
def test_after_a_fault_of_the_device_the_adapter_starts_again(spec, fails, stand_in, tmp_path):
    log = stand_in(when="run", op="Abs", fails=fails, sticky=True)
    status, found, candidate = outcome(save_model(tmp_path, CHAIN), "-c", spec, "--quick")
    assert (status, found) == (1, [("crash", ["second"])])
    assert "an illegal memory access" in candidate["findings"][0]["hint"]
    assert [node["verdict"] for node in candidate["nodes"]] == ["match", "diverged", "match"]
    assert log.read_text().count("start") > 1


def layers(count):
    """Each has a Neg, an Erf, a Cos and an Add."""
    layer = "a{0} = Neg(x{0})  b{0} = Erf(a{0})  c{0} = Cos(b{0})  x{1} = Add(c{0}, x{0})"
    return f"g (float[8] x0) => (float[8] x{count}) {{ {' '.join(layer.format(i, i + 1) for i in range(count))} }}"


@pytest.mark.parametrize(
    "spec",
    [CUDA, f"{CUDA},via=env", CUDA.replace("=cuda", "=tensorrt"), TENSORRT],
    ids=["cuda", "via", "tensorrt provider", "tensorrt"],
)
def test_a_runtime_for_a_gpu_gets_its_nodes_in_one_load(spec, stand_in, tmp_path):
    status, _, candidate = outcome(save_model(tmp_path, layers(20)), "-c", spec, "--quick")
    assert (status, candidate["counts"]["match"], candidate["loads"]) == (0, 80, 1)


@pytest.mark.parametrize("spec", [CUDA, CUDA.replace("=cuda", "=tensorrt")], ids=["cuda", "tensorrt provider"])
def test_no_node_of_a_pack_falls_back_to_the_cpu(spec, stand_in, tmp_path):
    stand_in(lacks=["Erf"])
    _, found, candidate = outcome(save_model(tmp_path, layers(20)), "-c", spec, "--quick")
    verdicts = {
        (node["op"], node["verdict"], "fallback to CPU" in node.get("reason", "")) for node in candidate["nodes"]
    }
    assert verdicts == {("Erf", "unchecked", True), *((op, "match", False) for op in ("Neg", "Cos", "Add"))}
    assert found == []
    assert candidate["loads"] <= 6


def test_a_pack_that_is_too_large_for_the_gpu_is_shared_out(stand_in, tmp_path):
    stand_in(when="load", nodes=11, fails=FULL_ARENA)
    status, _, candidate = outcome(save_model(tmp_path, layers(20)), "-c", CUDA, "--quick")
    assert (status, candidate["counts"]["match"], candidate["loads"]) == (0, 80, 1 + 8)


@pytest.mark.parametrize(
    ("message", "loads"),
    [("Erf is out of order", 3), ("Neg is innocent", 7), ("no hint", 6)],
    ids=["true", "misleading", "none"],
)
def test_a_refusals_message_shortens_the_search_but_decides_nothing(message, loads, stand_in, tmp_path):
    stand_in(when="load", op="Erf", fails=message)
    _, _, candidate = outcome(save_model(tmp_path, layers(20)), "-c", CUDA, "--quick")
    assert all((node["verdict"] == "match") == (node["op"] != "Erf") for node in candidate["nodes"])
    assert candidate["loads"] <= loads


def test_tensorrt_has_one_timing_cache_and_gives_back_an_input(stand_in, tmp_path):
    log = stand_in()
    status, _, candidate = outcome(save_model(tmp_path, CHAIN.replace("[8] y", "[8] y, float[8] x")), "-c", TENSORRT)
    assert (status, log.read_text().split()) == (0, ["start", "cache"])
    assert candidate["loads"] > 1


def through(tmp_path, dtype):
    """A model that takes and gives the type, with an odd number of elements."""
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["real"], ["y"], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))),
    ]
    return save_model(tmp_path, nodes, {"x": np.array([[-8, -3, -1], [0, 1, 2], [4, 6, 7]]).astype(dtype)}, opset=21)


TYPES = {"bfloat16": ml_dtypes.bfloat16, "float8": ml_dtypes.float8_e4m3fn, "int4": ml_dtypes.int4}


@pytest.mark.parametrize("name", TYPES)
def test_a_type_that_numpy_lacks_reaches_tensorrt(name, stand_in, tmp_path):
    assert check(through(tmp_path, TYPES[name]), "-c", TENSORRT, "--quick").status == 0


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        *((spec, name) for spec in ("ort:via=env,", "openvino:precision=f32,") for name in TYPES),
        # Its CPU device has bfloat16 only with a recent clang.
        ("tinygrad:device=PYTHON,", "bfloat16"),
        # A value may hold commas.
        ('tvm:target={"kind":"llvm","keys":["cpu","generic"]},', "bfloat16"),
    ],
)
def test_a_type_that_numpy_lacks_reaches_the_real_runtimes(spec, name, tmp_path):
    status, found, candidate = outcome(through(tmp_path, TYPES[name]), "-c", f"{spec}python={RUNTIMES}", "--quick")
    assert (status, found, [node.get("reason") for node in candidate["nodes"]]) == (0, [], [None, None])


def test_float8_reaches_tvm_which_reads_its_zero_wrongly(tmp_path):
    spec = f"tvm:python={RUNTIMES}"
    status, found, candidate = outcome(through(tmp_path, TYPES["float8"]), "-c", spec, "--quick")
    assert (status, found, candidate["counts"]["match"]) == (1, [("values", ["Cast_0"])], 1)
    assert [(wrong["expected"], wrong["actual"]) for wrong in candidate["findings"][0]["worst"]] == [("0", "0.0078125")]


@pytest.mark.parametrize("device", ["AUTO", "HETERO:CPU"])
def test_openvino_says_which_device_it_chose(device, tmp_path):
    status, _, candidate = outcome(save_model(tmp_path, CHAIN), "-c", f"{OPENVINO},device={device},precision=f32")
    assert (status, candidate["version"].endswith(" in f32 on CPU")) == (0, True)
    assert {node["kernel"] for node in candidate["nodes"]} == {"CPU"}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (f"tvm:target=lvm,python={RUNTIMES}", "TVM rejects the target"),
        (f"{OPENVINO},device=HETERO", "needs its devices"),
    ],
    ids=["tvm", "openvino"],
)
def test_a_key_that_the_runtime_rejects_is_bad_usage(spec, words, tmp_path):
    done = run("check", save_model(tmp_path, CHAIN), "-c", spec)
    assert (done.returncode, words in done.stdout + done.stderr) == (2, True)
