"""The faults and decisions that the arm pipeline adds to the controller."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.arm.pipeline import ArmConnectionState, ArmPipeline
from pes_ros.core.actions import HOLD, POLICY, SECOND_NS, ActionChunk
from pes_ros.errors import PesError

RIG = load_sim_rig()
SETTINGS = replace(RIG.arm, joint_bounds={})
POSE = np.array(RIG.arm.home)
PERIOD_NS = SECOND_NS // 100
HEALTHY = ArmConnectionState(state_topic="robot/current_pose", is_state_from_simulator=True)
DRIVER_FAULT = Hold(HoldReason.CONTROLLER_UNAVAILABLE, "no controller")


class PipelineDriver:
    """Feeds an enabled pipeline a constant pose and a policy's chunks."""

    def __init__(self, simulated=False, settings=SETTINGS):
        self.pipeline = ArmPipeline(settings, RIG.robot, simulated=simulated, uses_twist=False)
        self.now_ns = 1000 * SECOND_NS
        self.steady_ns = 0
        self.pipeline.enable(self.now_ns)
        assert self.run_cycle().source == POLICY

    def run_cycle(self, with_chunk=True):
        self.now_ns += PERIOD_NS
        self.steady_ns += PERIOD_NS
        self.pipeline.process_pose(POSE, RIG.robot.base_frame, self.now_ns)
        if with_chunk:
            actions = np.tile(np.append(POSE, 1.0), (4, 1))
            chunk = ActionChunk.from_rate(self.now_ns, actions, 20, RIG.robot, POLICY)
            self.pipeline.process_chunk(chunk, self.now_ns)
        return self.pipeline.run_cycle(self.now_ns, self.steady_ns)


@pytest.mark.parametrize(
    ("duplicate_topic", "is_state_from_simulator", "expected_reason"),
    [
        ("/pes/policy/actions", False, HoldReason.DUPLICATE_PUBLISHER),
        (None, False, HoldReason.NOT_SIMULATOR),
        (None, True, HoldReason.CONTROLLER_UNAVAILABLE),
    ],
)
def test_most_serious_connection_fault_holds_the_arm_until_it_clears(
    duplicate_topic, is_state_from_simulator, expected_reason
):
    driver = PipelineDriver(simulated=True)
    state = replace(
        HEALTHY,
        duplicate_topic=duplicate_topic,
        is_state_from_simulator=is_state_from_simulator,
        driver_fault=DRIVER_FAULT,
    )
    driver.pipeline.process_connection_state(state)
    assert driver.run_cycle().source == HOLD
    assert driver.pipeline.hold_reason is expected_reason
    driver.pipeline.process_connection_state(HEALTHY)
    assert driver.run_cycle().source == POLICY


@pytest.mark.parametrize(("simulated", "dry_run"), [(False, False), (True, True)])
def test_real_arm_and_dry_run_accept_state_from_any_node(simulated, dry_run):
    driver = PipelineDriver(simulated, replace(SETTINGS, dry_run=dry_run))
    driver.pipeline.process_connection_state(replace(HEALTHY, is_state_from_simulator=False))
    assert driver.run_cycle().source == POLICY


def test_gripper_failure_disables_the_arm():
    driver = PipelineDriver()
    failure = Hold(HoldReason.GRIPPER_FAILURE, "aborted")
    driver.pipeline.process_connection_state(replace(HEALTHY, gripper_failure=failure))
    driver.pipeline.process_connection_state(HEALTHY)
    assert driver.run_cycle().source == HOLD
    assert not driver.pipeline.is_enabled
    assert driver.pipeline.hold_reason is HoldReason.GRIPPER_FAILURE


@pytest.mark.parametrize("jump_ns", [-SECOND_NS, SECOND_NS])
def test_clock_jump_disables_even_a_simulated_arm(jump_ns):
    driver = PipelineDriver(simulated=True)
    driver.now_ns += jump_ns
    driver.run_cycle()
    assert not driver.pipeline.is_enabled
    assert driver.pipeline.hold_reason is HoldReason.CLOCK_JUMP


def test_fault_timeout_names_the_policys_problem():
    driver = PipelineDriver()
    driver.pipeline.process_policy_status("no new frame from scene")
    assert driver.pipeline.describe_hold() is None
    for _ in range(100):
        driver.run_cycle(with_chunk=False)
    assert driver.pipeline.hold_reason is HoldReason.FAULT_TIMEOUT
    assert driver.pipeline.describe_hold().endswith("; policy: no new frame from scene")


def test_controller_is_replaced_only_while_disabled_and_stays_disabled():
    driver = PipelineDriver(simulated=True)
    pipeline = driver.pipeline
    with pytest.raises(PesError, match="read-only while the arm is enabled"):
        pipeline.replace_controller(pipeline.create_controller(SETTINGS))
    pipeline.disable()
    pipeline.replace_controller(pipeline.create_controller(SETTINGS))
    assert driver.run_cycle() is None
    assert not pipeline.is_enabled
    assert pipeline.is_idle
    pipeline.start_homing(driver.now_ns)
    assert not pipeline.is_idle
