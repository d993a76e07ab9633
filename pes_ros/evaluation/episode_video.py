"""Videos of simulated episodes: each encoder's input, with the episode's seed and outcome."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pes_ros.config.monitor import RecoveryStep
from pes_ros.core.array_types import ImageArray
from pes_ros.evaluation.closed_loop import ClosedLoopEvaluator, EpisodeRunner
from pes_ros.evaluation.fault_plan import EpisodeFaults
from pes_ros.evaluation.results import EpisodeResult
from pes_ros.runtime.recovery.status import MonitorStatus
from pes_ros.sim.environment import SIM_RATE_HZ
from pes_ros.system.atomic_io import create_temporary_directory, move_durably
from pes_ros.system.outputs import reserve_output_directory, reserve_output_file
from pes_ros.system.paths import expand_user
from pes_ros.system.signals import defer_stop_signals
from pes_ros.vision.overlay import CameraTile, draw_overlay, wrap_lines
from pes_ros.vision.video_concatenation import VideoChapter, concatenate_videos
from pes_ros.vision.video_writer import VIDEO_SUFFIXES, write_video

_CLIP_PATTERNS = "failure_seed_*.mp4", "success_seed_*.mp4"
_REPORT_LINE_COUNT = 4
"""A line is as wide as all tiles, so each slot has room for about 140 characters."""
_FREEZE_FRAME_COUNT = round(SIM_RATE_HZ / 2)
"""The last frame of an episode is repeated, so that a viewer can see how it ended."""


@dataclass(frozen=True)
class _StepSnapshot:
    tiles: list[CameraTile]
    monitor_text: str
    has_fault: bool


@dataclass(frozen=True)
class EpisodeVideoWriter:
    """Writes a clip of each episode to `clip_directory`, and then moves the clips to `output`.

    It is picklable, so that each worker process encodes the episodes that it simulates.
    """

    output: Path
    clip_directory: Path

    def record_episode(
        self, evaluator: ClosedLoopEvaluator, seed: int, faults: EpisodeFaults
    ) -> EpisodeResult:
        """Run one episode and write its clip."""
        # Every frame shows the outcome, so drawing starts only when the episode has ended.
        snapshots: list[_StepSnapshot] = []
        result = evaluator.run_episode(
            seed,
            faults,
            lambda runner: snapshots.append(_capture_step(runner, evaluator.blind_slots)),
        )
        frames = _draw_frames(snapshots, result, faults)
        write_video(frames, self._get_clip_path(result), SIM_RATE_HZ)
        return result

    def write_output(self, results: Sequence[EpisodeResult]) -> tuple[Path, ...]:
        """Join or move the clips of `results`, failures first, and return the written files."""
        ordered_results = sorted(results, key=lambda result: result.success)
        if _is_single_file(self.output):
            chapters = [
                VideoChapter(
                    path=self._get_clip_path(result),
                    title=_describe_outcome(result),
                    duration_s=(result.step_count + _FREEZE_FRAME_COUNT) / SIM_RATE_HZ,
                )
                for result in ordered_results
            ]
            concatenate_videos(chapters, self.output)
            return (self.output,)
        clips = [self._get_clip_path(result) for result in ordered_results]
        with defer_stop_signals():
            # An earlier run's clip of the same seed may have the other outcome in its name.
            for pattern in _CLIP_PATTERNS:
                for stale_clip in self.output.glob(pattern):
                    stale_clip.unlink()
            return tuple(move_durably(clip, self.output / clip.name) for clip in clips)

    def _get_clip_path(self, result: EpisodeResult) -> Path:
        outcome = "success" if result.success else "failure"
        return self.clip_directory / f"{outcome}_seed_{result.seed:07d}.mp4"


@contextmanager
def open_video_output(video: str | Path, overwrite: bool) -> Iterator[EpisodeVideoWriter]:
    """Reserve `video`, which is a video file or a directory of clips, and yield its writer."""
    path = expand_user(video).absolute()
    if _is_single_file(path):
        parent = path.parent
        reservation = reserve_output_file(
            path, overwrite=overwrite, suffixes=VIDEO_SUFFIXES, parameter="video"
        )
    else:
        parent = path
        reservation = reserve_output_directory(
            path, overwrite=overwrite, protected_patterns=_CLIP_PATTERNS, parameter="video"
        )
    with reservation, create_temporary_directory(parent) as clip_directory:
        yield EpisodeVideoWriter(path, clip_directory)


def _is_single_file(path: Path) -> bool:
    return bool(path.suffix) and not path.is_dir()


def _capture_step(runner: EpisodeRunner, blind_slots: Sequence[str]) -> _StepSnapshot:
    output = runner.output
    tiles = []
    for slot, monitor in runner.monitors.items():
        path = monitor.encoder.path
        encoder_name = "blind" if slot in blind_slots else f"{path.parent.name}/{path.stem}"
        image = runner.images.get(slot)
        if output and slot in output.encoder_outputs and slot not in blind_slots:
            image = output.encoder_outputs[slot].image
        tiles.append(CameraTile(slot, image, str(runner.cameras[slot].get_lens()), encoder_name))
    statuses = output.camera_status if output else {}
    reports = [_describe_status(slot, status) for slot, status in statuses.items() if status.alarm]
    has_fault = any(status.fault for status in statuses.values())
    return _StepSnapshot(tiles, "; ".join(reports) or "no camera fault reported", has_fault)


def _describe_status(slot: str, status: MonitorStatus) -> str:
    label = "warning" if status.step == RecoveryStep.NONE else status.step.value.replace("_", " ")
    return f"{label.upper()} {slot}: {status.alarm}"


def _draw_frames(
    snapshots: Sequence[_StepSnapshot], result: EpisodeResult, faults: EpisodeFaults
) -> Iterator[ImageArray]:
    descriptions = faults.describe_slots()
    onset_text = f" from {faults.start_s:g} s" if faults.start_s else ""
    for step, snapshot in enumerate(snapshots, start=1):
        is_clean = not faults.has_started((step - 1) / SIM_RATE_HZ)
        # The line count is constant, because the clips of one video must have one size.
        lines = [
            (f"{tile.slot}{onset_text}: {descriptions[tile.slot]}", is_clean)
            if tile.slot in descriptions
            else (f"{tile.slot}: no fault applied", True)
            for tile in snapshot.tiles
        ]
        heading = f"{_describe_outcome(result)}, step {step} of {result.step_count}"
        lines.append((heading, result.success))
        report = wrap_lines([(snapshot.monitor_text, not snapshot.has_fault)], len(snapshot.tiles))
        lines += [*report, *[("", True)] * _REPORT_LINE_COUNT][:_REPORT_LINE_COUNT]
        frame = draw_overlay(snapshot.tiles, lines)
        yield frame
    yield from [frame] * _FREEZE_FRAME_COUNT


def _describe_outcome(result: EpisodeResult) -> str:
    return f"seed {result.seed}: {'SUCCESS' if result.success else 'FAILURE'}"
