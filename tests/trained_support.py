"""For the tests on trained and large models, which download them and so run only when asked to.

NODEDIFF_TRAINED=1 runs all, which takes gigabytes. NODEDIFF_TRAINED=direct runs those on the two that need no PyTorch.
"""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

from support import ROOT, check

ASKED = os.environ.get("NODEDIFF_TRAINED")
opt_in = pytest.mark.skipif(ASKED != "1", reason="set NODEDIFF_TRAINED=1 to fetch models")
opt_in_direct = pytest.mark.skipif(ASKED not in ("1", "direct"), reason="set NODEDIFF_TRAINED=direct to fetch two")


@cache
def fetch(name):
    return Path(subprocess.check_output([ROOT / "models/fetch", name], text=True).strip())


def findings(model, *options):
    """Those of the first candidate. Nothing may go unchecked."""
    candidate = check(model, *options, timeout=900).report["candidates"][0]
    assert (candidate["counts"]["unchecked"], candidate.get("problem")) == (0, None)
    return candidate["findings"]


def assert_clean(model, *options):
    status, report = check(model, *options, timeout=900)
    for candidate in report["candidates"]:
        assert [(f["nodes"], f["score"], f["hint"]) for f in candidate["findings"]] == [], candidate["spec"]
        assert [node for node in candidate["nodes"] if node["verdict"] == "unchecked"] == [], candidate["spec"]
    assert status == 0
