"""Trained image models."""

from pathlib import Path

import timm
import transformers

from .exporting import call_directly, export, random_tensor


def resnet(target: Path, repository: str) -> None:
    model = timm.create_model(f"hf_hub:{repository}", pretrained=True)
    inputs = {"input": random_tensor(2, 3, 224, 224)}
    export(target, model, inputs, ["logits"], {"input": "batch", "logits": "batch"}, call=call_directly)


def vit(target: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation="eager"
    )
    inputs = {"pixel_values": random_tensor(2, 3, 224, 224)}
    export(target, model, inputs, ["logits"], {"pixel_values": "batch", "logits": "batch"})


def detr(target: Path) -> None:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", attn_implementation="eager")
    inputs = {"pixel_values": random_tensor(2, 3, 224, 224)}
    outputs = ["logits", "pred_boxes"]
    export(target, model, inputs, outputs, dict.fromkeys([*inputs, *outputs], "batch"))
