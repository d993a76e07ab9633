"""Load a rig's policy, and check it against the rig's robot and cameras."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import Rig
from pes_ros.errors import PesError
from pes_ros.runtime.onnx_session import get_execution_provider
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints, get_checkpoint_path
from pes_ros.runtime.recovery.fallbacks import load_fallback_encoders, load_policy_fallbacks
from pes_ros.sim.tasks.registry import get_task_spec
from pes_ros.system.paths import get_shipped_policy_path
from pes_ros.vision.preprocessing import Camera

NO_POLICY = "none"
"""The value of `models.decoder` that starts no policy node and no encoder nodes."""

_DECODER_HINT = f"decoder:=FILE, or decoder:={NO_POLICY} to start only the cameras and the arm."


def load_rig_policy(rig: Rig) -> PolicyCheckpoints | None:
    """Return the rig's policy, or None if its decoder is `NO_POLICY`.

    Raises:
        PesError: A checkpoint cannot be loaded, or is incompatible with the rig's robot, cameras,
            timing or instruction.
    """
    if rig.sim:
        get_task_spec(rig.sim.task)
    if rig.models.get(DECODER) == NO_POLICY:
        return None
    paths = {name: Path(path) for name, path in rig.models.items()}
    if DECODER not in paths:
        paths[DECODER] = _get_default_decoder_path(rig)
    get_execution_provider(rig.encoder_device)
    policy = PolicyCheckpoints(paths)
    policy.decoder.bind_rig(rig.robot, rig.joint_conversions, rig.arm.joint_limits)
    policy.decoder.require_rig(rig.robot, list(rig.cameras))
    rig.validate_timing(policy.decoder.info.chunk_length, policy.decoder.info.rate_hz)
    policy.require_compatible_encoders(rig.cameras)
    policy.decoder.resolve_instruction(rig.instruction)
    _validate_fallbacks(rig.monitoring, policy)
    return policy


def apply_encoder_framing(
    cameras: Mapping[str, Camera], policy: PolicyCheckpoints
) -> dict[str, Camera]:
    """Return `cameras` with the crop and aspect ratio that each slot's encoder was trained on.

    Raises:
        PesError: An encoder is incompatible with its camera or with the decoder.
    """
    policy.require_compatible_encoders(cameras)
    framed_cameras = dict(cameras)
    for slot, encoder in policy.encoders.items():
        training_camera = encoder.info.camera
        framed_cameras[slot] = replace(
            cameras[slot], crop=training_camera.crop, aspect_ratio=training_camera.aspect_ratio
        )
    return framed_cameras


def _validate_fallbacks(settings: MonitorSettings, policy: PolicyCheckpoints) -> None:
    for slot, encoder in policy.encoders.items():
        load_policy_fallbacks(slot, encoder, policy.decoder.path.parent)
    if settings.encoders:
        load_fallback_encoders(Path(settings.encoders))
    # Full recovery means every step that the policy supports, so it requires no fallback.
    elif settings.auto_swap and not policy.has_fallbacks and settings != settings.with_recovery():
        raise PesError(
            "auto_swap is true and the policy has no fallback encoders of its own, so encoders "
            "must name a directory of them."
        )


def _get_default_decoder_path(rig: Rig) -> Path:
    if not rig.sim:
        raise PesError(f"A real rig has no default models. Set models.decoder or {_DECODER_HINT}")
    if rig.robot.joints:
        raise PesError(f"No policy is shipped for joint control. Set {_DECODER_HINT}")
    directory = get_shipped_policy_path(rig.sim.task, "base")
    if not directory.exists():
        raise PesError(
            f"No policy is shipped for {rig.sim.task}. Choose from: lift, stack. To launch your "
            "own policy, set decoder:=FILE."
        )
    return get_checkpoint_path(directory, DECODER)
