"""The jobs of a benchmark. Each writes one directory from the directories of its dependencies."""

import hashlib
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from pes_ros.bench.cache_key import compute_code_digest
from pes_ros.config.monitor import MONITOR_OFF, MonitorSettings
from pes_ros.config.rig import load_sim_rig
from pes_ros.core.array_types import ImageArray
from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.evaluation.closed_loop import ClosedLoopEvaluator, EpisodeRunner
from pes_ros.learn.config import TrainingConfig
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints, get_checkpoint_path
from pes_ros.runtime.signatures import compute_probe_error, find_incompatibility
from pes_ros.sim.environment import SIM_RATE_HZ
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.vision.overlay import (
    ERROR_COLOR,
    OK_COLOR,
    TEXT_COLOR,
    concatenate_images,
    draw_caption,
)
from pes_ros.vision.preprocessing import Camera
from pes_ros.vision.video_writer import write_video

SlotCameras = tuple[tuple[str, Camera], ...]
"""The camera of each slot, in a hashable form."""

OUTCOME_FILE_NAME = "outcome.json"
VIDEO_FILE_NAME = "clip.mp4"
_VIDEO_TILE_PX = 112
_VIDEO_TRAILING_STEPS = 15


@dataclass(frozen=True)
class BenchmarkJob(ABC):
    """A deterministic unit of work. Fields that are jobs are its dependencies."""

    uses_learning_code: ClassVar[bool] = True

    @property
    def dependencies(self) -> tuple["BenchmarkJob", ...]:
        return tuple(value for value in vars(self).values() if isinstance(value, BenchmarkJob))

    @cached_property
    def cache_key(self) -> str:
        """A name that depends on the code and on all settings, including the data's seeds."""
        text = f"{compute_code_digest(self.uses_learning_code)}{self!r}"
        job_type = type(self).__name__.removesuffix("Job").lower()
        return f"{job_type}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"

    def get_directory(self, cache: Path) -> Path:
        """Return the directory in `cache` that exists once this job has finished."""
        return cache / self.cache_key

    @abstractmethod
    def run(self, output_directory: Path, cache: Path) -> None:
        """Write the output. `output_directory` may contain the files of an interrupted attempt."""


@dataclass(frozen=True)
class CollectionJob(BenchmarkJob):
    """Records one scripted demonstration for each initial state."""

    uses_learning_code = False
    task: str
    initial_state_seeds: range

    def run(self, output_directory: Path, cache: Path) -> None:
        recorder = DemonstrationRecorder(self.task, load_sim_rig(), output_directory)
        for seed in self.initial_state_seeds:
            if not recorder.get_episode_directory(seed).exists():
                recorder(seed)


@dataclass(frozen=True)
class AnchorJob(BenchmarkJob):
    """Selects an anchor set from a dataset."""

    collection_job: CollectionJob
    settings: AnchorSettings

    def run(self, output_directory: Path, cache: Path) -> None:
        dataset = self.collection_job.get_directory(cache)
        anchors = select_anchors(dataset, self.settings, Camera.image_size_px)
        anchors.save(output_directory / ANCHORS_FILE_NAME)

    def load_anchors(self, cache: Path) -> AnchorSet:
        """Return this job's cached output."""
        return AnchorSet.load(self.get_directory(cache) / ANCHORS_FILE_NAME)


@dataclass(frozen=True)
class TrainingJob(BenchmarkJob):
    """Trains a policy on a dataset, as seen through `cameras`."""

    collection_job: CollectionJob
    anchor_job: AnchorJob
    cameras: SlotCameras
    config: TrainingConfig

    def run(self, output_directory: Path, cache: Path) -> None:
        from pes_ros.learn.training.run import run_training

        run_training(
            self.collection_job.get_directory(cache),
            output_directory,
            dict(self.cameras),
            self.anchor_job.load_anchors(cache),
            self.config,
            render_snapshot,
            overwrite=True,
        )


@dataclass(frozen=True)
class RelinkJob(BenchmarkJob):
    """Exports a trained policy's networks under another method that has the same training."""

    training_job: TrainingJob
    anchor_job: AnchorJob
    method: str

    def run(self, output_directory: Path, cache: Path) -> None:
        from pes_ros.learn.checkpoints.relink import relink_policy

        decoder_path = get_checkpoint_path(self.training_job.get_directory(cache), DECODER)
        policy = PolicyCheckpoints({DECODER: decoder_path})
        anchors = self.anchor_job.load_anchors(cache)
        config = replace(self.training_job.config, method=self.method)
        relink_policy(policy, anchors, config, render_snapshot, output_directory)


@dataclass(frozen=True, kw_only=True)
class EvaluationJob(BenchmarkJob):
    """Evaluates the base policy on `cameras`, with the donor's encoder in `slot` if one is set."""

    task: str
    initial_state_seeds: range
    base_job: TrainingJob | RelinkJob
    cameras: SlotCameras
    slot: str = ""
    donor_job: TrainingJob | RelinkJob | None = None
    blind_slots: tuple[str, ...] = ()

    def get_checkpoint_paths(self, cache: Path) -> dict[str, Path]:
        """Return the base policy's decoder, and the donor's encoder under the name of its slot."""
        paths = {DECODER: get_checkpoint_path(self.base_job.get_directory(cache), DECODER)}
        if self.donor_job:
            paths[self.slot] = get_checkpoint_path(self.donor_job.get_directory(cache), self.slot)
        return paths

    def create_evaluator(self, cache: Path) -> ClosedLoopEvaluator:
        """Return the evaluator. Its monitor is off, so that only the networks are measured."""
        return ClosedLoopEvaluator(
            self.task,
            replace(load_sim_rig(), cameras=dict(self.cameras)),
            self.get_checkpoint_paths(cache),
            self.blind_slots,
            monitoring=MonitorSettings(MONITOR_OFF),
        )

    def run(self, output_directory: Path, cache: Path) -> None:
        evaluator = self.create_evaluator(cache)
        failed_seeds = [seed for seed in self.initial_state_seeds if not evaluator(seed)]
        success_count = len(self.initial_state_seeds) - len(failed_seeds)
        outcome = {"successes": success_count, "failed_seeds": failed_seeds}
        if self.donor_job:
            policy = PolicyCheckpoints(self.get_checkpoint_paths(cache))
            signature = policy.encoders[self.slot].signature
            slot_spec = policy.decoder.slot_specs[self.slot]
            outcome["probe_error"] = round(compute_probe_error(signature, slot_spec), 2)
            outcome["fits"] = not find_incompatibility(signature, slot_spec)
        (output_directory / OUTCOME_FILE_NAME).write_text(json.dumps(outcome))


@dataclass(frozen=True)
class VideoJob(BenchmarkJob):
    """Renders an evaluation's first episode, above the same episode without the encoder swap."""

    evaluation_job: EvaluationJob

    @property
    def dependencies(self) -> tuple[BenchmarkJob, ...]:
        return self.evaluation_job.dependencies

    def run(self, output_directory: Path, cache: Path) -> None:
        max_steps = ClosedLoopEvaluator.max_steps
        stitched = _render_episode(self.evaluation_job, cache, "stitched", max_steps)
        frame_count = len(stitched) + _VIDEO_TRAILING_STEPS
        control_job = replace(self.evaluation_job, donor_job=None)
        control = _render_episode(control_job, cache, "no swap", frame_count)
        # An episode that has ended keeps showing its last frame.
        frames = (
            np.vstack([episode[min(step, len(episode) - 1)] for episode in (stitched, control)])
            for step in range(frame_count)
        )
        write_video(frames, output_directory / VIDEO_FILE_NAME, SIM_RATE_HZ)


def _render_episode(
    job: EvaluationJob, cache: Path, title: str, max_steps: int
) -> list[ImageArray]:
    """Return the captioned camera images of each step. The last caption has the outcome."""
    runner = EpisodeRunner(job.create_evaluator(cache), job.initial_state_seeds[0])
    frames: list[ImageArray] = []

    def record_frame(images: dict[str, ImageArray]) -> None:
        color_images = [image[..., :3] for image in images.values()]
        frames.append(concatenate_images(color_images, _VIDEO_TILE_PX))

    succeeded = any(runner.step(record_frame) for _ in range(max_steps))
    width_px = frames[0].shape[1]
    outcome, color = ("success", OK_COLOR) if succeeded else ("failure", ERROR_COLOR)
    captions = [draw_caption(title, width_px, TEXT_COLOR)] * (len(frames) - 1)
    captions.append(draw_caption(f"{title}: {outcome}", width_px, color))
    return [np.vstack(parts) for parts in zip(captions, frames, strict=True)]
