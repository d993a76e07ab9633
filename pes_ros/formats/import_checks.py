"""Checks for an imported episode that lost frames, or whose map misinterprets the source."""

import numpy as np

from pes_ros.core.actions import HOLD, SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSITION, QUATERNION
from pes_ros.data.episodes.episode import Episode
from pes_ros.messages import topics

_MIN_KEPT_FRACTION = 0.85
_MAX_LAG_S = 1.0
_MIN_MOVING_STROKE = 0.5
_MAX_STATIC_STROKE = 0.02
_MIN_CORRELATION = 0.6
_MAX_OFFSET_M = 0.04
_MAX_OFFSET_RAD = 0.3


def find_anomalies(episode: Episode) -> list[str]:
    """Return a warning for each anomaly. Each can have a harmless cause, so none is an error."""
    warnings = [_check_frame_count(episode), _check_commanded_frames(episode)]
    warnings += [f"The stream {phrase}." for phrase in episode.describe_heavy_losses()]
    if not episode.info.robot.joints and episode.duration_s > 0:
        actions = episode.interpolate_actions(episode.stamps_ns)
        frame_rate_hz = (len(episode) - 1) / episode.duration_s
        lag_count = min(len(episode) // 3, round(_MAX_LAG_S * frame_rate_hz)) + 1
        warnings.append(_check_tool_point(episode.states, actions, lag_count))
        warnings.append(_check_gripper(episode.states[:, GRIPPER], actions[:, GRIPPER], lag_count))
    return [warning for warning in warnings if warning]


def describe_message_counts(episode: Episode) -> str:
    """Return the number of messages in each stream, as a comma-separated list."""
    return ", ".join(f"{stream.messages} on {name}" for name, stream in episode.streams.items())


def _check_frame_count(episode: Episode) -> str | None:
    """A frame needs an image from each camera, so the slowest camera sets the expected count."""
    streams = [
        episode.streams[topics.IMAGE_COMPRESSED.with_prefix(slot).name]
        for slot in episode.info.views
    ]
    image_count = min(stream.messages for stream in streams)
    source_duration_s = max(
        (stream.messages - 1) / stream.rate_hz if stream.rate_hz else 0 for stream in streams
    )
    period_s = float(np.median(np.diff(episode.stamps_ns))) / SECOND_NS if len(episode) > 1 else 0
    if (
        len(episode) >= _MIN_KEPT_FRACTION * image_count
        and episode.duration_s + 2 * period_s >= _MIN_KEPT_FRACTION * source_duration_s
    ):
        return None
    return (
        f"Only {len(episode)} frames ({episode.duration_s:.1f} s of {source_duration_s:.1f} s) "
        "have an image from every camera and the robot's state at the same time. "
        f"Messages: {describe_message_counts(episode)}."
    )


def _check_commanded_frames(episode: Episode) -> str | None:
    commanded_count = int((episode.sources != HOLD).sum())
    if commanded_count >= len(episode) / 2:
        return None
    return f"Only {commanded_count} of {len(episode)} frames have an action to train on."


def _check_tool_point(states: Array, actions: Array, lag_count: int) -> str | None:
    """An arm reaches some of its targets, unless states and actions have different tool points."""
    distances_m = []
    angles_rad = []
    for lag in range(lag_count):
        targets = actions[: len(actions) - lag]
        reached = states[lag:]
        distances_m.append(np.linalg.norm(targets[:, POSITION] - reached[:, POSITION], axis=1))
        cosines = np.abs((targets[:, QUATERNION] * reached[:, QUATERNION]).sum(axis=1))
        angles_rad.append(2 * np.arccos(cosines.clip(0, 1)))
    offset_m = np.concatenate(distances_m).min()
    offset_rad = np.concatenate(angles_rad).min()
    if offset_m <= _MAX_OFFSET_M and offset_rad <= _MAX_OFFSET_RAD:
        return None
    return (
        f"The measured pose is always at least {offset_m:.3f} m and {np.degrees(offset_rad):.0f} "
        "degrees from the action. Check that the state and the action have the same tool point "
        "and frame."
    )


def _check_gripper(measured: Array, commanded: Array, lag_count: int) -> str | None:
    """Compare the measured and the commanded openings, each (n,) from 0 to 1."""
    measured_stroke = float(np.ptp(measured))
    commanded_stroke = float(np.ptp(commanded))
    remedy = "Check source, pick, open and closed of both grippers in the map."
    settles_on_command = abs(measured[-1] - commanded[-1]) < _MIN_MOVING_STROKE
    if max(measured_stroke, commanded_stroke) < _MIN_MOVING_STROKE:
        return None
    if commanded_stroke < _MAX_STATIC_STROKE and settles_on_command:
        return None
    if min(measured_stroke, commanded_stroke) < _MAX_STATIC_STROKE:
        return (
            f"The gripper's measured opening varies by {measured_stroke:.2f} and its command by "
            f"{commanded_stroke:.2f}. {remedy}"
        )
    measured = (measured - measured.mean()) / measured.std()
    commanded = (commanded - commanded.mean()) / commanded.std()
    correlations = [
        np.mean(commanded[: len(commanded) - lag] * measured[lag:]) for lag in range(lag_count)
    ]
    if min(correlations) < -_MIN_CORRELATION and max(correlations) < _MIN_CORRELATION / 2:
        return f"The gripper opens when it is commanded to close. {remedy}"
    return None
