"""Loads a model in ONNX Runtime and runs it once, on an .npz file of inputs. A third word turns its optimiser off."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
if len(sys.argv) > 3:
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
onnxruntime.InferenceSession(sys.argv[1], options).run(None, dict(np.load(sys.argv[2])))
