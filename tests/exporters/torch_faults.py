"""Runs check_export on modules that differ from their exports in ways which are easily missed or misplaced.

Writes the results to a file as JSON, by case. The faults are planted, so no case depends on an exporter's own bugs.
"""

import io
import json
import sys
import warnings
from functools import partial
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn import functional

from nodediff.torch import check_export

warnings.simplefilter("ignore")
torch.set_num_threads(1)
torch.manual_seed(0)
X = torch.randn(6, 4)


class Core(nn.Module):
    def __init__(self, code):
        super().__init__()
        self.code = code
        self.register_buffer("cache", torch.zeros(6, 4))

    def forward(self, x, extra):
        return self.code(self, x, extra)


class Around(nn.Module):
    def __init__(self, code):
        super().__init__()
        self.before, self.core, self.after = nn.Linear(4, 4), Core(code), nn.Linear(4, 3)

    def forward(self, x, extra=None):
        return self.after(self.core(self.before(x), extra))


def exported(module, args, opset=18, **options):
    if opset > 20:
        return torch.onnx.export(module, args, dynamo=True, opset_version=opset, verbose=False).model_proto
    file = io.BytesIO()
    torch.onnx.export(module, args, file, dynamo=False, opset_version=opset, **options)
    return file


def compared(meant, written, *extra, opset=18):
    """The check of a module whose core is `meant`, against the export of one whose core is `written`."""
    net = Around(written).eval()
    model = exported(net, (X, *extra), opset)
    net.core.code = meant
    net.core.cache.zero_()
    return check_export(net, (X, *extra), model)


def scatter(reduction):
    def code(_, x, group):
        index = group[:, None].expand(-1, 4)
        if reduction is None:
            return x.new_zeros(6, 4).scatter(0, index, x)
        return x.new_zeros(6, 4).scatter_reduce(0, index, x, reduction, include_self=reduction == "sum")

    return code


def to_bytes(_, x, __):
    return (x * 400).to(torch.uint8).float()


def sampled(_, x, __):
    return torch.bernoulli(x.sigmoid())


def unwritten(_, x, __):
    return x.tanh()


def definite_results():
    repeated = torch.tensor([0, 0, 1, 1, 1, 2])
    yield "wrong/lost-mean", compared(scatter("mean"), scatter(None), repeated)
    yield "wrong/lost-sum", compared(scatter("sum"), scatter(None), repeated)
    yield "right/scatter-sum", compared(scatter("sum"), scatter("sum"), repeated)
    yield "right/scatter-once", compared(scatter("mean"), scatter(None), torch.arange(6).flip(0))
    yield "wrong/lost-clamp", compared(lambda _, x, __: (x * 400).clamp(0, 255).to(torch.uint8).float(), to_bytes)
    yield "wrong/lost-rounding", compared(lambda _, x, __: x.tanh().round(decimals=2), unwritten)
    yield "wrong/random", compared(lambda _, x, __: x.sigmoid(), sampled)
    yield "right/random", compared(sampled, sampled)


def adding(statistic):
    return lambda _, x, values: x + statistic(values).float()


def variance(values):
    return (values * values).mean() - values.mean() ** 2


def lost_float64():
    cancelling = torch.tensor([3e8, 2.0, -3e8])
    for name, reduce in {"mean": torch.mean, "sum": torch.sum, "cumsum": lambda v, **k: v.cumsum(0, **k)[-1]}.items():
        wide, narrow = adding(partial(reduce, dtype=torch.float64)), adding(reduce)
        yield f"wrong/narrow-{name}", compared(wide, narrow, cancelling)
        yield f"right/narrow-{name}-of-mild-values", compared(wide, narrow, torch.tensor([0.3, -1.7, 0.9]))
        # Rounding could explain any result of such a sum.
        yield f"blind/{name}-in-float32-on-both-sides", compared(narrow, narrow, cancelling)
    wide = adding(lambda values: values.double().sum())
    yield "right/wide-on-both-sides", compared(wide, wide, cancelling)
    wide = adding(lambda values: variance(values.double()))
    yield "wrong/narrow-variance", compared(wide, adding(variance), torch.randn(50) + 3000)


def attention(scale, fill):
    """With `fill` the export adds that to hidden scores, and without it the mask is a Bool."""

    def code(_, x, keep):
        mask = keep if fill is None else (1 - keep.float()) * fill
        rows = x[None, None]
        return functional.scaled_dot_product_attention(rows, rows, rows, mask, scale=scale)[0, 0]

    return code


def by_hand(_, x, keep):
    scores = x @ x.T * 0.5 + (1 - keep.float()) * torch.finfo(torch.float32).min
    return scores.softmax(-1) @ x


def hidden_rows():
    for hidden in (1, 5):
        keep = torch.ones(6, 6).tril().bool()
        keep[:hidden] = False
        for fill in (-1e9, torch.finfo(torch.float32).min):
            name = f"{hidden}-rows-hidden-by-{fill:.0e}"
            yield f"right/{name}", compared(attention(0.5, fill), attention(0.5, fill), keep)
            yield f"wrong/{name}", compared(attention(0.51, fill), attention(0.5, fill), keep)
        # PyTorch gives zeros for such a row, and the export the mean of the values.
        yield f"wrong/{hidden}-rows-of-zeros", compared(attention(0.5, None), by_hand, keep)

    yield "right/attention-node", compared(attention(0.5, -1e9), attention(0.5, -1e9), keep, opset=23)
    yield "wrong/attention-node", compared(attention(0.51, -1e9), attention(0.5, -1e9), keep, opset=23)

    def heads(self, x, keep):
        x = torch.stack([x, -x])
        return self.heads(x, x.tanh(), x.tanh(), attn_mask=~keep, need_weights=False)[0]

    net = Around(heads)
    net.core.heads = nn.MultiheadAttention(4, 2, batch_first=True)
    yield "nan-rows", check_export(net.eval(), (X, keep), exported(net, (X, keep)))


def through_a_view(y):
    y.view(-1, 2, 2)[:, 0].clamp_(min=0)


def through_data(y):
    y.data.clamp_(min=0)  # line: data


def by_assigning_data(y):
    y.data = y.clamp(min=0)


def through_detach(y):
    y.detach().clamp_(min=0)


def through_numpy(y):
    array = y.numpy()  # line: numpy
    array[array < 0] = 0


def through_out(y):
    torch.clamp(y, min=0, out=y.data)


def through_a_list(y):
    torch._foreach_clamp_min_([y.data], 0)


@torch.inference_mode()
def in_inference_mode(_, x, __):
    y = x.tanh()
    y.clamp_(min=0)
    return y


@torch.inference_mode()
def through_a_view_in_inference_mode(_, x, __):
    y = x.tanh()
    y[:, :2] = 0
    return y


def into_a_buffer(self, x, _):
    self.cache[:3] = x.tanh()[:3]
    return self.cache


def filled(_, x, mask):
    y = x.tanh()
    y.view(-1, 2, 2).masked_fill_(mask[:, None, None], -3.0)
    return y


def writes():
    ways = through_a_view, through_data, by_assigning_data, through_detach, through_numpy, through_out, through_a_list
    for write in ways:

        def meant(_, x, __, write=write):
            y = x.tanh()
            write(y)
            return y

        yield f"wrong/{write.__name__}", compared(meant, unwritten)
        if write is not through_a_view:
            yield f"right/{write.__name__}", compared(meant, lambda _, x, __: x.tanh().relu())
    for meant in (in_inference_mode, through_a_view_in_inference_mode, into_a_buffer):
        yield f"wrong/{meant.__name__}", compared(meant, unwritten)
    yield "right/in_inference_mode", compared(in_inference_mode, lambda _, x, __: x.tanh().relu())
    yield "wrong/with-a-dropped-argument", compared(filled, unwritten, X[:, 0] > 0)
    yield "wrong/from_numpy", compared(lambda _, x, __: torch.from_numpy(x.tanh().numpy() * 2), unwritten)


def doubling(graph, _):
    return lambda *args: [2 * each for each in graph(*args)]


def failing(*_):
    raise RuntimeError("no compiler")


def branching(_, x, __):
    return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (x,))


def compiled_modules():
    for name, backend in {"healthy": "eager", "faulty": doubling, "failing": failing}.items():
        torch.compiler.reset()
        net = Around(lambda _, x, __: x.tanh()).eval()
        model = exported(net, (X,))
        yield f"compiled/{name}", check_export(torch.compile(net, backend=backend), X, model)
        net.core = torch.compile(net.core, backend=backend)
        yield f"compiled/{name}-part", check_export(net, X, model)
        net.core = Core(torch.compile(lambda _, x, __: x.tanh(), backend=backend)).eval()
        yield f"compiled/{name}-function", check_export(net, X, model)
    net.core = torch.compile(Core(lambda _, x, __: x.sigmoid()).eval(), backend="eager")
    yield "wrong/compiled-part", check_export(net, X, model)
    # PyTorch compiles this function's branches by itself.
    yield "right/cond", compared(branching, branching, opset=23)


def as_on_a_gpu(_, x, __):
    """Rounds to TF32's ten bits wherever PyTorch's settings would let a GPU do so."""
    narrow = torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32
    return x.half().float().tanh() if narrow else x.tanh()


def tf32():
    torch.set_float32_matmul_precision("high")
    yield "right/tf32", compared(as_on_a_gpu, lambda _, x, __: x.tanh())
    assert (torch.backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, "high")
    torch.set_float32_matmul_precision("highest")


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.towers = nn.ModuleList(nn.LazyLinear(3) for _ in range(3))

    def forward(self, a, b, c):
        first, second, third = (tower(x) for tower, x in zip(self.towers, (a, b, c), strict=True))
        return {"sum": first + second.tanh() + third.sigmoid(), "product": first * second}


def names():
    for shapes, args in {"alike": torch.randn(3, 6, 4), "unlike": (X, X[:, :2], X[:1, :3])}.items():
        net, args = Towers().eval(), tuple(each.clone() for each in args)
        net(*args)
        for order in ("abc", "bac", "bca"):
            yield f"names/{shapes}-{order}", check_export(net, args, exported(net, args, input_names=list(order)))
    swapped = exported(net, args, input_names=list("bac"))
    yield "names/declared", check_export(net, args, swapped, input_names=list("bac"))
    with torch.no_grad():
        net.towers[2].bias += 1
    yield "names/and-a-fault", check_export(net, args, swapped)
    yield "names/outputs", check_export(net, args, exported(net, args, output_names=["product", "sum"]))
    model = onnx.load_from_string(exported(net, args, output_names=["sum", "product"]).getvalue())
    model.graph.output.reverse()
    yield "names/outputs-in-another-order", check_export(net, args, model)

    net = Around(lambda _, x, extra: x + extra.sum()).eval()
    args = (X, X[0])
    yield "names/ranks", check_export(net, args, exported(net, args, input_names=["extra", "x"]))


groups = definite_results, lost_float64, hidden_rows, writes, compiled_modules, tf32, names
results = {name: result.json | {"text": str(result)} for group in groups for name, result in group()}
Path(sys.argv[1]).write_text(json.dumps(results))
