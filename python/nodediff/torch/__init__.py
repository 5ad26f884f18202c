"""Checks PyTorch's kernels and compiled programs (docs/kernels.md), and its ONNX exports (docs/pytorch.md)."""

from nodediff.client import asserting
from nodediff.torch.candidates import check
from nodediff.torch.export import check_export

__all__ = ["assert_matches", "check", "check_export"]

assert_matches = asserting(check)
