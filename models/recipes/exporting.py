"""PyTorch to ONNX, by either exporter."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
import torch

# A name's dimensions, spaced, with _ for a fixed one: {"input_ids": "batch sequence", "image": "batch _ _ _"}.
# Trailing fixed dimensions may be left out.
Dimensions = Mapping[str, str]

# The dynamo exporter writes nothing older than 18.
TORCHSCRIPT_OPSET = 17
DYNAMO_OPSET = 18


class _Adapter(torch.nn.Module):  # type: ignore[misc]
    """Gives a model positional inputs and a tuple of outputs."""

    def __init__(self, model: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self.function = call

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self.model, *inputs)


def export(
    target: Path,
    model: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    outputs: Sequence[str],
    dimensions: Dimensions,
    *,
    call: Callable[..., Any] | None = None,
    dynamo: bool = False,
) -> None:
    """Export `call(model, *inputs)`. By default the inputs go by name, and `outputs` are attributes of the result."""

    def call_by_name(module: torch.nn.Module, *tensors: torch.Tensor) -> Any:
        result = module(**dict(zip(inputs, tensors, strict=True)))
        return tuple(getattr(result, name) for name in outputs)

    axes = {
        name: {axis: label for axis, label in enumerate(labels.split()) if label != "_"}
        for name, labels in dimensions.items()
    }
    options: dict[str, Any] = (
        {"opset_version": DYNAMO_OPSET, "dynamic_shapes": (tuple(axes.get(name) for name in inputs),)}
        if dynamo
        else {"opset_version": TORCHSCRIPT_OPSET, "dynamic_axes": axes}
    )
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Adapter(model, call or call_by_name).eval(),
            tuple(inputs.values()),
            str(target),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamo=dynamo,
            external_data=False,
            verbose=False,
            **options,
        )
        expected = (call or call_by_name)(model, *inputs.values())
    _verify(target, inputs, expected if isinstance(expected, tuple) else (expected,))


def call_directly(model: torch.nn.Module, *inputs: torch.Tensor) -> Any:
    return model(*inputs)


def random_tensor(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def token_inputs(vocabulary: int, batch: int = 2, length: int = 9) -> dict[str, torch.Tensor]:
    """Token ids and their mask. The mask holds a zero, or tracing could drop it as having no effect."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, -2:] = 0
    ids = torch.randint(vocabulary, (batch, length), generator=torch.Generator().manual_seed(0))
    return {"input_ids": ids, "attention_mask": mask}


def _verify(path: Path, inputs: Mapping[str, torch.Tensor], expected: Sequence[torch.Tensor]) -> None:
    """Raise unless the export computes what PyTorch does."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    results = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    for actual, wanted in zip(results, expected, strict=True):
        torch.testing.assert_close(torch.from_numpy(actual), wanted, rtol=0, atol=1e-3 * float(wanted.abs().max()))
