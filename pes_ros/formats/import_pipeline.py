"""The workflow of `pes import`: identify a source's format, and add its episodes to a dataset.

Each reader is imported on demand, because each needs other optional libraries.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pes_ros.config.rig import load_sim_rig
from pes_ros.errors import PesError
from pes_ros.formats.importer import ImportResult, import_episodes
from pes_ros.formats.rosbag.discovery import find_bags
from pes_ros.formats.rosbag.reader import read_bag_episodes
from pes_ros.formats.safe_io import iterate_with_prefix
from pes_ros.formats.source_episode import SourceEpisode
from pes_ros.formats.tabular.columns import convert_tables
from pes_ros.system.file_types import (
    HDF5,
    LEROBOT_DATASET,
    describe_type_mismatch,
    identify_file_type,
)
from pes_ros.system.outputs import reserve_output_directory
from pes_ros.system.paths import expand_user
from pes_ros.vision.camera_overrides import override_cameras
from pes_ros.vision.preprocessing import Camera

_HDF5_SUFFIXES = ".hdf5", ".h5"
_ROBOSUITE_OPTIONS = "view", "image_size_px"
_SUPPORTED_TYPES = "an HDF5 file, a LeRobot dataset or a rosbag2 bag"


@dataclass(frozen=True, kw_only=True)
class _ImportOptions:
    map_path: Path | None
    mask: str | None
    view: Mapping[str, str]
    image_size_px: int | None

    def require_unset(self, *names: str) -> None:
        for name in names:
            if getattr(self, name):
                raise PesError(f"`{name}` does not apply to this kind of data.")

    def create_cameras(self) -> dict[str, Camera]:
        """Return the simulated rig's cameras, with `view` and `image_size_px` applied."""
        cameras = override_cameras(load_sim_rig().cameras, view=self.view)
        if self.image_size_px is not None:
            for slot, camera in cameras.items():
                cameras[slot] = replace(camera, image_size_px=self.image_size_px)
        return cameras


def import_dataset(
    path: str | Path,
    out: str | Path,
    *,
    map: str | Path | None = None,
    mask: str | None = None,
    view: Mapping[str, str] | None = None,
    image_size_px: int | None = None,
) -> ImportResult:
    """Add the episodes of another tool's dataset to `out`, except those that it already has.

    Args:
        path: An HDF5 file, a LeRobot dataset, a rosbag2 bag, or a directory of bags or HDF5 files.
        out: The dataset directory, which is created if necessary.
        map: A YAML file that maps the source's columns or topics to cameras, states and actions.
        mask: For robomimic, the filter key of the demonstrations to import.
        view: For robosuite, the simulator's camera for each slot that is not to use its default.
        image_size_px: For robosuite, the side of the images that are rendered from states.

    Returns:
        The counts of added and skipped episodes, and the warnings.

    Raises:
        PesError: The source is damaged or unsupported, needs a map, or does not match the episodes
            in `out`. The episodes that were written before the error are complete, and are kept.
    """
    source_path = expand_user(path)
    if not source_path.exists():
        raise PesError(f"There is no file or directory {source_path}.")
    options = _ImportOptions(
        map_path=expand_user(map) if map else None,
        mask=mask,
        view=view or {},
        image_size_px=image_size_px,
    )
    with reserve_output_directory(out, wait=True) as dataset:
        return import_episodes(source_path, _read_episodes(source_path, dataset, options), dataset)


def _read_episodes(path: Path, dataset: Path, options: _ImportOptions) -> Iterator[SourceEpisode]:
    file_type = identify_file_type(path)
    if _has_hdf5_suffix(path) or file_type == HDF5:
        yield from _read_hdf5_episodes(path, options)
    elif file_type == LEROBOT_DATASET:
        from pes_ros.formats.lerobot.reader import read_lerobot_episodes

        options.require_unset("mask", *_ROBOSUITE_OPTIONS)
        yield from read_lerobot_episodes(path, options.map_path)
    elif bags := find_bags(path, dataset):
        options.require_unset("mask", *_ROBOSUITE_OPTIONS)
        yield from read_bag_episodes(bags, options.map_path)
    elif hdf5_paths := sorted(filter(_has_hdf5_suffix, path.glob("[!.]*"))):
        for hdf5_path in hdf5_paths:
            yield from iterate_with_prefix(hdf5_path.name, _read_hdf5_episodes(hdf5_path, options))
    elif file_type:
        raise PesError(describe_type_mismatch("it", file_type, _SUPPORTED_TYPES))
    else:
        raise PesError(
            "expected an .hdf5 file, a LeRobot directory with meta/info.json, or rosbag2 bags "
            "(directories with metadata.yaml, or .mcap or .db3 files); found none of these."
        )


def _read_hdf5_episodes(path: Path, options: _ImportOptions) -> Iterator[SourceEpisode]:
    from pes_ros.formats.robomimic.hdf5 import open_demonstration_file

    with open_demonstration_file(path, options.mask) as file:
        environment = None if options.map_path else file.read_robosuite_config()
        if environment is None:
            options.require_unset(*_ROBOSUITE_OPTIONS)
            tables = (file.read_table(name) for name in file.names)
            yield from convert_tables(tables, options.map_path, file.embedded_map)
        else:
            from pes_ros.formats.robomimic.robosuite_reader import read_robosuite_episodes

            yield from read_robosuite_episodes(file, environment, options.create_cameras())


def _has_hdf5_suffix(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _HDF5_SUFFIXES
