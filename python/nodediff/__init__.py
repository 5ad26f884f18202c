"""Find the node at which an executor gives the wrong answer on an ONNX model."""

from nodediff.client import assert_matches, check
from nodediff.program import NodediffError, find_program
from nodediff.results import Candidate, Finding, Loss, Node, Result, WrongElement

__all__ = [
    "Candidate",
    "Finding",
    "Loss",
    "Node",
    "NodediffError",
    "Result",
    "WrongElement",
    "assert_matches",
    "check",
    "find_program",
]
