"""nodediff.torch.check, with real PyTorch on the CPU."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import CACHE, ROOT, run

HERE = Path(__file__).parent
#: These make a view, allocate or read a number, so they compute nothing.
NO_ARITHMETIC = re.compile(
    r"(_local_scalar_dense|_unsafe_view|alias|as_strided_?|detach|empty(_like)?|expand|lift_fresh|new_empty_strided"
    r"|permute|select|set_|slice|split|(un)?squeeze|t|transpose|unbind|view)\..*"
)


def run_with_torch(*words):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "OMP_NUM_THREADS": "1"}
    command = [CACHE / "torch/bin/python", *words]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def line_of(mark):
    lines = (HERE / "faults.py").read_text().splitlines()
    return next(f"{HERE}/faults.py:{number}" for number, line in enumerate(lines, 1) if line.endswith(f"line: {mark}"))


def test_pytorchs_own_kernels_pass():
    assert json.loads(run_with_torch(HERE / "operators.py")) == {}


def test_every_call_that_models_make_on_cuda_has_a_meaning():
    verdicts = json.loads(run_with_torch(HERE / "cuda_calls.py"))
    assert len(verdicts) == 120
    assert {name: set(found) for name, found in verdicts.items()} == {
        name: set() if NO_ARITHMETIC.fullmatch(name) else {"match"} for name in verdicts
    }


def test_the_manuals_first_example_passes():
    block = re.search(r"```python\n(.*?)```", (ROOT / "docs/kernels.md").read_text(), re.DOTALL)[1]
    kernel = "def my_softmax(x): return (x.float() - x.float().logsumexp(-1, True)).exp().to(x)\n"
    run_with_torch("-c", f"{kernel}{block}\ntest_softmax()")


def test_the_reference_multiplies_on_the_device_that_it_is_given():
    call = "nodediff.torch.check(torch.mm, (torch.randn(9, 40), torch.randn(40, 7)), reference_device='cuda-host')"
    printed = run_with_torch("-c", f"import torch, nodediff.torch; print({call})")
    assert (printed.startswith("PASS"), "the reference multiplied on cuda-host" in printed) == (True, True), printed


def test_the_program_refuses_other_messages():
    done = subprocess.run([os.environ["NODEDIFF"], "torch"], input="", capture_output=True, text=True, check=False)
    assert (done.returncode, "ended early" in done.stderr) == (2, True)
    assert "torch" not in run("--help").stdout


def fields(result, wanted):
    assert len(result.get("findings", ())) == 1, result
    return {key: result["findings"][0].get(key) for key in wanted}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return json.loads(run_with_torch(HERE / "faults.py", tmp_path_factory.mktemp("faults")))


def test_a_custom_kernels_faults_are_found(results):
    for name in ("right_kernel", "rounds_every_step", "needs_no_other_strides", "refuses_strides"):
        assert results[name].get("status") == "pass", results[name]
    assert any("refused other strides" in note for note in results["refuses_strides"]["notes"])
    expected = {
        "one_percent_off": {"kind": "values", "source": line_of("norm"), "tensor": "output"},
        "only_moves": {"kind": "values", "ops": ["alias"]},
        "writes_input": {"kind": "state", "hint": "the run overwrote the caller's input 'args[0]'"},
        "means_to_write_input": {"kind": "values", "tensor": "args[0]"},
        "leaves_a_row": {"kind": "unwritten"},
        "keeps_a_total": {"kind": "state", "sample": 0},
        "ignores_strides": {"kind": "values", "trigger": "other strides"},
        "drops_a_tail": {"kind": "values", "trigger": "shape"},
        "wrong_gradient": {"kind": "values", "tensor": "gradient of args[0]"},
        "narrow_product": {"kind": "precision", "allow": "bf16", "ops": ["mm"]},
    }
    assert {name: fields(results[name], wanted) for name, wanted in expected.items()} == expected


def test_a_sum_that_cancels_is_held_to_its_terms(results):
    assert results["calls_that_cancel"].get("status") == results["gradient_that_cancels"].get("status") == "pass"
    wanted = {"kind": "values", "tensor": "gradient of args[2]"}
    assert fields(results["gradient_that_should_cancel"], wanted) == wanted


def test_running_statistics_are_results(results):
    assert results["moves_running_statistics"].get("status") == "pass"
    wanted = {"kind": "values", "tensor": "args[2]"}
    assert fields(results["biased_running_variance"], wanted) == wanted
    assert results["compiled_statistics"].get("status") == "pass", results["compiled_statistics"]
    wanted = {"kind": "values", "tensor": "buffer running_mean"}
    assert fields(results["miscompiled_statistics"], wanted) == wanted


def test_roundings_in_a_half_type_pass_and_hide_no_fault(results):
    for name, arithmetic in (("rounds_each_tap", "split-sum"), ("rounds_a_rows_shift", "f16")):
        assert (results[name].get("status"), results[name].get("arithmetic")) == ("pass", [arithmetic])
    for name in ("rounds_each_tap_with_a_gain", "shifts_every_row", "counts_one_less", "sharper_softmax"):
        assert fields(results[name], ["kind"]) == {"kind": "values"}, name


def test_a_narrow_accumulator_at_the_end_of_a_call_is_named(results):
    assert fields(results["adds_up_in_half"], ["kind", "allow"]) == {"kind": "precision", "allow": "f16-accumulate"}
    assert fields(results["adds_up_with_a_gain"], ["kind"]) == {"kind": "values"}


def test_a_kernels_report_says_how_far_off_it_is_and_what_to_do(results):
    wrong = results["one_percent_off"]
    assert wrong["outputs"][0]["sqnr"] == pytest.approx(40, abs=1)
    assert wrong["answer"]["outputs"].startswith("'output' is off by 1")
    assert wrong["answer"]["cause"].startswith("a fault, not rounding")
    assert wrong["answer"]["next"] == "do not ship before it is fixed"
    assert 'allow="bf16"' in results["narrow_product"]["answer"]["next"]


def test_each_call_is_judged_on_its_line(results):
    for name in (
        "under_autocast",
        "follows_the_settings",
        "in_inference_mode",
        "leaves_the_module",
        "tensors_for_onnx",
    ):
        assert results[name].get("status") == "pass", results[name]
    for name, op in (("wrong_call", "cosh"), ("wrong_backward_call", "sinh")):
        wanted = {"ops": [op], "module": "1", "source": line_of("cosh")}
        assert fields(results[name], wanted) == wanted
    verdicts = [(node["op"], node["verdict"]) for node in results["unknown_call"]["nodes"]]
    assert verdicts == [("mul", "match"), ("special_bessel_j0", "unchecked"), ("tanh", "match")]
    assert results["unknown_call"]["status"] == results["unknown_reference"]["status"] == "inconclusive"
    assert results["unknown_reference"]["problem"].startswith(line_of("bessel"))


def test_a_compiled_program_is_bisected(results):
    assert results["right_program"].get("status") == "pass", results["right_program"]
    wanted = {"ops": ["sigmoid", "sum"], "scope": "fused", "source": line_of("sum")}
    assert fields(results["wrong_fusion"], wanted) == wanted
    assert results["wrong_fusion"]["findings"][0]["reproduce"].endswith("repro/repro.py")
    assert "Tensor-likes are not close" in results["reproducer"]["raised"]


def test_bad_usage_says_what_is_wrong(results):
    for name, words in {
        "asserted": "AssertionError: DIVERGED",
        "repro_over_files": "is not an empty folder",
        "unknown_option": "TypeError: there is no option 'tolerance'",
        "unknown_arithmetic": "tf32",
        "too_few_outputs": "but the candidate gives output",
        "no_gradient": "has a gradient",
    }.items():
        assert words in results[name]["raised"]
