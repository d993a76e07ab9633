"""Detection of other tools' file formats, so that an error can name the format it found."""

import re
from pathlib import Path

HDF5 = "an HDF5 file"
INI = "an INI file"
JSON = "a JSON file"
LEROBOT_DATASET = "a LeRobot dataset"
LFS_POINTER = "a Git LFS pointer"
MCAP = "an MCAP file"
PARQUET = "a Parquet file"
ROSBAG2 = "a rosbag2 bag"
SAFETENSORS = "a safetensors file"
SQLITE = "an SQLite database"
VIDEO = "a video"
ZIP = "a ZIP file"

MCAP_MAGIC = b"\x89MCAP0\r\n"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_ARCHIVE = "an archive"
_ROS1_BAG = "a ROS 1 bag"
_ROS1_BAG_DIRECTORY = "a directory of ROS 1 bags"
_PREFIX_BYTES = 1024
_FILE_TYPE_BY_PREFIX = {
    re.escape(MCAP_MAGIC): MCAP,
    rb"SQLite format 3\x00": SQLITE,
    rb"\x89HDF\r\n": HDF5,
    rb"#ROSBAG V": _ROS1_BAG,
    rb"version https://git-lfs": LFS_POINTER,
    rb"\x1f\x8b|\xfd7zXZ|7z\xbc\xaf|.{257}ustar": _ARCHIVE,
    rb"PK\x03\x04": ZIP,
    rb"PAR1": PARQUET,
    rb"\x93NUMPY": "a NumPy array",
    rb".{4}ftyp|\x1aE\xdf\xa3|RIFF.{4}AVI": VIDEO,
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb".{4}\x00{4}\{": SAFETENSORS,
    rb"(?i:\s*<(!doctype html|html))": "a web page",
    rb"(\xef\xbb\xbf)?(\s|[#;][^\n]*\n)*\[[A-Za-z][\w ./-]*\] *\r?\n": INI,
    rb'\s*\{\s*"': JSON,
}
_DIRECTORY_TYPE_BY_GLOBS = {
    ("meta/info.json",): LEROBOT_DATASET,
    ("config.json", "model.safetensors"): "a LeRobot policy or another Hugging Face model",
    ("pretrained_model/config.json",): "a LeRobot policy",
    ("checkpoints/*/pretrained_model/config.json",): "a LeRobot policy's training run",
    ("dataset_info.json", "*.tfrecord*"): "an RLDS dataset",
    (".zgroup",): "a Zarr dataset",
    ("zarr.json",): "a Zarr dataset",
    ("*.mcap",): ROSBAG2,
    ("*.db3",): ROSBAG2,
    ("metadata.yaml", "*.zstd"): ROSBAG2,
    ("*.bag",): _ROS1_BAG_DIRECTORY,
}
_ROS1_REMEDY = "Convert it first: rosbags-convert --src FILE.bag --dst DIRECTORY"
_REMEDY_BY_TYPE = {
    _ROS1_BAG: _ROS1_REMEDY,
    _ROS1_BAG_DIRECTORY: _ROS1_REMEDY,
    LFS_POINTER: "Download its content with `git lfs pull`.",
    _ARCHIVE: "Extract it first.",
}


def identify_file_type(path: Path) -> str | None:
    """Return a noun phrase for the file or directory at `path`, or None if it is not recognized."""
    if path.is_dir():
        matches = (
            file_type
            for patterns, file_type in _DIRECTORY_TYPE_BY_GLOBS.items()
            if all(any(path.glob(pattern)) for pattern in patterns)
        )
    elif path.is_file():
        with path.open("rb") as file:
            prefix = file.read(_PREFIX_BYTES)
        matches = (
            file_type
            for pattern, file_type in _FILE_TYPE_BY_PREFIX.items()
            if re.match(pattern, prefix, re.DOTALL)
        )
    else:
        return None
    return next(matches, None)


def describe_type_mismatch(subject: object, file_type: str, expected: str) -> str:
    """Return the message for a `subject` of the wrong `file_type`, with any remedy."""
    return (
        f"{subject} is {file_type}, not {expected}. {_REMEDY_BY_TYPE.get(file_type, '')}".rstrip()
    )
