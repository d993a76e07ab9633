"""The workflow of `pes export`: resample a dataset, and write it in another tool's format."""

from pathlib import Path
from typing import Literal

from pes_ros.errors import PesError
from pes_ros.formats.resampling import DatasetResampler, ExportResult
from pes_ros.system.atomic_io import write_atomically
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.paths import expand_user
from pes_ros.validation.parser import validate_argument

_HDF5_SUFFIXES = ".hdf5", ".h5"


def export_dataset(
    data: str | Path,
    out: str | Path,
    *,
    format: Literal["robomimic", "lerobot"],
    rate_hz: float | None = None,
    image_size_px: int | None = None,
) -> ExportResult:
    """Write the demonstrations of a dataset in robomimic's or LeRobot's format.

    Args:
        data: The dataset directory.
        out: A new .hdf5 file for robomimic, or a new directory for LeRobot.
        format: The output format.
        rate_hz: The number of frames per second. By default, the dataset's action rate.
        image_size_px: Resize the central square of each crop to this side. By default, frames
            keep their size.

    Returns:
        The counts of the exported episodes and frames, and of what was omitted.

    Raises:
        PesError: `out` exists, or the episodes cannot be represented in `format` at `rate_hz`.
            Nothing is written in that case.
    """
    validate_argument("format", format, Literal["robomimic", "lerobot"])
    # Each writer needs other optional libraries.
    if format == "robomimic":
        from pes_ros.formats.robomimic.writer import write_robomimic as write_episodes
    else:
        from pes_ros.formats.lerobot.writer import write_lerobot as write_episodes

    output_path = expand_user(out)
    # An export has no `overwrite`: replacing a directory would delete files that it did not write.
    _require_absent(output_path)
    if format == "robomimic" and output_path.suffix not in _HDF5_SUFFIXES:
        raise PesError(f"For robomimic, `out` must end in .hdf5, got {output_path.name}.")
    resampler = DatasetResampler(expand_user(data), rate_hz, image_size_px)
    with reserve_output_file(output_path, overwrite=True):
        # Another export may have finished before the lock was taken.
        _require_absent(output_path)
        with write_atomically(output_path) as temporary_path:
            write_episodes(resampler, temporary_path)
    return resampler.result


def _require_absent(path: Path) -> None:
    if path.exists():
        raise PesError(f"{path} already exists. Remove it, or choose another `out`.")
