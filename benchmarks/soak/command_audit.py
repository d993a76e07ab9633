"""A check of every command that the robot was sent against the rig's limits."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.control.settings.arm import ArmSettings
from pes_ros.core.actions import HOLD, SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.messages import codecs, topics
from pes_ros.messages.topics import Topic
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.framework.node import RECORDING_QOS

_TARGET_POSE = topics.TARGET_POSE.with_prefix(topics.SIM_PREFIX)
_TOLERANCE = 1e-6
_RECENT_POSE_COUNT = 4
"""Any of this many poses before a command may have been the newest that the arm node had."""


class CommandAuditor:
    """Collects commands and poses while `client` spins. A ratio above 1 exceeds its limit."""

    def __init__(self, client: GraphClient, arm: ArmSettings) -> None:
        self._limits = arm.get_cartesian_limits()
        self._command_rate_hz = arm.command_rate_hz
        self._messages: dict[Topic, list[bytes]] = {
            topic: [] for topic in (_TARGET_POSE, topics.CURRENT_POSE, topics.EXECUTED_ACTION)
        }
        for topic, messages in self._messages.items():
            client.subscribe(topic, messages.append, RECORDING_QOS)

    def audit(self) -> dict[str, Any]:
        """Return the largest ratio to each limit, and the number of commands that exceeded it."""
        chunks = map(codecs.decode_chunk, self._messages[topics.EXECUTED_ACTION])
        source_by_time = {int(chunk.times_ns[0]): chunk.source for chunk in chunks}
        times_ns, targets = self._decode_poses(_TARGET_POSE)
        sources = np.array([source_by_time.get(time, "unknown") for time in times_ns.tolist()])
        is_moving = sources != HOLD
        recent_poses = self._find_recent_poses(times_ns)
        ratios = {
            **self._compute_pose_ratios(targets, recent_poses, is_moving),
            **self._compute_motion_ratios(times_ns, targets, is_moving),
        }
        # Indices count from the end, because a speed or acceleration belongs to its last command.
        violations = {
            name: np.flatnonzero(values > 1 + _TOLERANCE) - len(values)
            for name, values in ratios.items()
        }
        violating_indices = np.unique(np.concatenate(list(violations.values())))
        is_pulled_back = self._find_pulled_back_targets(targets, recent_poses)
        return {
            "by_source": dict(Counter(sources.tolist())),
            "worst_share_of_limit": {
                name: round(values.max(), 6) for name, values in ratios.items()
            },
            "past_a_limit": {name: len(indices) for name, indices in violations.items()},
            "commands_past_any": len(violating_indices),
            "of_those_drawn_back_by_the_lead_limit": int(is_pulled_back[violating_indices].sum()),
        }

    def _decode_poses(self, topic: Topic) -> tuple[Array, Array]:
        headers, poses = zip(*map(codecs.decode_pose, self._messages[topic]), strict=True)
        return np.array([header.stamp_ns for header in headers]), np.array(poses)

    def _find_recent_poses(self, times_ns: Array) -> list[Array]:
        """Return the measured poses (commands, 7) before each command, newest first."""
        stamps_ns, poses = self._decode_poses(topics.CURRENT_POSE)
        newest_indices = np.searchsorted(stamps_ns, times_ns, "right") - 1
        return [poses[(newest_indices - age).clip(0)] for age in range(_RECENT_POSE_COUNT)]

    def _compute_pose_ratios(
        self, targets: Array, recent_poses: list[Array], is_moving: Array
    ) -> dict[str, Array]:
        """A hold stops the arm wherever it is, so only the lead limits apply to it."""
        limits = self._limits
        leads = [_compute_distances(targets, poses) for poses in recent_poses]
        lead_m, lead_rad = np.min(leads, axis=0)
        min_m = np.array(limits.workspace_min_m)
        max_m = np.array(limits.workspace_max_m)
        workspace_ratio = np.abs((2 * targets[:, :3] - min_m - max_m) / (max_m - min_m)).max(1)
        # The arm may be held slightly outside the workspace, and may then only move toward it.
        is_approaching = np.append(False, np.diff(workspace_ratio) <= _TOLERANCE**2)
        is_returning = is_approaching & (workspace_ratio > 1)
        nominal_poses = np.tile([0, 0, 0, *limits.orientation_xyzw], (len(targets), 1))
        _, rotation_rad = _compute_distances(targets, nominal_poses)
        return {
            "workspace": workspace_ratio * (is_moving & ~is_returning),
            "rotation": rotation_rad * is_moving / limits.max_rotation_rad,
            "lead": lead_m / limits.max_lead_m,
            "angular lead": lead_rad / limits.max_angular_lead_rad,
        }

    def _compute_motion_ratios(
        self, times_ns: Array, targets: Array, is_moving: Array
    ) -> dict[str, Array]:
        limits = self._limits
        dt_s = np.diff(times_ns) / SECOND_NS
        is_continuous = is_moving[1:] & is_moving[:-1]
        steps = np.array(_compute_distances(targets[1:], targets[:-1]))
        speeds = steps / dt_s * is_continuous
        # A late command travels no further, so the next one would appear to accelerate.
        is_on_time = (dt_s < 2 / self._command_rate_hz) & is_continuous
        accelerations = np.diff(speeds) / dt_s[1:] * is_on_time[:-1]
        return {
            "speed": speeds[0] / limits.max_speed_m_s,
            "angular speed": speeds[1] / limits.max_angular_speed_rad_s,
            "acceleration": accelerations[0] / limits.max_acceleration_m_s2,
            "angular acceleration": accelerations[1] / limits.max_angular_acceleration_rad_s2,
        }

    def _find_pulled_back_targets(self, targets: Array, recent_poses: list[Array]) -> Array:
        """Return where the arm was further from the previous target than the lead limits allow."""
        previous_targets = np.roll(targets, 1, axis=0)
        gaps = [_compute_distances(previous_targets, poses) for poses in recent_poses[:2]]
        gap_m, gap_rad = np.max(gaps, axis=0)
        limits = self._limits
        return np.asarray((gap_m > limits.max_lead_m) | (gap_rad > limits.max_angular_lead_rad))


def _compute_distances(poses: Array, other_poses: Array) -> tuple[Array, Array]:
    """Return the distances (n,) in meters and in radians between two series of poses (n, 7)."""
    rotations = Rotation.from_quat(poses[:, 3:]) * Rotation.from_quat(other_poses[:, 3:]).inv()
    return np.linalg.norm(poses[:, :3] - other_poses[:, :3], axis=1), rotations.magnitude()
