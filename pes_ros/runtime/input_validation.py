"""Validation of the frames and the state that a caller passes to `Policy.predict_actions`."""

import reprlib
from collections.abc import Collection, Mapping

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pes_ros.core.action_space import ActionSpace
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import PesError, require_known
from pes_ros.vision.depth import append_depth_channel

_OPENING_TOLERANCE = 0.1
"""A measured opening may lie slightly outside [0, 1]. Farther out, it is in other units."""


def parse_frames(
    frames: Mapping[str, ArrayLike | None],
    depths: Mapping[str, ArrayLike | None],
    slots: Collection[str],
    depth_slots: Collection[str],
) -> dict[str, ImageArray]:
    """Return each slot's frame (height, width, 3), with a fourth channel for `depth_slots`.

    A slot whose frame is None is left out.
    """
    _require_slots("frames", frames, slots, slots)
    present_slots = [slot for slot in slots if frames[slot] is not None]
    _require_slots("depths", depths, slots, [slot for slot in depth_slots if slot in present_slots])
    pixels = {}
    for slot in present_slots:
        frame = _to_array(f"frames[{slot!r}]", frames[slot])
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise PesError(
                f"frames[{slot!r}] must be a uint8 RGB array of shape (height, width, 3), got "
                f"{frame.dtype} of shape {frame.shape}."
            )
        if frame.strides[2] < 0:
            # For the view `bgr[..., ::-1]`, this is much faster than an implicit copy.
            frame = cv2.cvtColor(frame[..., ::-1], cv2.COLOR_BGR2RGB)
        if slot in depth_slots:
            depth_m = _to_array(f"depths[{slot!r}]", depths[slot])
            if depth_m.dtype.kind != "f" or depth_m.shape != frame.shape[:2]:
                raise PesError(
                    f"depths[{slot!r}] must be a floating-point array in meters of its frame's "
                    f"shape {frame.shape[:2]}, got {depth_m.dtype} of shape {depth_m.shape}."
                )
            frame = append_depth_channel(frame, depth_m)
        pixels[slot] = frame
    return pixels


def parse_state(state: ArrayLike, space: ActionSpace) -> Array:
    """Return a float64 copy (axes,) of `state`, which must be a valid state of `space`."""
    values = _to_array("`state`", state)
    if values.dtype.kind not in "fiu" or values.shape != (len(space.axes),):
        raise PesError(
            f"`state` must be {len(space.axes)} numbers ({', '.join(space.axes)}), got "
            f"{values.dtype} of shape {values.shape}."
        )
    values = values.astype(float)
    non_finite = [
        f"{axis} = {value}"
        for axis, value in zip(space.axes, values, strict=True)
        if not np.isfinite(value)
    ]
    if non_finite:
        raise PesError(f"`state` must be finite, got {', '.join(non_finite)}.")
    _, opening = space.split_action(values)
    if opening is not None and not -_OPENING_TOLERANCE <= opening <= 1 + _OPENING_TOLERANCE:
        raise PesError(
            f"The gripper opening in `state` must be from 0 (closed) to 1 (open), got {opening}."
        )
    if not space.is_valid(values):
        raise PesError(
            f"`state` must be a {space.pose_name} with magnitudes below 1e6, in which any "
            f"quaternion has unit length, got {values.tolist()}."
        )
    return values


def _require_slots(
    name: str, values: object, slots: Collection[str], required_slots: Collection[str]
) -> None:
    if not isinstance(values, Mapping):
        raise PesError(
            f"`{name}` must map slots ({', '.join(slots)}) to arrays, got {type(values).__name__}."
        )
    for slot in values:
        require_known(f"slot in `{name}`:", str(slot), slots)
    if missing_slots := [slot for slot in required_slots if slot not in values]:
        raise PesError(f"`{name}` has no entry for {', '.join(map(repr, missing_slots))}.")


def _to_array(name: str, value: ArrayLike | None) -> Array:
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise PesError(f"{name} must be an array, got {reprlib.repr(value)}: {error}") from error
