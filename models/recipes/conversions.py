"""Models after ONNX Runtime's float16 converter, quantisers and transformer optimiser."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.onnx_model import OnnxModel

from .store import Inputs
from .text import MINILM

CALIBRATION_SENTENCES = (
    "The cat sat on the mat.",
    "Floating-point addition is not associative, so the order of a sum changes its last bits.",
    "Where is the nearest railway station?",
    "In 1969, two astronauts spent about 21 hours on the Moon.",
    "Heavy rain closed the mountain road, and the match was postponed until Sunday.",
    "Thanks!",
)


class _Samples:
    """Calibration data, as the quantiser reads it."""

    def __init__(self, samples: Iterable[Inputs]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Inputs | None:
        return next(self.samples, None)


def to_float16(source: Path, target: Path) -> None:
    """Inputs and outputs keep their types, so that the same tensors feed both models."""
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.topological_sort()
    onnx.save(model.model, target)


def quantize_image_model(source: Path, target: Path) -> None:
    """Calibrated on Gaussian noise, which has the mean and variance of normalised images."""
    random = np.random.default_rng(0)
    samples = [{"input": random.standard_normal((2, 3, 224, 224), np.float32)} for _ in range(4)]
    _quantize_statically(source, target, samples)


def quantize_text_model(source: Path, target: Path) -> None:
    """Only the matrix products are quantised: the additive mask has a range that no scale can hold."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    samples = [dict(tokenizer([sentence], return_tensors="np")) for sentence in CALIBRATION_SENTENCES]
    _quantize_statically(source, target, samples, op_types_to_quantize=["MatMul"])


def quantize_dynamically(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(onnx.load(source), target, weight_type=quantization.QuantType.QInt8)


def quantize_weights(source: Path, target: Path) -> None:
    """Each MatMul with constant weights becomes a MatMulNBits: 4 bits, in blocks of 32."""
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def optimize_minilm(target: Path) -> None:
    """Starts from a published export, as the optimiser does not recognise the attention that transformers 5 writes."""
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    model = optimizer.optimize_model(source, "bert", num_heads=12, hidden_size=384, opt_level=0)
    if not model.get_nodes_by_op_type("Attention"):
        raise RuntimeError(f"the optimiser did not recognise the attention in {source}")
    model.save_model_to_file(str(target))


def _quantize_statically(source: Path, target: Path, samples: Iterable[Inputs], **options: Any) -> None:
    # Given a path, the quantiser writes scratch files beside it.
    quantization.quantize_static(
        onnx.load(source),
        target,
        _Samples(samples),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        **options,
    )
