"""Makes each call of calls_on_cuda.tsv on the CPU, and prints its verdicts as JSON, by operator.

An operator that has only a CUDA kernel gets a stand-in from PyTorch's CPU kernels. So this tests what nodediff takes
each call to mean, and no GPU.
"""

import json
import math
import re
import sys
from pathlib import Path

import torch

from nodediff.torch import check

aten = torch.ops.aten
library = torch.library.Library("aten", "IMPL")
attend = aten._scaled_dot_product_flash_attention_for_cpu
attend_backward = aten._scaled_dot_product_flash_attention_for_cpu_backward


def stand_in(kernel):
    if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{kernel.__name__}", "CPU"):
        library.impl(kernel.__name__, kernel, "CPU")


def spare(dtype=torch.int64):
    return torch.zeros((), dtype=dtype)


@stand_in
def cudnn_batch_norm(*values):
    return aten.native_batch_norm(*values)[0], torch.empty(0), torch.empty(0), torch.empty(0, dtype=torch.uint8)


@stand_in
def _scaled_dot_product_cudnn_attention(q, k, v, mask, _sums, dropout=0.0, causal=False, _debug=False, *, scale=None):
    out, sums = attend(q, k, v, dropout, causal, attn_mask=mask, scale=scale)
    return out, sums[..., None], spare(), spare(), 40, 40, spare(), spare(), spare()


@stand_in
def _scaled_dot_product_efficient_attention(q, k, v, mask, _sums, dropout=0.0, causal=False, *, scale=None):
    return attend(q, k, v, dropout, causal, attn_mask=mask, scale=scale)[0], torch.empty(2, 4, 0), spare(), spare()


@stand_in
def _scaled_dot_product_flash_attention(q, k, v, dropout=0.0, causal=False, _debug=False, *, scale=None):
    return *attend(q, k, v, dropout, causal, scale=scale), spare(), spare(), 40, 40, spare(), spare(), spare()


def attention_gradients(grad, q, k, v, out, sums, mask, causal, scale):
    sums = sums.flatten(2)[..., : q.shape[2]].contiguous()
    return attend_backward(grad, q, k, v, out, sums, 0.0, causal, attn_mask=mask, scale=scale)


@stand_in
def _scaled_dot_product_cudnn_attention_backward(*values, scale=None):
    return attention_gradients(*values[:6], values[8], values[14], scale)


@stand_in
def _scaled_dot_product_efficient_attention_backward(*values, scale=None):
    return *attention_gradients(*values[:4], *values[5:7], values[4], False, scale), torch.empty(0)


@stand_in
def _scaled_dot_product_flash_attention_backward(*values, scale=None):
    return attention_gradients(*values[:6], None, values[11], scale)


def lstm(x, weights, hidden, cell):
    return torch.lstm(x, (hidden, cell), weights, True, 2, 0.0, True, True, False)


def with_autograd(function, inputs, slope):
    keys, exclude = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with exclude(keys.AutogradFunctionality, False), exclude(keys.ADInplaceOrView, False), torch.enable_grad():
        leaves = [each.detach().requires_grad_() for each in inputs]
        return torch.autograd.grad(function(*leaves), leaves, slope)


@stand_in
def _cudnn_rnn(x, weights, _each, buffer, hidden, cell, *_):
    return *lstm(x, weights, hidden, cell), torch.empty(0, dtype=torch.uint8), buffer


@stand_in
def _cudnn_rnn_backward(x, weights, _each, _buffer, hidden, cell, _out, slope, *_):
    found = with_autograd(lambda x, h, c, *w: lstm(x, w, h, c)[0], [x, hidden, cell, *weights], slope)
    return *found[:3], list(found[3:])


@stand_in
def _fused_rms_norm_backward(grad, x, _shape, scale, weight, _wanted):
    unit, scaled = x * scale, grad * weight
    return scale * (scaled - unit * (scaled * unit).mean(-1, keepdim=True)), (grad * unit).sum((0, 1))


def tensor(dtype, shape, strides=None):
    dtype = getattr(torch, dtype)
    strides = strides or torch.empty(shape, device="meta").stride()
    count = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    if not dtype.is_floating_point:
        return torch.randint(2, (count,)).to(dtype).as_strided(shape, strides)
    # A vector may be a variance, and a large tensor a weight.
    values = torch.rand(count) + 0.5 if len(shape) < 2 else torch.randn(count) / (4 if count > 4096 else 1)
    return values.to(dtype).as_strided(shape, strides)


def parsed(call):
    call = re.sub(r"(\w+\d|bool)(\[[\d, ]*\])(?: strides (\[[\d, ]*\]))?(?: cpu)?", r"tensor('\1', \2, \3)", call)
    call = re.sub(r"(\w+): ", r"'\1': ", call.replace("cuda:0", "'cpu'").replace("tanh}", "'tanh'}"))
    names = {"tensor": tensor, "torch": torch, "inf": math.inf, "storage": torch.zeros(165888).untyped_storage()}
    args, _, kwargs = call.partition(" {")
    return list(eval(args, names)), eval("{" + (kwargs or "}"), names)


def verdicts(name, call):
    packet, overload = name.split(".")
    args, kwargs = parsed(call)
    if packet == "_grouped_mm":
        args[2] = torch.arange(20, 161, 20, dtype=torch.int32)
    if packet == "histc":  # The CPU counts only reals.
        args[0] = torch.randint(-1, 10, (160,)).float()
    if packet == "rsqrt":
        args[0] = args[0].abs()
    if packet == "index_put_":
        args[1] = [torch.randperm(160)]
    result = check(lambda *values: getattr(getattr(aten, packet), overload)(*values, **kwargs), tuple(args))
    if result.status != "pass" and result.candidates[0].nodes:
        print(name, result, file=sys.stderr)
    return [node.verdict for node in result.candidates[0].nodes]


if __name__ == "__main__":
    torch.manual_seed(0)
    rows = [line.split("\t") for line in Path(__file__).with_name("calls_on_cuda.tsv").read_text().splitlines()[1:]]
    print(json.dumps({name: verdicts(name, call) for name, call in rows if re.search("".join(sys.argv[1:]), name)}))
