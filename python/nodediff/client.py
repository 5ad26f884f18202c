"""`nodediff check` and `nodediff mix`, as functions."""

import json
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nodediff.program import run_program
from nodediff.results import Mix, Result


class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


PathLike = str | os.PathLike[str]
Model = PathLike | bytes | _Proto
Sample = Mapping[str, ArrayLike]

_Arguments = ParamSpec("_Arguments")


def check(
    model: Model,
    inputs: Sample | Sequence[Sample] | PathLike | None = None,
    candidates: str | Sequence[str] = (),
    *,
    candidate_model: Model | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    **options: object,
) -> Result:
    """Check executors (by default `ort`) on a model: a path, an `onnx.ModelProto` or its bytes.

    `inputs` are arrays by name, a list of such samples, or a tensor file or folder; without them, inputs are generated.
    Any other option of `nodediff check` is a keyword, such as `allow_unchecked=True`, and a list repeats it. Raises
    NodediffError for bad usage or input, but not for a finding.
    """
    return Result.from_json(*_run("check", model, inputs, candidates, candidate_model, dims, shapes, ranges, options))


def mix(
    model: Model,
    output: PathLike,
    inputs: Sample | Sequence[Sample] | PathLike | None = None,
    candidates: str | Sequence[str] = (),
    *,
    candidate_model: Model | None = None,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    **options: object,
) -> Mix:
    """Write a mixed-precision model to `output`: narrowed `to="f16"` or `"bf16"`, or a repair of `candidate_model`.

    The arguments are as for `check`, with the options of `nodediff mix`, such as `min_sqnr=50`. Where no model reaches
    that, the result is false and nothing is written.
    """
    options = {"output": output, **options}
    return Mix.from_json(*_run("mix", model, inputs, candidates, candidate_model, dims, shapes, ranges, options))


def _run(
    command: str,
    model: Model,
    inputs: Sample | Sequence[Sample] | PathLike | None,
    candidates: str | Sequence[str],
    candidate_model: Model | None,
    dims: Mapping[str, int] | None,
    shapes: Mapping[str, Sequence[int]] | None,
    ranges: Mapping[str, tuple[float, float]] | None,
    options: Mapping[str, object],
) -> tuple[Any, str]:
    """The JSON report, and what was printed."""
    with tempfile.TemporaryDirectory(prefix="nodediff-") as name:
        folder = Path(name)
        report = folder / "result.json"
        converted = {
            "json": report,
            "inputs": _save_inputs(inputs, folder),
            "candidate": candidates,
            "candidate_model": None if candidate_model is None else _save(candidate_model, folder / "candidate.onnx"),
            "dim": [f"{key}={size}" for key, size in (dims or {}).items()],
            "shape": [f"{key}={'x'.join(map(str, shape))}" for key, shape in (shapes or {}).items()],
            "range": [f"{key}={low}:{high}" for key, (low, high) in (ranges or {}).items()],
        }
        words = [command, _save(model, folder / "model.onnx"), *option_words(converted), *option_words(options)]
        text = run_program(words, writes=report)
        return json.loads(report.read_bytes()), text.rstrip()


def asserting(function: Callable[_Arguments, Result]) -> Callable[_Arguments, Result]:
    def assert_matches(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Result:
        """The same as `check`, but raises AssertionError, with the report, if it diverges or is inconclusive."""
        __tracebackhide__ = True
        result = function(*args, **kwargs)
        if not result.passed:
            raise AssertionError(str(result))
        return result

    return assert_matches


assert_matches = asserting(check)


def option_words(options: Mapping[str, object]) -> list[str]:
    return [word for keyword, value in options.items() for word in _words("--" + keyword.replace("_", "-"), value)]


def _words(option: str, value: object) -> list[str]:
    if value is None or isinstance(value, bool):
        return [option] if value else []
    if isinstance(value, str | bytes | os.PathLike):
        return [f"{option}={os.fsdecode(value)}"]
    if isinstance(value, Iterable):
        return [word for item in value for word in _words(option, item)]
    return [f"{option}={value}"]


def _save(model: Model, file: Path) -> str:
    if isinstance(model, str | os.PathLike):
        path = os.fspath(model)
        return f"./{path}" if path.startswith("-") else path
    if not isinstance(model, bytes) and not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, an onnx.ModelProto or bytes, not {type(model).__name__}")
    file.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return str(file)


def _save_inputs(inputs: Sample | Sequence[Sample] | PathLike | None, folder: Path) -> PathLike | None:
    if inputs is None or isinstance(inputs, str | os.PathLike):
        return inputs
    if isinstance(inputs, Mapping):
        return _save_sample(inputs, folder / "inputs.npz") if inputs else None
    samples = list(inputs)
    if not samples or not all(isinstance(sample, Mapping) for sample in samples):
        raise TypeError("inputs are arrays by name, a list of one or more such samples, or a path")
    for number, sample in enumerate(samples):
        _save_sample(sample, folder / f"samples/test_data_set_{number}/inputs.npz")
    return folder / "samples"


def _save_sample(inputs: Sample, file: Path) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    # numpy.savez takes names as keywords, and so cannot save an input named "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in inputs.items():
            array = _as_array(value)
            if array.dtype.kind == "O":
                array = array.astype(np.str_)
            elif array.dtype.type.__module__ == "ml_dtypes":
                # The format has no name for these types. The program converts the values back, exactly.
                array = array.astype(np.int32 if "int" in array.dtype.name else np.float32)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return file


def _as_array(value: Any) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    # numpy lacks bfloat16 and the float8 types. The program converts the values back, exactly.
    lacking = value.is_floating_point() and value.dtype not in (torch.float16, torch.float32, torch.float64)
    return np.asarray((value.float() if lacking else value).numpy(force=True))
