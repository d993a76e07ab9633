"""Reversible removal of episodes. Each is one atomic rename, and no file is ever deleted."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pes_ros.data.episodes.bag_reader import read_episode_info
from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.data.episodes.discovery import (
    DISCARDED_DIRECTORY,
    REMOVAL_MARKER_NAME,
    find_duplicates,
    find_unused_path,
    list_distinct_episodes,
    list_episode_directories,
    require_dataset_directory,
)
from pes_ros.data.episodes.setup_check import read_dataset_setup, require_same_setup
from pes_ros.data.management.listing import select_episodes
from pes_ros.data.recording.episode_recorder import discard_episode
from pes_ros.errors import PesError
from pes_ros.system.atomic_io import move_durably
from pes_ros.system.outputs import reserve_output_directory
from pes_ros.system.paths import expand_user

_Selector = TypeVar("_Selector", str, int)


def remove_episodes(
    data: str | Path,
    ids: str | Iterable[str] = (),
    *,
    index: int | Iterable[int] = (),
    outcome: str | Iterable[str] = (),
) -> list[str]:
    """Move the episodes that match any id, index or outcome into the `discarded` subdirectory.

    A process that is already reading the dataset keeps reading them from there.

    Args:
        data: The dataset.
        ids: Episode ids, as `list_episodes` gives them.
        index: Positions in `list_episodes(data)`. A negative one counts from the end.
        outcome: `success`, `failure`, `kept`, `interrupted` or `damaged`.

    Returns:
        The ids of the removed episodes, which `restore_episodes` accepts.

    Raises:
        PesError: Nothing is selected, or an id or index does not exist. Nothing is removed then.
    """
    ids, index, outcome = _to_list(ids), _to_list(index), _to_list(outcome)
    if not (ids or index or outcome):
        raise PesError("Select the episodes to remove: give their ids, `index` or `outcome`.")
    with _lock_dataset(data) as dataset:
        directories = select_episodes(
            list_distinct_episodes(dataset),
            ids=ids,
            index=index,
            outcome=outcome,
            description=f"episodes of {dataset}",
        )
        # A copy is ignored only while its original is in the dataset, so it is removed first.
        duplicates = find_duplicates(list_episode_directories(dataset))
        copies = [copy for copy, original in duplicates.items() if original in directories]
        for directory in (*copies, *directories):
            (directory / REMOVAL_MARKER_NAME).touch()
            discard_episode(directory)
    return [directory.name for directory in (*directories, *copies)]


def restore_episodes(
    data: str | Path,
    ids: str | Iterable[str] = (),
    *,
    index: int | Iterable[int] = (),
    outcome: str | Iterable[str] = (),
    all: bool = False,
) -> list[str]:
    """Move removed episodes, or those that the recorder discarded, back into the dataset.

    Args:
        data: The dataset.
        ids: Episode ids, as `list_episodes(data, removed=True)` gives them.
        index: Positions in that list. A negative one counts from the end.
        outcome: `success`, `failure`, `kept`, `interrupted` or `damaged`.
        all: Restore every removed episode.

    Returns:
        The ids of the restored episodes. An id that is in use again gets a suffix, such as `~2`.

    Raises:
        PesError: Nothing is selected, an id or index does not exist, or an episode's setup differs
            from the dataset's. Nothing is restored then.
    """
    ids, index, outcome = _to_list(ids), _to_list(index), _to_list(outcome)
    if not (ids or index or outcome or all):
        raise PesError(
            "Select the episodes to restore: give their ids, `index`, `outcome` or `all`."
        )
    restored_ids = []
    with _lock_dataset(data) as dataset:
        candidates = list_episode_directories(dataset / DISCARDED_DIRECTORY)
        directories = select_episodes(
            candidates,
            ids=ids,
            index=[*index, *range(len(candidates))] if all else index,
            outcome=outcome,
            description=f"removed episodes of {dataset}",
        )
        _require_one_setup(directories, dataset)
        for directory in directories:
            destination = move_durably(directory, find_unused_path(dataset / directory.name))
            (destination / REMOVAL_MARKER_NAME).unlink(missing_ok=True)
            restored_ids.append(destination.name)
    return restored_ids


@contextmanager
def _lock_dataset(data: str | Path) -> Iterator[Path]:
    dataset = expand_user(data)
    require_dataset_directory(dataset)
    if (dataset / MCAP_NAME).exists():
        raise PesError(f"{dataset} is one episode. Give its dataset and its id, {dataset.name}.")
    with reserve_output_directory(dataset, wait=True, parameter="data"):
        yield dataset


def _require_one_setup(directories: Collection[Path], dataset: Path) -> None:
    infos = []
    for directory in directories:
        # A damaged episode can be restored too, although its setup is unknown.
        with suppress(PesError):
            infos.append(read_episode_info(directory))
    dataset_info = read_dataset_setup(dataset)
    for info in infos:
        require_same_setup(dataset_info or infos[0], info, dataset)


def _to_list(values: _Selector | Iterable[_Selector]) -> list[_Selector]:
    return [values] if isinstance(values, str | int) else list(values)
