"""Loads a model in ONNX Runtime and runs it once, on the inputs of an .npz file."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(np.load(sys.argv[2])))
