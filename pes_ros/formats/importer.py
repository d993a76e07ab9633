"""Writing of source episodes to a dataset, atomically and without duplicates."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pes_ros.core.actions import Robot
from pes_ros.data.episodes.bag_writer import BagWriter
from pes_ros.data.episodes.discovery import DISCARDED_DIRECTORY, list_episode_directories
from pes_ros.data.episodes.episode import Episode, read_episode
from pes_ros.data.episodes.setup_check import require_matching_dataset
from pes_ros.data.splits import IMPORTED_EPISODE_ID
from pes_ros.errors import PesError
from pes_ros.formats.import_checks import describe_message_counts, find_anomalies
from pes_ros.formats.safe_io import iterate_with_prefix
from pes_ros.formats.source_episode import SourceEpisode
from pes_ros.system.atomic_io import write_atomically
from pes_ros.system.progress import print_status, track_progress

_MAX_NAME_LENGTH = 64
_CONTENT_HASH_LENGTH = 12
_SETTINGS_HASH_LENGTH = 4


@dataclass
class ImportResult:
    """What an import added. The field names, except `robot`, are keys of `pes import --json`."""

    episodes: int = 0
    frames: int = 0
    already_there: int = 0
    """The number of source episodes that were skipped because the dataset has them."""
    outcomes: dict[str, int] = field(default_factory=dict)
    """The number of added episodes, by outcome."""
    gaps: dict[str, int] = field(default_factory=dict)
    """The number of gaps, by stream name."""
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """The warnings, by episode id."""
    robot: Robot | None = None
    """The robot of the added episodes."""

    def add_episode(self, episode: Episode) -> None:
        """Count a newly written episode."""
        self.robot = episode.info.robot
        self.episodes += 1
        self.frames += len(episode)
        self.outcomes[episode.outcome] = self.outcomes.get(episode.outcome, 0) + 1
        for name, stream in episode.streams.items():
            if stream.gaps:
                self.gaps[name] = self.gaps.get(name, 0) + stream.gaps


def import_episodes(
    source_path: Path, source_episodes: Iterable[SourceEpisode], dataset: Path
) -> ImportResult:
    """Write those of `source_episodes` that `dataset` lacks.

    An episode that was imported and later discarded is not imported again.
    """
    ids_by_content = _list_imported_ids(dataset)
    result = ImportResult()
    try:
        for source in track_progress(
            iterate_with_prefix(source_path, source_episodes), "Importing"
        ):
            content_key = source.content_hash[:_CONTENT_HASH_LENGTH]
            if content_key in ids_by_content:
                _require_same_settings(source, ids_by_content[content_key], dataset)
                result.already_there += 1
                continue
            _require_no_parts(source, ids_by_content, dataset)
            episode_id = _create_episode_id(source)
            episode = _write_episode(source_path, source, dataset / episode_id)
            ids_by_content[content_key] = episode_id
            result.add_episode(episode)
            for warning in (*source.warnings, *find_anomalies(episode)):
                result.warnings.setdefault(episode_id, []).append(warning)
                print_status(f"Warning: {source.info.id}: {warning}")
    except BaseException:
        if result.episodes:
            print_status(
                f"{result.episodes} episodes were written to {dataset}. Repeat the import to add "
                "the rest."
            )
        raise
    if not result.episodes and not result.already_there:
        raise PesError(f"{source_path} contains no episodes.")
    return result


def _list_imported_ids(dataset: Path) -> dict[str, str]:
    """Return the ids of the imported episodes, discarded ones included, by their content hash."""
    directories = [
        *list_episode_directories(dataset),
        *list_episode_directories(dataset / DISCARDED_DIRECTORY),
    ]
    matches = (IMPORTED_EPISODE_ID.fullmatch(directory.name) for directory in directories)
    return {match["content"]: match.string for match in matches if match}


def _create_episode_id(source: SourceEpisode) -> str:
    name = re.sub(r"[^A-Za-z0-9_]+", "_", source.info.id)[:_MAX_NAME_LENGTH]
    content_key = source.content_hash[:_CONTENT_HASH_LENGTH]
    return f"{name}-{content_key}-{source.settings_hash[:_SETTINGS_HASH_LENGTH]}"


def _require_same_settings(source: SourceEpisode, existing_id: str, dataset: Path) -> None:
    if not existing_id.endswith(source.settings_hash[:_SETTINGS_HASH_LENGTH]):
        raise PesError(
            f"{dataset} already contains {source.info.id} as {existing_id}, imported with another "
            "map or other options. Remove that episode, or choose another `out`."
        )


def _require_no_parts(
    source: SourceEpisode, ids_by_content: Mapping[str, str], dataset: Path
) -> None:
    """Reject a split bag whose files are in `dataset` as separate episodes."""
    part_keys = {part_hash[:_CONTENT_HASH_LENGTH] for part_hash in source.part_hashes}
    part_ids = sorted(ids_by_content[key] for key in part_keys & ids_by_content.keys())
    if part_ids:
        raise PesError(
            f"{dataset} already contains parts of the split bag {source.info.id}, as "
            f"{', '.join(part_ids)}. Remove those episodes, or choose another `out`."
        )


def _write_episode(source_path: Path, source: SourceEpisode, directory: Path) -> Episode:
    error_prefix = f"{source_path}: {source.info.id}"
    require_matching_dataset(source.info, directory.parent)
    with write_atomically(directory) as temporary_path:
        writer = BagWriter(temporary_path, replace(source.info, id=directory.name))
        with writer.file:
            for message in iterate_with_prefix(error_prefix, source.messages):
                writer.write(*message)
            writer.finish(source.outcome)
        episode = read_episode(temporary_path)
        if not len(episode):
            raise PesError(
                f"{error_prefix}: the stamps of the cameras and the robot state never match, so "
                f"the episode has no frames. Messages: {describe_message_counts(episode)}."
            )
    return episode
