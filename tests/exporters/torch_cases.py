"""Runs check_export on tiny modules, where PyTorch is installed. Writes the results to a file as JSON, by case."""

import io
import json
import sys
import warnings
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from nodediff import NodediffError
from nodediff.torch import check_export

warnings.simplefilter("ignore")
torch.set_num_threads(1)
torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4)
        self.act = nn.ReLU(inplace=True)
        self.gain = 1.5
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)

    def forward(self, x):
        y = self.act(self.norm(self.conv(x)))
        y += x * self.gain  # line: gain
        return self.act(y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])
        self.drop = nn.Dropout(0.3)
        self.shared = nn.Linear(4, 4)
        self.head = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 3))

    def forward(self, image, unused=None, shift=None):
        for block in self.blocks:
            image = block(image)
        pooled = self.drop(functional.adaptive_avg_pool2d(image, 1).flatten(1)) + shift
        hidden = self.shared(torch.tanh(self.shared(pooled)))  # line: shared
        return {"logits": self.head(hidden), "more": (hidden, [pooled])}


class Traced(nn.Module):
    def __init__(self, code):
        super().__init__()
        self.code = code
        self.a, self.b = nn.Linear(6, 6), nn.Linear(6, 6)

    def forward(self, x):
        return self.code(self, x)


def exported(module, args, kwargs=None, dynamo=False):
    if dynamo:
        return torch.onnx.export(module, args, kwargs=kwargs, dynamo=True, verbose=False)
    file = io.BytesIO()
    open_batch = {} if kwargs else {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
    torch.onnx.export(module, args, file, kwargs=kwargs, dynamo=False, **open_batch)
    return file


def changes_to_a_net(dynamo):
    net = Net().eval()
    args, kwargs = (torch.randn(2, 4, 6, 6), torch.randn(2, 4)), {"shift": torch.randn(2, 4)}
    model = exported(net, args, kwargs, dynamo)
    yield "healthy", check_export(net, args, model, kwargs=kwargs)
    # A program shares the module's weights, and would change with them.
    model = model.model_proto if dynamo else model
    first, second = net.blocks
    changes = {
        "conv": [(second.conv.weight, "data", second.conv.weight.flip(2))],
        "norm": [(first.norm, "eps", 0.1)],
        "gain": [(second, "gain", 3.0)],
        "act": [(first, "act", nn.Identity().eval())],
        "shared": [(net.shared.weight, "data", net.shared.weight * 1.01)],
        "two": [(net.head[1].weight, "data", torch.randn(3, 4)), (first.conv, "padding_mode", "reflect")],
        "training": [(net.drop, "training", True), (second.norm, "training", True)],
    }
    for name, settings in changes.items():
        before = [getattr(owner, key) for owner, key, _ in settings]
        for owner, key, value in settings:
            setattr(owner, key, value)
        yield name, check_export(net, (*args, kwargs), model)
        for (owner, key, _), value in zip(settings, before, strict=True):
            setattr(owner, key, value)
    yield "healthy-again", check_export(net, args, model, kwargs=kwargs, candidates="ort")
    yield "fixed-input", check_export(net, [args, (torch.randn(2, 4, 5, 5), args[1])], model, kwargs=kwargs)


def branch_on_value(self, x):
    if x.sum() > 0:  # line: decision
        return self.a(x)
    return self.b(x)


def frozen_view(self, x):
    return self.a(x.view(int(x.shape[0]), -1))  # line: view


def written_through_a_view(self, x):
    y = self.a(x)
    y[:, :2] *= 2
    x[:, 0] = 0
    return y + x


TRACED = {
    "branch-on-value": branch_on_value,
    "branch-on-shape": lambda self, x: self.b(self.a(x) * 2 if x.shape[0] == 2 else self.a(x)),
    "frozen-view": frozen_view,
    "frozen-number": lambda self, x: self.a(x) / x.abs().max().item(),
    "written-through-a-view": written_through_a_view,
}


def traced_habits():
    sets = [torch.rand(2, 6), -torch.rand(3, 6)]
    for name, code in TRACED.items():
        net = nn.Sequential(Traced(code), nn.Tanh(), nn.Linear(6, 2)).eval()
        yield name, check_export(net, sets, exported(net, (sets[0].clone(),)))


def wrong_on_later_inputs():
    """The second inputs have other values and another size, of which only one matters."""
    codes = {"atan2": lambda self, x: torch.atan2(x, x * 2), "mean": lambda self, x: x.sum(0) / int(x.shape[0])}
    codes["deviation"] = lambda self, x: x.sum(0) * (int(x.shape[0]) - 1) ** -0.5
    sets = [torch.rand(4, 6) + 1, torch.arange(-15.0, 15).reshape(5, 6)]
    for name, code in codes.items():
        net = Traced(code).eval()
        yield f"later-{name}", check_export(net, sets, exported(net, (sets[0],)))


def main():
    results = {}
    for prefix, cases in [("torchscript-", changes_to_a_net(False)), ("dynamo-", changes_to_a_net(True))]:
        results |= {prefix + name: result.json | {"text": str(result)} for name, result in cases}
    results |= {name: result.json for name, result in traced_habits()}
    results |= {name: result.json for name, result in wrong_on_later_inputs()}
    net = nn.Linear(6, 2).eval()
    try:
        check_export(net, torch.rand(6), exported(net, (torch.rand(2, 6),)))
    except NodediffError as error:
        results["other-rank"] = str(error)
    Path(sys.argv[1]).write_text(json.dumps(results))


main()
