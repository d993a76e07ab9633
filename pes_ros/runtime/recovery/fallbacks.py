"""The loading of fallback encoders, and the check that one may serve a slot."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import read_checkpoint_kind
from pes_ros.runtime.compatibility import SlotContext, assess_encoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES
from pes_ros.runtime.policy_checkpoints import find_fallback_paths
from pes_ros.runtime.signatures import BAD, GOOD
from pes_ros.runtime.text_encoder import Instruction

_MAX_FALLBACK_NOVELTY = 1.25
"""An anomaly model accepts a crack deeper than its encoder's, though the latents are unusable."""


@dataclass(frozen=True)
class _Search:
    primary: Encoder
    slot: SlotContext
    shape: tuple[int, ...]
    candidates: list[Encoder]


@dataclass(frozen=True)
class FallbackEncoders:
    """The encoders that may replace a slot's encoder during a fault."""

    from_policy: Sequence[Encoder] = ()
    """Those that were trained together with the slot's encoder or with the decoder."""
    from_directory: Sequence[Encoder] = ()
    """Those in the directory `encoders`, which need the verdict `GOOD`."""
    _last_search: list[_Search] = field(default_factory=list, init=False, compare=False)

    def __bool__(self) -> bool:
        return bool(self.from_policy or self.from_directory)

    def find_candidates(
        self, primary: Encoder, slot: SlotContext, shape: tuple[int, ...]
    ) -> list[Encoder]:
        """Return `primary` and the fallbacks, if they fit the decoder and images of `shape`.

        The last result is cached, because it is needed for every frame of a fault.
        """
        for search in self._last_search:
            if search.primary is primary and search.slot is slot and search.shape == shape:
                return search.candidates
        slot_camera = slot.camera or replace(primary.info.camera, depth=shape[2] > 3)
        trusted = primary, *self.from_policy
        compatible: dict[Path, Encoder] = {}
        for encoder in (*trusted, *self.from_directory):
            if encoder.path in compatible or not encoder.accepts_shape(shape):
                continue
            # The images identify the view better than its name does, but only under their crop.
            camera = replace(slot_camera, view=encoder.info.camera.view)
            verdict, _ = assess_encoder(encoder, replace(slot, camera=camera, fixed_crop=True))
            if verdict == GOOD or (verdict != BAD and encoder in trusted):
                compatible[encoder.path] = encoder
        candidates = list(compatible.values())
        self._last_search[:] = [_Search(primary, slot, shape, candidates)]
        return candidates


def load_fallback_encoders(directory: Path, device: str = "cpu") -> list[Encoder]:
    """Load the encoders under `directory` that have an anomaly model, and ignore other files."""
    if not directory.is_dir():
        raise PesError(f"Expected a directory of encoders at {directory}; found no such directory.")
    paths = sorted(directory.rglob("*.safetensors"))
    encoders = (Encoder(path, device) for path in paths if read_checkpoint_kind(path) == "encoder")
    fallback_encoders = [encoder for encoder in encoders if encoder.anomaly_model]
    if not fallback_encoders:
        raise PesError(f"{directory} contains no encoder with a calibrated monitor.")
    return fallback_encoders


def load_policy_fallbacks(slot: str, encoder: Encoder, policy_directory: Path) -> list[Encoder]:
    """Load the fallbacks that training left beside `encoder`, and beside the policy's decoder.

    One for another view than `encoder`'s is left out, because the camera has been moved since.
    """
    paths = find_fallback_paths(slot, encoder, policy_directory)
    fallbacks = (Encoder(path, encoder.device) for path in paths)
    return [
        fallback
        for fallback in fallbacks
        if fallback.anomaly_model and fallback.info.camera.view == encoder.info.camera.view
    ]


def accepts_images(encoder: Encoder, images: Sequence[ImageArray]) -> bool:
    """Return whether the monitor of `encoder` accepts the last few of consecutive `images`."""
    if not encoder.anomaly_model:
        return False
    scorer = encoder.anomaly_model.create_scorer()
    return all(scorer.score_image(image).value <= 1 for image in images[-DEBOUNCE_FRAMES:])


def is_latent_in_range(
    encoder: Encoder, image: ImageArray, instruction: Instruction | None
) -> bool:
    """Return whether `encoder` maps `image` near its latents for the probe images."""
    if encoder.info.interface.text_encoder_id and not instruction:
        return False
    return encoder.compute_novelty(encoder(image, instruction)) <= _MAX_FALLBACK_NOVELTY
