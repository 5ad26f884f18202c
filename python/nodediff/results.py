"""What a check found: the program's JSON report, as objects. docs/python.md lists the fields."""

import html
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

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
        if report.get("schema") != SCHEMA:
            raise NodediffError(f"the report has schema {report.get('schema')}, and this package reads only {SCHEMA}")
        return _read(Result, report, candidates=[_candidate(c) for c in report["candidates"]], json=report, text=text)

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


def _read(record: type[_Record], report: Mapping[str, Any], **nested: Any) -> _Record:
    """A field that the class does not declare becomes an attribute too, unless it would hide a method."""
    known = {item.name for item in fields(record)}  # type: ignore[arg-type]
    values = {k: tuple(v) if isinstance(v, list) else v for k, v in {**report, **nested}.items()}
    made = record(**{k: v for k, v in values.items() if k in known})
    vars(made).update({k: v for k, v in values.items() if not hasattr(made, k)})
    return made


def _each(record: type[_Record], report: Mapping[str, Any], key: str) -> list[_Record]:
    return [_read(record, item) for item in report.get(key, ())]


def _finding(report: Mapping[str, Any]) -> Finding:
    return _read(
        Finding,
        report,
        worst=_each(WrongElement, report, "worst"),
        diagnoses=_each(Remark, report, "diagnoses"),
        effect=_read(Agreement, report["effect"]) if report.get("effect") else None,
        pass_=report.get("pass", ""),
        inputs=_each(Input, report, "inputs"),
    )


def _candidate(report: Mapping[str, Any]) -> Candidate:
    return _read(
        Candidate,
        report,
        findings=[_finding(finding) for finding in report["findings"]],
        nodes=_each(Node, report, "nodes"),
        losses=_each(Loss, report, "losses"),
        remarks=_each(Remark, report, "remarks"),
        outputs=_each(Agreement, report, "outputs"),
    )
