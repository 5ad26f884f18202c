"""Times nodediff.torch.check, and checks trained models with it. Run it in the `export` environment.

    python bench/pytorch.py kernels smollm2 resnet18:bfloat16 minilm:gradients resnet18:inductor vit:planted

A model is checked call by call in float32, unless words behind its name say otherwise. `planted` makes one call in
the middle of the model wrong, and expects one finding, with that call's module and line.
"""

import contextlib
import os
import re
import resource
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import nodediff.torch
from nodediff import Result

#: The planted fault's size, far below what a comparison of the model's outputs would take for one.
GAINS = {torch.float32: 1.001, torch.bfloat16: 1.02}
LAYER_CALLS = (torch.ops.aten.mm, torch.ops.aten.addmm, torch.ops.aten.convolution)


def check(*args: Any, **options: Any) -> Result:
    return nodediff.torch.check(*args, **options, threads=torch.get_num_threads())


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    before = cpu_seconds()
    return work(), cpu_seconds() - before


def peak_of(process: str) -> int:
    """In MiB. A child's `ru_maxrss` would count the parent that it was forked from."""
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text()):
            return int(found[1]) >> 10
    return 0


@contextlib.contextmanager
def peaks() -> Iterator[dict[str, int]]:
    """Gives the largest resident memory of this process and of the judge, while it is open."""
    found, done = {"Python": 0, "judge": 0}, threading.Event()
    children = Path(f"/proc/self/task/{threading.get_native_id()}/children")

    def watch() -> None:
        while not done.wait(0.05):
            found["judge"] = max([found["judge"], *map(peak_of, children.read_text().split())])

    Path("/proc/self/clear_refs").write_text("5")
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield found
    finally:
        done.set()
        watcher.join()
        found["Python"] = peak_of("self")


def time_kernel(name: str, reference: Callable[..., Any], kernel: Callable[..., Any], *args: torch.Tensor) -> bool:
    check(reference, args, kernel)
    result, spent = timed(lambda: check(reference, args, kernel))
    print(f"{name} of a million {args[0].dtype}: {result.status} in {spent:.2f} s of CPU")
    return bool(result)


def time_kernels() -> bool:
    silu, passed = torch.nn.functional.silu, True
    for dtype in (torch.float32, torch.bfloat16):
        a, b = (torch.randn(1024, 1024).to(dtype) for _ in range(2))
        passed &= time_kernel("softmax", lambda x: x.softmax(-1), lambda x: x.float().log_softmax(-1).exp().to(x), a)
        passed &= time_kernel(
            "SwiGLU", lambda x, y: silu(x) * y, lambda x, y: (x.float().sigmoid() * x * y).to(x), a, b
        )
    return passed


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


class Fault(TorchDispatchMode):  # type: ignore[misc]
    """Lies below the check, as a kernel does, and scales the result of the layer's first product."""

    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.source = ""
        self._is_due = False
        layer.register_forward_pre_hook(self._enter)

    def _enter(self, *_: Any) -> None:
        if not self.source:
            callers = (frame for frame in traceback.extract_stack()[:-1] if "/torch/" not in frame.filename)
            caller = list(callers)[-1]
            self.source, self._is_due = f"{caller.filename}:{caller.lineno}", True

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if self._is_due and op.overloadpacket in LAYER_CALLS:
            self._is_due = False
            return result * GAINS[result.dtype]
        return result


def is_placed(model: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> bool:
    layers = [each for each in model.named_modules() if isinstance(each[1], torch.nn.Linear | torch.nn.Conv2d)]
    name, layer = layers[len(layers) // 2]
    with Fault(layer) as fault:
        result = check(model, inputs)
    print(result)
    placed = [(finding.module, finding.source) for finding in result.findings] == [(name, fault.source)]
    print(f"planted in {name}, at {fault.source}: {'placed' if placed else 'NOT PLACED'}", flush=True)
    return placed


def check_model(name: str, *words: str) -> bool:
    dtype = torch.bfloat16 if "bfloat16" in words else torch.float32
    model, inputs = load(name)
    model = model.to(dtype).eval()
    inputs = {key: each.to(dtype) if each.is_floating_point() else each for key, each in inputs.items()}
    if "planted" in words:
        return is_placed(model, inputs)
    with torch.no_grad():
        model(**inputs)
        with peaks() as alone:
            forward = timed(lambda: model(**inputs))[1]
    candidate = "inductor" if "inductor" in words else None
    with peaks() as both:
        result, spent = timed(lambda: check(model, inputs, candidate, gradients="gradients" in words))
    print(f"{name} {' '.join(words)}: {spent:.2f} s of CPU, or {spent / forward:.1f} forward passes of {forward:.2f} s")
    print(f"{both} MiB, or {sum(both.values()) / alone['Python']:.2f} times a forward pass's {alone['Python']}")
    print(result, flush=True)
    return bool(result)


if __name__ == "__main__":
    torch.manual_seed(0)
    chosen = sys.argv[1:] or ["kernels", "smollm2"]
    passed = [time_kernels() if word == "kernels" else check_model(*word.split(":")) for word in chosen]
    sys.exit(not all(passed))
