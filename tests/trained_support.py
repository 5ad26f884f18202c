"""For the tests on trained and large models, which run only with NODEDIFF_TRAINED=1, since they download gigabytes."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest

from support import ROOT, check

opt_in = pytest.mark.skipif(os.environ.get("NODEDIFF_TRAINED") != "1", reason="set NODEDIFF_TRAINED=1 to fetch models")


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
