"""No output destroys a user's file, leaves a stale one, or hides the verdict."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import check, file_size_limit, run, save_model

SAMPLES = Path(__file__).parent / "samples"
RELU = "g (float[2,4] x) => (float[2,4] y) { [y] y = Relu(x) }"
TWO_OUTPUTS = "g (float[2,4] x) => (float[2,4] y, float[2,4] z) { y = Relu(x)  z = Neg(x) }"


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path, RELU)


@pytest.mark.parametrize("option", ["--json", "--html", "--junit", "--markdown"])
def test_a_forgotten_report_name_overwrites_no_model(model, option):
    other = shutil.copy(model, model.with_name("other.onnx"))
    result = run("zoo", option, other, model)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"is the name after {option} missing" in result.stderr
    assert other.read_bytes() == model.read_bytes()


def test_a_report_replaces_its_own_kind_only(model, tmp_path):
    reports = ["--json", "r", "--html", "h", "--junit", "x", "--markdown", "m"]
    assert [run("check", model, *reports, cwd=tmp_path).returncode for _ in range(2)] == [0, 0]
    assert run("check", model, "--json", "h", cwd=tmp_path).returncode == 2
    (tmp_path / "settings.json").write_text('{"mine": 1}')
    assert run("check", model, "--json", "settings.json", cwd=tmp_path).returncode == 2
    assert (tmp_path / "settings.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize(
    ("option", "name", "contents"),
    [
        ("--markdown", "README.md", "# My project\n"),
        ("--markdown", "notes.md", "## nodediff notes\n"),
        ("--html", "index.html", "<!DOCTYPE html>\n<title>Mine</title>\n"),
        ("--junit", "pom.xml", '<?xml version="1.0"?>\n<project/>\n'),
        ("--json", "health.json", '{"schema": 1, "status": "green"}'),
        ("--json", "commented.json", "{ // mine\n}"),
        ("--netron", "keys.json", '{"signature": "mine"}'),
    ],
)
def test_a_users_file_of_a_reports_type_is_kept(model, tmp_path, option, name, contents):
    (tmp_path / name).write_text(contents)
    result = run("check", model, option, tmp_path / name)
    assert (result.returncode, (tmp_path / name).read_text()) == (2, contents)


@pytest.mark.parametrize(
    ("option", "old", "new"),
    [
        ("--markdown", "PASS", "APPROVED"),
        ("--html", "<body>", "<body><p>See below"),
        ("--junit", "</testsuites>", "<mine/></testsuites>"),
        ("--json", '"label":', '"ticket": 7, "label":'),
    ],
)
def test_a_report_that_the_user_edited_is_kept(model, tmp_path, option, old, new):
    report = tmp_path / "report"
    assert run("check", model, option, report).returncode == 0
    edited = report.read_text().replace(old, new)
    report.write_text(edited)
    result = run("check", model, option, report)
    assert (result.returncode, "was changed since" in result.stderr, report.read_text()) == (2, True, edited)


@pytest.mark.parametrize("option", ["--json", "--html", "--junit", "--markdown", "--netron"])
def test_a_report_from_standard_output_is_replaced_and_stays_private(model, tmp_path, option):
    report = tmp_path / "report.json"
    report.write_text(run("check", model, option, "-").stdout)
    report.chmod(0o600)
    assert run("check", model, "--inject", "y:scale=2", option, report).returncode == 1
    assert ("diverged" in report.read_text().lower(), report.stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("option", ["--save", "--dump"])
def test_a_save_that_fails_leaves_the_earlier_one_whole(model, tmp_path, option):
    folder = tmp_path / "saved"
    run("run", model, option, folder)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    grows = save_model(tmp_path / "big", "g (float[2,4] x) => (y) <int64[2] n = {999, 1}> { y = Tile(x, n) }")
    assert run("run", grows, "--seed", 1, option, folder, preexec_fn=file_size_limit(8192)).returncode == 2
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_an_input_is_no_output_even_through_a_link(model, tmp_path):
    run("check", model, "--json", tmp_path / "result.json")
    (tmp_path / "link.json").symlink_to("result.json")
    assert "is an input" in run("report", "result.json", "--json", "link.json", cwd=tmp_path).stderr
    assert run("run", model, "--save", tmp_path / "s").returncode == 0
    assert "is an input" in run("run", model, "--inputs", "s", "--save", "s/", cwd=tmp_path).stderr


def test_report_keeps_a_shards_result_unless_it_merges_that_shard(model, tmp_path):
    for shard in (1, 2):
        run("zoo", model, "--shard", f"{shard}/3", "--json", f"{shard}.json", cwd=tmp_path)
    first = (tmp_path / "1.json").read_text()
    assert "the result of shard 1" in run("report", "--json", "1.json", "2.json", cwd=tmp_path).stderr
    assert (tmp_path / "1.json").read_text() == first
    for _ in range(2):
        assert run("report", "1.json", "2.json", "--json", "both.json", cwd=tmp_path).returncode == 3


def test_a_stream_is_appended_to(model, tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    with log.open("a") as stream:
        words = run("check", model).args
        subprocess.run([*words, "--markdown", "/dev/stdout"], stdout=stream, check=True)
    assert log.read_text().startswith("earlier\n## nodediff")


def test_a_report_past_the_file_size_limit_stops_neither_the_others_nor_the_verdict(model, tmp_path):
    result = run(
        "check", model, "--html", "r.html", "--markdown", "r.md", cwd=tmp_path, preexec_fn=file_size_limit(8192)
    )
    assert result.returncode == 2
    assert result.stdout.startswith("PASS")
    assert "r.html: cannot be written: File too large" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "r.md"]


@pytest.mark.parametrize(("option", "stale"), [("--save", "output_1.pb"), ("--dump", "z.npy")])
def test_saving_again_leaves_nothing_stale_and_keeps_the_users_files(model, tmp_path, option, stale):
    folder = tmp_path / "saved"
    assert run("run", save_model(tmp_path / "two", TWO_OUTPUTS), option, folder).returncode == 0
    assert (folder / stale).exists()
    (folder / "notes.md").write_text("mine")
    assert run("run", model, option, folder).returncode == 0
    assert not (folder / stale).exists()
    assert (folder / "notes.md").read_text() == "mine"


@pytest.mark.parametrize(
    ("option", "name"), [("--save", "output_0.pb"), ("--save", "output_7.pb"), ("--dump", "y.npy")]
)
def test_a_file_that_the_user_wrote_or_edited_is_not_saved_over(model, tmp_path, option, name):
    run("run", model, option, tmp_path / "saved")
    (tmp_path / "saved" / name).write_text("mine")
    result = run("run", model, option, tmp_path / "saved")
    assert result.returncode == 2
    assert name in result.stderr
    assert (tmp_path / "saved" / name).read_text() == "mine"


def test_the_first_list_of_own_files_is_still_read(model, tmp_path):
    folder = shutil.copytree(SAMPLES / "own-files-1", tmp_path / "saved")
    assert run("run", model, "--save", folder).returncode == 0
    assert check(model, "--inputs", folder).status == 0


def test_names_are_escaped_in_run_diff_and_errors(tmp_path):
    name = "\x1b[31m\ny"
    proto = onnx.load(save_model(tmp_path, RELU))
    proto.graph.output[0].name = proto.graph.node[0].output[0] = name
    model = save_model(tmp_path, proto)
    np.save(tmp_path / f"{name}.npy", np.zeros(3))
    for words in (["run", model], ["diff", *[tmp_path / f"{name}.npy"] * 2], ["check", tmp_path / name]):
        result = run(*words)
        assert "\\x1b[31m\\x0ay" in result.stdout + result.stderr
        assert "\x1b" not in result.stdout + result.stderr
