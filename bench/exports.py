"""How well nodediff.torch.check_export names the module whose export differs. Run it with bench/exports.

Each of the eight tiny architectures is exported once by each exporter, and checked as it is on two shapes. Then one
thing at a time is changed in the module: an attribute or a weight. Traced branches and frozen sizes are planted by
wrapping a layer before a further export. A case is exact if there is a finding, and all findings name that module.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from nodediff.torch import check_export
from recipes import architectures
from recipes.exporting import export, random_tensor, token_inputs

#: Its kind, the module, what it is in words, and the attribute to set with its value.
Change = tuple[str, str, str, tuple[Any, str, Any]]
EXPORTERS = {"torchscript": False, "dynamo": True}


class Logits(nn.Module):  # type: ignore[misc]
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.net(input_ids=input_ids, attention_mask=attention_mask).logits


class Habit(nn.Module):  # type: ignore[misc]
    """A layer, then something that tracing freezes. Each wakes at its own batch size, so one export holds many."""

    def __init__(self, layer: nn.Module, kind: str, wakes_at: int) -> None:
        super().__init__()
        self.layer, self.kind, self.wakes_at = layer, kind, wakes_at
        self.other = nn.Tanh()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.layer(x)
        awake = int(y.shape[0]) == self.wakes_at
        match self.kind:
            case "branch to another formula":
                return y * 0.5 if awake else y + 0.25
            case "branch that adds a step":
                return torch.cos(y) if awake else y
            case "branch that skips a step":
                return y if awake else torch.sin(y)
            case "branch that adds a module":
                return self.other(y) if awake else y
            case "branch that skips a module":
                return y if awake else self.other(y)
            case "size frozen in a factor":
                return y / float(3 + awake)
            case "size frozen in a view":
                return y.reshape(1 + awake * (self.wakes_at - 1), -1).softmax(-1).reshape(y.shape) + y
            case _:
                return y + torch.linspace(0, 1 + awake, int(y.shape[-1]))


HABITS = [
    *(f"branch {what}" for what in ("to another formula", "that adds a step", "that skips a step")),
    *(f"branch that {what} a module" for what in ("adds", "skips")),
    *(f"size frozen in a {what}" for what in ("factor", "view", "constant")),
]


@contextlib.contextmanager
def changed(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def weight_changes(name: str, layer: nn.Module, draw: random.Random) -> Iterator[Change]:
    for key, weights in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]:
        if not weights.is_floating_point() or weights.numel() < 2:
            continue
        values = weights.detach()
        edits = {
            "scaled": values * draw.choice([1.01, 0.9, 2]),
            "noisy": values * (1 + 0.05 * torch.randn_like(values)),
            "shuffled": values.flatten()[torch.randperm(values.numel())].view_as(values),
        }
        how = draw.choice(list(edits))
        if not torch.equal(edits[how], values):
            yield "weights", name, f"{key} {how}", (weights, "data", edits[how])


def attribute_changes(name: str, layer: nn.Module, parent: nn.Module) -> Iterator[Change]:
    edits: dict[str, Any] = {}
    for key in ("eps", "variance_epsilon"):
        if hasattr(layer, key):
            edits[key] = 1e-2
    for key in ("scale", "scaling"):
        if isinstance(getattr(layer, key, None), float):
            edits[key] = 1.5 * getattr(layer, key)
    if isinstance(layer, nn.Conv2d) and layer.padding == (1, 1) and layer.stride == (1, 1):
        edits["padding_mode"] = "replicate"
    if isinstance(layer, nn.MaxPool2d):
        edits["ceil_mode"] = True
    if isinstance(layer, nn.Linear) and layer.bias is not None:
        edits["bias"] = None
    for key, value in edits.items():
        yield "attributes", name, key, (layer, key, value)
    if any(word in type(layer).__name__ for word in ("ReLU", "GELU", "SiLU", "Hardswish", "Sigmoid")):
        for other in (nn.ELU(), nn.Identity()):
            yield "attributes", name, type(other).__name__, (parent, name.rpartition(".")[2], other.eval())


def build(name: str) -> tuple[nn.Module, Callable[[int, bool], dict[str, torch.Tensor]]]:
    """The model, and its inputs for a batch size and for the exported or another length."""
    model = architectures.build_tiny(name).eval()
    if name in architectures.IMAGE_MODELS:
        size = architectures.IMAGE_SIZE
        return model, lambda batch, _: {"input": random_tensor(batch, 3, size, size)}
    return Logits(model).eval(), lambda batch, longer: token_inputs(architectures.VOCABULARY, batch, 9 + 4 * longer)


def exported(path: Path, model: nn.Module, inputs: dict[str, torch.Tensor], dynamo: bool) -> Path:
    if not path.exists():
        dimensions = dict.fromkeys([*inputs, "logits"], "batch" if len(inputs) == 1 else "batch sequence")
        export(path, model, inputs, ["logits"], dimensions, call=lambda net, *x: net(*x), dynamo=dynamo)
    return path


class Tally:
    def __init__(self, verbose: bool) -> None:
        self.counts: Counter[tuple[str, bool]] = Counter()
        self.verbose = verbose

    def check(self, kind: str, title: str, wanted: set[str], *arguments: Any) -> None:
        start = time.perf_counter()
        result = check_export(*arguments, threads=1)
        named = {finding.module for finding in result.findings}
        exact = named == wanted and (bool(wanted) or result.passed)
        self.counts[kind, exact] += 1
        if not exact or self.verbose:
            print(f"{'ok' if exact else 'WRONG'} {title}: {result.status} {sorted(named)}", end=" ")
            print(f"{time.perf_counter() - start:.1f} s", *([result] if self.verbose and not exact else []), flush=True)


def plant_in_module(tally: Tally, title: str, model: nn.Module, inputs: Any, path: Path, count: int, seed: int) -> None:
    draw = random.Random(f"{title} {seed}")
    torch.manual_seed(draw.randrange(1 << 30))
    layers = [(name, layer) for name, layer in model.named_modules() if name]
    parents = {name: model.get_submodule(name.rpartition(".")[0]) for name, _ in layers}
    # A weight that two modules share would rightly be found in both.
    shared = Counter(id(each) for _, each in model.named_parameters(remove_duplicate=False))
    weights = [
        each for name, layer in layers for each in weight_changes(name, layer, draw) if shared[id(each[3][0])] < 2
    ]
    attributes = [each for name, layer in layers for each in attribute_changes(name, layer, parents[name])]
    with torch.no_grad():
        right = model(*inputs)
    for changes in (weights, attributes):
        draw.shuffle(changes)
        left = count
        for kind, name, what, change in changes:
            with changed(*change), torch.no_grad():
                try:
                    # What leaves the outputs as they were, such as the bias of keys, is no difference.
                    matters = left > 0 and not torch.allclose(model(*inputs), right, rtol=0, atol=1e-5)
                except RuntimeError:
                    continue
                if matters:
                    left -= 1
                    tally.check(kind, f"{title} {name} {what}", {name}, model, inputs, path)


def plant_habits(tally: Tally, name: str, folder: Path, count: int, seed: int) -> None:
    """Only the TorchScript exporter traces. The other refuses such code, or fixes the shape of the input."""
    model, inputs_for = build(name)
    draw = random.Random(f"{name} {seed}")
    called: set[nn.Module] = set()
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: called.add(layer)):
        model(*inputs_for(2, False).values())
    kinds = (nn.Linear, nn.LayerNorm, nn.ReLU, nn.SiLU, nn.Hardswish)
    places = [path for path, layer in model.named_modules() if isinstance(layer, kinds) and layer in called]
    habits = dict(zip(draw.sample(places, min(count, len(places))), draw.sample(HABITS, len(HABITS)), strict=False))
    for batch, (place, kind) in enumerate(habits.items(), start=3):
        model.set_submodule(place, Habit(model.get_submodule(place), kind, batch).eval())
    path = exported(folder / f"{name}-habits-{seed}-{count}.onnx", model, inputs_for(2, False), dynamo=False)
    for batch, (place, kind) in enumerate(habits.items(), start=3):
        sets = [tuple(inputs_for(size, False).values()) for size in (2, batch)]
        tally.check("branches" if "branch" in kind else "sizes", f"{name} {place} {kind}", {place}, model, sets, path)


def main() -> int:
    everything = [*architectures.IMAGE_MODELS, *architectures.TEXT_MODELS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=everything)
    parser.add_argument("--count", type=int, default=3, help="changes of each kind for each export")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the exports, which later runs reuse")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    tally = Tally(options.verbose)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in options.names:
            model, inputs_for = build(name)
            sets = [tuple(inputs_for(*size).values()) for size in ((2, False), (3, True))]
            for exporter, dynamo in EXPORTERS.items():
                path = exported(folder / f"{name}-{exporter}.onnx", model, inputs_for(2, False), dynamo)
                tally.check("healthy", f"{name} {exporter}", set(), model, sets, path)
                plant_in_module(tally, f"{name} {exporter}", model, sets[0], path, options.count, options.seed)
            if options.count > 0:
                plant_habits(tally, name, folder, 2 * options.count, options.seed)
    for kind in dict.fromkeys(kind for kind, _ in tally.counts):
        print(f"{kind:<11}{tally.counts[kind, True]} of {tally.counts[kind, True] + tally.counts[kind, False]}")
    planted = [exact for (kind, exact) in tally.counts.elements() if kind != "healthy"]
    return int(tally.counts["healthy", False] > 0 or sum(planted) < 0.99 * len(planted))


if __name__ == "__main__":
    sys.exit(main())
