"""The safetensors file that holds an encoder, a decoder or an anchor set."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from pes_ros.core.array_types import Array
from pes_ros.core.size_limits import MAX_CHECKPOINT_BYTES, require_within_limit
from pes_ros.errors import PesError
from pes_ros.runtime.migration import migrate_checkpoint
from pes_ros.system.atomic_io import write_atomically
from pes_ros.validation.parser import parse_value

InfoType = TypeVar("InfoType")

FORMAT_VERSION = 2
_PICKLE_PREFIXES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK\x03\x04")


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The verified content of a checkpoint file."""

    path: Path
    kind: str
    digest: str
    """The SHA-256 of the header and all tensors."""
    header: dict[str, Any]
    tensors: dict[str, Array]
    stored_header: dict[str, Any]
    """`header` before migration. Digests use it, so that a renamed key changes no label."""
    stored_tensors: dict[str, Array]
    """`tensors` before migration."""

    def parse_info(self, info_type: type[InfoType]) -> InfoType:
        """Parse the header into the dataclass `info_type`."""
        try:
            return parse_value(info_type, self.header)
        except PesError as error:
            raise PesError(f"{self.path} has an invalid header: {error}") from error

    def get_tensor(self, name: str, *shape: int | None) -> Array:
        """Return a tensor, which must be finite and match any `shape`. None matches any length."""
        if name not in self.tensors:
            raise PesError(f"{self.path} lacks the tensor {name!r}.")
        tensor = self.tensors[name]
        if not np.isfinite(tensor).all():
            raise PesError(f"{self.path}: the tensor {name!r} is not finite.")
        if shape and not _is_matching_shape(tensor.shape, shape):
            raise PesError(
                f"{self.path}: the tensor {name!r} has shape {tensor.shape}; expected {shape}."
            )
        return tensor

    def get_stored_tensors_without(self, *groups: str) -> dict[str, Array]:
        """Return the tensors outside `groups`, by the names that they have in the file."""
        return {
            name: tensor
            for name, tensor in self.stored_tensors.items()
            if name.partition("/")[0] not in groups
        }

    def compute_digest_without(self, *groups: str) -> str:
        """Return the SHA-256 of the stored header and of the stored tensors outside `groups`."""
        tensors = self.get_stored_tensors_without(*groups)
        return _compute_digest(json.dumps(self.stored_header), tensors)

    def get_tensor_group(self, group: str) -> dict[str, Array]:
        """Return the tensors named `<group>/<key>`, by key."""
        prefix = f"{group}/"
        return {
            name.removeprefix(prefix): tensor
            for name, tensor in self.tensors.items()
            if name.startswith(prefix)
        }


def write_checkpoint(path: Path, kind: str, info: Any, tensors: Mapping[str, Array]) -> None:
    """Write `info`, a dataclass or another checkpoint's header, and `tensors` atomically."""
    header = json.dumps(info, default=asdict)
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    metadata = {
        "pes_ros": kind,
        "format": str(FORMAT_VERSION),
        "info": header,
        "sha256": _compute_digest(header, arrays),
    }
    content = save(arrays, metadata)
    require_within_limit(f"The size of {path} in bytes", len(content), MAX_CHECKPOINT_BYTES)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def read_checkpoint(path: Path, kind: str | None = None) -> Checkpoint:
    """Read and verify a checkpoint. If `kind` is given, a file of another kind is refused."""
    expected = f"a pes_ros {kind or 'checkpoint or anchors'} file"
    if not path.is_file():
        found = "a directory" if path.is_dir() else "no such file"
        raise PesError(f"Expected {expected} at {path}; found {found}.")
    require_within_limit(f"The size of {path} in bytes", path.stat().st_size, MAX_CHECKPOINT_BYTES)
    try:
        with _open_file(path) as file:
            metadata = file.metadata() or {}
            _validate_metadata(path, metadata, kind)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        if _is_pickle(path):
            raise PesError(
                f"{path} is a pickle or a torch.save archive. Those can run code, so they are "
                f"never loaded. Expected {expected}, which is safetensors."
            ) from error
        raise PesError(
            f"{path} is truncated or is not a safetensors file ({error}). Expected {expected}."
        ) from error
    if _compute_digest(metadata.get("info", ""), tensors) != metadata.get("sha256"):
        raise PesError(f"{path} is damaged: its checksum does not match. Copy it again.")
    stored_header = json.loads(metadata["info"])
    header, migrated_tensors = migrate_checkpoint(metadata["pes_ros"], stored_header, tensors)
    return Checkpoint(
        path=path,
        kind=metadata["pes_ros"],
        digest=metadata["sha256"],
        header=header,
        tensors=migrated_tensors,
        stored_header=stored_header,
        stored_tensors=tensors,
    )


def read_checkpoint_kind(path: Path) -> str | None:
    """Return the kind from the header alone, or None if pes_ros did not write the file."""
    try:
        with _open_file(path) as file:
            return (file.metadata() or {}).get("pes_ros")
    except SafetensorError:
        return None


def _open_file(path: Path) -> Any:
    """Open without mmap: if `cp` truncated a mapped file, SIGBUS would kill the process."""
    return safe_open(path, "numpy", backend="pread")


def _is_pickle(path: Path) -> bool:
    with path.open("rb") as file:
        prefix = file.read(9)
    # The length field of a safetensors file can match too, but its JSON header then follows.
    return prefix.startswith(_PICKLE_PREFIXES) and prefix[8:] != b"{"


def _is_matching_shape(shape: tuple[int, ...], pattern: tuple[int | None, ...]) -> bool:
    return len(shape) == len(pattern) and all(
        expected in (None, length) for length, expected in zip(shape, pattern, strict=True)
    )


def _validate_metadata(path: Path, metadata: Mapping[str, str], kind: str | None) -> None:
    version = metadata.get("format", "")
    if "pes_ros" not in metadata or not version.isdecimal():
        raise PesError(f"{path} is a safetensors file, but pes_ros did not write it.")
    if int(version) > FORMAT_VERSION:
        raise PesError(
            f"{path} has format {version}, newer than the {FORMAT_VERSION} that this release "
            "reads. Upgrade pes_ros."
        )
    if kind and metadata["pes_ros"] != kind:
        raise PesError(f"{path} is the wrong kind: expected {kind}, found {metadata['pes_ros']}.")


def _compute_digest(header: str, tensors: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tensor.dtype.str}{tensor.shape}".encode())
        digest.update(np.ravel(tensor).data)
    return digest.hexdigest()
