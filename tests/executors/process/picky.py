"""An adapter that holds every model to onnx.checker, refuses Floor, gets Abs wrong, and notes what it loads."""

import sys

import onnx
import onnxruntime

from nodediff.adapter import serve

log, packing = sys.argv[1:]


def load(model):
    proto = onnx.load(model.path)
    with open(log, "a") as file:  # noqa: PTH123
        print(proto.ir_version, proto.opset_import[0].version, *(node.op_type for node in proto.graph.node), file=file)
    onnx.checker.check_model(proto, full_check=True)
    assert list(model.outputs) == [output.name for output in proto.graph.output][: len(model.outputs)]
    for node in proto.graph.node:
        if node.op_type == "Floor":
            raise NotImplementedError("no such kernel")
        if node.op_type == "Abs":
            node.op_type = "Relu"
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return lambda inputs: session.run(None, inputs)


serve(load, packing=int(packing))
