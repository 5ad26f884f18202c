"""An adapter that holds every model to onnx.checker, and notes what it loads.

It refuses Floor and a Size that nothing reads, gets Abs wrong, gets Cosh wrong behind Sinh, and gets Atan wrong in a
pack.
"""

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
    makers = {node.output[0]: node.op_type for node in proto.graph.node}
    for node in proto.graph.node:
        if node.op_type == "Floor" or (node.op_type == "Size" and node.output[0] in model.outputs):
            raise NotImplementedError("no such kernel")
        if node.op_type == "Abs" or (node.op_type == "Cosh" and makers.get(node.input[0]) == "Sinh"):
            node.op_type = "Relu"
        if node.op_type == "Atan" and node.output[0].startswith("w"):
            node.op_type = "Relu"
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return lambda inputs: session.run(None, inputs)


serve(load, packing=int(packing))
