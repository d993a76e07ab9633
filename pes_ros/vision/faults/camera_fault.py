"""The simulated faults of one camera, and their effect on its raw frames.

They are separate from `Camera`, because no checkpoint stores them and no policy may read them.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError
from pes_ros.system.paths import expand_user
from pes_ros.validation.field_types import Interval
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.faults.image_overlay import load_overlay
from pes_ros.vision.faults.viewpoint import (
    ZERO_OFFSET,
    CameraOffset,
    FieldOfView,
    compute_offset_rotation,
    format_offset,
    move_view,
    parse_offset,
)
from pes_ros.vision.preprocessing import Camera

NOMINAL_FIELD_OF_VIEW_DEG = 45.0
"""The vertical field of view with which a frame is rotated if its camera has no calibration."""
_MAX_IMAGE_ROTATION_DEG = 30.0
"""A larger pan or tilt leaves almost nothing of the frame in view."""


@dataclass(frozen=True)
class CameraFault:
    """The faults that are applied to a camera's raw frames, before its crop and lens."""

    overlay: str = ""
    """A simulated fault: the path of an RGBA image to composite over each whole frame."""
    camera_offset: CameraOffset = ZERO_OFFSET
    """A simulated bump: meters, then a rotation vector in degrees; x right, y down, z forward."""
    field_of_view_deg: Annotated[float, Interval(ge=0)] = 0.0
    """In simulation: a vertical field of view in place of the camera's own, or 0."""
    disconnect: bool = False
    """A simulated fault: the camera sends nothing."""

    def __str__(self) -> str:
        parts = {
            f"overlay {Path(self.overlay).name}": self.overlay,
            f"offset {format_offset(self.camera_offset)}": any(self.camera_offset),
            f"field of view {self.field_of_view_deg:g}": self.field_of_view_deg,
            "disconnected": self.disconnect,
        }
        return ", ".join(text for text, is_set in parts.items() if is_set)

    def move_camera(self, camera: Camera) -> Camera:
        """Return `camera` with the view in which the simulator renders this fault."""
        if not any(self.camera_offset) and not self.field_of_view_deg:
            return camera
        view = move_view(camera.view, self.camera_offset, self.field_of_view_deg or None)
        return replace(camera, view=view)


class FaultInjector:
    """Applies the overlay and the rotation of `fault` to raw frames.

    If `is_rendered` is set, the frames come from `fault.move_camera`, so only the overlay is left.
    The constructor raises `PesError` for a fault that cannot be applied.
    """

    def __init__(self, fault: CameraFault, *, is_rendered: bool) -> None:
        self.fault = fault
        self._overlay = load_overlay(expand_user(fault.overlay)) if fault.overlay else None
        self._rotation: Array | None = None
        offset = parse_offset(fault.camera_offset)
        validate_argument("field_of_view_deg", fault.field_of_view_deg or None, FieldOfView | None)
        if not is_rendered:
            _require_pure_rotation(fault)
            self._rotation = compute_offset_rotation(offset) if any(offset) else None

    def __call__(self, frame: ImageArray, camera_matrix: Array | None = None) -> ImageArray:
        """Return `frame` (height, width, 3 or 4) with the fault, and leave the input unchanged.

        `camera_matrix` is the intrinsic matrix (3, 3) in pixels of `frame`, if it is known.
        """
        if self._rotation is not None:
            frame = _rotate_frame(frame, self._rotation, camera_matrix)
        if self._overlay:
            color = self._overlay.composite(np.ascontiguousarray(frame[..., :3]))
            frame = np.dstack([color, frame[..., 3]]) if frame.shape[2] == 4 else color
        return frame


def _require_pure_rotation(fault: CameraFault) -> None:
    reason = "needs a simulator to render the scene, and these frames come without one"
    if fault.field_of_view_deg:
        raise PesError(f"`field_of_view_deg` {reason}.")
    offset_text = format_offset(fault.camera_offset)
    if any(fault.camera_offset[:3]):
        raise PesError(
            f"A translation in `camera_offset` {reason}. Give only a rotation, as "
            f"0,0,0,RX,RY,RZ; got {offset_text}."
        )
    axis_cosine = compute_offset_rotation(fault.camera_offset)[2, 2]
    if axis_cosine < np.cos(np.radians(_MAX_IMAGE_ROTATION_DEG)) - 1e-9:
        raise PesError(
            f"A pan or tilt of over {_MAX_IMAGE_ROTATION_DEG:g} degrees in `camera_offset` "
            f"{reason}; got {offset_text}."
        )


def _rotate_frame(frame: ImageArray, rotation: Array, camera_matrix: Array | None) -> ImageArray:
    """Warp `frame` by the homography of a pinhole camera's rotation about its optical center."""
    height, width = frame.shape[:2]
    if camera_matrix is None:
        focal_px = height / 2 / np.tan(np.radians(NOMINAL_FIELD_OF_VIEW_DEG) / 2)
        camera_matrix = np.array(
            [[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]]
        )
    source_from_output = camera_matrix @ rotation @ np.linalg.inv(camera_matrix)

    def warp_channels(channels: ImageArray, interpolation: int) -> Array:
        # What comes into view is unknown. A reflection has natural texture, whereas a constant
        # border would make the bump easier to detect than a real one.
        return cv2.warpPerspective(
            channels,
            source_from_output,
            (width, height),
            flags=interpolation | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )

    color = warp_channels(frame[..., :3], cv2.INTER_LINEAR)
    if frame.shape[2] == 3:
        return color
    return np.dstack([color, warp_channels(frame[..., 3], cv2.INTER_NEAREST)])
