"""The checkpoints of a policy: a decoder, and an encoder for each of its slots."""

import os
import time
import uuid
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from pes_ros.errors import PesError, require_known
from pes_ros.runtime.compatibility import CropConstraint, SlotContext, require_compatibility
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.system.paths import expand_user, resolve_path
from pes_ros.vision.preprocessing import Camera

DECODER = "decoder"
FALLBACK_DIRECTORY = "fallback"


def get_checkpoint_path(directory: Path, name: str) -> Path:
    """Return the path in a policy `directory` of the checkpoint of a slot, or of `DECODER`."""
    return directory / f"{name}.safetensors"


def get_fallback_path(directory: Path, slot: str) -> Path:
    """Return the path in a policy `directory` of the fallback encoder of `slot`."""
    return get_checkpoint_path(directory / FALLBACK_DIRECTORY, slot)


def get_frame_store_path(directory: Path) -> Path:
    """Return the path in a policy `directory` of its sample of training frames."""
    return get_checkpoint_path(directory, "training-frames")


def create_saved_encoder_path(slot: str) -> Path:
    """Return a new path under `$ROS_HOME` for an encoder that a running node makes for `slot`."""
    directory = expand_user(os.environ.get("ROS_HOME", "~/.ros")) / "pes_ros"
    # Several encoder nodes can finish in the same second.
    name = f"{slot}-{time.strftime('%Y%m%dT%H%M%S')}-{uuid.uuid4().hex[:6]}"
    return get_checkpoint_path(directory, Path(name).name)


def find_fallback_paths(slot: str, encoder: Encoder, policy_directory: Path) -> list[Path]:
    """Return the fallbacks for `slot` that exist beside `encoder` and in `policy_directory`."""
    paths = (
        get_fallback_path(encoder.path.parent, encoder.info.slot),
        get_fallback_path(policy_directory, slot),
    )
    return list({path.resolve(): path for path in paths if path.exists()}.values())


class PolicyCheckpoints:
    """Loads `files`, which maps `DECODER` and any of the slots to checkpoints.

    The encoder of every other slot is loaded from the decoder's directory.
    """

    def __init__(self, files: Mapping[str, Path], device: str = "cpu") -> None:
        self.decoder = Decoder(files[DECODER])
        slots = self.decoder.slot_specs
        for slot in files.keys() - {DECODER}:
            require_known("slot", slot, slots)
        directory = files[DECODER].parent
        self.files = {slot: get_checkpoint_path(directory, slot) for slot in slots} | dict(files)
        self.encoders = {slot: Encoder(self.files[slot], device) for slot in slots}

    @classmethod
    def from_directory(
        cls,
        directory: str | Path,
        encoders: Mapping[str, str | Path] | None = None,
        device: str = "cpu",
    ) -> "PolicyCheckpoints":
        """Load the policy in `directory`, with the checkpoints in `encoders` for their slots."""
        if not isinstance(encoders, Mapping | None):
            raise PesError(
                f"`encoder` must map each slot to a checkpoint, as in {{'wrist': path}}, "
                f"got {encoders!r}."
            )
        files = {DECODER: get_checkpoint_path(resolve_path(directory), DECODER)}
        files |= {slot: resolve_path(path) for slot, path in (encoders or {}).items()}
        return cls(files, device)

    @property
    def has_fallbacks(self) -> bool:
        """Whether training left a fallback encoder beside the decoder or beside any encoder."""
        return any(
            find_fallback_paths(slot, encoder, self.decoder.path.parent)
            for slot, encoder in self.encoders.items()
        )

    def get_slot_context(
        self, slot: str, cameras: Mapping[str, Camera] | None = None
    ) -> SlotContext:
        """Return what an encoder for `slot` is checked against. `cameras` are a rig's, by slot."""
        camera = cameras[slot] if cameras else None
        fixed_crop = camera is not None and CropConstraint.from_rig_camera(camera).fixed_crop
        return SlotContext(
            name=slot, slot_specs=self.decoder.slot_specs, camera=camera, fixed_crop=fixed_crop
        )

    def require_compatible_encoders(self, cameras: Mapping[str, Camera] | None = None) -> None:
        """Refuse an encoder that is incompatible with the decoder, or with a rig's `cameras`."""
        for slot, encoder in self.encoders.items():
            require_compatibility(encoder, self.get_slot_context(slot, cameras))


def load_cached_policy(files: Mapping[str, Path]) -> PolicyCheckpoints:
    """Return this process's last loaded policy if `files` are unchanged, for episode workers."""
    return _load_policy(*((name, path, path.stat().st_mtime_ns) for name, path in files.items()))


@lru_cache(1)
def _load_policy(*files: tuple[str, Path, int]) -> PolicyCheckpoints:
    return PolicyCheckpoints({name: path for name, path, _ in files})
