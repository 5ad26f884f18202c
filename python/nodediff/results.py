"""The program's JSON reports, as objects. docs/python.md and docs/mix.md list the fields."""

import functools
import html
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from nodediff.program import NodediffError, run_program

SCHEMA = 1

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class WrongElement:
    index: tuple[int, ...]
    expected: str
    actual: str
    allowed: float | None = None


@dataclass(frozen=True)
class Remark:
    """A diagnosis or a note, for programs to read."""

    code: str
    parameters: tuple[str, ...] = ()
    place: str = ""


@dataclass(frozen=True)
class Agreement:
    """How closely an output of the whole model agrees with the reference's. `sqnr` is None where they are equal."""

    name: str = ""
    sqnr: float | None = None
    cosine: float | None = None
    top1: float | None = None


@dataclass(frozen=True)
class Input:
    name: str
    type: str = ""
    source: str = ""


@dataclass(frozen=True)
class Finding:
    kind: str
    scope: str
    nodes: tuple[str, ...]
    ops: tuple[str, ...]
    tensor: str = ""
    type: str = ""
    sample: int = 0
    score: float | None = None
    hint: str = ""
    wrong: int = 0
    total: int = 0
    max_abs: float | None = None
    max_rel: float | None = None
    worst: tuple[WrongElement, ...] = field(default=(), repr=False)
    path: tuple[str, ...] = ()
    iteration: int | None = None
    candidate_nodes: tuple[str, ...] = ()
    save_next: tuple[str, ...] = ()
    reproduce: str = ""
    diagnoses: tuple[Remark, ...] = field(default=(), repr=False)
    effect: Agreement | None = None
    group: str = ""
    allow: str = ""
    trigger: str = ""
    pass_: str = ""
    inputs: tuple[Input, ...] = field(default=(), repr=False)
    step: int | None = None
    module: str = ""
    source: str = ""


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    verdict: str
    score: float | None = None
    max_abs: float | None = None
    max_rel: float | None = None
    drift: float | None = None
    reason: str = ""
    kernel: str = ""
    resolution: float | None = None
    arithmetic: tuple[str, ...] = ()


@dataclass(frozen=True)
class Loss:
    """The error that one stretch of a lossy conversion introduces."""

    nodes: tuple[str, ...]
    tensor: str
    sqnr: float | None = None
    overflow: bool = False
    keep_precise: bool = False
    effect: float | None = None
    restored: float | None = None
    work: float = 0.0
    cause: str = ""
    candidate_nodes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Answer:
    """In words: how far off the outputs are, whether that is rounding or a fault, and what to do."""

    outputs: str = ""
    cause: str = ""
    next: str = ""


@dataclass(frozen=True)
class Candidate:
    label: str
    spec: str
    version: str
    status: str
    runs: int
    counts: Mapping[str, int]
    findings: tuple[Finding, ...]
    nodes: tuple[Node, ...] = field(repr=False)
    losses: tuple[Loss, ...] = field(default=(), repr=False)
    problem: str = ""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    remarks: tuple[Remark, ...] = field(default=(), repr=False)
    outputs: tuple[Agreement, ...] = ()
    loads: int = 0
    arithmetic: tuple[str, ...] = ()
    #: None in a result that an earlier release stored.
    answer: Answer | None = None

    def node(self, name: str) -> Node:
        """Raises KeyError if there is no such node."""
        return {node.name: node for node in self.nodes}[name]


@dataclass(frozen=True, repr=False)
class Result:
    """True if it passed. `str` gives the terminal report, and a notebook shows the HTML one."""

    model: str
    seed: int
    status: str
    candidates: tuple[Candidate, ...]
    json: Mapping[str, Any]
    text: str = ""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @staticmethod
    def from_json(report: Mapping[str, Any], text: str = "") -> "Result":
        """From the parsed output of `nodediff check --json`."""
        return _read(Result, _of_this_schema(report), json=report, text=text)

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Those of every candidate."""
        return tuple(finding for candidate in self.candidates for finding in candidate.findings)

    def candidate(self, label: str) -> Candidate:
        """Raises KeyError if there is no such candidate."""
        return {candidate.label: candidate for candidate in self.candidates}[label]

    def html(self) -> str:
        """The self-contained page that `--html` writes."""
        with tempfile.TemporaryDirectory(prefix="nodediff-") as folder:
            report, page = Path(folder, "result.json"), Path(folder, "result.html")
            report.write_text(json.dumps(self.json), encoding="utf-8")
            run_program(["report", str(report), f"--html={page}"], writes=page)
            return page.read_text(encoding="utf-8")

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text or repr(self)

    def __repr__(self) -> str:
        return f"<nodediff.Result {self.status}, findings: {len(self.findings)}>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        style = "width:100%;height:40em;border:0;resize:vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'


@dataclass(frozen=True, repr=False)
class Mix:
    """True if the model was written and verified. `str` gives the terminal report."""

    status: str
    files: tuple[str, ...]
    #: The nodes that stay precise, and their share of the arithmetic.
    kept: tuple[str, ...]
    work: float
    #: On the samples that were held out. None where the outputs are exact, or there is no model.
    sqnr: float | None
    outputs: tuple[Agreement, ...]
    losses: tuple[Loss, ...]
    json: Mapping[str, Any]
    text: str = ""
    problem: str = ""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    #: Of each sample that was held out.
    held_out_sqnr: tuple[float | None, ...] = ()
    #: The size of the files, and the `factor` by which the nearest `tensor` in float16 stays below overflow.
    bytes: int | None = None
    headroom: Mapping[str, Any] | None = None

    @staticmethod
    def from_json(report: Mapping[str, Any], text: str = "") -> "Mix":
        """From the parsed output of `nodediff mix --json`."""
        return _read(Mix, _of_this_schema(report), work=report["after"]["work"], json=report, text=text)

    def __bool__(self) -> bool:
        return self.status == "pass"

    def __str__(self) -> str:
        return self.text or repr(self)

    def __repr__(self) -> str:
        return f"<nodediff.Mix {self.status}, kept: {len(self.kept)}>"


def _of_this_schema(report: Mapping[str, Any]) -> Mapping[str, Any]:
    if report.get("schema") != SCHEMA:
        raise NodediffError(f"the report has schema {report.get('schema')}, and this package reads only {SCHEMA}")
    return report


@functools.cache
def _inner_records(record: Any) -> list[tuple[Any, Any]]:
    pairs = ((item, each) for item in fields(record) for each in get_args(item.type))
    return [(item, each) for item, each in pairs if isinstance(each, type) and is_dataclass(each)]


def _read(record: type[_Record], report: Mapping[str, Any], **more: Any) -> _Record:
    """A field that the class does not declare becomes an attribute too, unless it would hide a method."""
    values = {k: tuple(v) if isinstance(v, list) else v for k, v in {**report, **more}.items()}
    declared = fields(record)  # type: ignore[arg-type]
    for item, inner in _inner_records(record):  # type: ignore[arg-type]
        if get_origin(item.type) is tuple:
            values[item.name] = tuple(_read(inner, each) for each in report.get(item.name, ()))
        else:
            values[item.name] = _read(inner, report[item.name]) if report.get(item.name) else None
    keys = {item.name: item.name.removesuffix("_") for item in declared}
    made = record(**{name: values[key] for name, key in keys.items() if key in values})
    vars(made).update({k: v for k, v in values.items() if not hasattr(made, k)})
    return made
