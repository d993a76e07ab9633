"""The conditions that a trial compares: the cameras and the encoders of each."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pes_ros.config.rig import Rig
from pes_ros.errors import PesError, require_known
from pes_ros.ros.bringup.rig_policy import apply_encoder_framing
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.vision.camera_overrides import override_cameras
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True)
class TrialCondition:
    """The camera and the encoder checkpoint of each slot."""

    cameras: Mapping[str, Camera]
    encoders: Mapping[str, Path]
    operator_instruction: str = ""
    """The change that the operator must make to the cameras, if any."""


def create_trial_conditions(
    rig: Rig,
    base: PolicyCheckpoints,
    stitched: PolicyCheckpoints | None,
    *,
    views: Mapping[str, str],
    lenses: Mapping[str, str],
    skip: Collection[str] = (),
) -> dict[str, TrialCondition]:
    """Return the conditions by name, except those in `skip`.

    Args:
        rig: The rig with its original cameras.
        base: The policy with its own encoders.
        stitched: The same decoder with replacement encoders. None omits the `stitched` condition.
        views: The changed cameras' simulated views, by slot.
        lenses: The changed cameras' lenses, as LENS[:STRENGTH[:SEED]], by slot.
        skip: The names of the conditions to omit.
    """
    if views and not rig.sim:
        raise PesError(
            "`view` applies only to the simulator. On a real rig, the operator moves the camera."
        )
    base.decoder.bind_rig(rig.robot, rig.joint_conversions, rig.arm.joint_limits)
    base.decoder.require_rig(rig.robot, list(rig.cameras))
    original_cameras = apply_encoder_framing(rig.cameras, base)
    changed_cameras = override_cameras(original_cameras, view=views, lens=lenses)
    is_software_change = changed_cameras != original_cameras
    original_instruction = changed_instruction = ""
    if stitched and not is_software_change:
        original_instruction = "Use the original camera."
        changed_instruction = "Use the changed camera."

    base_encoders = _get_encoder_paths(base)
    conditions = {"base": TrialCondition(original_cameras, base_encoders, original_instruction)}
    if stitched or is_software_change:
        conditions["no-swap"] = TrialCondition(changed_cameras, base_encoders, changed_instruction)
    if stitched:
        cropped_cameras = {
            slot: replace(changed_cameras[slot], crop=encoder.info.camera.crop)
            for slot, encoder in stitched.encoders.items()
        }
        conditions["stitched"] = TrialCondition(
            cropped_cameras, _get_encoder_paths(stitched), changed_instruction
        )
    for name in skip:
        require_known("condition", name, conditions)
    if conditions.keys() <= set(skip):
        raise PesError(f"`skip` must leave at least one of the conditions {', '.join(conditions)}.")
    return {name: condition for name, condition in conditions.items() if name not in skip}


def require_equal_views(conditions: Mapping[str, TrialCondition]) -> None:
    """Raise `PesError` unless the runs of all `conditions` can be recorded into one dataset."""
    views = {tuple(camera.view for camera in item.cameras.values()) for item in conditions.values()}
    if len(views) > 1:
        raise PesError(
            "A dataset has one view in each slot, so `record` cannot be combined with `view` "
            "unless `skip` includes base."
        )


def _get_encoder_paths(policy: PolicyCheckpoints) -> dict[str, Path]:
    return {slot: policy.files[slot] for slot in policy.encoders}
