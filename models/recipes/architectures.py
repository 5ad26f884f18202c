"""Tiny, randomly initialised models of the common architectures, for the operators that each exporter writes."""

from collections.abc import Callable
from pathlib import Path

import timm
import torch
import transformers

from .exporting import call_directly, export, random_tensor, token_inputs

IMAGE_SIZE = 64
CLASSES = 10
VOCABULARY = 128
ENCODER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = {"vocab_size": VOCABULARY, "use_cache": False, "bos_token_id": 0, "eos_token_id": 1}

# timm's name for each, and what makes it small.
IMAGE_MODELS: dict[str, tuple[str, dict[str, object]]] = {
    "resnet": ("resnet18", {"channels": (8, 16, 24, 32), "zero_init_last": False}),
    "mobilenetv3": ("mobilenetv3_small_050", {}),
    "efficientnet": ("tinynet_e", {}),  # EfficientNet-B0 at 0.51 of its width and 0.6 of its depth
    "convnext": ("convnext_tiny", {"depths": (1, 1, 2, 1), "dims": (8, 16, 24, 32), "ls_init_value": 0.5}),
    "vit": ("vit_tiny_patch16_224", {"img_size": IMAGE_SIZE, "embed_dim": 48, "depth": 2}),
}

TEXT_MODELS: dict[str, Callable[[], torch.nn.Module]] = {
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=VOCABULARY, **ENCODER)),
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=32, n_layer=2, n_head=4, **DECODER)),
    "llama": lambda: transformers.LlamaForCausalLM(
        transformers.LlamaConfig(num_key_value_heads=2, **ENCODER, **DECODER)
    ),
}


def build_tiny(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    if name in IMAGE_MODELS:
        variant, options = IMAGE_MODELS[name]
        model = timm.create_model(variant, num_classes=CLASSES, **options)
        _settle_batch_norms(model)
    else:
        model = TEXT_MODELS[name]()
    _perturb_vectors(model)
    return model


def export_tiny(target: Path, name: str, dynamo: bool) -> None:
    if name in IMAGE_MODELS:
        inputs, dimensions, call = {"input": random_tensor(2, 3, IMAGE_SIZE, IMAGE_SIZE)}, "batch", call_directly
    else:
        inputs, dimensions, call = token_inputs(VOCABULARY), "batch sequence", None
    axes = dict.fromkeys([*inputs, "logits"], dimensions)
    export(target, build_tiny(name), inputs, ["logits"], axes, call=call, dynamo=dynamo)


def _settle_batch_norms(model: torch.nn.Module) -> None:
    """With their initial statistics, the signal dies out with depth."""
    torch.optim.swa_utils.update_bn([random_tensor(16, 3, IMAGE_SIZE, IMAGE_SIZE)], model)


def _perturb_vectors(model: torch.nn.Module) -> None:
    """Biases start at 0 and scales at 1, where exporters merge or drop them and a fault in them would not show."""
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter.add_(0.05 * torch.randn_like(parameter))
