"""Resampling of episodes for export: one frame per period, with no gaps."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.bag_writer import SUCCESS, EpisodeInfo
from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.segments import extract_segments
from pes_ros.errors import PesError
from pes_ros.formats.import_map import validate_rate
from pes_ros.vision.preprocessing import ImagePreprocessor

_TOLERANCE_PERIODS = 0.75
"""The largest offset of a frame from its tick. A 30 Hz camera may drop one frame at 20 Hz."""
_MAX_FRAME_INTERVAL_PERIODS = 1.1


@dataclass(frozen=True, kw_only=True)
class ResampledEpisode:
    """An exported episode of n frames that are one period apart."""

    info: EpisodeInfo
    succeeded: bool
    stamps_ns: Array
    """(n,) capture times of the frames."""
    states: Array
    """(n, axes)"""
    actions: Array
    """(n, axes)"""
    frames: Iterator[dict[str, ImageArray]]
    """The RGB image of each slot. Exhaust it before requesting the next episode."""


@dataclass
class ExportResult:
    """What an export wrote. The field names are the keys of `pes export --json`."""

    episodes: int = 0
    frames: int = 0
    gaps: int = 0
    """The number of gaps at which an episode was split."""
    frames_not_demonstrated: int = 0
    """The number of frames that were omitted because no demonstrator commanded the robot."""
    dropped_depth: tuple[str, ...] = ()
    """The slots whose depth images were not exported."""


class DatasetResampler:
    """Iterates over the demonstration segments of a dataset's usable episodes, split at gaps."""

    def __init__(self, dataset: Path, rate_hz: float | None, image_size_px: int | None) -> None:
        self._dataset = dataset
        self._rate_hz = None if rate_hz is None else validate_rate(rate_hz)
        self._image_size_px = image_size_px
        self._shapes_by_slot: dict[str, tuple[int, ...]] = {}
        self.result = ExportResult()

    def __iter__(self) -> Iterator[ResampledEpisode]:
        for episode in iterate_usable_episodes(self._dataset):
            yield from self._resample_episode(episode)
        if not self.result.episodes:
            raise PesError(f"{self._dataset} has no segment that a demonstrator commanded.")

    def _resample_episode(self, episode: Episode) -> Iterator[ResampledEpisode]:
        info = replace(episode.info, rate_hz=self._rate_hz or episode.info.rate_hz)
        self.result.dropped_depth = info.depth
        runs = list(self._find_runs(replace(episode, info=info)))
        frames = self._read_frames(episode, {index for indices, _ in runs for index in indices})
        if self._image_size_px:
            # Resized frames are already cropped.
            info = replace(info, crops={})
        for run_index, (frame_indices, actions) in enumerate(runs):
            self.result.episodes += 1
            self.result.frames += len(frame_indices)
            yield ResampledEpisode(
                info=info,
                succeeded=episode.outcome == SUCCESS and run_index == len(runs) - 1,
                stamps_ns=episode.stamps_ns[frame_indices],
                states=episode.states[frame_indices, : actions.shape[1]],
                actions=actions,
                frames=islice(frames, len(frame_indices)),
            )

    def _find_runs(self, episode: Episode) -> Iterator[tuple[Array, Array]]:
        """Yield the frame indices (n,) and the actions (n, axes) of each run without a gap."""
        period_ns = SECOND_NS / episode.info.rate_hz
        interval_ns = np.median(np.diff(episode.stamps_ns)) if len(episode) > 1 else 0
        if interval_ns > _MAX_FRAME_INTERVAL_PERIODS * period_ns:
            raise PesError(
                f"Episode {episode.info.id} has {SECOND_NS / interval_ns:.1f} frames per second, "
                f"too few to export at {episode.info.rate_hz:g} Hz without repeating frames. "
                "Lower `rate_hz`."
            )
        self.result.frames_not_demonstrated += len(episode)
        for segment in extract_segments(episode, 1, keep_idle=True):
            # The frames of a demonstrator's pause are kept, with the last action before the pause.
            span = np.arange(segment.frame_indices[0], segment.frame_indices[-1] + 1)
            runs = resample_to_rate(episode.stamps_ns[span], period_ns)
            self.result.frames_not_demonstrated -= len(span)
            self.result.gaps += len(runs) - 1
            for frame_indices in (span[run] for run in runs if len(run) > 1):
                action_indices = np.searchsorted(segment.frame_indices, frame_indices, "right") - 1
                yield frame_indices, segment.action_chunks[action_indices, 0]

    def _read_frames(
        self, episode: Episode, frame_indices: set[int]
    ) -> Iterator[dict[str, ImageArray]]:
        size_px = self._image_size_px
        cameras = {} if size_px is None else episode.info.get_cameras(size_px)
        preprocessors = {
            slot: ImagePreprocessor(replace(camera, depth=False))
            for slot, camera in cameras.items()
        }
        for frame_index, compressed_frames in enumerate(episode.read_compressed_frames()):
            if frame_index not in frame_indices:
                continue
            images = {slot: frame.decode_color() for slot, frame in compressed_frames.items()}
            for slot, preprocess in preprocessors.items():
                images[slot] = preprocess(images[slot])
            for slot, image in images.items():
                self._require_constant_shape(episode, slot, image.shape)
            yield images

    def _require_constant_shape(self, episode: Episode, slot: str, shape: tuple[int, ...]) -> None:
        first_shape = self._shapes_by_slot.setdefault(slot, shape)
        if shape != first_shape:
            raise PesError(
                f"Episode {episode.info.id} has {slot} frames of {shape[:2]} px, but earlier "
                f"frames had {first_shape[:2]}. Set `image_size_px`."
            )


def resample_to_rate(stamps_ns: Array, period_ns: float) -> list[list[int]]:
    """Return runs of indices into `stamps_ns` (n,), with the frame nearest to each tick.

    No frame is used twice. A new run starts where a tick has no frame within the tolerance.
    """
    # Times and delays are in periods.
    times = ((stamps_ns - stamps_ns[0]) / period_ns).tolist()
    runs = [[0]]
    for index in range(1, len(times)):
        delay = times[index] - times[runs[-1][0]] - len(runs[-1])
        next_delay = delay + times[index + 1] - times[index] if index + 1 < len(times) else 0.5
        if delay > _TOLERANCE_PERIODS:
            runs.append([index])
        elif delay >= -min(_TOLERANCE_PERIODS, abs(next_delay)):
            runs[-1].append(index)
    return runs
