"""What `nodediff mix` made: the program's JSON report, as an object. docs/mix.md lists the fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nodediff.program import NodediffError
from nodediff.results import SCHEMA, Agreement, Loss, _each, _read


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

    @staticmethod
    def from_json(report: Mapping[str, Any], text: str = "") -> "Mix":
        """From the parsed output of `nodediff mix --json`."""
        if report.get("schema") != SCHEMA:
            raise NodediffError(f"the report has schema {report.get('schema')}, and this package reads only {SCHEMA}")
        lists = {"outputs": _each(Agreement, report, "outputs"), "losses": _each(Loss, report, "losses")}
        return _read(Mix, report, work=report["after"]["work"], json=report, text=text, **lists)

    def __bool__(self) -> bool:
        return self.status == "pass"

    def __str__(self) -> str:
        return self.text or repr(self)

    def __repr__(self) -> str:
        return f"<nodediff.Mix {self.status}, kept: {len(self.kept)}>"
