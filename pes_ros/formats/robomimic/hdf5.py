"""Reading of the HDF5 layout that robomimic and robosuite share: one group `data/demo_<n>` each."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError, require_known
from pes_ros.formats.robomimic import libero
from pes_ros.formats.safe_io import get_field, parse_json, prefix_errors, report_damage
from pes_ros.formats.tabular.table import EpisodeTable
from pes_ros.system.file_types import HDF5

MAP_ATTRIBUTE = "pes_ros"
"""The attribute of `data` in which `pes export` embeds the import map."""
_ROBOSUITE_ENVIRONMENT_TYPE = 1
_READ_BATCH_BYTES = 2**25
_HDF5_ERRORS = OSError, KeyError, RuntimeError, ValueError, TypeError
"""h5py maps the HDF5 library's errors to these, so only code that calls h5py may catch them."""


@dataclass(frozen=True, kw_only=True)
class RobosuiteConfig:
    """The robosuite environment that a file's demonstrations were recorded in."""

    name: str
    version: str
    settings: dict[str, Any]
    """The keyword arguments of `robosuite.make`."""
    is_libero: bool = False


class DemonstrationFile:
    """An open HDF5 file. With `mask`, a robomimic filter key, it lists only those episodes."""

    def __init__(self, path: Path, file: h5py.File, mask: str | None) -> None:
        self._path = path
        with _report_damage(path):
            _require_self_contained(file)
            if not isinstance(file.get("data"), h5py.Group):
                raise PesError(
                    "expected the group `data` of robomimic and robosuite, got: "
                    f"{', '.join(map(str, file))}."
                )
            self._data = file["data"]
            self._attributes = _read_text_attributes(self._data)
            names = [name for name in self._data if isinstance(self._data[name], h5py.Group)]
            if mask is not None:
                require_known("mask", mask, list(file.get("mask", ())))
                selected_names = list(file["mask"][mask].asstr())
                for name in selected_names:
                    require_known(f"demonstration in the mask {mask}:", name, names)
                names = selected_names
        self.names = sorted(names, key=lambda name: (len(name), name))
        self.embedded_map = self._attributes.get(MAP_ATTRIBUTE)
        self._is_libero = libero.PROBLEM_ATTRIBUTE in self._attributes

    def read_robosuite_config(self) -> RobosuiteConfig | None:
        """Return the environment's configuration, or None if robosuite did not make the data."""
        default_version = libero.ROBOSUITE_VERSION if self._is_libero else ""
        arguments = _parse_attribute(self._attributes, "env_args")
        if arguments:
            if arguments.get("type", arguments.get("env_type")) != _ROBOSUITE_ENVIRONMENT_TYPE:
                return None
            with prefix_errors("env_args"):
                name = get_field(arguments, "env_name", str)
                settings = get_field(arguments, "env_kwargs", dict[str, Any])
            version = str(arguments.get("env_version") or default_version)
        elif self._attributes.get("env"):
            name = self._attributes["env"]
            settings = _parse_attribute(self._attributes, "env_info")
            version = self._attributes.get("repository_version") or default_version
        else:
            return None
        return RobosuiteConfig(
            name=name, version=version, settings=settings, is_libero=self._is_libero
        )

    def read_model_xml(self, name: str) -> str | None:
        """Return the MuJoCo model that is stored with the demonstration `name`, if there is one."""
        with _report_damage(self._path):
            return _read_text_attributes(self._data[name]).get("model_file")

    def read_table(self, name: str) -> EpisodeTable:
        """Return the demonstration `name`. Columns are named by path, such as `obs/eef_pos`."""
        columns = {}
        cameras = {}
        with _report_damage(self._path):
            group = self._data[name]
            attributes = _read_text_attributes(group)
            arrays = {path: group[path] for path in _list_array_paths(group) if group[path].shape}
            if "actions" not in arrays and "num_samples" not in group.attrs:
                raise PesError(f"{name} has no `actions`. Its arrays: {', '.join(arrays)}.")
            length = len(arrays["actions"]) if "actions" in arrays else group.attrs["num_samples"]
            for path, array in arrays.items():
                if array.shape[0] != length or not array.size or array.dtype.kind not in "biuf":
                    continue
                if array.ndim == 4 and array.dtype == np.uint8 and array.shape[3] == 3:
                    cameras[path] = partial(_read_images, self._path, array)
                elif array.ndim <= 2 or array.shape[1:] in ((3, 3), (4, 4)):
                    _require_filters(array)
                    columns[path] = array[()].reshape(length, -1)
        task = _parse_attribute(attributes, "ep_meta").get("lang")
        table = EpisodeTable(
            name=name,
            steps=np.arange(length),
            columns=columns,
            cameras=cameras,
            task=str(task) if task else None,
        )
        if not self._is_libero:
            return table
        problem = _parse_attribute(self._attributes, libero.PROBLEM_ATTRIBUTE)
        return libero.apply_conventions(table, problem, self._attributes)


@contextmanager
def open_demonstration_file(path: Path, mask: str | None) -> Iterator[DemonstrationFile]:
    """Open the HDF5 file at `path` for reading, for the duration of the block."""
    with _report_damage(path):
        file = h5py.File(path, "r")
    with file:
        yield DemonstrationFile(path, file, mask)


def _report_damage(path: Path) -> AbstractContextManager[None]:
    return report_damage(path, HDF5, *_HDF5_ERRORS)


def _read_text_attributes(group: h5py.Group) -> dict[str, str]:
    return {
        key: value.decode(errors="replace") if isinstance(value, bytes) else value
        for key, value in group.attrs.items()
        if isinstance(value, str | bytes)
    }


def _parse_attribute(attributes: Mapping[str, str], key: str) -> dict[str, Any]:
    with prefix_errors(f"the attribute {key}"):
        return parse_json(attributes.get(key) or "{}")


def _require_filters(array: h5py.Dataset) -> None:
    properties = array.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        filter_id = properties.get_filter(index)[0]
        if not h5py.h5z.filter_avail(filter_id):
            raise PesError(
                f"{array.name} is compressed with the HDF5 filter {filter_id}, which is not "
                "installed. Add its plugin to HDF5_PLUGIN_PATH, or repack the file with gzip."
            )


def _list_array_paths(group: h5py.Group) -> list[str]:
    paths: list[str] = []
    group.visit_links(paths.append)
    return [
        path
        for path in paths
        if not path.startswith("next_obs") and isinstance(group[path], h5py.Dataset)
    ]


def _read_images(path: Path, array: h5py.Dataset) -> Iterator[ImageArray]:
    with _report_damage(path):
        _require_filters(array)
        # Every read decompresses the whole of each chunk that it touches, so read whole chunks.
        chunk_length = array.chunks[0] if array.chunks else 1
        chunk_bytes = chunk_length * array.size // len(array)
        batch_length = chunk_length * max(1, _READ_BATCH_BYTES // chunk_bytes)
        for start in range(0, len(array), batch_length):
            yield from array[start : start + batch_length]


def _require_self_contained(file: h5py.File) -> None:
    # A visit ends with the first result that is not None.
    def match_external_link(name: str, link: object) -> str | None:
        return name if isinstance(link, h5py.ExternalLink) else None

    def match_external_storage(name: str, item: Any) -> str | None:
        is_external = isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)
        return name if is_external else None

    name = file.visititems_links(match_external_link) or file.visititems(match_external_storage)
    if name:
        raise PesError(
            f"{name} refers to another file, which is not opened. Copy its data into this file."
        )
