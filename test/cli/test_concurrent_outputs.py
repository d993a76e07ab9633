"""Commands that write to the same output."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from pes_ros.cli.main import main
from pes_ros.system.atomic_io import create_temporary_directory, write_atomically
from pes_ros.system.locks import lock_output

KILLED_WRITER = """
import os, pathlib, signal, sys
from pes_ros.system.atomic_io import write_atomically
from pes_ros.system.locks import lock_output
output = pathlib.Path(sys.argv[1])
with lock_output(output), write_atomically(output) as path:
    path.write_text("partial")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize(
    ("arguments", "output_name", "is_directory"),
    [
        ("train data --out", "policy", True),
        ("replay data --out", "replays", True),
        ("explain data --policy models/lift/base --out", "explained", True),
        ("pretrain data --source sim --out", "e.safetensors", False),
        ("adapt data --policy p --slot wrist --out", "e.safetensors", False),
        ("anchors data --out", "a.safetensors", False),
        ("export data --format lerobot --out", "exported", False),
        ("trial --policy p --out", "trial.json", False),
        ("inspect data --sheet", "sheet.png", False),
    ],
)
def test_second_command_on_one_output_is_rejected(
    tmp_path, capfd, arguments, output_name, is_directory
):
    output = tmp_path / "new" / output_name
    # The lock is reentrant within a thread, so another thread holds it.
    lock = lock_output(output, is_directory)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(lock.__enter__).result()
        try:
            assert main([*arguments.split(), str(output)]) == 1
        finally:
            executor.submit(lock.__exit__, None, None, None).result()
    assert f"Another process is writing {output}" in capfd.readouterr().err
    assert not list(tmp_path.iterdir())


def test_second_import_into_one_dataset_waits_for_the_first(tmp_path, capfd):
    source = tmp_path / "invalid.hdf5"
    source.write_text("text")
    dataset = tmp_path / "data"
    with ThreadPoolExecutor(1) as executor, lock_output(dataset, is_directory=True):
        future = executor.submit(main, ["import", str(source), f"--out={dataset}"])
        stderr = ""
        while "Waiting for another process" not in stderr:
            assert not future.done()
            wait([future], timeout=0.02)
            stderr += capfd.readouterr().err
        assert source.name not in stderr
    assert source.name in capfd.readouterr().err


def test_rerun_removes_a_killed_writers_files_and_keeps_a_running_writers(tmp_path):
    output = tmp_path / "result"
    unrelated_directory = tmp_path / ".notes.partial"
    unrelated_directory.mkdir()
    with create_temporary_directory(tmp_path) as active_directory:
        subprocess.run([sys.executable, "-c", KILLED_WRITER, output], check=False)
        assert len(list(tmp_path.glob(".*.partial/result"))) == 1
        with lock_output(output), write_atomically(output) as path:
            path.write_text("complete")
        assert set(tmp_path.iterdir()) == {output, unrelated_directory, active_directory}
