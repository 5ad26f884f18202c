"""The state of PyTorch and of a module that a traced run must not depend on, or leave changed."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch

from nodediff.torch.tensors import is_plain

_T = TypeVar("_T")


def _read(setting: Callable[[], _T], default: _T) -> _T:
    """PyTorch refuses to read an older setting once a newer one contradicts it."""
    try:
        return setting()
    except RuntimeError:
        return default


@contextlib.contextmanager
def full_float32() -> Iterator[None]:
    """No TF32 or bfloat16 stands in for float32, as TF32 does by default in cuDNN's convolutions."""
    backends = torch.backends
    families = [(backends.cuda, ["matmul"]), (backends.cudnn, ["conv", "rnn"])]
    families += [(backends.mkldnn, ["matmul", "conv", "rnn"])]
    # From PyTorch 2.9 on, each of these has a setting of its own.
    owners = [getattr(backend, name, None) for backend, names in families for name in names]
    newer = [(owner, owner.fp32_precision) for owner in owners if owner and hasattr(owner, "fp32_precision")]
    in_cudnn = _read(lambda: backends.cudnn.allow_tf32, True)
    in_products = _read(torch.get_float32_matmul_precision, "highest")
    try:
        backends.cudnn.allow_tf32 = False
        torch.set_float32_matmul_precision("highest")
        for owner, _ in newer:
            owner.fp32_precision = "ieee"
        yield
    finally:
        backends.cudnn.allow_tf32 = in_cudnn
        torch.set_float32_matmul_precision(in_products)
        for owner, precision in newer:
            owner.fp32_precision = precision


def gpus_of(tensors: Iterable[torch.Tensor]) -> list[int]:
    return sorted({each.device.index for each in tensors if each.is_cuda})


def random_state(gpus: Sequence[int]) -> torch.Tensor:
    return torch.cat([torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)])


@contextlib.contextmanager
def left_as_it_was(module: torch.nn.Module, gpus: Sequence[int]) -> Iterator[None]:
    """A run may draw random numbers, move running statistics and fill a cache."""
    owners = [each for each in module.modules() if not isinstance(each, torch.jit.ScriptModule)]
    buffers = [(each, name, buffer) for each in owners for name, buffer in each.named_buffers(recurse=False)]
    kept = [buffer.clone() for _, _, buffer in buffers]
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        for (owner, name, buffer), before in zip(buffers, kept, strict=True):
            if is_plain(buffer) and not torch.equal(buffer, before):
                buffer.copy_(before)
            setattr(owner, name, buffer)
