"""The figures of `nodediff mix`, beside AutoCast and onnxconverter-common. bench/mix runs it."""

import argparse
import json
import math
import os
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnxruntime import quantization

import mix_samples as samples
from mix_samples import Sample

PRODUCTS = ("MatMul", "Gemm", "Conv")
MOVES = ("Cast", "Concat", "Constant", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Shape", "Slice")
MOVES += ("Split", "Squeeze", "Transpose", "Unsqueeze")  # type: ignore[assignment]


@dataclass
class Case:
    program: Path
    model: Path
    searched: list[Sample]
    other: list[Sample]
    folder: Path

    def __post_init__(self) -> None:
        self.inputs = samples.save_samples(self.searched, self.folder / "searched")
        samples.save_samples(self.other, self.folder / "other")
        self.right = self.outputs_of(self.model)
        self.work = work_by_node(self.model, self.other[0])

    def seconds(self, *words: object) -> float:
        """Of processor time, which other work on the machine disturbs least."""
        before = os.times()
        done = subprocess.run([self.program, *map(str, words)], capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            raise RuntimeError(done.stdout + done.stderr)
        return sum(os.times()[2:4]) - sum(before[2:4])

    def outputs_of(self, model: Path) -> list[np.typing.NDArray[np.float64]]:
        """On the other inputs, on the reference, which rounds to float16 after each node."""
        outputs = []
        for inputs in sorted((self.folder / "other").iterdir()):
            with tempfile.TemporaryDirectory() as saved:
                self.seconds("run", model, "--inputs", inputs, "--save", saved)
                files = sorted(Path(saved).glob("output_*.pb"))
                outputs += [numpy_helper.to_array(onnx.load_tensor(file)).astype(np.float64) for file in files]
        return outputs

    def sqnr(self, model: Path) -> float:
        """Of the worst output on the worst of the other inputs."""
        pairs = zip(self.right, self.outputs_of(model), strict=True)
        noise = np.max([np.sum((given - right) ** 2) / np.sum(right**2) for right, given in pairs])
        return -10 * math.log10(noise) if np.isfinite(noise) else -math.inf

    def report(self, tool: str, model: Path, note: str = "") -> tuple[float, float]:
        kept = [name for name in precise_nodes(model) if name in self.work]
        share = sum(self.work[name] for name in kept) / sum(self.work.values())
        sqnr = self.sqnr(model)
        print(f"  {tool:<34}{sqnr:6.1f} dB {len(kept):5} nodes {100 * share:7.3f}% of the work  {note}", flush=True)
        return sqnr, share

    def mix(self, target: float, *options: object) -> tuple[Path, float]:
        mixed = self.folder / "mixed.onnx"
        mixed.unlink(missing_ok=True)
        return mixed, self.seconds(
            "mix", self.model, "--inputs", self.inputs, "--min-sqnr", target, "-o", mixed, *options
        )

    def report_ours(self, target: float, *options: object) -> tuple[float, float]:
        mixed, seconds = self.mix(target, *options)
        check = self.seconds("check", self.model, "--inputs", self.inputs)
        onnxruntime.InferenceSession(mixed).run(None, self.other[0])
        cost = f"{seconds:.1f} s, {seconds / check:.1f} times a check (target: at most 10)"
        return self.report(f"nodediff mix --min-sqnr {target}", mixed, cost)


def work_by_node(path: Path, sample: Sample) -> dict[str, float]:
    """Multiply-adds for a product, and elements for other arithmetic. Counted apart from nodediff's own figure."""
    model = onnx.load(path)
    shapes = {weights.name: tuple(weights.dims) for weights in model.graph.initializer}
    shapes |= {name: array.shape for name, array in sample.items()}
    del model.graph.output[:]
    names = [name for node in model.graph.node for name in node.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    values = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, sample)
    shapes |= {name: value.shape for name, value in zip(names, values, strict=True)}

    def work(node: onnx.NodeProto) -> float:
        first, result = shapes[node.input[0]], math.prod(shapes[node.output[0]])
        if node.op_type not in PRODUCTS:
            return 0 if node.op_type in MOVES else max(math.prod(first), result)
        return float(result * (math.prod(shapes[node.input[1]][1:]) if node.op_type == "Conv" else first[-1]))

    uncounted = ("Cast", "Constant", "Identity", "Shape")
    return {node.name: work(node) for node in model.graph.node if node.op_type not in uncounted}


def precise_nodes(path: Path) -> list[str]:
    """Those that give float32. In a quantised model, the products whose weights are not quantised."""
    model = onnx.load(path)
    graph = model.graph
    if dequantised := {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}:
        return [node.name for node in graph.node if node.op_type in PRODUCTS and node.input[1] not in dequantised]
    del graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    return [node.name for node in graph.node if types.get(node.output[0]) == onnx.TensorProto.FLOAT]


def onnxconverter(case: Case) -> onnx.ModelProto:
    from onnxconverter_common import float16

    model: onnx.ModelProto = float16.convert_float_to_float16(onnx.load(case.model), keep_io_types=True)
    return model


def autocast(case: Case) -> onnx.ModelProto:
    from modelopt.onnx.autocast import configure_logging, convert_to_mixed_precision

    configure_logging("ERROR")
    data = str(case.inputs / "test_data_set_0/inputs.npz")
    model: onnx.ModelProto = convert_to_mixed_precision(str(case.model), keep_io_types=True, calibration_data=data)
    return model


def narrow(case: Case, target: float) -> None:
    ours = case.report_ours(target)
    peers: dict[str, Callable[[Case], onnx.ModelProto]] = {"onnxconverter-common": onnxconverter, "AutoCast": autocast}
    for tool, convert in peers.items():
        converted = case.folder / "peer.onnx"
        try:
            onnx.save(convert(case), converted)
            sqnr, share = case.report(tool, converted)
        except Exception as error:
            print(f"  {tool:<34}gives no model that runs: {str(error).strip()[:200]}")
            continue
        if sqnr > ours[0]:
            level = math.ceil(sqnr)
            ours_there = case.report(f"nodediff mix --min-sqnr {level}", case.mix(level)[0])
            print(f"  at that SQNR it keeps {ours_there[1] / share:.2g} times as much work (target: at most 1)")


def on_new_prompts(case: Case) -> None:
    """The figure that mix reports, beside what inputs of another kind then give."""
    saved = case.folder / "mix.json"
    mixed, _ = case.mix(50, "--json", saved)
    report = json.loads(saved.read_text())
    print(f"  it reports {report['sqnr']:.1f} dB, and a headroom of {report['headroom']['factor']:.3g}")
    sqnr, _ = case.report(f"on {len(case.other)} other prompts", mixed)
    print(f"  that is {report['sqnr'] - sqnr:.1f} dB less (target: at most 6)")


def repair(case: Case) -> None:
    class Calibration:
        remaining = iter(case.searched)

        def get_next(self) -> Sample | None:
            return next(self.remaining, None)

    copy = case.folder / "int8.onnx"
    quantization.quantize_static(onnx.load(case.model), copy, Calibration(), per_channel=False)
    case.report("int8, per tensor", copy)
    case.report_ours(30, "--candidate-model", copy)


def main() -> None:
    parser = argparse.ArgumentParser("bench/mix")
    parser.add_argument("program", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    texts = (samples.TEXTS, samples.OTHER_TEXTS)
    plans: dict[str, tuple[Callable[[str], Sample], tuple[tuple[str, ...], ...], Callable[[Case], None]]] = {
        "t5-encoder": (samples.t5_sample, texts, lambda case: narrow(case, 50)),
        "t5-small-encoder": (samples.t5_small_sample, (samples.PLAIN_TEXTS, samples.PROMPTS), on_new_prompts),
        "smollm2": (samples.smollm2_sample, texts, lambda case: narrow(case, 40)),
        "resnet18": (samples.photo_sample, (samples.PHOTOS, samples.OTHER_PHOTOS), repair),
    }
    for model in arguments.models:
        print(model.stem, flush=True)
        make, (searched, other), run = plans[model.stem]
        with tempfile.TemporaryDirectory() as folder:
            run(Case(arguments.program, model, [*map(make, searched)], [*map(make, other)], Path(folder)))


if __name__ == "__main__":
    main()
