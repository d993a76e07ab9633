"""The workflow behind `check_compatibility` and `pes check`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pes_ros.config.rig import load_rig
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.compatibility import assess_encoder
from pes_ros.runtime.encoder import parse_encoder_info
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_checkpoint_path
from pes_ros.runtime.signatures import (
    BAD,
    VERDICTS,
    Verdict,
    compute_probe_error,
    get_action_errors,
    is_comparable,
)
from pes_ros.system.paths import expand_user


@dataclass(frozen=True, kw_only=True)
class SlotCompatibility:
    """The predicted quality of one slot's encoder with a policy's decoder."""

    encoder: Path
    """The encoder's checkpoint."""
    verdict: Verdict
    """One of "good", "doubtful" and "bad". A swap refuses only a bad encoder."""
    probe_error: float | None
    """0 for the decoder's own encoder, 1 for a constant output, None if the interfaces differ."""
    action_error_ratio: float | None = None
    """If the encoder was adapted for this decoder: its action error over that with no camera."""
    reason: str
    """The explanation of the verdict."""

    @property
    def is_compatible(self) -> bool:
        """Whether a swap accepts the encoder."""
        return self.verdict != BAD


@dataclass(frozen=True)
class CompatibilityResult:
    """The predicted quality of each of a policy's encoders."""

    slots: dict[str, SlotCompatibility]
    """The result for each slot."""

    @property
    def verdict(self) -> Verdict:
        """The worst of the slots' verdicts."""
        verdicts = [result.verdict for result in self.slots.values()]
        return max(verdicts, key=VERDICTS.index)

    @property
    def is_compatible(self) -> bool:
        """Whether every encoder is accepted."""
        return self.verdict != BAD

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `pes check --json` prints."""
        slots = {
            slot: {
                "encoder": str(result.encoder),
                "fits": result.is_compatible,
                "verdict": result.verdict,
                "probe_error": result.probe_error,
                "action_error_ratio": result.action_error_ratio,
                "reason": result.reason,
            }
            for slot, result in self.slots.items()
        }
        return {"fits": self.is_compatible, "verdict": self.verdict, "slots": slots}


def check_compatibility(
    policy: str | Path,
    *,
    encoder: Mapping[str, str | Path] | None = None,
    config: str | Path | None = None,
) -> CompatibilityResult:
    """Predict from the checkpoints alone how well encoders will work with a policy's decoder.

    Args:
        policy: The policy directory, with a decoder and an encoder for each slot.
        encoder: By slot, a checkpoint to check instead of the policy's own encoder.
        config: A rig file. Its robot, and its cameras' crop, size, depth and view, are checked too.

    Returns:
        The verdict, the probe error and the reason for each slot. An incompatible encoder is
        reported there, and raises no error.

    Raises:
        PesError: A file is missing or invalid, a slot is unknown, or the rig has another robot.
    """
    checkpoints = PolicyCheckpoints.from_directory(policy, encoder)
    decoder = checkpoints.decoder
    cameras = None
    if config:
        rig = load_rig(expand_user(config))
        decoder.bind_rig(rig.robot, rig.joint_conversions, rig.arm.joint_limits)
        decoder.require_rig(rig.robot, list(rig.cameras))
        cameras = rig.cameras
    trained_views = {} if cameras else _read_trained_views(checkpoints)
    slots = {}
    for slot, candidate in checkpoints.encoders.items():
        context = replace(checkpoints.get_slot_context(slot, cameras), trained_views=trained_views)
        verdict, reason = assess_encoder(candidate, context)
        probe_error = None
        if is_comparable(candidate.signature, decoder.slot_specs[slot]):
            probe_error = compute_probe_error(candidate.signature, decoder.slot_specs[slot])
        action_errors = get_action_errors(candidate.signature, decoder.slot_specs[slot])
        slots[slot] = SlotCompatibility(
            encoder=candidate.path,
            verdict=verdict,
            probe_error=probe_error,
            action_error_ratio=action_errors.slot_ratio if action_errors else None,
            reason=reason,
        )
    return CompatibilityResult(slots)


def _read_trained_views(checkpoints: PolicyCheckpoints) -> dict[str, str]:
    """Return the view of each encoder that is stored beside the decoder, by slot."""
    directory = checkpoints.decoder.path.parent
    paths = {slot: get_checkpoint_path(directory, slot) for slot in checkpoints.encoders}
    return {
        slot: parse_encoder_info(read_checkpoint(path, "encoder")).camera.view
        for slot, path in paths.items()
        if path.exists()
    }
