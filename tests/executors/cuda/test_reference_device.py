"""On a device, the reference gives the verdicts of `cpu`, and the faults of that device are the machine's."""

import json
import os

import numpy as np
import pytest
from onnx.helper import make_node

from executors.devices import LIBRARIES, install_cuda_stand_in, obstacle, skip_without_gpu
from executors.operator_suite import write_family
from support import EXAMPLES, check, make_model, run, save_model

NOTE = "the reference multiplied on "


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install_cuda_stand_in(tmp_path_factory.mktemp("stand-in"))


@pytest.fixture
def stand_in(installed, monkeypatch):
    """Makes `cuda` run its real backend over the stand-in, and gives the way to set that up."""
    monkeypatch.setenv("NODEDIFF", str(installed))
    return lambda name, value: monkeypatch.setenv(f"CUDA_STAND_IN_{name}", str(value))


def verdicts(model, device, *options):
    status, report = check(model, "--reference-device", device, *options)
    assert any(note.startswith(NOTE + device) for note in report.get("notes", [])) == (device != "cpu")
    (candidate,) = report["candidates"]
    nodes = [(node["name"], node["verdict"], node.get("arithmetic")) for node in candidate["nodes"]]
    return status, nodes, [(finding["kind"], finding["nodes"]) for finding in candidate["findings"]]


def save_product(folder, rows, depth, columns, dtype=np.float32):
    weights = np.random.default_rng(0).normal(0, depth**-0.5, (depth, columns)).astype(dtype)
    nodes = [make_node("MatMul", ["x", "w"], ["y"], "product")]
    return save_model(folder, make_model(nodes, {"x": np.ones((rows, depth), dtype)}, constants={"w": weights}))


@pytest.mark.parametrize("device", ["cuda-host", "cuda"])
@pytest.mark.parametrize("family", ["products", "convolutions", "attention", "recurrences", "fusions", "optimized"])
def test_healthy_operators_get_the_verdicts_of_the_cpu(family, device, tmp_path):
    skip_without_gpu(device)
    model, options = write_family(family, tmp_path), ("-c", "cuda-host:math=tf32", "--quick")
    found = verdicts(model, device, *options)
    assert (found[0], found) == (0, verdicts(model, "cpu", *options))


@pytest.mark.parametrize("device", ["cuda-host", "cuda"])
@pytest.mark.parametrize(("name", "operator"), [("cnn", "Conv"), ("transformer", "MatMul")])
def test_a_planted_fault_is_found_as_on_the_cpu(name, operator, device):
    skip_without_gpu(device)
    model = EXAMPLES / f"{name}.onnx"
    node = next(each["name"] for each in check(model).report["candidates"][0]["nodes"] if each["op"] == operator)
    found = verdicts(model, device, "--inject", f"{node}:scale=1.0001")
    assert (found[2], found) == ([("values", [node])], verdicts(model, "cpu", "--inject", f"{node}:scale=1.0001"))


def test_the_report_does_not_depend_on_the_threads():
    def nodes(threads):
        options = "--reference-device", "cuda-host", "-c", "cuda-host", "--threads", threads
        return check(EXAMPLES / "transformer.onnx", *options).report["candidates"][0]["nodes"]

    assert nodes(1) == nodes(4)


@pytest.mark.parametrize("family", ["products", "convolutions"])
def test_a_small_device_works_in_many_panels(family, stand_in, tmp_path):
    stand_in("MEMORY", 8 << 20)
    model = write_family(family, tmp_path)
    assert verdicts(model, "cuda", "-c", "cpu", "--quick") == verdicts(model, "cpu", "-c", "cpu", "--quick")


def test_with_no_room_on_the_device_the_host_multiplies(stand_in, tmp_path):
    stand_in("MEMORY", 1 << 18)
    result = run("check", save_product(tmp_path, 4, 300, 300), "--reference-device", "cuda")
    assert (result.returncode, "out of memory" in result.stderr, NOTE in result.stdout) == (0, True, False)


@pytest.mark.parametrize(("wrong", "what"), [("float64", "of a product,"), ("float32", "of a product's bounds,")])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_device_that_is_silently_wrong_is_no_finding(wrong, what, dtype, stand_in, tmp_path):
    stand_in("WRONG", wrong)
    command = "check", save_product(tmp_path, 30, 200, 20, dtype), "--reference-device", "cuda"
    result = run(*command)
    assert (result.returncode, result.stdout) == (2, "")
    for words in (
        "node 'product'",
        "the reference's device, cuda (stand-in",
        "is faulty",
        what,
        "--reference-device cpu",
    ):
        assert words in result.stderr
    assert run(*command).stderr == result.stderr


def test_a_device_that_faults_is_no_finding(stand_in, tmp_path):
    stand_in("FAULT", "dgemm:20")
    result = run("check", save_product(tmp_path, 30, 200, 20), "--reference-device", "cuda")
    assert (result.returncode, result.stdout) == (2, "")
    assert "the reference's device" in result.stderr
    assert "illegal memory access" in result.stderr


def test_a_candidate_that_faults_the_device_is_still_blamed(stand_in, tmp_path):
    stand_in("FAULT", "unary:600")
    nodes = [make_node("Tanh", ["x"], ["t"], "tanh"), make_node("MatMul", ["t", "w"], ["y"], "product")]
    model = make_model(nodes, {"x": np.ones((30, 20), np.float32)}, constants={"w": np.eye(20, dtype=np.float32)})
    status, _, found = verdicts(save_model(tmp_path, model), "cuda", "-c", "cuda")
    assert (status, found) == (1, [("crash", ["tanh"])])


def test_a_zoo_holds_a_faulty_device_against_no_model(stand_in, tmp_path):
    def zoo():
        options = "--reference-device", "cuda", "--state", tmp_path / "state", "--resume", "--json", "-"
        return run("zoo", EXAMPLES / "mlp.onnx", *options)

    stand_in("WRONG", "float64")
    result = zoo()
    assert result.returncode in (2, 3)
    assert "is faulty" in result.stdout + result.stderr
    stand_in("WRONG", "")
    result = zoo()
    assert (result.returncode, NOTE in json.dumps(json.loads(result.stdout)["models"])) == (0, True)


def test_auto_takes_a_gpu_only_for_work_that_is_worth_it(stand_in, tmp_path):
    driver = LIBRARIES / "libdriver-stand-in.so"
    if not driver.exists():
        pytest.skip("this build has no stand-in for the driver")
    # A device that is wrong shows at once that it was taken.
    stand_in("WRONG", "float64")
    env = {**os.environ, "LD_PRELOAD": str(driver)}
    assert run("check", save_product(tmp_path, 256, 256, 256), "--quick", env=env).returncode == 0
    assert "is faulty" in run("check", save_product(tmp_path, 2048, 2048, 2048), "--quick", env=env).stderr


def test_auto_seeks_no_library_for_a_small_model():
    result = run("check", EXAMPLES / "cnn.onnx", env={**os.environ, "LD_DEBUG": "files"})
    assert (result.returncode, "file=libnodediff.so" in result.stderr) == (0, True)
    assert [line for line in result.stderr.splitlines() if "libcu" in line or "libnodediff-cuda" in line] == []


def test_cuda_without_a_gpu_says_so():
    if not obstacle("cuda"):
        pytest.skip("this machine has a GPU")
    result = run("check", EXAMPLES / "mlp.onnx", "--reference-device", "cuda")
    assert (result.returncode, "the reference cannot run: --reference-device cuda: " in result.stdout) == (3, True)


def test_an_unknown_device_is_refused():
    result = run("check", EXAMPLES / "mlp.onnx", "--reference-device", "gpu")
    assert result.returncode == 2
    assert "--reference-device must be auto, cpu, cuda or cuda-host, not 'gpu'" in result.stderr
