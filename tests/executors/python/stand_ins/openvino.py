"""Stands in for OpenVINO on a processor that has bfloat16."""

from types import SimpleNamespace

import device
import onnx

Type = SimpleNamespace()
opset10 = SimpleNamespace(parameter=lambda *_: None, matmul=lambda *_, **__: None)


def Model(*_):
    return None


def get_version():
    return "2026.5.1-stand-in"


class Core:
    def compile_model(self, path, _device, settings):
        precision = settings.get("INFERENCE_PRECISION_HINT", "bf16")
        if path is None:
            return SimpleNamespace(get_property=lambda _: SimpleNamespace(get_type_name=lambda: precision))
        model = onnx.load(path)
        names = [value.name for value in model.graph.input]
        evaluator = device.evaluator(model, device.BFLOAT16 if precision == "bf16" else None)

        def infer(feed):
            return SimpleNamespace(to_tuple=lambda: evaluator.run(None, dict(zip(names, feed, strict=True))))

        request = SimpleNamespace(infer=infer, get_output_tensor=lambda _: None)
        return SimpleNamespace(inputs=[SimpleNamespace(names={n}) for n in names], create_infer_request=lambda: request)
