"""Extraction of an episode's demonstration segments, with idle periods removed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pes_ros.core.actions import HOLD, HOME, POLICY, REPLAY, SECOND_NS, compute_chunk_times
from pes_ros.core.array_types import Array
from pes_ros.data.episodes.episode import Episode

_MAX_STATIONARY_GRIPPER_STEP = 0.005
"""The largest fraction of its travel that a stationary gripper moves in one period."""
_MIN_PAUSE_S = 0.15
_MAX_GRIPPER_DURATION_S = 2.0
_RETAINED_FINAL_PAUSE_S = 0.3
"""The part of a final pause that is retained, so that a policy learns to stop."""


@dataclass(frozen=True)
class DemonstrationSegment:
    """A contiguous part of an episode in which a demonstrator commanded the arm."""

    frame_indices: Array
    """The indices (n,) of the segment's frames in the episode."""
    action_chunks: Array
    """The action labels (n, length, axes). They skip pauses and never extend past the segment."""
    idle_frame_count: int
    """The number of frames that were removed as pauses."""


def extract_segments(
    episode: Episode, chunk_length: int, keep_idle: bool = False
) -> Iterator[DemonstrationSegment]:
    """Yield the segments of `episode`. A policy rollout contributes only its interventions."""
    for start, stop in _find_runs(~np.isin(episode.sources, (POLICY, HOME, REPLAY))):
        frame_indices = np.arange(start, stop)
        frame_indices = frame_indices[episode.sources[frame_indices] != HOLD]
        if len(frame_indices):
            yield _build_segment(episode, frame_indices, chunk_length, keep_idle)


def _find_runs(mask: Array) -> Array:
    """Return the start and stop index (runs, 2) of each run of true values in `mask` (n,)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _build_segment(
    episode: Episode, frame_indices: Array, chunk_length: int, keep_idle: bool
) -> DemonstrationSegment:
    rate_hz = episode.info.rate_hz
    period_ns = round(SECOND_NS / rate_hz)
    start_ns = episode.stamps_ns[frame_indices[0]]
    last_action_ns = _find_last_action_ns(episode, frame_indices[-1], period_ns) - start_ns
    frame_periods, frame_phases_ns = np.divmod(
        episode.stamps_ns[frame_indices] - start_ns, period_ns
    )
    grid_ns = start_ns + period_ns * np.arange(frame_periods[-1] + 2)
    is_idle = _find_idle_periods(episode, grid_ns) & (not keep_idle)
    is_retained = ~is_idle[frame_periods]

    # Chunks are sampled in active time, which does not advance during pauses.
    # `active_periods` maps each period of active time to its period of real time.
    active_periods = np.append(np.flatnonzero(~is_idle), len(is_idle) + np.arange(chunk_length + 1))
    active_times_ns = np.searchsorted(active_periods, frame_periods) * period_ns + frame_phases_ns
    chunk_times_ns = compute_chunk_times(active_times_ns[is_retained], chunk_length, rate_hz)
    chunk_periods, chunk_phases_ns = np.divmod(chunk_times_ns, period_ns)
    real_times_ns = active_periods[chunk_periods] * period_ns + chunk_phases_ns
    action_times_ns = start_ns + np.minimum(real_times_ns, last_action_ns)
    return DemonstrationSegment(
        frame_indices=frame_indices[is_retained],
        action_chunks=episode.interpolate_actions(action_times_ns),
        idle_frame_count=int((~is_retained).sum()),
    )


def _find_last_action_ns(episode: Episode, last_frame_index: int, period_ns: int) -> int:
    """Return the time of a segment's last action, before another source commands the arm."""
    source = episode.sources[last_frame_index]
    after_ns = episode.stamps_ns[last_frame_index] + period_ns
    chunks = episode.executed_chunks
    own_times_ns = [chunk.times_ns[0] for chunk in chunks if chunk.source == source]
    other_times_ns = [chunk.times_ns[0] for chunk in chunks if chunk.source != source]
    handover_ns = min((time_ns for time_ns in other_times_ns if time_ns > after_ns), default=np.inf)
    return int(max(time_ns for time_ns in own_times_ns if time_ns < handover_ns))


def _find_idle_periods(episode: Episode, grid_ns: Array) -> Array:
    """Return a mask (n - 1,) of the periods of `grid_ns` (n,) with no arm or gripper motion."""
    rate_hz = episode.info.rate_hz
    space = episode.action_space
    commands = episode.interpolate_actions(grid_ns)
    is_stationary = space.find_stationary_steps(commands, rate_hz)
    travels = space.compute_gripper_travel(episode.actions)
    max_gripper_steps = round(_MAX_GRIPPER_DURATION_S * rate_hz)
    for axis, travel in zip(space.gripper_indices, travels, strict=True):
        threshold = _MAX_STATIONARY_GRIPPER_STEP * travel
        openings = np.interp(
            grid_ns - grid_ns[0], episode.stamps_ns - grid_ns[0], episode.states[:, axis]
        )
        is_gripper_moving = np.abs(np.diff(openings)) > threshold
        is_stationary &= ~is_gripper_moving
        # Waiting for the gripper is part of the task, even before a slow gripper starts to move.
        for step in np.flatnonzero(np.abs(np.diff(commands[:, axis])) > threshold):
            moving_offsets = np.flatnonzero(is_gripper_moving[step : step + max_gripper_steps])
            is_stationary[step : step + moving_offsets.max(initial=0) + 1] = False
    is_idle = np.zeros_like(is_stationary)
    # An episode's first period precedes its first action, so it always appears stationary.
    min_pause_periods = max(2, round(_MIN_PAUSE_S * rate_hz))
    for start, stop in _find_runs(is_stationary):
        is_idle[start:stop] = stop - start >= min_pause_periods
    if not is_idle.all():
        last_active = np.flatnonzero(~is_idle)[-1]
        is_idle[last_active : last_active + 1 + round(_RETAINED_FINAL_PAUSE_S * rate_hz)] = False
    return is_idle
