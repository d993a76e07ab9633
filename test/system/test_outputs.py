from concurrent.futures import ThreadPoolExecutor

import pytest

from pes_ros.errors import PesError
from pes_ros.system.outputs import ANY_VISIBLE_FILE, reserve_output_directory, reserve_output_file


def enter_and_exit(reservation):
    with reservation as path:
        return path


def test_existing_file_needs_overwrite(tmp_path):
    path = tmp_path / "plot.png"
    path.write_text("old")
    with pytest.raises(PesError, match=r"exists\. Choose another `plot`, or set `overwrite`"):
        enter_and_exit(reserve_output_file(path, overwrite=False, parameter="plot"))
    assert enter_and_exit(reserve_output_file(str(path), overwrite=True)) == path
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_file_must_have_a_valid_suffix_and_not_be_a_directory(tmp_path):
    with pytest.raises(PesError, match=r"Unknown file type '\.pgn'"):
        enter_and_exit(reserve_output_file(tmp_path / "a.pgn", overwrite=True, suffixes=[".png"]))
    with pytest.raises(PesError, match="is a directory"):
        enter_and_exit(reserve_output_file(tmp_path, overwrite=True))


def test_directory_protects_only_matching_files(tmp_path):
    (tmp_path / "notes.txt").touch()
    enter_and_exit(reserve_output_directory(tmp_path, protected_patterns=["*.safetensors"]))
    with pytest.raises(PesError, match=r"it has notes\.txt\. Choose another `out`"):
        enter_and_exit(reserve_output_directory(tmp_path, protected_patterns=ANY_VISIBLE_FILE))
    enter_and_exit(
        reserve_output_directory(tmp_path, overwrite=True, protected_patterns=ANY_VISIBLE_FILE)
    )


def test_reservation_is_reentrant_but_excludes_other_threads(tmp_path):
    path = tmp_path / "new/policy"
    with ThreadPoolExecutor(1) as executor:
        with reserve_output_directory(path):
            enter_and_exit(reserve_output_directory(path))
            with pytest.raises(PesError, match="Another process is writing"):
                executor.submit(enter_and_exit, reserve_output_directory(path)).result()
            waiting = executor.submit(enter_and_exit, reserve_output_directory(path, wait=True))
            assert not waiting.done()
        assert waiting.result(timeout=30) == path


def test_failed_workflow_leaves_no_new_directory(tmp_path):
    with (
        pytest.raises(ZeroDivisionError),
        reserve_output_file(tmp_path / "a/b/c.png", overwrite=False),
    ):
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == []


def test_reservation_removes_what_a_killed_process_left(tmp_path):
    (tmp_path / ".0123abcd.partial").mkdir()
    enter_and_exit(reserve_output_directory(tmp_path))
    assert list(tmp_path.iterdir()) == []
