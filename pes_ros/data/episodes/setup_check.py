"""Checks that all episodes of a dataset have one robot, action rate and set of cameras."""

from contextlib import suppress
from pathlib import Path

from pes_ros.data.episodes.bag_reader import read_episode_info
from pes_ros.data.episodes.bag_writer import MCAP_NAME, EpisodeInfo
from pes_ros.data.episodes.discovery import list_episode_directories, list_unfinished_episodes
from pes_ros.errors import PesError

SETUP_FIELDS = "robot", "rate_hz", "views", "depth", "sim_task"
"""The fields of `EpisodeInfo` that are equal in all episodes of a dataset."""


def read_dataset_setup(dataset: Path) -> EpisodeInfo | None:
    """Return the info of the first readable episode, even one that is being recorded, or None."""
    for directory in (*list_episode_directories(dataset), *list_unfinished_episodes(dataset)):
        with suppress(PesError):
            return read_episode_info(directory)
    return None


def require_matching_dataset(info: EpisodeInfo, dataset: Path) -> None:
    """Raise a PesError if `dataset` has episodes whose setup differs from that of `info`."""
    if bag_path := next(dataset.glob(f"*/{MCAP_NAME}"), None):
        require_same_setup(read_episode_info(bag_path.parent), info, dataset)


def require_same_setup(first: EpisodeInfo, other: EpisodeInfo, subject: Path | str) -> None:
    """Raise a PesError that names the first of `SETUP_FIELDS` in which two episodes differ.

    `subject` begins the message: the dataset, or the operation that would mix the episodes.
    """
    for name in SETUP_FIELDS:
        expected = getattr(first, name)
        actual = getattr(other, name)
        if actual != expected:
            raise PesError(
                f"{subject} cannot mix setups: episode {first.id} has {name} {expected} and "
                f"{other.id} has {actual}. Use a separate dataset for each setup."
            )
