import signal

import pytest

from pes_ros.ros.bringup.restart_policy import RestartBackoff, should_restart
from pes_ros.ros.framework.saved_parameters import SavedParameters


@pytest.mark.parametrize("exit_code", [0, 1, -signal.SIGKILL, -signal.SIGSEGV])
def test_every_node_but_the_arm_restarts(exit_code):
    assert not should_restart("arm", exit_code)
    for executable in ("camera", "encoder", "overlay", "policy", "recorder", "teleop"):
        assert should_restart(executable, exit_code)


@pytest.mark.parametrize("executable", ["sim", "playback"])
def test_a_simulated_robot_restarts_after_a_signal_but_not_after_an_error(executable):
    assert should_restart(executable, -signal.SIGKILL)
    assert not should_restart(executable, 1)


def test_the_restart_delay_grows_until_the_node_is_stable():
    backoff = RestartBackoff()
    delays_s = [backoff.compute_next_delay_s(uptime_s) for uptime_s in [0.5] * 7 + [60, 0.5]]
    assert delays_s == [1, 2, 4, 8, 16, 30, 30, 1, 2]


def test_saved_parameters_accumulate_over_restarts(tmp_path):
    for changes in ({"checkpoint": "a", "monitor": "off"}, {"checkpoint": "b"}, {}):
        saved_parameters = SavedParameters()
        saved_parameters.open(tmp_path / "encoder.json")
        saved_parameters.update("/pes/wrist/encoder", changes)
    assert saved_parameters.get_values("/pes/wrist/encoder") == {
        "checkpoint": "b",
        "monitor": "off",
    }
    assert saved_parameters.get_values("/pes/scene/encoder") == {}
