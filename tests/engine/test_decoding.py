"""--steps feeds a model's cache and tokens back."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import EXAMPLES, check, findings, run, runtime, save_model

DECODER = """
<ir_version: 8, opset_import: ["" : 18]>
decoder (int64[batch, length] input_ids, int64[batch, length] position_ids, float[batch, past, 8] {past})
    => (float[batch, length, 50] logits, float[batch, total, 8] {present}) <int64[1] along = {{1}}> {{
    [embed] e = Gather(words, input_ids)
    [place] p = Gather(places, position_ids)
    [sum] s = Add(e, p)
    [project] h = MatMul(s, keys)
    [append] {present} = Concat<axis = 1>({past}, h)
    [attend] c = ReduceMean({present}, along)
    [residual] r = Add(h, c)
    [squash] t = Tanh(r)
    [head] logits = MatMul(t, scores)
}}"""
WEIGHTS = {"words": (50, 8), "places": (128, 8), "keys": (8, 8), "scores": (8, 50)}


def decoder(folder, past="past_key_values.0.key", present="present.0.key"):
    model = onnx.parser.parse_model(DECODER.format(past=f'"{past}"', present=f'"{present}"'))
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.5, shape).astype("f"), name))
    return save_model(folder, model)


@pytest.mark.parametrize("names", [("past_key_values.0.key", "present.0.key"), ("k_in", "k_out"), ("a", "b")])
def test_a_healthy_decoder_passes_on_one_load(tmp_path, names):
    model = decoder(tmp_path, *names)
    (status, short), (_, long) = (check(model, "--steps", steps) for steps in (2, 40))
    (short,), (long,) = short["candidates"], long["candidates"]
    assert (status, long["status"]) == (0, "pass")
    assert any("40 decoding steps" in note for note in long["notes"])
    assert long["loads"] == short["loads"]


def test_a_fault_that_begins_at_position_16_is_reported_at_that_step(tmp_path):
    np.savez(
        tmp_path / "prompt.npz",
        **{"input_ids": [[7]], "position_ids": [[0]], "past_key_values.0.key": np.zeros((1, 0, 8), "f")},
    )
    words = (decoder(tmp_path), "--inputs", tmp_path / "prompt.npz", *runtime("sixteen-positions"))
    assert findings(*words, "--steps", 15) == []
    assert findings(*words, "--steps", 20, fields=("nodes", "step")) == [(["place"], 16)]
    printed = run("check", *words, "--steps", 20, "--repro", tmp_path / "repro").stdout
    assert "at step 16" in printed
    assert "the executor chooses token" in printed
    assert run("check", tmp_path / "repro/place", *words[3:]).returncode == 1


def test_a_fault_in_the_prompt_is_at_step_0_and_is_reported_once(tmp_path):
    words = (decoder(tmp_path), "--steps", 5, "--inject", "project:scale=1.01")
    assert findings(*words, fields=("nodes", "step")) == [(["project"], 0)]


def test_a_fault_that_needs_the_executors_own_cache_shows(tmp_path):
    words = (decoder(tmp_path), *runtime("own-cache"))
    assert findings(*words) == []
    assert findings(*words, "--steps", 4, fields=("kind", "step")) == [("state", 1)]


MASKED = """
g (int64[batch, sequence_length] input_ids, int64[batch, {mask}] attention_mask, float[batch, {past}, 2] {cache})
    => (float[batch, sequence_length, 2] logits, float[batch, ?, 2] present)
    <int64[1] along = {{1}}, int64[1] last = {{2}}, float[2, 2] words = {{1, -2, 0.5, 3}}> {{
    e = Gather(words, input_ids)
    present = Concat<axis = 1>({cache}, e)
    keep = Cast<to = 1>(attention_mask)
    column = Unsqueeze(keep, last)
    both = Concat<axis = 2>(present, column)
    c = ReduceMean(both, along)
    s = ReduceSum(c, last)
    logits = Add(e, s)
}}"""


@pytest.mark.parametrize(
    ("mask", "past", "cache"),
    [
        ('"past_sequence_length + 1"', "past_sequence_length", "past"),
        ("total_sequence_length", "past_sequence_length", "past"),
        ("unk__11", "unk__12", "past"),
        ("?", "?", "memory"),
    ],
)
def test_the_prompt_has_an_empty_cache_and_a_mask_for_every_token(tmp_path, mask, past, cache):
    model = save_model(tmp_path, MASKED.format(mask=mask, past=past, cache=cache))
    status, report = check(model, "--steps", 3)
    assert [each["type"] for each in report["inputs"]] == ["int64[1,5]", "int64[1,5]", "float32[1,0,2]"]
    assert status == 0
    assert any("3 decoding steps" in note for note in report["candidates"][0]["notes"])
    assert [each["type"] for each in check(model).report["inputs"]] == ["int64[3,67]", "int64[3,74]", "float32[3,7,2]"]


def test_a_model_with_nothing_to_feed_back_is_refused():
    done = run("check", EXAMPLES / "cnn.onnx", "--steps", 2)
    assert done.returncode == 2
    assert "no output can be fed back" in done.stderr
