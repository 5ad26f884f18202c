"""The cuda executor as a user meets it: on the host build, and on a GPU where there is one."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from executors.devices import LIBRARIES, obstacle, skip_without_gpu
from executors.operator_suite import FAMILIES, family_of, write_family
from onnx_suite import cases, run_case
from support import EXAMPLES, check, run, save_model
from zoo_support import reported

OPERATORS = {node.op_type for name in FAMILIES for node in family_of(name).nodes if not node.domain} | {"Constant"}

#: The types that kernels compute with.
TYPES = {
    getattr(TensorProto, name)
    for name in "FLOAT FLOAT16 BFLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64".split()
}
#: Parts of the names of ONNX's cases that have no kernel. docs/gpu.md lists the same limits.
WITHOUT_KERNEL = ("training_mode", "training_dropout", "antialias", "tf_crop_and_resize")


@pytest.fixture(params=["cuda-host", "cuda", "cudnn"])
def executor(request):
    skip_without_gpu(request.param)
    return request.param


def onnx_cases():
    for case in cases():
        if case.name.startswith("node/") and "_expanded" not in case.name and not case.out_of_scope:
            values = [*case.model.graph.input, *case.model.graph.output]
            if case.op_types <= OPERATORS and {value.type.tensor_type.elem_type for value in values} <= TYPES:
                yield case


def test_gives_the_outputs_of_onnx_node_tests(executor, tmp_path):
    chosen = list(onnx_cases())
    refused = {case.name for case in chosen if run_case(case, executor, tmp_path / case.name)}
    assert refused == {case.name for case in chosen if any(part in case.name for part in WITHOUT_KERNEL)}
    assert len(chosen) - len(refused) > 700


@pytest.mark.parametrize("size", [("--nodes", 1), ()], ids=["nodes", "graphs"])
def test_agrees_with_the_reference_on_generated_graphs(executor, size):
    _, report = reported("hunt", "-c", executor, *size, "--graphs", 3000)
    assert report["groups"] == []
    assert report["candidates"][0]["judged"] > 2900


@pytest.mark.parametrize("model", ["mlp", "cnn", "transformer"])
def test_checks_the_examples_and_says_what_ran_each_node(executor, model):
    status, report = check(EXAMPLES / f"{model}.onnx", "-c", executor)
    assert status == 0
    assert all(node["verdict"] == "match" and node["kernel"] for node in report["candidates"][0]["nodes"])


def test_tf32_is_a_finding_unless_it_is_declared(executor, tmp_path):
    model = write_family("large_products", tmp_path)
    assert run("run", model, "-e", f"{executor}:math=tf32", "--dump", tmp_path / "dump").returncode == 0
    status, report = check(model, "-c", f"dump:dir={tmp_path / 'dump'}")
    assert status == 1
    found = {finding["nodes"][0]: finding["kind"] for finding in report["candidates"][0]["findings"]}
    assert found["MatMul-float32-1"] == found["Conv-float32-1"] == "precision"
    assert check(model, "-c", f"dump:dir={tmp_path / 'dump'}", "--allow", "tf32").status == 0


def test_a_type_without_a_kernel_is_unchecked_with_the_reason(executor, tmp_path):
    status, report = check(save_model(tmp_path, [make_node("Exp", ["x"], ["y"])], {"x": np.ones(3)}), "-c", executor)
    (node,) = report["candidates"][0]["nodes"]
    assert (status, node["verdict"]) == (3, "unchecked")
    assert "float64" in node["reason"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("cuda:math=fast", "must be one of strict, tf32"),
        ("cuda:engine=1", "has no key 'engine'"),
        ("cudnn:engine=-1", "must be from 0"),
        ("cuda:device=x", "'x' is not an integer"),
        ("cudnn:layout=chwn", "nhwc"),
    ],
)
def test_a_bad_key_is_bad_usage_on_any_machine(spec, message):
    result = run("check", EXAMPLES / "mlp.onnx", "-c", spec)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize(("name", "library"), [("cuda", "cuBLAS 1"), ("cudnn", "cuDNN 9.")])
def test_without_a_gpu_the_result_is_inconclusive_and_says_why(name, library):
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    assert check(EXAMPLES / "mlp.onnx", "-c", name, env=hidden).status == 3
    (line,) = (line for line in run("executors", env=hidden).stdout.splitlines() if line.startswith(name + " "))
    assert "unavailable" in line
    assert (library if (LIBRARIES / f"libnodediff-{name}.so").exists() else "no module") in line


def test_the_host_build_cannot_be_taken_for_a_gpu():
    assert obstacle("cuda-host") is None
    assert "no GPU" in check(EXAMPLES / "mlp.onnx", "-c", "cuda-host").report["candidates"][0]["version"]


def test_finds_the_libraries_that_pip_installed(tmp_path):
    module = LIBRARIES / "libnodediff-cudnn.so"
    if not module.exists():
        pytest.skip("this build has no cuDNN")
    listing = subprocess.run(["ldd", module], capture_output=True, text=True, check=True).stdout
    (cudnn,) = (line.split()[2] for line in listing.splitlines() if "libcudnn.so.9" in line)

    # A copy of the program whose module asks for a cuDNN that the loader knows nothing of.
    shutil.copytree(LIBRARIES, tmp_path / "lib")
    (tmp_path / "lib" / module.name).write_bytes(module.read_bytes().replace(b"libcudnn.so.9\0", b"libcudnn.so.X\0"))
    (tmp_path / "bin").mkdir()
    program = shutil.copy(os.environ["NODEDIFF"], tmp_path / "bin")
    packages = tmp_path / "venv/lib/python3.12/site-packages/nvidia/cudnn/lib"
    packages.mkdir(parents=True)
    (packages / "libcudnn.so.X").write_bytes(Path(cudnn).read_bytes().replace(b"libcudnn.so.9\0", b"libcudnn.so.X\0"))

    def executors(**variables):
        env = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **variables}
        return subprocess.run([program, "executors"], capture_output=True, text=True, check=True, env=env).stdout

    assert "libcudnn.so.X was not found" in executors()
    assert "cuDNN 9." in executors(VIRTUAL_ENV=str(tmp_path / "venv"))
    assert "cuDNN 9." in executors(NODEDIFF_CUDA_PATH=str(packages))
