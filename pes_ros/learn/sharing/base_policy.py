"""The constraints that an existing policy puts on the training of compatible encoders."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pes_ros.data.anchors.anchor_set import ANCHORS_FILE_NAME, AnchorSet
from pes_ros.errors import PesError
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.language.text_models import load_sentence_model
from pes_ros.learn.training.cameras import CameraSelection
from pes_ros.learn.training.weight_init import read_pretrained_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints, get_checkpoint_path
from pes_ros.runtime.signatures import assess_signature
from pes_ros.runtime.text_encoder import TEXT_ENCODER_FILE_NAME
from pes_ros.system.progress import print_status
from pes_ros.vision.preprocessing import Camera

_Settings = TypeVar("_Settings", TrainingConfig, CameraSelection)

_WIDTH_SETTINGS = ("latent_width", "trained_anchors")
"""The settings from which a method may derive the width of its published latents."""


class BasePolicy:
    """The policy in `directory`, into which newly trained encoders are to be swapped."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._policy = PolicyCheckpoints({DECODER: get_checkpoint_path(directory, DECODER)})
        decoder_info = self._policy.decoder.info
        self._interface = next(iter(decoder_info.slots.values()))
        # This stays a dict, because it may name a plugin encoder that is not installed here.
        self._stored_settings = decoder_info.provenance.get("config", {})

    def require_other_directory(self, out: Path) -> None:
        """Refuse to train into the policy's own directory."""
        if out.resolve() == self._directory.resolve():
            raise PesError(f"`out` must differ from `compatible_with`, but both are {out}.")

    def require_shared_slot(self, slots: Collection[str]) -> None:
        """Refuse `slots` if the policy has none of them."""
        if self._policy.encoders.keys().isdisjoint(slots):
            raise PesError(
                f"{self._directory} has the slots {', '.join(self._policy.encoders)}, and the "
                f"cameras to train are {', '.join(slots)}. At least one name must be in both."
            )

    def match_config(self, config: TrainingConfig, has_source_domain: bool) -> TrainingConfig:
        """Return `config` with the policy's method, latent width and language model."""
        widths = {
            name: value for name, value in self._stored_settings.items() if name in _WIDTH_SETTINGS
        }
        config = self._inherit_settings(config, method=self._interface.method, **widths)
        if self._policy.decoder.text_encoder_id:
            return replace(config, language=True, language_model=self._find_language_model(config))
        if config.language or has_source_domain or read_pretrained_checkpoint(config):
            raise PesError(
                f"{self._directory} takes no instruction, so a compatible encoder cannot use "
                "`language`, `source` or encoders from `pes pretrain`."
            )
        return config

    def match_selection(self, selection: CameraSelection) -> CameraSelection:
        """Return `selection` with the policy's image size."""
        return self._inherit_settings(selection, image_size_px=self._interface.image_size_px)

    def load_anchors(self, path: Path | None = None) -> AnchorSet:
        """Load the policy's anchor set from `path`, or else from its directory or the parent."""
        # The shipped policies of one task share a file in their parent directory.
        default_directories = (self._directory, self._directory.resolve().parent)
        default_paths = [directory / ANCHORS_FILE_NAME for directory in default_directories]
        expected_hash = self._interface.anchor_set
        for candidate in [path] if path else filter(Path.exists, default_paths):
            anchors = AnchorSet.load(candidate)
            if anchors.hash == expected_hash:
                return anchors
        raise PesError(
            f"{self._directory} was trained with the anchor set {expected_hash[:12]}, which is not "
            f"in {path or default_paths[0]}. Set `anchors` to the file that it was trained with."
        )

    def match_framing(
        self, cameras: Mapping[str, Camera], anchors: AnchorSet, fixed_slots: Collection[str]
    ) -> dict[str, Camera]:
        """Give the policy's crop and aspect ratio to each camera that has no anchor images.

        The images of a real rig's anchors exist only in the framing that the policy used. The
        cameras of `fixed_slots` are not changed.
        """
        matched_cameras = dict(cameras)
        for slot in self._list_shared_slots(cameras):
            can_render = anchors.snapshots is not None
            if can_render or slot in fixed_slots or anchors.has_images(cameras[slot]):
                continue
            original = self._policy.encoders[slot].info.camera
            camera = replace(cameras[slot], crop=original.crop, aspect_ratio=original.aspect_ratio)
            if anchors.has_images(camera):
                print_status(f"The {slot} encoder uses the crop of {self._directory}.")
                matched_cameras[slot] = camera
        return matched_cameras

    def assess_encoders(
        self, directory: Path, slots: Collection[str]
    ) -> dict[str, tuple[str, str]]:
        """Return, by slot, the verdict and its reason for the encoders in `directory`."""
        return {
            slot: assess_signature(
                Encoder(get_checkpoint_path(directory, slot)).signature,
                self._policy.decoder.slot_specs[slot],
            )
            for slot in self._list_shared_slots(slots)
        }

    def _list_shared_slots(self, slots: Collection[str]) -> list[str]:
        return [slot for slot in slots if slot in self._policy.encoders]

    def _inherit_settings(self, settings: _Settings, **values: Any) -> _Settings:
        """Replace defaults in `settings` with `values`, and refuse any other differing value."""
        for name, value in values.items():
            requested_value = getattr(settings, name)
            if requested_value not in (value, getattr(type(settings), name)):
                raise PesError(
                    f"`compatible_with` sets `{name}` to {value}, as in {self._directory}, but it "
                    f"was given as {requested_value}."
                )
        return replace(settings, **values)

    def _find_language_model(self, config: TrainingConfig) -> str:
        name = config.language_model
        if name == TrainingConfig.language_model:
            path = self._directory / TEXT_ENCODER_FILE_NAME
            name = str(path) if path.exists() else self._stored_settings.get("language_model", name)
        if load_sentence_model(name).info.model_id != self._policy.decoder.text_encoder_id:
            raise PesError(
                f"`language_model` must be the model that {self._directory} was trained with, "
                f"got {name}."
            )
        return name
