"""Find the node at which an executor gives the wrong answer on an ONNX model."""

from nodediff.program import find_program

__all__ = ["find_program"]
