"""The synchronizer and the arm on a controlled clock, with a robot that can inject faults."""

import heapq
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from pes_ros.config.rig import load_rig
from pes_ros.control.arm.controller import ArmController
from pes_ros.core.actions import SECOND_NS, ActionChunk
from pes_ros.core.rotations import apply_rotvec, compute_rotvec_between
from pes_ros.core.synchronization.synchronizer import ObservationSynchronizer
from pes_ros.core.synchronization.timing import ChunkTimingMonitor
from pes_ros.system.paths import get_share_directory

CARTESIAN_RIG = load_rig(get_share_directory() / "config/standin.yaml")
JOINT_RIG = load_rig(get_share_directory() / "config/standin_joints.yaml")
BACK_ENDS = "pose", "twist", "joints"
START_NS = 1000 * SECOND_NS
CONTROLLER_LAG_S = 0.05


def create_rig(back_end, **arm):
    """Return the stand-in's rig with the settings `arm`, and by default no force limit."""
    rig = JOINT_RIG if back_end == "joints" else CARTESIAN_RIG
    arm = replace(rig.arm, **{"max_force_n": None, **arm})
    driver = rig.driver if arm.has_wrench_limit else replace(rig.driver, wrench_topic="")
    return replace(rig, arm=arm, driver=driver)


@dataclass
class VirtualRobot:
    """A robot that applies `gain` to each commanded axis after `delay_s`, and drifts by `drift`.

    A pose has six axes: translation, then rotation. A joint robot has one for each joint.
    """

    back_end: str
    pose: np.ndarray
    gain: np.ndarray | float = 1.0
    delay_s: float = 0.0
    drift: np.ndarray | float = 0.0
    """The displacement per second."""
    max_speed: float = np.inf

    def __post_init__(self):
        self._origin = self.pose
        self._offset = 0.0
        self._queue = deque()
        self._command = None

    def receive(self, command, now_ns):
        self._queue.append((now_ns + self.delay_s * SECOND_NS, command))

    def advance(self, now_ns, dt_s):
        while self._queue and self._queue[0][0] <= now_ns:
            self._command = self._queue.popleft()[1]
        step = self._subtract_poses(self.pose, self.pose)
        if self._command and self.back_end == "twist":
            step = self.gain * self._command.twist * dt_s
        elif self._command:
            error = (
                self.gain * self._subtract_poses(self._command.pose, self._origin)
                + self._offset
                - self._subtract_poses(self.pose, self._origin)
            )
            step = error * min(1.0, dt_s / CONTROLLER_LAG_S)
        self._offset += self.drift * dt_s
        step = step.clip(-self.max_speed * dt_s, self.max_speed * dt_s) + self.drift * dt_s
        if self.back_end == "joints":
            self.pose = self.pose + step
        else:
            self.pose = np.append(self.pose[:3] + step[:3], apply_rotvec(self.pose[3:], step[3:]))

    def _subtract_poses(self, first, second):
        if self.back_end == "joints":
            return first - second
        return np.append(first[:3] - second[:3], compute_rotvec_between(first[3:], second[3:]))


def get_start_pose(back_end):
    return np.array([0, 1, -0.5, 0.2, 0.1] if back_end == "joints" else [0.4, 0, 0.2, 1, 0, 0, 0.0])


@dataclass(frozen=True)
class VirtualRigTiming:
    camera_rates_hz: tuple = (30, 30)
    latencies_s: tuple = (0.03, 0.03)
    loss_fraction: float = 0.0
    state_rate_hz: float = 100
    gripper_rate_hz: float = 2
    policy_rate_hz: float = 20
    chunk_length: int = 8


class VirtualGraph:
    """An event-driven graph whose policy commands the first axis at over the speed limit."""

    def __init__(self, back_end, rig, timing, seed=0):
        self.rig = rig
        self.timing = timing
        self.now_ns = START_NS
        self.arm = ArmController(
            rig.arm, rig.robot, simulated=False, uses_twist=back_end == "twist"
        )
        self.robot = VirtualRobot(back_end, get_start_pose(back_end))
        self.synchronizer = ObservationSynchronizer(["wrist", "scene"], rig.robot.action_space)
        limit = rig.arm.joint_limits.get("shoulder")
        self.max_speed = limit.max_speed if limit else rig.arm.limits.max_speed_m_s
        self.timing_error = None
        self.frame_counts = {"wrist": 0, "scene": 0}
        self.observation_count = 0
        self.muted_streams = set()
        self.stamp_offsets_ns = {}
        self._rng = np.random.default_rng(seed)
        self._chunk_timing = ChunkTimingMonitor()
        self._events = []
        self._robot_ns = START_NS
        cameras = zip(self.frame_counts, timing.camera_rates_hz, timing.latencies_s, strict=True)
        self._streams = {name: (rate_hz, latency_s) for name, rate_hz, latency_s in cameras} | {
            "pose": (timing.state_rate_hz, 0),
            "gripper": (timing.gripper_rate_hz, 0),
            "command": (rig.arm.command_rate_hz, 0),
        }
        for name, (rate_hz, _) in self._streams.items():
            self._schedule_event(name, START_NS + round(self._rng.random() * SECOND_NS / rate_hz))

    def run_for(self, duration_s, until=lambda: False):
        end_ns = self.now_ns + duration_s * SECOND_NS
        while self._events[0][0] <= end_ns and not until():
            self.now_ns, name, stamp_ns = heapq.heappop(self._events)
            self._schedule_event(name, stamp_ns + round(SECOND_NS / self._streams[name][0]))
            if name not in self.muted_streams:
                self._handle_event(name, stamp_ns + self.stamp_offsets_ns.get(name, 0))

    def _schedule_event(self, name, stamp_ns):
        rate_hz, latency_s = self._streams[name]
        delay_s = latency_s + self._rng.uniform(0, min(0.004, 0.5 / rate_hz))
        heapq.heappush(self._events, (stamp_ns + round(delay_s * SECOND_NS), name, stamp_ns))

    def _handle_event(self, name, stamp_ns):
        if name == "command":
            self._send_command()
            return
        if name == "pose":
            self.arm.update_pose(self.robot.pose, self.rig.robot.action_frame, stamp_ns)
            self.synchronizer.add_pose(stamp_ns, self.robot.pose)
        elif name == "gripper":
            self.synchronizer.add_gripper(stamp_ns, 1.0)
        elif self._rng.random() >= self.timing.loss_fraction:
            self.frame_counts[name] += 1
            self.synchronizer.add_view(name, stamp_ns, None)
        if observation := self.synchronizer.pop_observation():
            self.observation_count += 1
            self._run_policy(observation)

    def _run_policy(self, observation):
        timing = self.timing
        robot = self.rig.robot
        action_width = len(robot.action_space.axes)
        actions = np.tile(observation.state[:action_width], (timing.chunk_length, 1))
        times_s = np.arange(1, timing.chunk_length + 1) / timing.policy_rate_hz
        actions[:, 0] += 1.1 * self.max_speed * (times_s + 0.2)
        chunk = ActionChunk.from_rate(
            observation.stamp_ns, actions, timing.policy_rate_hz, robot, "policy"
        )
        self._chunk_timing.update(chunk, timing.policy_rate_hz, self.now_ns, not self.arm.enabled)
        self.timing_error = self._chunk_timing.problem
        if not self.timing_error:
            self.arm.arbiter.submit_chunk(chunk, self.now_ns)

    def _send_command(self):
        self.robot.advance(self.now_ns, (self.now_ns - self._robot_ns) / SECOND_NS)
        self._robot_ns = self.now_ns
        if command := self.arm.compute_command(self.now_ns):
            self.robot.receive(command, self.now_ns)
