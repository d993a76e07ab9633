"""The teleop session's actions and service calls, on a controlled clock."""

import numpy as np
import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.teleop.service_calls import ServiceCall, TeleopService
from pes_ros.control.teleop.session import TeleopSession
from pes_ros.core.actions import HOLD, HOME, POLICY, SECOND_NS, ActionChunk

RIG = load_sim_rig()
POSE = np.array(RIG.arm.home)
PERIOD_NS = SECOND_NS // 50
RESET_CALL = ServiceCall(TeleopService.RESET_SIM)


class TeleopSessionDriver:
    """Feeds a session the state of a stationary, enabled arm."""

    def __init__(self, **options):
        self.session = TeleopSession(RIG.teleop, RIG.arm, RIG.robot, **options)
        self.now_ns = 1000 * SECOND_NS
        self.session.process_arm_status(is_enabled=True)
        self.session.process_gripper_state(0.49)

    def press_key(self, key):
        return self.session.process_keys(key, self.now_ns)

    def respond(self, call, is_success=True):
        return self.session.process_response(call, is_success, self.now_ns)

    def execute_action(self, source, opening=0.49):
        actions = np.append(POSE, opening)[None]
        chunk = ActionChunk.from_rate(self.now_ns, actions, 20, RIG.robot, source)
        return self.session.process_executed_action(chunk)

    def run_cycle(self):
        self.now_ns += PERIOD_NS
        self.session.process_pose(POSE, self.now_ns)
        return self.session.run_cycle(self.now_ns)

    def collect_calls(self, duration_s):
        cycle_count = round(duration_s * SECOND_NS / PERIOD_NS)
        return [call for _ in range(cycle_count) for call in self.run_cycle().calls]


def test_interrupted_move_home_resets_the_simulator_once():
    driver = TeleopSessionDriver(simulated=True)
    driver.press_key("h")
    calls = [call for source in (HOME, HOLD) * 3 for call in driver.execute_action(source).calls]
    assert calls == [RESET_CALL]
    assert driver.session.is_homing
    driver.respond(RESET_CALL)
    assert not driver.session.is_homing
    assert driver.collect_calls(2) == []


def test_real_arm_finishes_homing_when_it_disables_itself():
    driver = TeleopSessionDriver()
    driver.press_key("h")
    driver.execute_action(HOME)
    assert driver.session.process_arm_status(is_enabled=False).calls == []
    assert not driver.session.is_homing
    assert driver.run_cycle().chunk is None


def test_home_is_requested_three_times_after_teleop_releases_the_arm():
    driver = TeleopSessionDriver()
    driver.press_key("w")
    assert driver.run_cycle().chunk
    driver.press_key("h")
    first_output = driver.run_cycle()
    assert (first_output.chunk, first_output.calls) == (None, [])
    assert driver.collect_calls(5) == [ServiceCall(TeleopService.HOME_ARM)] * 3
    assert not driver.session.is_homing


def test_halt_disables_the_arm_and_cancels_homing():
    driver = TeleopSessionDriver()
    driver.press_key("h")
    assert driver.press_key(" ").calls == [ServiceCall(TeleopService.DISABLE_ARM)]
    assert driver.collect_calls(5) == []


def test_episode_cannot_start_while_homing():
    driver = TeleopSessionDriver()
    driver.press_key("h")
    output = driver.press_key("b")
    assert output.calls == []
    assert "going home" in output.notices[0]


@pytest.mark.parametrize("is_success", [True, False])
def test_arm_is_enabled_only_after_the_recording_has_started(is_success):
    driver = TeleopSessionDriver()
    (call,) = driver.press_key("b").calls
    assert call.service is TeleopService.START_RECORDING
    expected_calls = [ServiceCall(TeleopService.ENABLE_ARM)] if is_success else []
    assert driver.respond(call, is_success).calls == expected_calls


def test_starting_a_recording_does_not_enable_a_policy():
    driver = TeleopSessionDriver(with_policy=True)
    (call,) = driver.press_key("b").calls
    assert driver.respond(call).calls == []


@pytest.mark.parametrize(
    ("is_recording", "is_success"), [(True, True), (True, False), (False, True)]
)
def test_arm_goes_home_only_after_an_episode_in_progress_has_ended(is_recording, is_success):
    driver = TeleopSessionDriver()
    driver.session.process_recorder_status(is_recording)
    (call,) = driver.press_key("x").calls
    driver.respond(call, is_success)
    assert driver.session.is_homing == (is_recording and is_success)


def test_takeover_keeps_the_policys_gripper_command_and_go_returns_control():
    driver = TeleopSessionDriver(with_policy=True)
    driver.execute_action(POLICY, opening=0.0)
    assert driver.run_cycle().chunk is None
    driver.press_key("w")
    (action,) = driver.run_cycle().chunk.actions
    assert action[0] > POSE[0]
    assert action[-1] == 0.0
    assert driver.press_key("o").calls == [ServiceCall(TeleopService.ENABLE_ARM)]
    assert driver.run_cycle().chunk is None


def test_simulated_episode_begins_by_opening_the_gripper():
    driver = TeleopSessionDriver(simulated=True)
    driver.execute_action(HOLD)
    assert driver.run_cycle().chunk.actions[0, -1] == 0.49
    driver.respond(*driver.press_key("b").calls)
    assert driver.run_cycle().chunk.actions[0, -1] == 1.0
