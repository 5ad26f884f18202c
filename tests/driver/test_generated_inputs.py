"""Generated inputs are valid for a model and exercise it, with no flags."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import EXAMPLES, check, run, save_model


def zeros(name, *shape):
    return f"float[{','.join(map(str, shape))}] {name} = {{{','.join('0' * int(np.prod(shape)))}}}"


@pytest.fixture
def generate(tmp_path):
    def generate(model, *options):
        path = save_model(tmp_path, model) if isinstance(model, str) else model
        result = run("run", path, "--save", tmp_path / "out", *options)
        assert result.returncode == 0, result.stderr
        tensors = map(onnx.load_tensor, (tmp_path / "out").glob("input_*.pb"))
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}

    return generate


def test_floats_are_roughly_normal_and_seeded(generate):
    model = EXAMPLES / "cnn.onnx"
    image = generate(model)["image"]
    assert abs(image.mean()) < 0.05
    assert abs(image.std() - 1) < 0.05
    np.testing.assert_array_equal(generate(model, "--threads", "1")["image"], image)
    assert not np.array_equal(generate(model, "--seed", "1")["image"], image)


def test_a_transformer_gets_a_real_sequence_and_a_padded_mask(generate):
    inputs = generate(EXAMPLES / "transformer.onnx")
    mask = inputs["attention_mask"]
    assert mask.shape == inputs["input_ids"].shape == (3, 67)
    assert set(mask.ravel()) == {0, 1}
    assert mask[:, 0].all()
    assert (np.diff(mask) <= 0).all()


@pytest.mark.parametrize(
    ("path", "low", "high"),
    [
        ("j = Identity(i)", 0, 19),
        ("c = Cast<to=6>(i)\n j = Flatten(c)", 0, 19),
        ("k = Constant<value_int=5>()\n j = Add(i, k)", -5, 14),
        ("k = Constant<value_int=1>()\n j = Sub(i, k)", 1, 20),
        ("k = Constant<value_int=4>()\n j = Mul(k, i)", 0, 4),
    ],
)
def test_indices_span_the_table_that_they_address(generate, path, low, high):
    head = f"g (int64[b,s] i) => (float y) <{zeros('t', 2, 20)}>"
    indices = generate(f"{head} {{ {path}\n u = Transpose(t)\n y = Gather(u, j) }}")["i"]
    assert (indices.min(), indices.max()) == (low, high)


def test_indices_are_traced_into_a_body(generate):
    branch = "b () => (float[9] r) { r = Gather(t, i) }"
    inputs = generate(
        f"g (bool c, int64[9] i) => (float[9] y) <{zeros('t', 3)}>"
        f"{{ y = If<then_branch={branch}, else_branch={branch}>(c) }}"
    )
    assert (inputs["i"].min(), inputs["i"].max()) == (0, 2)


def test_scattered_indices_do_not_collide(generate):
    inputs = generate("g (float[12] x, int64[10] i, float[10] u) => (float[12] y) { y = ScatterElements(x, i, u) }")
    assert len(set(inputs["i"])) == 10


def test_a_mask_is_known_by_its_use(generate):
    inputs = generate("g (float[1,8] x, int64[1,8] m) => (float[1,8] y) { c = Cast<to=9>(m)\n y = Where(c, x, x) }")
    assert set(inputs["m"].ravel()) == {0, 1}
    assert inputs["m"][0, 0] == 1


def test_positions_count_up(generate):
    model = f"g (int64[2,4] position_ids) => (float[2,4] y) <{zeros('t', 9)}> {{ y = Gather(t, position_ids) }}"
    assert generate(model)["position_ids"].tolist() == [[0, 1, 2, 3]] * 2


def test_a_shape_input_suits_its_data(generate):
    inputs = generate("g (float[2,3,4] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }")
    assert inputs["s"].prod() == 24


def test_what_a_logarithm_reads_is_positive(generate):
    assert generate("g (float[99] x) => (float[99] y) { y = Log(x) }")["x"].min() > 0


def test_an_open_image_gets_its_channels_from_the_weights(generate):
    model = f"g (float[n,c,h,w] x) => (float[?,?,?,?] y) <{zeros('k', 1, 3, 1, 1)}> {{ y = Conv(x, k) }}"
    assert generate(model)["x"].shape == (1, 3, 224, 224)


@pytest.mark.parametrize("symbol", ["past + seq", "total_length"])
def test_a_mask_covers_the_cache_and_the_new_tokens(generate, symbol):
    inputs = f'int64[b,seq] ids, float[b,past] kv, int64[b,"{symbol}"] mask'
    body = "{ cache = Cast<to=7>(kv)\n all = Concat<axis=1>(cache, ids)\n y = Mul(all, mask) }"
    model = f"g ({inputs}) => (int64[b,?] y) {body}"
    assert generate(model, "--dim", "seq=3", "--dim", "past=4")["mask"].shape == (3, 7)


def test_a_length_that_the_model_rejects_is_replaced(generate, tmp_path):
    body = """{ one = Constant<value_int=1>()\n zero = Constant<value_int=0>()\n shape = Shape(x)
        n = Gather(shape, one)\n positions = Range(zero, n, one)\n p = Gather(t, positions)\n y = Add(x, p) }"""
    assert 1 < generate(f"g (float[b,s] x) => (float[b,s] y) <{zeros('t', 10)}> {body}")["x"].shape[1] <= 10
    assert check(tmp_path / "model.onnx").status == 0


def test_where_no_size_works_the_error_names_the_option(tmp_path):
    path = save_model(tmp_path, "g (float[n] x) => (float[7,11] y) <int64[2] s = {7,11}> { [fold] y = Reshape(x, s) }")
    result = run("check", path)
    assert result.returncode == 2
    assert "'fold'" in result.stderr
    assert "--dim n=N" in result.stderr
    assert check(path, "--dim", "n=77").status == 0


def test_options_override_the_choices(generate):
    inputs = generate(EXAMPLES / "transformer.onnx", "--shape", "input_ids=3x5", "--range", "input_ids=7:9")
    assert inputs["attention_mask"].shape == (3, 5)
    assert set(inputs["input_ids"].ravel()) == {7, 8, 9}
    image = generate(EXAMPLES / "cnn.onnx", "--range", "image=0:255")["image"]
    assert 0 <= image.min() < 1
    assert 254 < image.max() <= 255


def test_the_report_says_what_was_chosen():
    chosen = check(EXAMPLES / "transformer.onnx", "--quick").report["inputs"][0]
    assert (chosen["name"], chosen["type"]) == ("input_ids", "int64[3,67]")
    assert "integers in 0:99" in chosen["source"]
