"""Reading of datasets. A dataset is a directory of episodes that share one setup."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar, overload

from pes_ros.data.episodes.bag_writer import KEPT, SUCCESS, EpisodeInfo
from pes_ros.data.episodes.dataset_episode import DatasetEpisode
from pes_ros.data.episodes.discovery import (
    DISCARDED_DIRECTORY,
    describe_ignored_entries,
    find_dataset_episodes,
    get_bag_status,
    list_episode_directories,
)
from pes_ros.data.episodes.episode import Episode, read_episode, read_frame_sizes
from pes_ros.data.episodes.setup_check import require_same_setup
from pes_ros.data.samples.frame_dataset import FrameDataset
from pes_ros.data.samples.segments import extract_segments
from pes_ros.errors import PesError, require_known
from pes_ros.system.parallel import parallel_map
from pes_ros.system.paths import expand_user
from pes_ros.system.progress import print_status, track_progress
from pes_ros.validation.field_types import PositiveInt
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.preprocessing import Camera

ResultType = TypeVar("ResultType")

MIN_EPISODES_PER_WORKER = 30


class Dataset:
    """A read-only sequence of the episodes in a directory, of every outcome, sorted by id.

    An integer or an id gives a `DatasetEpisode`, and a slice gives a list of them. Each access
    reads the episode from the disk. The episodes are those present when the dataset is opened;
    a later recording or removal does not change them.

    A PyTorch `DataLoader` accepts a `Dataset`, and yields batches of `DatasetEpisode.to_dict`.
    Episodes differ in length, so a `batch_size` above 1 needs a `collate_fn`. For shuffled batches
    of frames, use `get_training_frames`.

    Args:
        path: A dataset's directory, or one episode's.

    Raises:
        PesError: `path` has no episodes. Accessing a damaged episode raises it too.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = expand_user(path).absolute()
        self._directories = find_dataset_episodes(self.path)
        self.ids = [directory.name for directory in self._directories]
        """The id of each episode, as `pes episodes list` shows it."""

    def __len__(self) -> int:
        return len(self._directories)

    def __iter__(self) -> Iterator[DatasetEpisode]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r}, episodes={len(self)})"

    @overload
    def __getitem__(self, key: int | str) -> DatasetEpisode: ...

    @overload
    def __getitem__(self, key: slice) -> list[DatasetEpisode]: ...

    def __getitem__(self, key: int | str | slice) -> DatasetEpisode | list[DatasetEpisode]:
        if isinstance(key, slice):
            return [self[index] for index in range(len(self))[key]]
        if isinstance(key, str):
            require_known("episode", key, self.ids)
            key = self.ids.index(key)
        if not -len(self) <= key < len(self):
            raise IndexError(f"Index {key} is out of range for {len(self)} episodes.")
        return DatasetEpisode(read_episode(self._directories[key]))

    def __getitems__(self, indices: Iterable[int]) -> list[dict[str, Any]]:
        """PyTorch's `DataLoader` calls this for each batch, in its worker processes."""
        return [self[index].to_dict() for index in indices]

    def get_training_frames(self, chunk_length: int = 1, keep_idle: bool = False) -> FrameDataset:
        """Return the frames and action labels that `pes train` learns from, with random access.

        They are the demonstrated frames of the episodes with the outcome `success` or `kept`.

        Args:
            chunk_length: The number of consecutive actions in each sample.
            keep_idle: Also include the frames in which the demonstrator paused.

        Returns:
            A sequence of dicts of NumPy arrays, for a PyTorch `DataLoader`.

        Raises:
            PesError: An episode is damaged, or the episodes have different setups.
        """
        validate_argument("chunk_length", chunk_length, PositiveInt)
        return FrameDataset(self._enumerate_usable_episodes(), chunk_length, keep_idle)

    def _enumerate_usable_episodes(self) -> Iterator[tuple[int, Episode]]:
        first_info = None
        for index, episode in enumerate(map(read_episode, self._directories)):
            if not find_skip_reason(episode):
                first_info = first_info or episode.info
                require_same_setup(first_info, episode.info, self.path)
                yield index, episode


@dataclass(frozen=True)
class ReferenceEpisode:
    """The episode whose crops and frame sizes apply to a whole dataset."""

    info: EpisodeInfo
    frame_sizes: dict[str, tuple[int, int]]
    """The height and width of each view, in pixels."""
    is_demonstration: bool
    """Whether training uses any of its frames."""
    is_usable: bool


def list_datasets(dataset: Path | Sequence[Path]) -> list[Path]:
    """Return one dataset, or a nonempty sequence of datasets, as a list."""
    datasets = [dataset] if isinstance(dataset, Path) else list(dataset)
    if not datasets:
        raise PesError("Expected at least one dataset, got none.")
    return datasets


def find_reference_episode(dataset: Path) -> ReferenceEpisode:
    """Return the last episode that training uses, or else the last usable one, or the last."""
    candidates = []
    for directory in reversed(find_dataset_episodes(dataset)):
        file_status = get_bag_status(directory)
        file_version = file_status.st_size, file_status.st_ctime_ns
        candidate = _read_reference(directory.absolute(), file_version)
        if candidate.is_demonstration:
            return candidate
        candidates.append(candidate)
    return max(candidates, key=lambda candidate: (candidate.is_usable, bool(candidate.frame_sizes)))


def get_dataset_cameras(dataset: Path, image_size_px: int) -> dict[str, Camera]:
    """Return the reference episode's cameras, each with the aspect ratio of its whole crop.

    Frames are stored uncropped, so these crops apply to every episode.
    """
    cameras = find_reference_episode(dataset).info.get_cameras(image_size_px)
    return fit_cameras_to_dataset(dataset, cameras)


def fit_cameras_to_dataset(dataset: Path, cameras: Mapping[str, Camera]) -> dict[str, Camera]:
    """Give each camera the aspect ratio of its crop of the reference episode's frames."""
    sizes = find_reference_episode(dataset).frame_sizes
    # A view that was not recorded is rendered as a square.
    return {
        slot: camera.fit_to_frame(*sizes.get(camera.view, (camera.image_size_px,) * 2))
        for slot, camera in cameras.items()
    }


def find_skip_reason(episode: Episode) -> str | None:
    """Return the reason why training skips `episode`, or None if the episode is usable."""
    if episode.outcome not in (SUCCESS, KEPT):
        return episode.outcome
    return None if len(episode) and len(episode.actions) else "without frames or actions"


def iterate_usable_episodes(dataset: Path, quiet: bool = False) -> Iterator[Episode]:
    """Yield the episodes whose outcome is `success` or `kept`, reading one at a time."""
    return map_usable_episodes(dataset, lambda episode: episode, quiet, workers=1)


def map_usable_episodes(
    dataset: Path,
    function: Callable[[Episode], ResultType],
    quiet: bool = False,
    workers: int | None = None,
) -> Iterator[ResultType]:
    """Yield `function(episode)` for each usable episode, in order, computed in parallel.

    Unless `quiet` is set, skipped episodes and heavy message losses are reported.
    """
    first_info: EpisodeInfo | None = None
    discarded_count = len(list_episode_directories(dataset / DISCARDED_DIRECTORY))
    skip_counts = +Counter({DISCARDED_DIRECTORY: discarded_count})
    if not quiet:
        for sentence in describe_ignored_entries(dataset):
            print_status(sentence)
    read_and_apply = partial(_read_and_apply, function)
    for loss_text, output in map_episode_directories(dataset, read_and_apply, workers):
        if loss_text and not quiet:
            print_status(loss_text)
        if isinstance(output, str):
            skip_counts[output] += 1
            continue
        info, result = output
        first_info = first_info or info
        require_same_setup(first_info, info, dataset)
        yield result
    reasons = ", ".join(f"{count} {reason}" for reason, count in skip_counts.items())
    if first_info is None:
        raise PesError(
            f"None of the episodes in {dataset} can be used: {reasons}. `pes inspect` has details."
        )
    if skip_counts and not quiet:
        print_status(f"Skipped {skip_counts.total()} episodes: {reasons}.")


def map_episode_directories(
    dataset: Path, function: Callable[[Path], ResultType], workers: int | None = None
) -> Iterable[ResultType]:
    """Yield `function(directory)` for each episode, in order, computed in parallel."""
    # A worker process may have another working directory.
    directories = [directory.absolute() for directory in find_dataset_episodes(dataset)]
    results = parallel_map(function, directories, workers, MIN_EPISODES_PER_WORKER)
    return track_progress(results, "Reading episodes", len(directories))


@lru_cache(1024)
def _read_reference(directory: Path, file_version: tuple[int, int]) -> ReferenceEpisode:
    """`file_version` is only a cache key."""
    episode = read_episode(directory)
    is_usable = not find_skip_reason(episode)
    is_demonstration = is_usable and any(
        len(segment.frame_indices) for segment in extract_segments(episode, 1)
    )
    return ReferenceEpisode(
        info=episode.info,
        frame_sizes=read_frame_sizes(directory),
        is_demonstration=is_demonstration,
        is_usable=is_usable,
    )


def _read_and_apply(
    function: Callable[[Episode], ResultType], directory: Path
) -> tuple[str, tuple[EpisodeInfo, ResultType] | str]:
    """Return a sentence on heavy losses, and `(info, function(episode))` or the skip reason."""
    episode = read_episode(directory)
    losses = episode.describe_heavy_losses() if episode.outcome in (SUCCESS, KEPT) else []
    loss_text = f"Episode {directory.name}: {'; '.join(losses)}." if losses else ""
    return loss_text, find_skip_reason(episode) or (episode.info, function(episode))
