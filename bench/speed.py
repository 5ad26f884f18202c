"""Measures nodediff against Polygraphy and against the hardware, and prints a table of ratios."""

import argparse
import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from measure import Command, Cost, best_dgemm, output_of, peak_beside, run_once, side_by_side
from synthetic import chain, decoder

POLYGRAPHY = Path(sys.executable).with_name("polygraphy")
TOKENS = 128
VOICES = ("kokoro", "kokoro-int8")


class Row(NamedTuple):
    work: str
    figures: str
    ratio: float
    target: float
    at_most: bool = False

    def __str__(self) -> str:
        met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
        target = f"{'≤' if self.at_most else '≥'} {self.target:g}{'' if met else ', missed'}"
        return f"| {self.work} | {self.figures} | {self.ratio:.2f} | {target} |"


def slower(work: str, cost: Cost, other: Cost, target: float) -> Row:
    return Row(work, f"{cost.seconds:.1f} s against {other.seconds:.1f} s", cost.seconds / other.seconds, target, True)


def larger(work: str, cost: Cost, other: Cost, target: float) -> Row:
    figures = f"{cost.mebibytes:.0f} MiB against {other.mebibytes:.0f} MiB"
    return Row(work, figures, cost.mebibytes / other.mebibytes, target, True)


class Job(NamedTuple):
    name: str
    model: Path
    shapes: dict[str, tuple[int, ...]]

    def shape_words(self) -> list[str]:
        return [f"{name}={'x'.join(map(str, shape))}" for name, shape in self.shapes.items()]

    def polygraphy_shapes(self) -> list[str]:
        return [f"{name}:[{','.join(map(str, shape))}]" for name, shape in self.shapes.items()]


def job_of(name: str, model: Path, shape: tuple[int, ...]) -> Job:
    return Job(f"{name}, batch {shape[0]}", model, {value.name: shape for value in onnx.load(model).graph.input})


class Bench:
    """Each method that yields rows is a part."""

    def __init__(self, programs: Path, models: Path, repeats: int) -> None:
        self.programs, self.models, self.repeats = programs, models, repeats
        resnet, minilm = models / "resnet50.onnx", models / "minilm.onnx"
        self.jobs = [job_of("ResNet-50", resnet, (batch, 3, 224, 224)) for batch in (1, 8)]
        self.jobs += [job_of("MiniLM", minilm, (batch, TOKENS)) for batch in (1, 8)]

    @cached_property
    def dgemm(self) -> float:
        return best_dgemm()

    def check(self, job: Job | Path, *options: object) -> Command:
        if isinstance(job, Path):
            return [self.programs / "nodediff", "check", job, *options]
        return self.check(job.model, *(f"--shape={word}" for word in job.shape_words()), *options)

    def work_of(self, job: Job, candidates: int) -> Any:
        return json.loads(output_of([self.programs / "nodediff-floor", job.model, candidates, *job.shape_words()]))

    def polygraphy(self) -> Iterator[Row]:
        for job in self.jobs:
            theirs = [POLYGRAPHY, "run", job.model, "--onnxrt", "--onnxrt", "--onnx-outputs", "mark", "all"]
            commands = [[*theirs, "--input-shapes", *job.polygraphy_shapes()], self.check(job, "--quick")]
            other, quick, full = side_by_side([*commands, self.check(job)], self.repeats)
            for mode, cost, target in (("`--quick`", quick, 30), ("Full", full, 10)):
                figures = f"{cost.seconds:.2f} s against {other.seconds:.2f} s"
                yield Row(f"{mode}: {job.name}", figures, other.seconds / cost.seconds, target)
            if job.name.endswith(" 8"):
                yield larger(f"Peak memory: {job.name}", full, other, 0.3)

    def floor(self) -> Iterator[Row]:
        for job in self.jobs:
            work = min((self.work_of(job, 1) for _ in range(self.repeats)), key=lambda work: work["ort_seconds"])
            inside, flops = work["ort_seconds"] / work["threads"], work["reference_flops"] / self.dgemm
            (full,) = side_by_side([self.check(job)], self.repeats)
            figures = f"{full.seconds:.2f} s against {inside:.2f} s + {flops:.2f} s"
            yield Row(f"Full, over its floor: {job.name}", figures, full.seconds / (inside + flops), 1.5, True)

    def bisect(self) -> Iterator[Row]:
        job = self.jobs[0]
        convolutions = [node.name for node in onnx.load(job.model).graph.node if node.op_type == "Conv"]
        faulty = convolutions[len(convolutions) // 2]
        theirs = [POLYGRAPHY, "debug", "reduce", job.model, "-o", "reduced.onnx", "--mode=bisect"]
        theirs += ["--model-input-shapes", *job.polygraphy_shapes(), "--check", sys.executable]
        (other,) = side_by_side([[*theirs, Path(__file__).with_name("reduce_check.py"), faulty, "1.01"]], 1)
        left = [node.name for node in onnx.load("reduced.onnx").graph.node]
        if faulty not in left:
            sys.exit(f"Polygraphy's reduced model lacks {faulty}")
        ours = self.check(job, "--inject", f"{faulty}:scale=1.01", "--repro", "repro")
        costs = side_by_side([ours, [*ours, "--quick"]], self.repeats, status=1)
        for mode, cost in zip(("Full", "`--quick`"), costs, strict=True):
            figures = f"{cost.seconds:.2f} s against {other.seconds:.1f} s"
            yield Row(f"{mode}: one fault, to a reproducer: {job.name}", figures, other.seconds / cost.seconds, 30)

    def beside_one_run(self, model: Path, *options: object, optimised: bool = True) -> tuple[Cost, Cost]:
        """A check, and ONNX Runtime loading the model and running it once on the check's first inputs."""
        folder, spec = Path(tempfile.mkdtemp(dir="."), "case"), "ort" if optimised else "ort:opt=none"
        output_of([self.programs / "nodediff", "run", model, "-e", spec, "--save", folder, *options])
        tensors = map(onnx.load_tensor, folder.glob("input_*.pb"))
        np.savez("inputs.npz", allow_pickle=False, **{each.name: onnx.numpy_helper.to_array(each) for each in tensors})
        plain = [sys.executable, Path(__file__).with_name("load_and_run.py"), model, "inputs.npz"]
        # ONNX Runtime's int8 products saturate on some processors, which is a finding.
        return run_once(self.check(model, *options), None), run_once(plain if optimised else [*plain, "unoptimised"], 0)

    def language(self) -> Iterator[Row]:
        model = self.models / "smollm2.onnx"
        sizes = ("--dim=batch_size=1", "--dim=sequence_length=1024", "--dim=past_sequence_length=0")
        check, run = self.beside_one_run(model, *sizes)
        yield slower("SmolLM2 at 1,024 tokens, over one run", check, run, 3)
        yield larger("Its peak memory", check, run, 1.5)
        many, one = side_by_side([self.check(model, "--steps", steps) for steps in (32, 1)], 1)
        yield slower("32 decoding steps, over one", many, one, 8)

    def voices(self) -> Iterator[Row]:
        for name in VOICES:
            yield slower(f"{name}, over one run", *self.beside_one_run(self.models / f"{name}.onnx"), 10)

    def zoo(self) -> Iterator[Row]:
        """Every other model that has been fetched. Each may take 5 s, however quick its own run."""
        for model in sorted(self.models.rglob("*.onnx")):
            name = model.relative_to(self.models).with_suffix("")
            if model.stem in VOICES:
                continue
            try:
                (check, run), work = self.beside_one_run(model), f"{name}, over one run"
            except subprocess.CalledProcessError:
                check, run = self.beside_one_run(model, optimised=False)
                work = f"{name}, over one run without the optimiser, which refuses it"
            yield slower(work, check, run, round(max(15, 5 / run.seconds)))

    def tf32(self) -> Iterator[Row]:
        """The stand-in for tensor cores is slow itself, so only the host's time counts."""
        for name in ("resnet50", "minilm"):
            strict, narrow = (
                self.host_seconds(self.models / f"{name}.onnx", "cpu", "full", math) for math in ("strict", "tf32")
            )
            yield Row(
                f"The host's CPU time, TF32 over strict: {name}",
                f"{narrow:.1f} s against {strict:.1f} s",
                narrow / strict,
                1.5,
                True,
            )

    def thorough(self) -> Iterator[Row]:
        for job in self.jobs[::2]:
            (plain,) = side_by_side([self.check(job.model)], 1)
            # ONNX Runtime has faults that only these inputs show.
            (cost,) = side_by_side([self.check(job.model, "--thorough")], 1, status=None)
            yield slower(f"`--thorough`, over a plain check: {job.model.stem}", cost, plain, 5)

    def billion(self) -> Iterator[Row]:
        (cost,) = side_by_side([self.check(decoder(Path("billion.onnx"), 20, 2048))], 1)
        figures = f"{cost.mebibytes:.0f} MiB, in {cost.seconds:.0f} s"
        yield Row("A billion weights at 128 tokens, in GiB", figures, cost.mebibytes / 1024, 12, True)

    @cached_property
    def float16_decoder(self) -> Path:
        return decoder(Path("float16.onnx"), 20, 2048, 512, np.float16)

    def mapped(self) -> Iterator[Row]:
        """`cuda-host` holds a weight only while its node runs, where ONNX Runtime would copy and widen them all."""
        command = self.check(self.float16_decoder, "-c", "cuda-host", "--reference-device", "cpu", "--timeout", 3600)
        peak = peak_beside(command, self.float16_decoder.with_suffix(".data"))
        work = "A billion float16 weights at 512 tokens, in GiB beside their file"
        yield Row(work, f"{peak:.0f} MiB", peak / 1024, 2, True)

    def host_seconds(self, model: Path, device: str, mode: str, math: str = "strict") -> float:
        return float(json.loads(output_of([self.programs / "nodediff-host-share", model, device, mode, math]))["host"])

    def device(self) -> Iterator[Row]:
        """The candidate's kernels are a device's work too, so they count on neither side."""
        for mode in ("quick", "full"):
            without, beside = (self.host_seconds(self.float16_decoder, device, mode) for device in ("cpu", "cuda-host"))
            work = f"The host's CPU time on a billion weights, without over with the reference on a device: {mode}"
            yield Row(work, f"{without:.0f} s against {beside:.0f} s", without / beside, 6)

    def kernels(self) -> Iterator[Row]:
        options = ["--benchmark_format=json", "--benchmark_min_time=0.3s"]
        cases = json.loads(output_of([self.programs / "nodediff-kernels", *options]))["benchmarks"]
        values = [case for case in cases if case["name"].startswith("convolution") and "/0/real" in case["name"]]
        rate = sum(case["flops"] * case["real_time"] for case in values) / sum(case["real_time"] for case in values)
        rates = {"convolutions of ResNet-50": rate}
        rates |= {case["name"].removesuffix("/real_time"): case["flops"] for case in cases if "matmul" in case["name"]}
        for name, rate in rates.items():
            figures = f"{rate / 1e9:.0f} against {self.dgemm / 1e9:.0f} GFLOP/s"
            yield Row(f"Reference over dgemm: {name}", figures, rate / self.dgemm, 0.7)
        judge, copy = (case["bytes_per_second"] for case in cases if "bytes_per_second" in case)
        yield Row("Judging over copying", f"{judge / 1e9:.1f} against {copy / 1e9:.1f} GB/s", judge / copy, 0.5)

    def threads(self) -> Iterator[Row]:
        for job in self.jobs:
            one, two = side_by_side([self.check(job, "--threads", count) for count in (1, 2)], self.repeats)
            figures = f"{two.seconds:.2f} s against {one.seconds:.2f} s"
            yield Row(f"2 threads against 1: {job.name}", figures, one.seconds / two.seconds, 1.7)

    def candidates(self) -> Iterator[Row]:
        for job in self.jobs[::2]:
            one, three = (
                work["reference_nodes"] + work["shadow_nodes"] for work in (self.work_of(job, 1), self.work_of(job, 3))
            )
            figures = f"{three} against {one} nodes evaluated"
            yield Row(f"Reference work, 3 candidates over 1: {job.name}", figures, round(three / one, 2), 1, True)

    def scaling(self) -> Iterator[Row]:
        models = [chain(Path(f"long-{nodes}.onnx"), nodes, 4, 16) for nodes in (10_000, 100_000)]
        short, long = side_by_side([self.check(model, "-c", "cpu") for model in models], self.repeats)
        figures = f"{long.seconds:.2f} s against {short.seconds:.2f} s"
        yield Row("Time, 100,000 nodes over 10,000", figures, long.seconds / short.seconds, 12, True)
        models = [chain(Path(f"deep-{nodes}.onnx"), nodes, 4096, 256) for nodes in (100, 1000)]
        short, long = side_by_side([self.check(model) for model in models], 1)
        yield larger("Peak memory, 1,000 nodes deep over 100", long, short, 1.3)

    def loads_of(self, model: Path, *options: object) -> int:
        run_once(self.check(model, *options, "--json", "loads.json"), None)
        [candidate] = json.loads(Path("loads.json").read_text())["candidates"]
        return int(candidate["loads"])

    def loads(self) -> Iterator[Row]:
        model, root = self.models / "minilm.onnx", Path(__file__).resolve().parents[1]
        python = output_of([root / "scripts/setup", "runtimes"]).strip() + "/bin/python"
        for spec in ("ort:via=env,", "openvino:", "opencv:", "tract:", "tvm:", "mnn:", "tinygrad:"):
            count = self.loads_of(model, "-c", f"{spec}python={python}")
            yield Row(f"Loads for MiniLM on `{spec[:-1]}`", f"{count} loads", count, 40, True)
        nodes = onnx.load(model).graph.node
        sites = [node.name for node in nodes if node.op_type == "LayerNormalization"][1:]
        one, many = (self.loads_of(model, *(f"--inject={site}:fused" for site in some)) for some in (sites[:1], sites))
        figures = f"{many} loads for {len(sites)} sites, {one} for one"
        yield Row("Loads for each further site of a fused fault", figures, (many - one) / (len(sites) - 1), 3, True)

    def start(self) -> Iterator[Row]:
        commands = [[self.programs / "nodediff-load-ort"], self.check(chain(Path("small.onnx"), 10, 4, 16))]
        load, whole = side_by_side(commands, 10 * self.repeats)
        figures = f"{1000 * whole.seconds:.0f} ms against {1000 * load.seconds:.0f} ms"
        yield Row("10 nodes, over loading ONNX Runtime", figures, whole.seconds / load.seconds, 3, True)


def main() -> None:
    parts = [name for name, method in vars(Bench).items() if inspect.isgeneratorfunction(method)]
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("programs", "models"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("parts", nargs="*", help=f"default: {', '.join(parts)}")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_intermixed_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no part is named {', '.join(sorted(unknown))}")
    bench = Bench(args.programs, args.models, args.repeats)
    print(f"Polygraphy {version('polygraphy')}, ONNX Runtime {version('onnxruntime')}, {os.cpu_count()} cores\n")
    print("| Work | Measured | Ratio | Target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in args.parts or parts:
            for row in getattr(bench, part)():
                print(row, flush=True)


if __name__ == "__main__":
    main()
