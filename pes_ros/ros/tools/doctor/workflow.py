"""Run every check of a rig: its checkpoints, its drivers' topics, its timing and its home pose."""

import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions

from pes_ros.config.rig import Rig
from pes_ros.control.rig_timing import RigTiming
from pes_ros.errors import PesError
from pes_ros.messages.topics import NAMESPACE, DriverTopics
from pes_ros.ros.bringup.graph import resolve_namespace
from pes_ros.ros.bringup.launcher import load_launch_rig
from pes_ros.ros.bringup.rig_policy import load_rig_policy
from pes_ros.ros.framework.dds_profile import DdsProfile, select_dds_profile
from pes_ros.ros.framework.domain_isolation import get_rig_environment
from pes_ros.ros.framework.executor import CachedWaitSetExecutor
from pes_ros.ros.framework.node import PesNode
from pes_ros.ros.tools.doctor.camera_check import CameraCheck
from pes_ros.ros.tools.doctor.cartesian_checks import CartesianRobotChecks
from pes_ros.ros.tools.doctor.check_result import CheckGroup, CheckResult, run_check
from pes_ros.ros.tools.doctor.joint_checks import JointBoundsCheck, JointRobotChecks, LeaderArmCheck
from pes_ros.ros.tools.doctor.wrench_check import WrenchCheck
from pes_ros.runtime.decoder import DecoderInfo
from pes_ros.runtime.policy_checkpoints import DECODER

_DISCOVERY_DURATION_S = 3.5
"""A driver on Fast DDS may stay undiscovered until its next announcement, which is every 3 s."""
_SAMPLING_DURATION_S = 2.0
_SPIN_TIMEOUT_S = 0.05


def diagnose_rig(
    rig_path: Path, *, decoder: str = "", namespace: str = NAMESPACE
) -> list[CheckResult]:
    """Check the rig file's checkpoints and, unless the rig is simulated, its running drivers.

    `decoder` and `namespace` have the same meaning as the launch arguments.
    """
    rig = load_launch_rig({"config": str(rig_path), "decoder": decoder})
    checkpoint_result, decoder_info = _check_checkpoints(rig)
    if rig.sim:
        return [checkpoint_result]
    return [checkpoint_result, *check_live_rig(rig, decoder_info, namespace)]


def check_live_rig(
    rig: Rig, decoder: DecoderInfo | None = None, namespace: str = NAMESPACE
) -> list[CheckResult]:
    """Sample the drivers' topics for a few seconds, and check them against `rig` and `decoder`."""
    # The checks must discover exactly the nodes that the rig's graph would discover.
    os.environ.update(get_rig_environment(rig))
    select_dds_profile(DdsProfile.CAMERA)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = _DoctorNode(rig, resolve_namespace(namespace))
        node.sample_topics()
        return list(node.run_checks(decoder))
    finally:
        rclpy.try_shutdown()


def _check_checkpoints(rig: Rig) -> tuple[CheckResult, DecoderInfo | None]:
    subject = "checkpoints"
    try:
        policy = load_rig_policy(rig) if rig.sim or DECODER in rig.models else None
    except PesError as error:
        return CheckResult(subject, ok=False, text=str(error)), None
    if not policy:
        return CheckResult(subject, ok=True, text="the rig has no decoder"), None
    text = f"{policy.decoder.path} and its encoders are compatible with this rig"
    return CheckResult(subject, ok=True, text=text), policy.decoder.info


class _DoctorNode(PesNode):
    def __init__(self, rig: Rig, namespace: str) -> None:
        super().__init__("doctor", namespace)
        self._rig = rig
        self._groups: list[CheckGroup] = []
        robot_checks: JointRobotChecks | CartesianRobotChecks
        if rig.robot.joints:
            robot_checks = JointRobotChecks(self, rig, _SAMPLING_DURATION_S)
            self._groups.append(robot_checks)
            self._groups.extend(LeaderArmCheck(self, rig, name) for name in rig.teleop.leaders)
        else:
            robot_checks = CartesianRobotChecks(self, rig)
            self._groups.append(robot_checks)
            if rig.arm.joint_bounds:
                self._groups.append(JointBoundsCheck(self, rig))
        if wrench_topic := DriverTopics.from_driver(rig.driver).wrench:
            self._groups.append(WrenchCheck(self, rig, wrench_topic))
        camera_checks = {slot: CameraCheck(self, rig, slot) for slot in rig.devices}
        self._groups.extend(camera_checks.values())
        self._state_stream = robot_checks.state_stream
        self._camera_streams = {slot: check.stream for slot, check in camera_checks.items()}

    def sample_topics(self) -> None:
        executor = CachedWaitSetExecutor()
        executor.add_node(self)
        _spin_for(executor, _DISCOVERY_DURATION_S)
        for group in self._groups:
            group.subscribe()
        _spin_for(executor, _SAMPLING_DURATION_S)

    def run_checks(self, decoder: DecoderInfo | None) -> Iterator[CheckResult]:
        for group in self._groups:
            yield from group.run_checks()
        streams = self._state_stream, *self._camera_streams.values()
        if all(stream.is_measurable for stream in streams):
            yield run_check("timing", partial(self._check_timing, decoder))
        yield run_check("home", self._check_home)

    def on_input_rejected(self, reason: str) -> None:
        # In practice, only images fail to decode.
        for stream in self._camera_streams.values():
            stream.error = stream.error or reason

    def _check_timing(self, decoder: DecoderInfo | None) -> str:
        timing = RigTiming(
            camera_rates_hz={slot: stream.rate_hz for slot, stream in self._camera_streams.items()},
            camera_latency_s=max(stream.age_s for stream in self._camera_streams.values()),
            state_rate_hz=self._state_stream.rate_hz,
        )
        timing.validate(self._rig.arm, self._rig.robot)
        if not decoder:
            return "the rates are sufficient for the limits; set a decoder to check its chunks too"
        timing.validate_policy(decoder.chunk_length, decoder.rate_hz)
        return "the rates and latencies are sufficient for the limits and the policy's chunks"

    def _check_home(self) -> str:
        self._rig.arm.require_home(self._rig.robot)
        return "the home pose is within the limits"


def _spin_for(executor: CachedWaitSetExecutor, duration_s: float) -> None:
    end_s = time.monotonic() + duration_s
    while time.monotonic() < end_s:
        executor.spin_once(timeout_sec=_SPIN_TIMEOUT_S)
