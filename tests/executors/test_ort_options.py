"""Other copies of ONNX Runtime, its providers and its options."""

import shutil
import subprocess
import venv
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support import CACHE, EXAMPLES, check, ort_library, run, save_model

NEWEST = CACHE / "runtimes/bin/python"
MLP = EXAMPLES / "mlp.onnx"


def packages_of(python):
    code = "import sysconfig; print(sysconfig.get_path('platlib'))"
    return Path(subprocess.check_output([python, "-c", code], text=True).strip())


@pytest.mark.parametrize("model", ["mlp", "cnn", "transformer"])
def test_the_newest_release_passes_beside_the_bundled_one(model):
    specs = ("ort", f"ort:python={NEWEST}", f"ort:lib={packages_of(NEWEST) / 'onnxruntime'}")
    status, report = check(EXAMPLES / f"{model}.onnx", *(word for spec in specs for word in ("-c", spec)))
    assert (status, [candidate["version"] for candidate in report["candidates"]]) == (0, ["1.24.2", "1.32.0", "1.32.0"])


def test_a_package_without_a_library_is_run_in_its_interpreter(tmp_path):
    venv.create(tmp_path, symlinks=True)
    packages = packages_of(tmp_path / "bin/python")
    (packages / "others.pth").write_text(str(packages_of(NEWEST)))
    left_out = shutil.ignore_patterns("libonnxruntime.so*", "transformers")
    shutil.copytree(packages_of(NEWEST) / "onnxruntime", packages / "onnxruntime", ignore=left_out)
    status, report = check(MLP, "-c", f"ort:python={tmp_path}/bin/python,opt=basic,session.disable_prepacking=1")
    assert (status, report["candidates"][0]["version"]) == (0, "1.32.0")


@pytest.mark.parametrize("spec", ["ort", f"ort:python={NEWEST}"], ids=["bundled", "newest"])
@pytest.mark.parametrize(("dtype", "values"), [(ml_dtypes.int2, [-2, -1, 0, 1]), (ml_dtypes.uint2, [0, 1, 2, 3])])
def test_two_bit_types_keep_their_identity_both_ways(tmp_path, spec, dtype, values):
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["real"], ["y"], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))),
    ]
    assert check(save_model(tmp_path, nodes, {"x": np.array(values, dtype)}, opset=25), "-c", spec).status == 0


def test_the_newest_release_takes_and_gives_float8e8m0(tmp_path):
    nodes = [
        helper.make_node("Cast", ["x"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("Cast", ["real"], ["y"], to=TensorProto.FLOAT8E8M0),
    ]
    inputs = {"x": np.array([0.25, 1, 8], ml_dtypes.float8_e8m0fnu)}
    assert check(save_model(tmp_path, nodes, inputs, opset=25), "-c", f"ort:python={NEWEST}").status == 0


@pytest.mark.parametrize("key", ["python", "lib"])
def test_a_node_that_falls_back_to_the_cpu_is_no_match(key):
    """The provider for Azure has no kernel for any of these."""
    place = NEWEST if key == "python" else packages_of(NEWEST)
    status, report = check(EXAMPLES / "transformer.onnx", "-c", f"ort:provider=azure,{key}={place}")
    [candidate] = report["candidates"]
    assert (status, candidate["findings"], candidate["counts"]["match"]) == (3, [], 0)
    assert "fallback to CPU" in candidate["nodes"][-1]["reason"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("provider=cdua", "there is no provider 'cdua'"),
        ("provider.device_id=0", "the provider cpu has no options"),
        ("session.disable_prepackin=1", "did you mean 'session.disable_prepacking'?"),
        (f"python={NEWEST},provider=azure,provider.no_such_thing=1", "has no option 'no_such_thing'"),
        ("threads=0", "threads of ort must be from 1"),
        ("python=python3,lib=x", "lib or python, not both"),
    ],
)
def test_a_mistyped_option_is_an_error(keys, words):
    done = run("check", MLP, "-c", f"ort:{keys}")
    assert (done.returncode, words in done.stderr) == (2, True)


def test_a_provider_that_the_build_lacks_is_inconclusive():
    status, report = check(MLP, "-c", "ort:provider=CUDAExecutionProvider")
    assert (status, "has no provider cuda" in report["candidates"][0]["problem"]) == (3, True)


def test_an_older_release_checks_the_nodes_of_a_file_that_it_refuses(tmp_path):
    text = '<ir_version: 10, opset_import: ["" : 22]> g (float[8] x) => (float[8] y) { a = Neg(x) y = Abs(a) }'
    [candidate] = check(save_model(tmp_path, text), "-c", f"ort:lib={ort_library('1.16.3')}").report["candidates"]
    assert "unchecked" not in [node["verdict"] for node in candidate["nodes"]]
    assert [finding["kind"] for finding in candidate["findings"]] == ["refused"]


def test_the_bundled_release_gets_a_file_that_is_too_new_for_it_lowered(tmp_path):
    text = '<ir_version: 13, opset_import: ["" : 27]> g (float[8] x) => (float[8] y) { a = Neg(x) y = Abs(a) }'
    assert check(save_model(tmp_path, text)).status == 0


def test_an_empty_sequence_can_be_fed(tmp_path):
    text = """g (float[2] x) => (float[2] y) {
        none = SequenceEmpty<dtype = 1>()  one = SequenceInsert(none, x)  y = ConcatFromSequence<axis = 0>(one) }"""
    assert check(save_model(tmp_path, text)).status == 0
