"""Bad input exits with 2 and a message that names the file and the cause."""

import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper

from support import EXAMPLES, check, make_model, run, save_model

MLP = EXAMPLES / "mlp.onnx"
X = {"x": np.ones((2, 3), np.float32)}


def assert_refused(args, *words):
    result = run(*args)
    assert result.returncode == 2, result.stdout + result.stderr
    assert result.stdout == ""
    for word in words:
        assert str(word) in result.stderr


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (MLP.read_bytes()[:1500], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer"),
        (pickle.dumps({"weight": [1.0]}), "PyTorch checkpoint"),
        (b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "web page"),
    ],
    ids=["empty", "truncated", "lfs", "pickle", "html"],
)
@pytest.mark.parametrize("command", ["check", "run", "show"])
def test_a_file_that_is_no_model(tmp_path, command, contents, cause):
    path = tmp_path / "modèle 1.onnx"
    path.write_bytes(contents)
    assert_refused([command, path], path, cause)


def test_a_zipped_checkpoint(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.onnx", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    assert_refused(["check", tmp_path / "model.onnx"], "model.onnx", "PyTorch checkpoint")


def test_a_missing_model(tmp_path):
    assert_refused(["check", tmp_path / "absent.onnx"], "absent.onnx", "No such file")
    assert_refused(["check", tmp_path], tmp_path, "no model.onnx")


@pytest.mark.parametrize("cause", ["missing", "too short"])
def test_broken_external_data(tmp_path, cause):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load(MLP), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    data = tmp_path / "weights.bin"
    if cause == "missing":
        data.unlink()
    else:
        data.write_bytes(data.read_bytes()[:100])
    assert_refused(["check", path], path, "weights.bin", cause)


def test_a_cycle(tmp_path):
    path = save_model(tmp_path, "g (float[2] x) => (float[2] b) { [first] a = Add(x, b)\n [second] b = Relu(a) }")
    assert_refused(["check", path], path, "cycle")


def test_an_undefined_tensor(tmp_path):
    path = save_model(tmp_path, "g (float[2] x) => (float[2] y) { [sum] y = Add(x, ghost) }")
    assert_refused(["check", path], path, "'sum'", "'ghost'", "undefined")


def test_an_opset_from_the_future_loads(tmp_path):
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], X)
    model.opset_import[0].version = 99
    assert check(save_model(tmp_path, model), "-c", "cpu").status == 0


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["chekc", MLP], "did you mean 'check'"),
        ([MLP], "did you mean 'nodediff check"),
        (["check"], "MODEL is required"),
        (["check", MLP, "extra"], "unexpected argument 'extra'"),
        (["check", MLP, "--candiate", "ort"], "did you mean '--candidate'"),
        (["check", MLP, "--sed=3"], "did you mean '--seed'"),
        (["check", MLP, "-c", "otr"], "did you mean 'ort'"),
        (["check", MLP, "--reference", "cpuu"], "did you mean 'cpu'"),
        (["check", MLP, "-c", "ort:optt=all"], "did you mean 'opt'"),
        (["check", MLP, "-c", "ort:opt=al"], "did you mean 'all'"),
        (["check", MLP, "-c", "dump:dri=x"], "did you mean 'dir'"),
        (["check", MLP, "-c", "dump"], "dump:dir=PATH"),
        (["check", MLP, "-c", "ort:label=a", "-c", "cpu:label=a"], "two candidates have the label 'a'"),
        (["check", MLP, "--inject", "hiden:scale=2"], "did you mean 'hidden'"),
        (["run", MLP, "--inject", "hiden:scale=2"], "did you mean 'hidden'"),
        (["check", MLP, "--allow", "tf33"], "did you mean 'tf32'"),
        (["check", MLP, "--dim", "bach=2"], "did you mean 'batch'"),
        (["check", MLP, "--dim", "batch"], "NAME=N"),
        (["check", MLP, "--dim", "batch=-1"], "negative"),
        (["check", MLP, "--shape", "feature=2x16"], "did you mean 'features'"),
        (["check", MLP, "--shape", "features=2x17"], "wants float32[batch,16]"),
        (["check", MLP, "--shape", "features=2x16", "--dim", "batch=3"], "contradicts"),
        (["check", MLP, "--range", "features=1:0"], "LO must not exceed HI"),
        (["check", MLP, "--atol", "-1"], "--atol must be 0 or more"),
        (["check", MLP, "--rtol", "nan"], "--rtol must be 0 or more"),
        (["check", MLP, "--samples", "0"], "--samples must be from 1"),
        (["check", MLP, "--threads", "many"], "'many' is not an integer"),
        (["check", MLP, "--memory", "lots"], "not a size"),
        (["check", MLP, "--seed", "1", "--seed", "2"], "more than once"),
        (["check", MLP, "--json", "-", "--html", "-"], "standard output"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage(args, message):
    assert_refused(args, message)


@pytest.mark.parametrize("option", ["--json", "--html", "--junit", "--markdown", "--repro"])
def test_an_unwritable_output_is_found_before_the_model_is_read(tmp_path, option):
    (tmp_path / "file").touch()
    target = tmp_path / "file/out"
    assert_refused(["check", tmp_path / "absent.onnx", option, target], target, "cannot be written")


def test_a_huge_input_is_refused_before_it_is_allocated():
    assert_refused(["check", MLP, "--dim", "batch=100000000000"], "input 'features'", "memory limit")
    assert_refused(["check", MLP, "--dim", "batch=1000000", "--memory", "1M"], "input 'features'", "1 MiB")


def test_a_huge_result_is_refused_before_it_is_allocated(tmp_path):
    body = "{ s = Constant<value = int64[2] {10000000, 10000000}>()\n y = Expand(x, s) }"
    path = save_model(tmp_path, "g (float[1] x) => (float[?, ?] y) " + body)
    assert_refused(["check", path, "-c", "cpu"], path, "memory limit")


def test_too_high_a_rank(tmp_path):
    path = save_model(tmp_path, f"g (float[{','.join('1' * 65)}] x) => (float y) {{ y = ReduceSum<keepdims=0>(x) }}")
    assert_refused(["check", path], "'x'", "rank")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("atoll = 1", "did you mean 'atol'"),
        ("[op.Gem]\natol = 1", "did you mean 'Gemm'"),
        ("[node.hiden]\natol = 1", "did you mean 'hidden'"),
        ("[node.hidden]\nrtl = 1", "did you mean 'rtol'"),
        ("atol = 'small'", "must be a number"),
        ("\natol = ", "config.toml:2"),
        ("schema = 2", "schema 2 is newer"),
    ],
)
def test_a_bad_config(tmp_path, config, message):
    (tmp_path / "config.toml").write_text(config)
    assert_refused(["check", MLP, "--config", tmp_path / "config.toml"], "config.toml", message)


def test_a_config_as_windows_saves_it(tmp_path):
    path = tmp_path / "tolérances à moi.toml"
    path.write_bytes(b"\xef\xbb\xbfschema = 1\r\n[node.hidden]\r\nrtol = 0.1\r\natol = 1e-5\r\n")
    fault = ["--quick", "--inject", "hidden:scale=1.01"]
    assert check(MLP, *fault).status == 1
    assert check(MLP, *fault, "--config", path).status == 0


@pytest.mark.parametrize(
    ("node", "status", "words"),
    [
        ("y = ai.onnx.ml.TreeEnsemble (x)", 2, "(TreeEnsemble): attribute 'nodes_splits' is missing"),
        ("y = Attention <q_num_heads = 0, kv_num_heads = 0> (x, x, x)", 0, "Attention(x, x, x) -> y"),
        ("y, mean = LayerNormalization <axis = -2147483648> (x, x)", 0, "LayerNormalization(x, x) -> y"),
    ],
)
def test_a_node_that_crashes_the_shape_inference_of_onnx_is_shown_or_refused(node, status, words, tmp_path):
    header = '<ir_version: 11, opset_import: ["" : 23, "ai.onnx.ml" : 5]>'
    result = run("show", save_model(tmp_path, f"{header} g (float[2, 2, 2] x) => (float[] y) {{ {node} }}"))
    assert result.returncode == status
    assert words in result.stdout + result.stderr
