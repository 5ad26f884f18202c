import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from nodediff import NodediffError
from nodediff import dask as driver
from zoo_support import adapter, hanging_process, is_running, reported, wait_until, write_chain


def ancestors(process):
    while process > 1:
        yield process
        process = int(Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].split()[1])


@pytest.fixture(autouse=True)
def zoo(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEDIFF_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for name, node in {"a": "fine", "b": "hangs", "c": "fine"}.items():
        write_chain(tmp_path / f"zoo/{name}.onnx", **{node: "Neg"})


def cluster(**options):
    return LocalCluster(host="127.0.0.1", protocol="tcp", threads_per_worker=1, dashboard_address=None, **options)


def test_a_cluster_that_loses_a_worker_equals_the_single_run(tmp_path):
    command = ["zoo", "zoo", "-c", adapter(tmp_path)]
    with cluster(n_workers=2) as workers, Client(workers) as client, ThreadPoolExecutor() as pool:
        processes = set(client.run(os.getpid).values())
        outcome = pool.submit(driver.run, client, [*command, "--json", "all.json"], shards=3)
        try:
            candidate = hanging_process(tmp_path)
            [victim] = processes.intersection(ancestors(candidate))
            os.kill(victim, signal.SIGKILL)
            wait_until(lambda: not is_running(candidate))
        finally:
            (tmp_path / "adapter.py.go").touch()
        result = outcome.result()
    assert (result.exit_status, result.report) == reported(*command)
    assert json.loads(Path("all.json").read_text()) == result.report
    assert result.text.startswith("PASS  3 models")


def test_gpu_shards_go_to_workers_that_have_one(capsys):
    with cluster(n_workers=1, processes=False, resources={"GPU": 1}) as workers:
        words = [
            "--scheduler",
            workers.scheduler_address,
            "--gpu",
            "--shards",
            "2",
            "gate",
            "zoo",
            "--baseline",
            "b.json",
        ]
        assert driver.main([*words, "--update"]) == 0
        assert driver.main([*words, "--inject", "hangs:scale=2"]) == 1
        assert driver.main([*words, "-c", "orrt"]) == 2
    printed = capsys.readouterr()
    assert "2 same, 1 regressed" in printed.out
    assert "did you mean 'ort'" in printed.err

    with (
        cluster(n_workers=1, processes=False) as workers,
        Client(workers) as client,
        pytest.raises(NodediffError, match="no worker has a GPU"),
    ):
        driver.run(client, ["zoo", "zoo"], gpu=True)
