"""The names that models/fetch knows."""

from importlib import import_module
from pathlib import Path
from typing import Any

from .store import Inputs, Recipe

ARCHITECTURES = ("resnet", "mobilenetv3", "efficientnet", "convnext", "vit", "bert", "gpt2", "llama")
EXPORTERS = ("torchscript", "dynamo")


def _recipe(function: str, source: str | None = None, **arguments: Any) -> Recipe:
    """A recipe that imports `function` on use, as importing PyTorch takes seconds."""

    def make(*paths: Path) -> Inputs | None:
        module, name = function.split(".")
        inputs: Inputs | None = getattr(import_module(f".{module}", __package__), name)(*paths, **arguments)
        return inputs

    return Recipe(make, source)


TRAINED = {
    "resnet18": _recipe("vision.resnet", repository="timm/resnet18.a1_in1k"),
    "resnet50": _recipe("vision.resnet", repository="timm/resnet50.a1_in1k"),
    "minilm": _recipe("text.minilm"),
    "vit": _recipe("vision.vit"),
    "distilgpt2": _recipe("text.distilgpt2"),
    "whisper-encoder": _recipe("speech.whisper_encoder"),
}

# models/fetch tells by the prefix that these need no PyTorch.
DIRECT = {
    "direct/resnet18": _recipe("direct.resnet18"),
    "direct/minilm": _recipe("direct.minilm"),
}

CONVERTED = {
    "resnet18-f16": _recipe("conversions.to_float16", "resnet18"),
    "resnet18-bn-f16": _recipe("conversions.to_float16", "direct/resnet18"),
    "minilm-f16": _recipe("conversions.to_float16", "minilm"),
    "resnet50-f16": _recipe("conversions.to_float16", "resnet50"),
    "resnet18-qdq": _recipe("conversions.quantize_image_model", "resnet18"),
    "minilm-qdq": _recipe("conversions.quantize_text_model", "minilm"),
    "minilm-dynamic": _recipe("conversions.quantize_dynamically", "minilm"),
    "minilm-q4": _recipe("conversions.quantize_weights", "minilm"),
    "minilm-optimized": _recipe("conversions.optimize_minilm"),
}

OTHERS = {
    "detr": _recipe("vision.detr"),
    "smollm2": _recipe("text.smollm2"),
    "smollm2-f16": _recipe("conversions.to_float16", "smollm2"),
    "smollm2-q4": _recipe("conversions.quantize_weights", "smollm2"),
    "t5-encoder": _recipe("text.t5_encoder"),
    "t5-small-encoder": _recipe("text.t5_encoder", repository="google-t5/t5-small"),
    "t5-decoder": _recipe("text.t5_decoder"),
    "piper": _recipe("speech.piper"),
    "kokoro": _recipe("speech.kokoro"),
    "kokoro-int8": _recipe("speech.kokoro_int8"),
    "lstm": _recipe("text.lstm"),
}

TINY = {
    f"architectures/{name}-{exporter}": _recipe("architectures.export_tiny", name=name, dynamo=exporter == "dynamo")
    for name in ARCHITECTURES
    for exporter in EXPORTERS
}

RECIPES = TRAINED | DIRECT | CONVERTED | OTHERS | TINY
GROUPS = {"trained": TRAINED, "direct": DIRECT, "converted": CONVERTED, "architectures": TINY, "all": RECIPES}
