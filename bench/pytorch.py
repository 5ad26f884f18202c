"""Times nodediff.torch.check, and checks trained models with it. Run it in the `export` environment.

    python bench/pytorch.py kernels smollm2 resnet18:bfloat16 minilm:gradients resnet18:inductor

A model is checked call by call in float32, unless words behind its name say otherwise.
"""

import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch

from nodediff.torch import check


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(work: Callable[[], Any]) -> tuple[Any, str]:
    wall, cpu = time.perf_counter(), cpu_seconds()
    result = work()
    return result, f"{time.perf_counter() - wall:.2f} s ({cpu_seconds() - cpu:.2f} s of CPU)"


def time_kernel(name: str, reference: Callable[..., Any], kernel: Callable[..., Any], *args: torch.Tensor) -> None:
    check(reference, args, kernel)
    result, spent = timed(lambda: check(reference, args, kernel))
    print(f"{name} of a million {args[0].dtype}: {result.status} in {spent}")


def time_kernels() -> None:
    silu = torch.nn.functional.silu
    for dtype in (torch.float32, torch.bfloat16):
        a, b = (torch.randn(1024, 1024).to(dtype) for _ in range(2))
        time_kernel("softmax", lambda x: x.softmax(-1), lambda x: x.float().log_softmax(-1).exp().to(x), a)
        time_kernel("SwiGLU", lambda x, y: silu(x) * y, lambda x, y: (x.float().sigmoid() * x * y).to(x), a, b)


def load(name: str) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    import timm
    import transformers

    image, tokens = torch.randn(1, 3, 224, 224), torch.randint(1000, 20000, (1, 128))
    if name == "resnet18":
        return timm.create_model("resnet18.a1_in1k", pretrained=True), {"x": image}
    speech = {"input_features": torch.randn(1, 80, 3000) / 2, "decoder_input_ids": tokens[:, :4]}
    kind, repository, inputs = {
        "smollm2": ("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", {"input_ids": tokens}),
        "minilm": ("AutoModel", "sentence-transformers/all-MiniLM-L6-v2", {"input_ids": tokens}),
        "vit": ("AutoModelForImageClassification", "google/vit-base-patch16-224", {"pixel_values": image}),
        "whisper": ("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny", speech),
    }[name]
    return getattr(transformers, kind).from_pretrained(repository), inputs


def check_model(name: str, *words: str) -> None:
    dtype = torch.bfloat16 if "bfloat16" in words else torch.float32
    model, inputs = load(name)
    model = model.to(dtype).eval()
    inputs = {key: each.to(dtype) if each.is_floating_point() else each for key, each in inputs.items()}
    with torch.no_grad():
        model(**inputs)
        forward = timed(lambda: model(**inputs))[1]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    candidate = "inductor" if "inductor" in words else None
    result, spent = timed(lambda: check(model, inputs, candidate, gradients="gradients" in words))
    after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{name} {' '.join(words)}: forward {forward}, check {spent}; Python's peak from {before} to {after} MiB")
    print(result, flush=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    for word in sys.argv[1:] or ["kernels", "smollm2"]:
        time_kernels() if word == "kernels" else check_model(*word.split(":"))
