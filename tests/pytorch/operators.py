"""Checks PyTorch's own kernels on small tensors, and prints as JSON the reports of those that do not pass."""

import json
import re
import sys
import warnings

import torch
from torch import nn
from torch.nn import functional as f

from nodediff.torch import check

ROWS, MASK = torch.tensor([2, 0, 0, -1]), torch.arange(6) % 3 > 0
PLACES = torch.arange(24).reshape(1, 4, 6) * 5 % 6


def shifted(x):
    y = x.clone()
    y[:, 1:, ::2] += y[:, :-1, 1::2] * 2
    y.transpose(0, 2)[1].mul_(3)
    return y


def assigned(x):
    y = x.clone()
    y[:, ROWS[:2], 1:3] = x[:, :2, :2] * 2
    y[..., MASK] = 0.5
    return y


def attended(x, **options):
    return f.scaled_dot_product_attention(x[None], x[None, :1].flip(-1), x[None, :1] * 2, enable_gqa=True, **options)


#: Each takes a tensor of [2, 4, 6].
FUNCTIONS = {
    "functions": lambda x: [g(x) for g in (torch.exp, torch.expm1, torch.erf, torch.erfc, torch.exp2, torch.atan)],
    "logarithms": lambda x: [g(x.abs() + 0.5) for g in (torch.log1p, torch.log2, torch.log10, torch.rsqrt)],
    "activations": lambda x: [g(x) for g in (f.elu, f.softplus, f.mish, f.leaky_relu, f.hardsigmoid, f.relu6, f.glu)],
    "roundings": lambda x: [x * g(x * 3) for g in (torch.floor, torch.ceil, torch.round, torch.trunc, torch.sign)],
    "arithmetic": lambda x: [x.add(x[0], alpha=0.3), 1 - x, 2**x, x**3, x / 7, x % 0.75, x.fmod(0.75), x.atan2(x[0])],
    "choices": lambda x: [
        x.clamp(-0.5, 0.25),
        x.maximum(x[0]),
        torch.where(x > 0, x, 0.1),
        x.tril(),
        x.lerp(x[0], 0.25),
    ],
    "integers": lambda x: [x * g((x * 9).long()) for g in (lambda n: n // 4, lambda n: n % -3, lambda n: ~n & 5)],
    "shifts": lambda x: [x * ((x * 99).int() >> torch.arange(6, dtype=torch.int32)), x * ((x * 99).int() << 3)],
    "float64": lambda x: [
        f.layer_norm(x.double() / 9, (6,)),
        f.batch_norm(x.double() / 9, None, None, training=True),
        torch.addmm(x[0, 0, :4].double(), x[0].double(), x[1].double().T, alpha=0.1, beta=0.3),
    ],
    "reductions": lambda x: [
        x.sum(),
        x.mean((0, 2)),
        x.prod(1),
        x.amax(1),
        x.logsumexp(-1),
        x.cumsum(1),
        x.norm(dim=1),
    ],
    "spread": lambda x: [x.var(1), x.std(), *torch.var_mean(x, 2, correction=0, keepdim=True)],
    "ranks": lambda x: [*x.max(1), *x.min(2, True), x.argmax(), *x.topk(2), *x.sort(1, True)],
    "ties": lambda x: [x * 2, *(x.repeat(1, 1, 20) > 0).long().sort(), *(x > 0).float().topk(3)],
    "views": lambda x: [
        (x * 2).permute(2, 0, 1)[1::2] + 1,
        (x * 2).unfold(2, 3, 2).sum(-1),
        (x * 2).diagonal(0, 1, 2) + 1,
    ],
    "moves": lambda x: [
        x.roll((1, 2), (1, 2)),
        x.flip(0, 2),
        x.repeat(2, 1, 2),
        torch.stack([x, x], 2),
        x.mT.flatten(),
    ],
    "pads": lambda x: [f.pad(x, (1, 2), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    "indices": lambda x: [x[:, ROWS], x[ROWS[1:], :, ROWS[:3]], x[..., MASK], x.gather(2, PLACES)],
    "scatters": lambda x: [x.scatter_add(2, PLACES, x[:1]), x.index_add(1, ROWS.abs(), x), x.scatter(2, PLACES, 2.0)],
    "masks": lambda x: [x.masked_scatter(MASK, x * 2), x.masked_fill(MASK, 3)],
    "distances": lambda x: [torch.cdist(x.float(), x[:1].float()), f.pdist(x[0].detach().float()), x.hypot(x[0])],
    "selections": lambda x: [x.masked_select(MASK), x.take(ROWS), x.repeat_interleave(ROWS.abs(), 1), *(x > 0).max(1)],
    "scatters into views": lambda x: [
        x.slice_scatter(x[..., :2] * 2, 2, 1, 5, 2),
        x.select_scatter(x[0] * 3, 0, 1),
        x[0].diagonal_scatter(x[1, 0, :4]),
    ],
    "shrinking": lambda x: [f.softshrink(x), f.hardshrink(x)],
    "sums of products": lambda x: [
        torch.addbmm(x[0, :, :4], x, x.mT, alpha=0.5),
        f.bilinear(x[0], x[1, :, :4], x.mT),
    ],
    "cancelling": lambda x: [x * 2, (x - x.mean(-1, keepdim=True)).sum(-1)],
    "grids": lambda x: [
        x * 2,
        *(
            f.grid_sample(x[None].detach().float(), x.view(1, 4, 6, 2).detach().float(), mode, padding, corners)
            for mode in ("bilinear", "nearest", "bicubic")
            for padding, corners in (("zeros", False), ("border", True), ("reflection", False))
        ),
    ],
    "writes": lambda x: [shifted(x), assigned(x)],
    "products": lambda x: [x @ x.mT, x[0] @ x[1, 0], x[0, 0] @ x[1, 0], torch.baddbmm(x[..., :4], x, x.mT, alpha=0.5)],
    "convolutions": lambda x: [
        f.conv1d(x, x[:, :2, :3], x[0, 0, :2], 2, 1, 2, 2),
        f.conv_transpose1d(x, x.transpose(0, 1)[..., :3], None, 2, 1, 1, 2),
    ],
    "pools": lambda x: [
        f.avg_pool2d(x, 3, 2, 1, True, False),
        f.avg_pool2d(x, 3, 2, ceil_mode=True),
        f.avg_pool2d(x, 2, divisor_override=3),
        f.max_pool2d(x, 3, 2, 1),
        f.adaptive_avg_pool2d(x, (3, 4)),
        f.adaptive_avg_pool2d(x, (2, 2)),
        *f.adaptive_max_pool2d(x, (3, 4), return_indices=True),
    ],
    "resampling": lambda x: [
        f.interpolate(x[None], scale_factor=scale, mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
        for scale in (2, (1.2, 0.6), 1.7)
    ],
    "norms": lambda x: [
        f.layer_norm(x, (4, 6)),
        f.group_norm(x, 2),
        f.rms_norm(x, (6,)),
        f.batch_norm(x, None, None, training=True),
        f.normalize(x),
        torch._weight_norm(x[0], x[1, :, :1].contiguous()),
    ],
    "losses": lambda x: [
        f.cross_entropy(x[0], ROWS, ignore_index=-1),
        f.mse_loss(x[0], x[1]),
        f.huber_loss(x[0], x[1]),
    ],
    "embeddings": lambda x: [f.embedding(ROWS.abs(), x[0], 1), f.embedding_bag(ROWS.abs().view(2, 2), x[0])],
    "attention": lambda x: [attended(x), attended(x, is_causal=True), attended(x, attn_mask=MASK[None, :4])],
}
MODULES = {
    "lstm": lambda: nn.LSTM(6, 5, bidirectional=True),
    "gru": lambda: nn.GRU(6, 5),
    "encoder": lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
}

#: PyTorch's CPU kernels for these round the steps of a half type, which their decompositions do not.
STEPWISE = {
    "batch norm": lambda: nn.BatchNorm1d(4),
    "layer norm": lambda: nn.LayerNorm(6),
    "pad": lambda: nn.ReplicationPad1d(3),
    "loss": lambda: lambda x: f.mse_loss(x.repeat(5, 5, 3), x.flip(0).repeat(5, 5, 3)),
    "transposed convolution": lambda: nn.Sequential(nn.Conv1d(4, 64, 1), nn.ConvTranspose1d(64, 64, 5)),
}


def checks():
    for name, make in STEPWISE.items():
        for dtype in (torch.float16, torch.bfloat16):
            layer = make()
            layer = layer.to(dtype) if isinstance(layer, nn.Module) else layer
            yield f"{name} in {dtype}", layer, dtype, {"gradients": "convolution" not in name}
    for name, function in FUNCTIONS.items():
        yield f"{name}", function, torch.float32, {"gradients": True}
        yield f"{name} in bfloat16", function, torch.bfloat16, {}
        yield (
            f"{name} as a whole",
            function,
            torch.float32,
            {"candidate": function, "gradients": True, "strides": False},
        )
    for name, make in MODULES.items():
        yield name, make().eval(), torch.float32, {}
        yield f"{name} with gradients", make().eval(), torch.float32, {"gradients": True}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    failures = {}
    for name, reference, dtype, options in checks():
        x = torch.randn(2, 4, 6).to(dtype)
        if re.search("".join(sys.argv[1:]), name) and not (result := check(reference, x, **options)):
            failures[name] = str(result)
    print(json.dumps(failures))
