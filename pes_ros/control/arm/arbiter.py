"""Selects the source of commands. By priority: teleoperation, homing, a replay and the policy."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.control.arm.temporal_ensemble import TemporalEnsemble
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.core.actions import (
    CLOCK_TOLERANCE_NS,
    HOME,
    POLICY,
    REPLAY,
    SECOND_NS,
    TELEOP,
    ActionChunk,
    Robot,
)
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.timing import (
    ACTION_TIMEOUT_PERIODS,
    JITTER_S,
    MIN_RATE_HZ,
    StreamTimeout,
)

_HOMING_SPEED_FRACTION = 0.5
_HOMING_SETTLING_NS = 700_000_000
_HOME_TOLERANCE_LEAD_RATIO = 0.01


@dataclass(frozen=True)
class MotionGoal:
    """The pose and gripper opening that the active source requests, before any limit applies."""

    pose: Array
    gripper: float | None
    source: str
    stamp_ns: int
    """The stamp of the newest observation that contributed to the goal."""
    speed_fraction: float | Array = 1.0


class CommandArbiter:
    """Computes each instant's goal from chunks and homing requests, or the reason to hold."""

    def __init__(self, settings: ArmSettings, robot: Robot) -> None:
        self._robot = robot
        self._space = robot.action_space
        self._limits = settings.get_motion_limits(robot)
        self._home = settings.get_home(robot)
        self._timeouts: dict[str, StreamTimeout] = defaultdict(
            partial(StreamTimeout, settings.action_timeout_s, ACTION_TIMEOUT_PERIODS)
        )
        self._source = POLICY
        self._ensemble = TemporalEnsemble(self._space)
        self._accepted_ns = 0
        """The arrival time of the last accepted chunk."""
        self._received_ns: dict[str, int] = {}
        """By source, the arrival time of its last chunk, whether or not that was accepted."""
        self._fault: Hold | None = Hold(HoldReason.ACTIONS_MISSING, "no actions yet")
        self.is_homing = False
        self._home_reached_ns: int | None = None

    def submit_chunk(self, chunk: ActionChunk, now_ns: int) -> None:
        """Validate `chunk`, and execute it unless a source with a higher priority is active."""
        if fault := self._find_chunk_fault(chunk, now_ns):
            self.reject_chunk(fault, chunk.source, now_ns)
            return
        self._timeouts[chunk.source].add_stamp(chunk.stamp_ns)
        if self._arbitrate_source(chunk.source, now_ns) and self._ensemble.add_chunk(chunk):
            self._fault = None
            self._accepted_ns = now_ns
            self._source = chunk.source

    def reject_chunk(self, reason: str, source: str, now_ns: int) -> None:
        """If `source` has priority, hold the arm until the next valid chunk."""
        if self._arbitrate_source(source, now_ns):
            self._fault = Hold(HoldReason.ACTIONS_INVALID, reason)
            self._ensemble.clear()

    def start_homing(self) -> None:
        self.is_homing = True
        self._home_reached_ns = None
        self._ensemble.clear()

    def clear_chunks(self) -> None:
        self._ensemble.clear()

    def compute_goal(self, target: Array, now_ns: int) -> MotionGoal | Hold:
        """Return the goal for `now_ns`, given the currently commanded pose `target`."""
        if self.is_homing and self._home is not None:
            return self._compute_home_goal(target, self._home, now_ns)
        if self._fault:
            return self._fault
        timeout = self._timeouts[self._source]
        if not 0 <= now_ns - self._accepted_ns <= timeout.timeout_ns:
            return Hold(HoldReason.ACTIONS_STALE, "actions are stale")
        # The last action is extended over one lost frame, since a hold would restart the fade-in.
        overrun_s = min(timeout.period_s.value, 1 / MIN_RATE_HZ) + 2 * JITTER_S
        action = self._ensemble.compute_action(now_ns, round(overrun_s * SECOND_NS))
        if action is None:
            return Hold(HoldReason.ACTIONS_STALE, "actions ran out")
        chunk = self._ensemble.newest_chunk
        pose, opening = self._space.split_action(action)
        opening = None if opening is None else min(1.0, max(0.0, opening))
        return MotionGoal(
            pose=pose,
            gripper=opening,
            source=chunk.source,
            stamp_ns=chunk.stamp_ns,
            speed_fraction=self._limits.exclude_grippers(chunk.speed_fraction),
        )

    def is_source_active(self, source: str, now_ns: int) -> bool:
        """Return whether `source` has sent a chunk within its timeout."""
        received_ns = self._received_ns.get(source)
        age_ns = math.inf if received_ns is None else abs(now_ns - received_ns)
        return age_ns <= self._timeouts[source].timeout_ns

    def _arbitrate_source(self, source: str, now_ns: int) -> bool:
        """Mark `source` as active, and return whether it has priority."""
        self._received_ns[source] = now_ns
        if source == TELEOP:
            self.is_homing = False
            return True
        higher_sources = [TELEOP] if source == REPLAY else [TELEOP, REPLAY]
        return not self.is_homing and not any(
            self.is_source_active(other, now_ns) for other in higher_sources
        )

    def _compute_home_goal(self, target: Array, home: Array, now_ns: int) -> MotionGoal:
        pose, speed_fraction = self._limits.compute_home_waypoint(target, home)
        if self._limits.compute_lead_ratio(target, home) < _HOME_TOLERANCE_LEAD_RATIO:
            self._home_reached_ns = self._home_reached_ns or now_ns
            self.is_homing = now_ns - self._home_reached_ns < _HOMING_SETTLING_NS
        return MotionGoal(
            pose=pose,
            gripper=None,
            source=HOME,
            stamp_ns=now_ns,
            speed_fraction=_HOMING_SPEED_FRACTION * speed_fraction,
        )

    def _find_chunk_fault(self, chunk: ActionChunk, now_ns: int) -> str | None:
        robot = self._robot
        if (chunk.robot_name, chunk.frame_id) != (robot.name, robot.action_frame):
            return (
                f"actions are meant for robot {chunk.robot_name!r} in frame {chunk.frame_id!r}, "
                f"not {robot.name!r} in {robot.action_frame!r}"
            )
        if not len(chunk.actions) or not self._space.is_valid(chunk.actions):
            return f"actions are not finite {self._space.pose_name}s"
        if self._limits.is_far_outside(chunk.actions):
            return f"actions are far outside the {'joint limits' if robot.joints else 'workspace'}"
        if not 0 < chunk.speed_fraction <= 1:
            return f"the actions' speed fraction must be in (0, 1], got {chunk.speed_fraction}"
        if any(earlier >= later for earlier, later in pairwise(chunk.times_ns.tolist())):
            return "action times do not increase"
        if chunk.stamp_ns - now_ns > CLOCK_TOLERANCE_NS:
            return "actions are stamped in the future"
        if chunk.times_ns[-1] < now_ns:
            return "actions arrived too late"
        return None
