"""OpenVINO as an executor: nodediff check MODEL -c 'process:cmd=python -m nodediff.openvino_adapter'"""

import argparse
import sys
from typing import Any

from nodediff.adapter import Model, Run, serve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="CPU")
    parser.add_argument("--precision", default="f32", choices=["f32", "bf16", "f16"], help="the precision hint")
    options = parser.parse_args()

    # Importing OpenVINO reports to its makers, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": options.precision}

    # The hint is only a wish. A device that lacks the precision either emulates it or takes another.
    x = openvino.opset13.parameter([2, 2], openvino.Type.f32)
    probe = openvino.Model([openvino.opset13.matmul(x, x, transpose_a=False, transpose_b=False)], [x])
    used = core.compile_model(probe, options.device, settings).get_property("INFERENCE_PRECISION_HINT").get_type_name()
    version = f"OpenVINO {openvino.get_version().split('-')[0]} in {used}"
    if used != options.precision:
        version += f" (this {options.device} has no {options.precision})"

    def load(model: Model) -> Run:
        compiled = core.compile_model(model.path, options.device, settings)
        for port in (*compiled.inputs, *compiled.outputs):
            kind = port.get_element_type()
            if kind.bitwidth < 8 or kind.get_type_name().startswith(("bf16", "f8")):
                raise NotImplementedError(f"OpenVINO passes {kind.get_type_name()} tensors to numpy as raw bits")

        def run(inputs: dict[str, Any]) -> tuple[Any, ...]:
            # OpenVINO drops inputs that it does not need, and gives one port several names.
            feed = [inputs[(port.names & inputs.keys()).pop()] for port in compiled.inputs]
            return tuple(compiled(feed).to_tuple())

        return run

    serve(load, version=version)


if __name__ == "__main__":
    main()
