"""Text models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from .exporting import export, random_tensor, token_inputs
from .store import Inputs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FLAN_T5 = "google/flan-t5-small"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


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


def t5_encoder(target: Path, repository: str = FLAN_T5) -> None:
    model = transformers.T5EncoderModel.from_pretrained(repository, attn_implementation="eager")
    inputs = token_inputs(model.config.vocab_size)
    outputs = ["last_hidden_state"]
    export(target, model, inputs, outputs, dict.fromkeys([*inputs, *outputs], "batch sequence"))


def smollm2(target: Path) -> None:
    """With its key/value cache, under the names that Optimum's exports use. The cache may be empty."""
    model = transformers.LlamaForCausalLM.from_pretrained(SMOLLM2, attn_implementation="eager", dtype=torch.float32)
    config = model.config
    batch, past, length = 2, 3, 5
    inputs = token_inputs(config.vocab_size, batch, past + length)
    inputs["input_ids"] = inputs["input_ids"][:, past:].contiguous()
    inputs["position_ids"] = torch.arange(past, past + length).repeat(batch, 1)
    dimensions = dict.fromkeys(["input_ids", "position_ids", "logits"], "batch_size sequence_length")
    dimensions["attention_mask"] = "batch_size total_sequence_length"
    outputs = ["logits"]
    for part in (f"{index}.{role}" for index in range(config.num_hidden_layers) for role in ("key", "value")):
        inputs[f"past_key_values.{part}"] = random_tensor(batch, config.num_key_value_heads, past, config.head_dim)
        outputs.append(f"present.{part}")
        dimensions[f"past_key_values.{part}"] = "batch_size _ past_sequence_length"
        dimensions[f"present.{part}"] = "batch_size _ total_sequence_length"
    export(target, model, inputs, outputs, dimensions, call=_continue_text)


def _continue_text(
    model: Any, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, *past: torch.Tensor
) -> Any:
    cache = _cache_of(past)
    result = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True)
    return (result.logits, *_tensors_of(cache))


def _cache_of(past: Sequence[torch.Tensor]) -> Any:
    cache = transformers.DynamicCache()
    for index, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(key, value, index)
    return cache


def _tensors_of(cache: Any) -> list[torch.Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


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
    cache = _cache_of(past)
    result = model(
        decoder_input_ids=ids,
        attention_mask=mask,
        encoder_outputs=(encoded,),
        past_key_values=transformers.EncoderDecoderCache(cache, transformers.DynamicCache()),
        use_cache=True,
    )
    return (result.logits, *_tensors_of(cache))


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
