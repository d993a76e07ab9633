"""Camera intrinsics, and the calibration files that store them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError
from pes_ros.system.file_types import INI, identify_file_type
from pes_ros.validation.parser import parse_value
from pes_ros.validation.yaml_file import read_yaml

_LENGTHS_BY_MATRIX = {
    "distortion_coefficients": (4, 5, 8, 12, 14),
    "camera_matrix": (9,),
    "rectification_matrix": (9,),
    "projection_matrix": (12,),
}


@dataclass(frozen=True)
class CameraCalibration:
    """The fields of sensor_msgs/CameraInfo. Matrices are flattened in row-major order."""

    width: int
    height: int
    model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    r: tuple[float, ...]
    p: tuple[float, ...]

    @classmethod
    def from_pinhole(
        cls,
        size: tuple[int, int],
        focal_length: tuple[float, float],
        principal_point: tuple[float, float],
        model: str = "plumb_bob",
        distortion: Sequence[float] = (0.0,) * 5,
    ) -> "CameraCalibration":
        """Create the calibration of an unrectified camera. Each pair is (x, y), in pixels."""
        rows = (
            (focal_length[0], 0.0, principal_point[0]),
            (0.0, focal_length[1], principal_point[1]),
            (0.0, 0.0, 1.0),
        )
        return cls(
            width=size[0],
            height=size[1],
            model=model,
            d=tuple(distortion),
            k=tuple(value for row in rows for value in row),
            r=(1, 0, 0, 0, 1, 0, 0, 0, 1),
            p=tuple(value for row in rows for value in (*row, 0.0)),
        )

    def scale_matrix(self, height: int, width: int) -> Array | None:
        """Return the intrinsic matrix (3, 3) for a frame of that size, or None if it is unknown."""
        # An uncalibrated ROS camera publishes zeros.
        if not min(self.width, self.height, self.k[0], self.k[4]) > 0:
            return None
        scale_x = width / self.width
        scale_y = height / self.height
        scaling = [[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]]
        matrix: Array = np.array(scaling) @ np.reshape(self.k, (3, 3))
        return matrix


def load_calibration(path: Path) -> CameraCalibration:
    """Read the YAML file that ROS's camera calibration tools write."""
    try:
        content = parse_value(dict[str, object], read_yaml(path))
        model = content.get("distortion_model", "plumb_bob")
        return CameraCalibration(
            d=_parse_matrix(content, "distortion_coefficients"),
            k=_parse_matrix(content, "camera_matrix"),
            r=_parse_matrix(content, "rectification_matrix"),
            p=_parse_matrix(content, "projection_matrix"),
            width=parse_value(int, content.get("image_width"), "image_width"),
            height=parse_value(int, content.get("image_height"), "image_height"),
            model=parse_value(str, model, "distortion_model"),
        )
    except PesError as error:
        if identify_file_type(path) == INI:
            raise PesError(
                f"Calibration file {path} is an INI file, not YAML. Convert it: "
                "ros2 run camera_calibration_parsers convert FILE.ini FILE.yaml"
            ) from error
        raise PesError(f"Calibration file {path}: {error}") from error


def _parse_matrix(content: dict[str, object], name: str) -> tuple[float, ...]:
    section = parse_value(dict[str, object], content.get(name), name)
    values = parse_value(tuple[float, ...], section.get("data"), f"{name}.data")
    if len(values) not in _LENGTHS_BY_MATRIX[name]:
        lengths = " or ".join(map(str, _LENGTHS_BY_MATRIX[name]))
        raise PesError(f"{name}.data: expected {lengths} numbers, got {len(values)}.")
    return values
