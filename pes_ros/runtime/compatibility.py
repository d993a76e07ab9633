"""The compatibility check of the launch, a live swap, `pes eval` and `pes check`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pes_ros.errors import PesError, require_known
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.signatures import BAD, DOUBTFUL, SlotSpec, Verdict, assess_signature
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True)
class CropConstraint:
    """A parameter of the encoder node, which cannot read the rig file."""

    fixed_crop: bool = False
    """The rig gives this camera a crop, so an encoder cannot change it."""

    @classmethod
    def from_rig_camera(cls, camera: Camera) -> "CropConstraint":
        return cls(camera.crop != Camera.crop)


@dataclass(frozen=True, kw_only=True)
class SlotContext:
    """One slot of a policy, and what is known about the camera that fills it."""

    name: str
    slot_specs: Mapping[str, SlotSpec]
    """The specifications of all of the decoder's slots."""
    camera: Camera | None = None
    fixed_crop: bool = False
    """If false, `camera` adopts the encoder's crop."""
    trained_views: Mapping[str, str] = field(default_factory=dict)
    """By slot, the view that the policy was trained on. It is used if `camera` is None."""


def assess_encoder(encoder: Encoder, slot: SlotContext) -> tuple[Verdict, str]:
    """Return `GOOD`, `DOUBTFUL` or `BAD`, and the reason. Only `BAD` is refused."""
    require_known("slot", slot.name, slot.slot_specs)
    verdict, reason = assess_signature(encoder.signature, slot.slot_specs[slot.name])
    if verdict == BAD:
        return verdict, reason
    if conflict := _find_camera_conflict(encoder, slot):
        return BAD, conflict
    if mismatch := _find_view_mismatch(encoder, slot):
        return DOUBTFUL, f"{mismatch}; {reason}"
    return verdict, reason


def require_compatibility(encoder: Encoder, slot: SlotContext) -> None:
    """Raise `PesError` with the reason if the verdict on `encoder` is `BAD`."""
    verdict, reason = assess_encoder(encoder, slot)
    if verdict == BAD:
        raise PesError(f"{encoder.path} is incompatible with the slot {slot.name!r}: {reason}.")


def _find_camera_conflict(encoder: Encoder, slot: SlotContext) -> str | None:
    """Probes cannot reveal these conflicts, because all cameras share the probes' timesteps."""
    trained_camera = encoder.info.camera
    camera = slot.camera
    if encoder.info.slot != slot.name and encoder.info.slot in slot.slot_specs:
        return (
            f"it was trained for the {encoder.info.slot} camera (view {trained_camera.view!r}), "
            f"not the {slot.name} camera"
        )
    if camera is None:
        return None
    if slot.fixed_crop and camera.crop != trained_camera.crop:
        return (
            f"it was trained with the crop {list(trained_camera.crop)}, and the {slot.name} camera "
            f"has {list(camera.crop)}. Give the camera the same crop"
        )
    if camera.image_size_px != trained_camera.image_size_px:
        return (
            f"its image size is {trained_camera.image_size_px} px and the camera's is "
            f"{camera.image_size_px} px"
        )
    if trained_camera.depth and not camera.depth:
        return "it needs depth, and the camera gives none. Set the camera's `depth`"
    return None


def _find_view_mismatch(encoder: Encoder, slot: SlotContext) -> str | None:
    """A view's name is inconclusive, because a real camera keeps its name when it is moved."""
    view = encoder.info.camera.view
    expected_view = slot.camera.view if slot.camera else slot.trained_views.get(slot.name)
    # Without a camera, a new view for the same slot is assumed to be that camera after a move.
    is_moved = not slot.camera and encoder.info.slot == slot.name
    if view == expected_view or (is_moved and view not in slot.trained_views.values()):
        return None
    return f"it was trained on the view {view!r}, which is not the {slot.name} camera's"
