"""Cross-validation folds of the real recordings, and their episodes as arrays.

The monitor was developed on the SO-101 episodes whose index is 0 or 2 modulo 5, and on the even
DROID episodes. Those are trained on here, and never scored.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.commands import run_pes
from benchmarks.policies import droid, real_so101
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.discovery import find_dataset_episodes
from pes_ros.data.episodes.episode import Episode, read_episode
from pes_ros.data.samples.segments import extract_segments
from pes_ros.data.samples.views import iterate_camera_frames
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.system.atomic_io import create_temporary_directory
from pes_ros.vision.preprocessing import ImagePreprocessor

RUN_DIRECTORY = Path("runs") / "monitor"
DATASETS = {
    "so101": real_so101.RUN_DIRECTORY / "all",
    "droid": RUN_DIRECTORY / "droid",
    "so101_cube": RUN_DIRECTORY / "so101_cube",
}


@dataclass(frozen=True)
class Fold:
    """A policy that is trained on all episodes of a dataset except `test_indices`."""

    dataset: str
    test_indices: tuple[int, ...]
    training_options: str = ""

    @property
    def name(self) -> str:
        return f"{self.dataset}_{self.test_indices[0]}"

    @property
    def directory(self) -> Path:
        return RUN_DIRECTORY / self.name

    def link_episodes(self) -> None:
        """Create the datasets `training_data` and `test_data` in `directory`."""
        for index, episode in enumerate(find_dataset_episodes(DATASETS[self.dataset])):
            split = "test_data" if index in self.test_indices else "training_data"
            link = self.directory / split / episode.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.symlink_to(episode.resolve())


FOLDS = (
    *(Fold("so101", tuple(range(first, 71, 5))) for first in (1, 3, 4)),
    *(Fold("droid", indices, "--without exterior_2") for indices in ((1, 5, 9), (3, 7))),
    *(Fold("so101_cube", indices) for indices in ((1, 3), (2,))),
)


@dataclass(frozen=True)
class TestEpisode:
    """An episode's preprocessed frames, and the labels of the m frames that are no pause."""

    episode: Episode
    images: dict[str, ImageArray]
    scored_rows: Array
    """(m,)"""
    demonstrated_actions: Array
    """(m, chunk_length, axes)"""


def import_datasets() -> None:
    """Import the three datasets. PES_TEST_DATA and PES_SO101_DATA name their sources."""
    real_so101.prepare_splits()
    if not DATASETS["droid"].exists():
        with create_temporary_directory(RUN_DIRECTORY) as temporary_directory:
            droid.import_pickplace(temporary_directory / "droid")
            (temporary_directory / "droid").rename(DATASETS["droid"])
    cube_source = Path(os.environ["PES_TEST_DATA"]) / "so101_cube_to_bowl"
    run_pes("import", cube_source, "--out", DATASETS["so101_cube"])


def load_test_episodes(dataset: Path, policy: PolicyCheckpoints) -> list[TestEpisode]:
    """Decode each episode of `dataset` once, for the cameras of `policy`."""
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    preprocessors = {slot: ImagePreprocessor(camera) for slot, camera in cameras.items()}
    test_episodes = []
    for episode in map(read_episode, find_dataset_episodes(dataset)):
        images = [
            {slot: preprocessors[slot](frame) for slot, frame in frames.items()}
            for frames in iterate_camera_frames(episode, range(len(episode)), cameras, None)
        ]
        segments = list(extract_segments(episode, policy.decoder.info.chunk_length))
        test_episodes.append(
            TestEpisode(
                episode,
                {slot: np.array([frames[slot] for frames in images]) for slot in cameras},
                np.concatenate([segment.frame_indices for segment in segments]),
                np.concatenate([segment.action_chunks for segment in segments]),
            )
        )
    return test_episodes
