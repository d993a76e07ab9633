import fcntl
import os

import pytest

from pes_ros.ros.framework.shared_memory import remove_stale_segments


@pytest.mark.parametrize("prefix", ["fastrtps", "fastdds"])
def test_only_the_shared_memory_of_exited_processes_is_removed(tmp_path, prefix):
    unlocked, locked, new = (f"{prefix}_{digit * 16}" for digit in "abc")
    port = f"{prefix}_port7411"
    stale_names = [unlocked, f"{unlocked}_el", port, f"{port}_el", f"sem.{port}_mutex", f"{port}0"]
    retained_names = [locked, f"{locked}_el", "fast_other", "fast_other_el"]
    for name in (*stale_names, *retained_names):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    with (tmp_path / f"{locked}_el").open() as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        (tmp_path / new).touch()
        remove_stale_segments(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {*retained_names, new}
