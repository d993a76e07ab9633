"""The list of a dataset's episodes, and the selection of some by id, index or outcome."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from pes_ros.data.annotation.labels import LABELS_FILE_NAME
from pes_ros.data.episodes.dataset import MIN_EPISODES_PER_WORKER
from pes_ros.data.episodes.discovery import (
    DISCARDED_DIRECTORY,
    list_distinct_episodes,
    list_episode_directories,
    require_dataset_directory,
)
from pes_ros.data.episodes.episode import read_episode
from pes_ros.errors import PesError, require_known
from pes_ros.system.parallel import parallel_map
from pes_ros.system.paths import expand_user
from pes_ros.system.progress import track_progress

ListedOutcome = Literal["success", "failure", "kept", "interrupted", "damaged"]
"""An episode's stored outcome, or `damaged` for an episode that cannot be read."""

_MAX_IDS_IN_MESSAGE = 5


@dataclass(frozen=True)
class EpisodeListing:
    """One row of `pes episodes list`. The field names are its JSON keys."""

    index: int
    """The position in the list, which is the episode's index in a `Dataset`."""
    id: str
    """The name of the episode's directory."""
    outcome: str
    frames: int = 0
    seconds: float = 0.0
    task_text: str = ""
    has_labels: bool = False
    error: str | None = None
    """The reason why a damaged episode cannot be read."""


def list_episodes(data: str | Path, *, removed: bool = False) -> list[EpisodeListing]:
    """List the episodes of the dataset `data`, or with `removed` those that can be restored."""
    dataset = expand_user(data)
    require_dataset_directory(dataset)
    if removed:
        return _read_listings(list_episode_directories(dataset / DISCARDED_DIRECTORY))
    return _read_listings(list_distinct_episodes(dataset))


def select_episodes(
    directories: Sequence[Path],
    *,
    ids: Collection[str],
    index: Collection[int],
    outcome: Collection[str],
    description: str,
) -> list[Path]:
    """Return those of `directories` that match any id, index or outcome, in their order.

    A negative index counts from the end. An unknown id or index raises a PesError, which names
    the directories by `description`.
    """
    names = [directory.name for directory in directories]
    selected_names = set()
    for episode_id in ids:
        if episode_id not in names:
            hint = " To select by position, use `index`." if episode_id.isdecimal() else ""
            raise PesError(
                f"There is no {episode_id!r} among the {description}{_format_ids(names)}.{hint}"
            )
        selected_names.add(episode_id)
    for episode_index in index:
        if not -len(names) <= episode_index < len(names):
            raise PesError(
                f"`index` {episode_index} is out of range for the {len(names)} {description}."
            )
        selected_names.add(names[episode_index])
    for name in outcome:
        require_known("outcome", name, get_args(ListedOutcome))
    if outcome:
        selected_names |= {row.id for row in _read_listings(directories) if row.outcome in outcome}
    return [directory for directory in directories if directory.name in selected_names]


def _format_ids(ids: Sequence[str]) -> str:
    ellipsis = ", ..." if len(ids) > _MAX_IDS_IN_MESSAGE else ""
    return f" ({', '.join(ids[:_MAX_IDS_IN_MESSAGE]) or 'none'}{ellipsis})"


def _read_listings(directories: Sequence[Path]) -> list[EpisodeListing]:
    # A worker process may have another working directory.
    items = [(index, directory.absolute()) for index, directory in enumerate(directories)]
    listings = parallel_map(_read_listing, items, None, MIN_EPISODES_PER_WORKER)
    return list(track_progress(listings, "Reading episodes", len(items)))


def _read_listing(item: tuple[int, Path]) -> EpisodeListing:
    index, directory = item
    try:
        episode = read_episode(directory)
    except PesError as error:
        return EpisodeListing(index, directory.name, "damaged", error=str(error))
    return EpisodeListing(
        index=index,
        id=directory.name,
        outcome=episode.outcome,
        frames=len(episode),
        seconds=round(episode.duration_s, 2),
        task_text=episode.info.task_text,
        has_labels=(directory / LABELS_FILE_NAME).exists(),
    )
