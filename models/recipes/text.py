"""Text models."""

from pathlib import Path
from typing import Any

import torch
import transformers

from .exporting import export, random_tensor, token_inputs
from .store import Inputs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def minilm(target: Path) -> None:
    model = transformers.BertModel.from_pretrained(MINILM, attn_implementation="eager")
    inputs = token_inputs(model.config.vocab_size)
    inputs["token_type_ids"] = torch.zeros_like(inputs["input_ids"])
    outputs = ["last_hidden_state"]
    export(target, model, inputs, outputs, dict.fromkeys([*inputs, *outputs], "batch sequence"))


def distilgpt2(target: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager", use_cache=False
    )
    inputs = token_inputs(model.config.vocab_size)
    export(target, model, inputs, ["logits"], dict.fromkeys([*inputs, "logits"], "batch sequence"))


def t5_decoder(target: Path) -> Inputs:
    """One step of T5's decoder with its cache, and the real state of a translation after four tokens."""
    repository = "google-t5/t5-small"
    model = transformers.T5ForConditionalGeneration.from_pretrained(repository, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    sentences = ["translate English to German: The house is very small.", "translate English to French: I like tea."]
    prompt = tokenizer(sentences, padding=True, return_tensors="pt")
    with torch.no_grad():
        tokens = model.generate(**prompt, max_new_tokens=4)
        state = model(**prompt, decoder_input_ids=tokens[:, :-1], use_cache=True)

    inputs = {
        "input_ids": tokens[:, -1:].contiguous(),
        "encoder_attention_mask": prompt["attention_mask"],
        "encoder_hidden_states": state.encoder_last_hidden_state,
    }
    dimensions = dict.fromkeys(inputs, "batch source") | {"input_ids": "batch", "logits": "batch"}
    outputs = ["logits"]
    for index, layer in enumerate(state.past_key_values.self_attention_cache.layers):
        for role, tensor in (("key", layer.keys), ("value", layer.values)):
            past, present = f"past.{index}.{role}", f"present.{index}.{role}"
            inputs[past] = tensor.contiguous()
            outputs.append(present)
            dimensions |= {past: "batch _ past", present: "batch _ total"}

    export(target, model, inputs, outputs, dimensions, call=_decode_step)
    return {name: tensor.numpy() for name, tensor in inputs.items()}


def _decode_step(model: Any, ids: torch.Tensor, mask: torch.Tensor, encoded: torch.Tensor, *past: torch.Tensor) -> Any:
    cache = transformers.DynamicCache()
    for index, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(key, value, index)
    result = model(
        decoder_input_ids=ids,
        attention_mask=mask,
        encoder_outputs=(encoded,),
        past_key_values=transformers.EncoderDecoderCache(cache, transformers.DynamicCache()),
        use_cache=True,
    )
    return (result.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values)))


def lstm(target: Path) -> None:
    """A two-layer bidirectional sequence tagger, with PyTorch's initial weights."""
    torch.manual_seed(0)
    recurrent = torch.nn.LSTM(40, 128, num_layers=2, bidirectional=True, batch_first=True)
    export(
        target,
        torch.nn.ModuleList([recurrent, torch.nn.Linear(256, 16)]),
        {"features": random_tensor(2, 20, 40)},
        ["logits"],
        dict.fromkeys(["features", "logits"], "batch sequence"),
        call=lambda layers, features: layers[1](layers[0](features)[0]),
    )
