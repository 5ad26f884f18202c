"""Find the node at which an executor gives the wrong answer on an ONNX model."""

from nodediff.client import assert_matches, check, mix
from nodediff.program import NodediffError, find_program
from nodediff.results import Agreement, Answer, Candidate, Finding, Input, Loss, Mix, Node, Remark, Result, WrongElement

__all__ = [
    "Agreement",
    "Answer",
    "Candidate",
    "Finding",
    "Input",
    "Loss",
    "Mix",
    "Node",
    "NodediffError",
    "Remark",
    "Result",
    "WrongElement",
    "assert_matches",
    "check",
    "find_program",
    "mix",
]
