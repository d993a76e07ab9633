import pytest

from pes_ros.data.recording.trial_log import TrialLog, TrialRun
from pes_ros.errors import PesError

CONDITIONS = ["base", "no-swap", "stitched"]
SETUP = {"crop": (1, 2)}


def test_each_round_runs_every_condition_in_a_shuffled_order(tmp_path):
    schedule = list(TrialLog(tmp_path / "log.json", SETUP, CONDITIONS).iter_remaining_runs(6))
    orders = [tuple(name for _, name in schedule[start : start + 3]) for start in range(0, 18, 3)]
    assert all(sorted(order) == CONDITIONS for order in orders)
    assert len(set(orders)) > 1


def test_a_log_is_resumed_only_with_the_same_setup(tmp_path):
    path = tmp_path / "log.json"
    log = TrialLog(path, SETUP, CONDITIONS)
    schedule = list(log.iter_remaining_runs(6))
    run = TrialRun(*schedule[0], success=True, seconds=1.0, ended_by="timeout")
    log.add_run(run)

    resumed_log = TrialLog(path, SETUP, CONDITIONS)
    assert list(resumed_log.iter_remaining_runs(6)) == schedule[1:]
    assert resumed_log.runs == [run]
    with pytest.raises(PesError, match="another trial"):
        TrialLog(path, {"crop": (1, 3)}, CONDITIONS)
