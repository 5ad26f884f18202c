"""Files as people have them are read in full, or refused with what to do. None is dropped in silence."""

import base64
import io
import json
import os
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from support import check, run, save_model

RELU = "g (float[2,4] x) => (float[2,4] y) { y = Relu(x) }"
ADD = "g (float[1,4] x, float[1,4] b) => (float[1,4] y) { y = Add(x, b) }"
XS = np.random.default_rng(0).standard_normal((12, 2, 4), np.float32)
YS = np.maximum(XS, 0)


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "model", RELU)


def save(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            if isinstance(contents, dict):
                np.savez(file, **contents)
            elif isinstance(contents, bytes):
                file.write(contents)
            else:
                np.save(file, contents)
    return folder


def wrong_at(sample):
    return YS + (np.arange(12) == sample).astype(np.float32).reshape(12, 1, 1)


def faulty_samples(report):
    return [finding["sample"] for finding in report["candidates"][-1]["findings"]]


def polygraphy(array):
    file = io.BytesIO()
    np.save(file, array)
    return {"array": base64.b64encode(file.getvalue()).decode(), "polygraphy_class": "ndarray"}


def test_polygraphys_folders_hold_an_iteration_in_each_file(model, tmp_path):
    for i, y in enumerate(wrong_at(2)[:3]):
        outputs = {"lst": [["runner", [{"outputs": {"y": {"values": polygraphy(y)}}}]]]}
        files = {f"in/{i:010}.json": {"x": polygraphy(XS[i])}, f"out/{i:010}.json": outputs}
        save(tmp_path, {name: json.dumps(contents).encode() for name, contents in files.items()})
    status, report = check(model, "--inputs", tmp_path / "in", "-c", f"dump:dir={tmp_path}/out")
    assert (status, report["samples"], faulty_samples(report)) == (1, 3, [2])


LAYOUTS = {
    "archives": lambda ys: {f"s{i}.npz": {"x": XS[i], "y": ys[i]} for i in range(12)},
    "pairs": lambda ys: {f"{n}_{i}.npz": {n: a[i]} for i in range(12) for n, a in (("x", XS), ("y", ys))},
    "subfolders": lambda ys: {f"{i}/{n}.npy": a[i] for i in range(12) for n, a in (("x", XS), ("y", ys))},
    "numbers": lambda ys: {f"{n}_{i}.npy": a[i] for i in range(12) for n, a in (("x", XS), ("y", ys))},
    "numbers first": lambda ys: {f"{i}-{n}.npy": a[i] for i in range(12) for n, a in (("x", XS), ("y", ys))},
    "roles": lambda ys: {f"{n}_{i:03}.npy": a[i] for i in range(12) for n, a in (("input", XS), ("output", ys))},
    "role folders": lambda ys: {f"{n}/{i}.npy": a[i] for i in range(12) for n, a in (("in", XS), ("expected", ys))},
    "model zoo": lambda ys: {f"test_data_{i}.npz": {"inputs": [XS[i]], "outputs": [ys[i]]} for i in range(12)},
    "one axis more": lambda ys: {"x.npy": XS, "y.npy": ys},
    "batches": lambda ys: {"all.NPZ": {"x": XS.reshape(24, 4), "y": ys.reshape(24, 4)}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_sample_is_checked_in_order(model, tmp_path, layout):
    status, report = check(model, "-c", "cpu", "--inputs", save(tmp_path / "data", LAYOUTS[layout](wrong_at(10))))
    assert (status, report["samples"], faulty_samples(report)) == (1, 12, [10])


@pytest.mark.parametrize("name", ["photo {}.npy", "input_{}.npy", "input_00{}.npy", "x{}.npy"])
def test_each_file_is_a_sample_of_the_only_input(model, tmp_path, name):
    folder = save(tmp_path / "data", {name.format(i): XS[i] for i in range(3)})
    status, report = check(model, "-c", "cpu", "--inputs", folder)
    assert (status, report["samples"], report["warnings"]) == (0, 3, [])


def test_files_that_go_with_the_samples_are_not_fed_as_inputs(model, tmp_path):
    folder = save(tmp_path / "data", {f"{name}_{i}.npy": XS[i] for i in range(3) for name in ("x", "label")})
    status, report = check(model, "-c", "cpu", "--inputs", folder)
    assert (status, report["samples"]) == (0, 3)
    assert "no tensor 'label'" in report["warnings"][0]


def test_an_input_that_is_not_stacked_goes_with_every_sample_but_stacks_must_agree(tmp_path):
    model, x = save_model(tmp_path, ADD), XS[:, 0]
    save(tmp_path, {"shared.npz": {"x": x, "b": x[:1], "y": x + x[:1]}, "uneven.npz": {"x": x, "b": x[:5]}})
    status, report = check(model, "-c", "cpu", "--inputs", tmp_path / "shared.npz")
    assert (status, report["samples"]) == (0, 12)
    assert (
        "'b' is a stack of 5 samples, but 'x' of 12" in run("check", model, "--inputs", tmp_path / "uneven.npz").stderr
    )


def test_two_files_for_one_tensor_must_agree(model, tmp_path):
    folder = save(tmp_path / "d", {"x.npy": XS[0], "y.npy": YS[0], "y.raw": YS[0].tobytes()})
    assert check(model, "-c", f"dump:dir={folder}").status == 0
    save(folder, {"y.raw": YS[1].tobytes()})
    result = run("check", model, "-c", f"dump:dir={folder}")
    assert result.returncode == 2
    assert "y.raw both hold tensor 'y', and they differ" in result.stderr


def test_linked_folders_are_read_and_a_broken_link_is_named(model, tmp_path):
    save(tmp_path, {"d/in.npz": {"x": XS[0]}, "elsewhere/out.npz": {"y": YS[1]}})
    (tmp_path / "d/more").symlink_to("../elsewhere")
    (tmp_path / "d/again").symlink_to(".")
    assert check(model, "--inputs", tmp_path / "d").status == 1
    (tmp_path / "d/gone.npy").symlink_to("nowhere")
    assert "gone.npy: No such file" in run("check", model, "--inputs", tmp_path / "d").stderr


SMALL = ["float8_e4m3fn", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn", "int4", "int2", "bfloat16"]


def cast_from(folder, name):
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, name)))
    x, y = helper.make_tensor_value_info("x", dtype, [4]), helper.make_tensor_value_info("y", 1, [4])
    graph = helper.make_graph([helper.make_node("Cast", ["x"], ["y"], to=1)], "g", [x], [y])
    return save_model(folder, helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]))


@pytest.mark.parametrize("name", SMALL)
def test_the_small_types_of_ml_dtypes_keep_their_values(tmp_path, name):
    save(tmp_path, {"x.npz": {"x": np.array([-2, -1, 0, 1]).astype(getattr(ml_dtypes, name))}})
    result = run("run", cast_from(tmp_path, name), "--inputs", tmp_path / "x.npz", "--dump", tmp_path / "d")
    assert result.returncode == 0, result.stderr
    assert np.load(tmp_path / "d/y.npy").tolist() == [-2, -1, 0, 1]


def test_safetensors_packs_float4_two_to_a_byte(tmp_path):
    header = json.dumps({"x": {"dtype": "F4", "shape": [4], "data_offsets": [0, 2]}}).encode()
    save(tmp_path, {"x.safetensors": len(header).to_bytes(8, "little") + header + bytes([0x21, 0xF4])})
    run("run", cast_from(tmp_path, "float4_e2m1fn"), "--inputs", tmp_path / "x.safetensors", "--dump", tmp_path / "d")
    assert np.load(tmp_path / "d/y.npy").tolist() == [0.5, 1, 2, -6]


def test_untyped_bytes_are_not_read_as_integers(model, tmp_path):
    save(tmp_path, {"x.npy": XS[0].astype(ml_dtypes.float8_e4m3fn)})
    result = run("run", model, "--inputs", tmp_path / "x.npy")
    assert result.returncode == 2
    assert "untyped bytes" in result.stderr


@pytest.mark.parametrize(("name", "advice"), [("y.txt", "numpy.loadtxt"), ("y.pt", "torch.load"), ("y.PNG", "Pillow")])
def test_a_format_that_is_not_read_is_named_with_what_to_do(model, tmp_path, name, advice):
    folder = save(tmp_path / "d", {"x.npy": XS[0], name: b"1 2", "README.txt": b"notes"})
    for words in (["-c", f"dump:dir={folder}"], ["--inputs", folder / name]):
        result = run("check", model, *words)
        assert result.returncode == 2
        assert name in result.stderr
        assert advice in result.stderr


@pytest.mark.parametrize("extension", ["onnxtxt", "textproto", "json"])
def test_a_model_saved_as_text_is_checked_and_a_broken_one_names_its_format(model, extension):
    path = model.with_suffix("." + extension)
    onnx.save(onnx.load(model), path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert check(path).status == 0
    assert "Relu(x)" in run("show", path).stdout
    path.write_bytes(path.read_bytes()[:60])
    assert "but does not parse" in run("check", path).stderr


@pytest.mark.parametrize(("depth", "says"), [(40, "PASS"), (110, "nested more than 100"), (20_000, "nested too deep")])
def test_subgraphs_nest_as_deep_as_the_limit(tmp_path, depth, says):
    opening = "".join(f"y{i} = If(c) <then_branch = t () => (float y{i + 1}) {{" for i in range(depth))
    closing = "".join(f"}}, else_branch = e () => (float e{i}) {{ e{i} = Abs(x) }}>" for i in range(depth))
    text = f'<ir_version: 8, opset_import: ["" : 18]> g (float x, bool c) => (float y0) {{ {opening} y{depth} = Neg(x)'
    (tmp_path / "m.onnxtxt").write_text(text + closing + "}")
    result = run("check", tmp_path / "m.onnxtxt", "-c", "cpu")
    assert says in result.stdout + result.stderr


@pytest.mark.parametrize("name", ["a,b", "lr=0.1,batch=2", "~/d"])
def test_a_specs_path_may_hold_commas_and_start_at_home(model, tmp_path, name):
    save(tmp_path / name.removeprefix("~/"), {"x.npy": XS[0], "y.npy": YS[0]})
    status, report = check(model, "-c", f"dump:dir={name},label=l", cwd=tmp_path, env=os.environ | {"HOME": tmp_path})
    assert (status, report["candidates"][0]["label"]) == (0, "l")


def test_an_empty_library_path_is_bad_usage(model):
    for spec in ("ort:lib=", "ort:lib=,opt=none"):
        result = run("check", model, "-c", spec)
        assert (result.returncode, "the path of lib= is empty" in result.stderr) == (2, True)


@pytest.mark.parametrize("fault", ["scale=1.001", "crash"])
def test_a_model_its_inputs_and_a_config_come_through_pipes_even_after_a_restart(tmp_path, fault):
    save_model(tmp_path, "g (float[2,4] x) => (float[2,4] y) { [n] y = Relu(x) }")
    save(tmp_path, {"x.npy": XS[0]})
    command = f'"$NODEDIFF" check <(cat model.onnx) --inputs <(cat x.npy) --config <(echo atol=0.1) --inject n:{fault}'
    result = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == (1 if fault == "crash" else 0), result.stdout + result.stderr
