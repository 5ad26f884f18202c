"""Checks candidates whose faults are known, and prints the results as JSON, by case. It takes a folder to write to."""

import json
import runpy
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn

import nodediff
from nodediff.torch import assert_matches, check
from nodediff.torch.calls import declared_arithmetic

FOLDER = Path(sys.argv[1])
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def norm(x, weight):
    return x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * weight  # line: norm


def operands(dtype=torch.float32):
    return torch.randn(8, 96).to(dtype), torch.randn(96).to(dtype)


def fused(x, weight):
    return norm(x.float(), weight.float()).to(x.dtype)


@case
def right_kernel():
    return assert_matches(norm, operands(torch.bfloat16), fused, gradients=True, thorough=True)


@case
def one_percent_off():
    return check(norm, operands(torch.bfloat16), lambda x, weight: fused(x, weight.float() * 1.01))


@case
def rounds_every_step():
    return check(lambda x, weight: nn.functional.rms_norm(x, (96,), weight, 1e-5), operands(torch.bfloat16), norm)


@case
def only_moves():
    return check(torch.t, torch.randn(5, 7), lambda x: x.reshape(7, 5))


@case
def asserted():
    return assert_matches(norm, operands(), lambda x, weight: x * weight)


@case
def writes_input():
    return check(norm, operands(), lambda x, weight: x.copy_(norm(x, weight)).clone())


@case
def means_to_write_input():
    return check(lambda x, y: x[1:].mul_(y).sum(), operands(), lambda x, y: (x[1:] * y).sum())


@case
def leaves_a_row():
    def kernel(x, weight):
        out = torch.empty_like(x)
        out[:-1] = norm(x[:-1], weight)
        return out

    return check(norm, operands(), kernel)


@case
def keeps_a_total():
    total = torch.zeros(8, 96)
    return check(norm, operands(), lambda x, weight: total.add_(norm(x, weight)))


def assume_dense(x, weight):
    return norm(x.as_strided(x.shape, (x.shape[1], 1)), weight)


@case
def ignores_strides():
    return check(norm, operands(), assume_dense)


@case
def needs_no_other_strides():
    return check(norm, operands(), assume_dense, strides=False)


@case
def refuses_strides():
    def kernel(x, weight):
        assert x.is_contiguous()
        return norm(x, weight)

    return check(norm, operands(), kernel)


def whole_tiles(x):
    return x[:, : x.shape[1] // 32 * 32].sum(1)


@case
def drops_a_tail():
    return check(lambda x: x.sum(1), torch.randn(4, 64), whole_tiles, thorough=True)


@case
def wrong_gradient():
    def kernel(x, weight):
        return x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt().detach() * weight

    return check(norm, operands(), kernel, gradients=True)


@case
def narrow_product():
    def kernel(a, b):
        return a.bfloat16().float() @ b.bfloat16().float()

    pair = torch.randn(16, 64), torch.randn(64, 16)
    assert_matches(torch.mm, pair, kernel, allow="bf16")
    return check(torch.mm, pair, kernel)


def attend(x, weight, bias):
    """A softmax does not see what the bias adds to a row of scores, so its gradient is zero."""
    return (x @ nn.functional.linear(x, weight, bias).T / 10).softmax(-1) @ x


def attention_operands():
    return torch.randn(24, 32), torch.randn(32, 32) / 6, torch.randn(32)


@case
def calls_that_cancel():
    return check(attend, attention_operands(), gradients=True)


@case
def gradient_that_cancels():
    return check(attend, attention_operands(), lambda *all: attend(*(x.double() for x in all)).float(), gradients=True)


@case
def gradient_that_should_cancel():
    def kernel(x, weight, bias):
        return attend(x, weight, bias) + (bias - bias.detach()) * 1e-3

    return check(attend, attention_operands(), kernel, gradients=True)


def normalise_batch(x, mean, variance):
    return nn.functional.batch_norm(x, mean, variance, training=True)


def with_statistics(correction):
    def kernel(x, mean, variance):
        mean.lerp_(x.mean(0), 0.1)
        variance.lerp_(x.var(0, correction=correction), 0.1)
        return (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt()

    return check(normalise_batch, (torch.randn(32, 8), torch.randn(8), torch.rand(8)), kernel)


@case
def moves_running_statistics():
    return with_statistics(correction=1)


@case
def biased_running_variance():
    return with_statistics(correction=0)


def by_taps(gain):
    """Each tap's share is stored in the half type, and added up in it."""

    def kernel(x, weight):
        total = x.new_zeros(1, 32, 70)
        for tap in range(7):
            total[..., tap : tap + 64] += (weight[..., tap].T.float() @ x.float() * gain).to(x)
        return total

    pair = torch.randn(1, 128, 64).bfloat16(), torch.randn(128, 32, 7).bfloat16()
    return check(nn.functional.conv_transpose1d, pair, kernel)


@case
def rounds_each_tap():
    return by_taps(1)


@case
def rounds_each_tap_with_a_gain():
    return by_taps(1.004)


def log_softmax(x):
    return x - x.logsumexp(-1, keepdim=True)


@case
def rounds_a_rows_shift():
    return check(lambda x: x.log_softmax(-1), (torch.randn(256, 10) + 4).half(), log_softmax)


@case
def shifts_every_row():
    return check(lambda x: x.log_softmax(-1), (torch.randn(256, 10) + 4).half(), lambda x: log_softmax(x) - 0.02)


@case
def counts_one_less():
    """The gain is that of one rounding, but the noise of a kernel that rounds its steps is not there."""
    pair = torch.randn(8, 1000).half(), torch.randn(1000).half()

    def kernel(x, weight):
        return (x.float() * (x.float().square().sum(-1, True) / 999 + 1e-5).rsqrt() * weight).half()

    return check(lambda x, weight: nn.functional.rms_norm(x, (1000,), weight, 1e-5), pair, kernel)


@case
def sharper_softmax():
    def kernel(x):
        return (x.float() * 1.02).softmax(-1).to(x)

    return check(lambda x: x.softmax(-1), torch.randn(32, 48).bfloat16(), kernel, gradients=True)


def bessel(x):
    return torch.special.bessel_j0(x * 2).tanh()  # line: bessel


@case
def unknown_call():
    return check(bessel, torch.randn(40))


@case
def unknown_reference():
    return check(bessel, torch.randn(40), bessel)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    def forward(self, x):
        y = self.linear(x).tanh()
        if y.sum() > -100:
            y = y.cosh()  # line: cosh
        return y.t().sigmoid().t() + x


def model():
    return nn.Sequential(nn.LayerNorm(8), Block(), nn.Softmax(-1))


@case
def wrong_call():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("cosh", lambda x: (x.exp() + (-x).exp()) * 0.5001, "CPU")
        return check(model(), torch.randn(6, 8))


@case
def wrong_backward_call():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("sinh", lambda x: (x.exp() - (-x).exp()) * 0.5001, "CPU")
        return check(model(), torch.randn(6, 8), gradients=True)


def with_nansum(kernel):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("nansum", lambda x, *_, **__: kernel(x), "CPU")
        return check(lambda x: x.nansum(0), torch.randn(1024, 256).bfloat16())


@case
def adds_up_in_half():
    return with_nansum(sum)


@case
def adds_up_with_a_gain():
    return with_nansum(lambda x: sum(x * 1.125))


@case
def under_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        return check(model(), torch.randn(6, 8))


@case
def follows_the_settings():
    on_gpu = [SimpleNamespace(is_cuda=True, dtype=torch.float32)]
    product, convolution = torch.ops.aten.mm.default, torch.ops.aten.convolution.default
    assert (declared_arithmetic(product, on_gpu), declared_arithmetic(convolution, on_gpu)) == (set(), {"tf32"})
    torch.set_float32_matmul_precision("high")
    assert declared_arithmetic(product, on_gpu) == {"tf32"}
    result = check(model(), torch.randn(6, 8))
    torch.set_float32_matmul_precision("highest")
    return result


@case
def in_inference_mode():
    with torch.inference_mode():
        return check(model(), torch.randn(6, 8))


@case
def leaves_the_module():
    layer, x = nn.BatchNorm1d(8), torch.randn(6, 8)
    result = check(nn.Sequential(nn.ReLU(inplace=True), layer), x)
    assert not layer.running_mean.any()
    assert x.min() < 0
    return result


def program(x, y):
    x = (x * 2).tanh() + y.exp()
    y = x.t().sigmoid()
    y = y[1:].sum(0)  # line: sum
    return (y.cos() * 3).relu(), x.abs()


def fuse_wrongly(graph, _):
    """A sum of a sigmoid loses its last row."""

    def compile_part(module, _):
        for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.sum.dim_IntList):
            if any(each.target is torch.ops.aten.sigmoid.default for each in node.args[0].all_input_nodes):
                node.target = lambda x, *more: x[:-1].sum(*more)
        module.recompile()
        return module

    from torch._dynamo.backends.common import aot_autograd

    return aot_autograd(fw_compiler=compile_part)(graph, _)


@case
def right_program():
    return check(model(), [torch.randn(6, 8), torch.randn(3, 8)], "aot_eager", gradients=True)


@case
def compiled_statistics():
    return check(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), torch.randn(32, 8), "aot_eager", gradients=True)


@case
def miscompiled_statistics():
    def with_other_momentum(graph, _):
        for node in graph.graph.find_nodes(op="call_function", target=nn.functional.batch_norm):
            node.update_arg(6, 0.11)
        graph.recompile()
        return graph

    return check(nn.BatchNorm1d(8), torch.randn(32, 8), {"backend": with_other_momentum})


@case
def wrong_fusion():
    torch._dynamo.register_backend(fuse_wrongly)
    return check(program, (torch.randn(6, 8), torch.randn(8)), {"backend": "fuse_wrongly"}, repro=FOLDER / "repro")


@case
def reproducer():
    runpy.run_path(str(FOLDER / "repro/repro.py"))


@case
def repro_over_files():
    return check(program, (torch.randn(6, 8), torch.randn(8)), "eager", repro=FOLDER / "repro")


@case
def unknown_option():
    return check(norm, operands(), tolerance=1)


@case
def unknown_arithmetic():
    return check(norm, operands(), allow="tf33")


@case
def too_few_outputs():
    return check(lambda x: x.max(0), torch.randn(3, 3), lambda x: x.amax(0))


@case
def no_gradient():
    return check(norm, operands(), lambda x, weight: norm(x, weight).detach(), gradients=True)


@case
def tensors_for_onnx():
    x = torch.randn(2, 16).bfloat16().requires_grad_()
    np.testing.assert_array_equal(nodediff.client._as_array(x), x.tolist())
    return nodediff.check(Path(__file__).parents[2] / "models/examples/mlp.onnx", {"features": x}, "cpu")


def outcome(function):
    torch.manual_seed(0)
    try:
        return function().json["candidates"][0]
    except (AssertionError, TypeError, nodediff.NodediffError) as error:
        return {"raised": f"{type(error).__name__}: {error}"}


warnings.simplefilter("ignore")
print(json.dumps({name: outcome(function) for name, function in CASES.items()}))
