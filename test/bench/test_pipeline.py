"""`pes bench` on a grid that is small enough to run unmocked."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from pes_ros.bench.results import read_rows
from pes_ros.cli.main import main

SMALL_GRID = (
    "bench --task reach --change broken --episodes 1 --demonstrations 3 --set steps=2 --json "
    "--workers 1 --no-controls"
)


@pytest.mark.slow
def test_killed_run_leaves_no_process_and_resumes(tmp_path, monkeypatch, capsys):
    def run_small_grid():
        assert main(SMALL_GRID.split()) == 0
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    monkeypatch.chdir(tmp_path)
    results_path = tmp_path / "runs/bench/experiment.json"
    process = subprocess.Popen([sys.executable, "-m", "pes_ros.cli", *SMALL_GRID.split()])
    while not results_path.exists():
        assert process.poll() is None
        time.sleep(0.1)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGKILL)
    process.wait()
    _, remaining_children = psutil.wait_procs(children, 10)
    assert children
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in remaining_children)
    (first_row,) = read_rows(results_path)
    checkpoint_paths = list(results_path.parent.glob("*/*.safetensors"))
    modification_times = [path.stat().st_mtime_ns for path in checkpoint_paths]
    assert checkpoint_paths

    resumed = run_small_grid()
    repeated = run_small_grid()
    assert [path.stat().st_mtime_ns for path in checkpoint_paths] == modification_times
    assert (resumed["jobs_run"], repeated["jobs_run"]) == (9, 0)
    rows = json.loads(results_path.read_text())
    assert rows == resumed["rows"] == repeated["rows"]
    assert first_row in read_rows(results_path)
    stitched = {(method, slot) for method in ("whitened", "devin") for slot in ("wrist", "scene")}
    assert {(row["method"], row["slot"]) for row in rows} == {("base", "none"), *stitched}
    assert (tmp_path / repeated["report"]).read_text().count("data:video/mp4") == 1
    assert not (tmp_path / "benchmarks").exists()


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--task lfit", "Did you mean 'lift'"),
        ("--method pez", "Did you mean 'pes'"),
        ("--change fishey", "Did you mean 'fisheye'"),
        ("--seed 45", "[0, 44]"),
        ("--workers 0", "--workers must be positive"),
        ("--set stepz=3", "Did you mean 'steps'"),
        ("--set steps", "expected an integer"),
        ("--set seed=3", "The grid sets seed"),
        ("--set steps=[", "NAME=VALUE"),
        ("--out notes.json", "not a results file"),
        ("--report notes.json", ".html"),
        ("--report-only", "has no results"),
    ],
)
def test_invalid_option_is_rejected_before_any_job_runs(
    tmp_path, monkeypatch, capsys, options, expected_message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pes_ros.bench.pipeline.run_grid", lambda *_: pytest.fail("the grid ran"))
    notes_path = tmp_path / "notes.json"
    notes_path.write_text('{"note": 1}')
    assert main(["bench", *options.split()]) == 1
    assert expected_message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [notes_path]
    assert notes_path.read_text() == '{"note": 1}'
