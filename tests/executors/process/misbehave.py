"""Usage: misbehave.py HOW LOG. An adapter that is ONNX Runtime, but for models that hold the node `victim`."""

import os
import signal
import sys
import time
from pathlib import Path

import onnxruntime

from nodediff.adapter import serve

HOW, LOG = sys.argv[1:]


def log(line):
    with Path(LOG).open("a") as file:
        print(line, file=file)


def load(model):
    log(f"load {model.path}")
    guilty = b"victim" in Path(model.path).read_bytes()
    if guilty and HOW == "refuse":
        raise ValueError("no such kernel")
    session = onnxruntime.InferenceSession(model.path)

    def run(inputs):
        if guilty and HOW == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if guilty and HOW == "hang":
            time.sleep(600)
        if guilty and HOW == "raise":
            raise ValueError("the kernel failed")
        outputs = session.run(None, inputs)
        return [output + 1 for output in outputs] if guilty and HOW == "wrong" else outputs

    return run


log("start")
serve(load, version="misbehaving")
