"""`adapt_encoder`: the whole workflow from a policy and episodes to an adapted encoder."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.core.array_types import ImageArray
from pes_ros.data.episodes.dataset import get_dataset_cameras
from pes_ros.data.samples.adaptation_pairs import (
    NEW_CAMERA_SLOT,
    AdaptationPairs,
    load_replay_pairs,
    load_simultaneous_pairs,
)
from pes_ros.data.splits import HELD_OUT_EPISODES, get_episode_keys
from pes_ros.errors import PesError, require_known
from pes_ros.learn.adaptation.distillation import distill_encoder
from pes_ros.learn.adaptation.frame_source import load_frame_store
from pes_ros.learn.adaptation.live.pipeline import LiveAdapter
from pes_ros.learn.adaptation.viewpoint.pipeline import adapt_to_demonstrations
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.config import AdaptationConfig, create_config
from pes_ros.learn.host_state import preserve_host_state
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints, get_checkpoint_path
from pes_ros.runtime.signatures import assess_signature
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.paths import expand_user, resolve_path
from pes_ros.validation.field_types import PositiveInt
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.preprocessing import Camera

ImageCapture = Callable[[], Sequence[ImageArray]]


@dataclass(frozen=True)
class AdaptationResult:
    """The outcome of `adapt_encoder`."""

    encoder: Path
    """The new encoder's checkpoint."""
    verdict: str
    """The predicted quality of a swap: "good", "doubtful" or "bad". A bad encoder is refused."""
    reason: str
    """The evidence for the verdict."""
    frame_count: int
    """The number of frames that were used, including the held-out ones."""
    provenance: dict[str, Any]
    """The settings, episodes and package versions that the checkpoint records."""


def adapt_encoder(
    data: str | Path,
    policy: str | Path,
    slot: str,
    out: str | Path,
    *,
    lens: str = "",
    view: str = "",
    depth: bool = False,
    replays: str | Path | None = None,
    fresh: str | Path | None = None,
    occlusion: str | Path | ImageCapture | None = None,
    episodes: int | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> AdaptationResult:
    """Train an encoder for a changed camera against a frozen policy, as `pes adapt` does.

    The policy's own encoder provides the targets, and not the demonstrated actions. At least
    one of `lens`, `view`, `depth`, `replays`, `fresh` and `occlusion` must describe the change.

    Args:
        data: A dataset that was recorded through the policy's own cameras.
        policy: The policy directory.
        slot: The slot of the changed camera.
        out: The `.safetensors` file for the new encoder.
        lens: The new camera's lens, as "LENS[:STRENGTH[:SEED]]".
        view: The new camera's view: one that `data` also recorded, or one of the simulator's.
        depth: Whether the new camera is RGB-D.
        replays: Replays of `data` from `pes replay`, which supply the new camera's frames.
        fresh: A few new demonstrations, in which the slot has the new camera. They are related to
            the policy's training frames by the robot's motion and by any other cameras.
        occlusion: The source of frames from which to estimate what covers the lens: a dataset, or
            a function that returns preprocessed uint8 images (height, width, 3).
        episodes: The maximum number of episodes with the new camera to use.
        overwrite: Whether to replace an existing `out`.
        **settings: `steps`, `learning_rate`, `lighting` and `seed`, as for `pes adapt`.

    Returns:
        The new encoder's path, and the predicted quality of a swap.

    Raises:
        PesError: An argument is invalid, `out` exists, or the episodes have too few frames.
    """
    config = create_config(AdaptationConfig, settings)
    validate_argument("episodes", episodes, PositiveInt | None)
    if sum(map(bool, (replays, fresh, occlusion))) > 1:
        raise PesError("Set at most one of `replays`, `fresh` and `occlusion`.")
    if occlusion and (view or depth):
        raise PesError("`occlusion` is for the old camera, so it excludes `view` and `depth`.")
    dataset = expand_user(data)
    replays = expand_user(replays) if replays else None
    fresh = expand_user(fresh) if fresh else None

    with (
        preserve_host_state(),
        reserve_output_file(out, overwrite=overwrite, suffixes=[".safetensors"]) as out,
    ):
        decoder_path = get_checkpoint_path(resolve_path(policy), DECODER)
        checkpoints = PolicyCheckpoints({DECODER: decoder_path})
        require_known("slot", slot, checkpoints.encoders)
        if out.resolve() in map(Path.resolve, checkpoints.files.values()):
            raise PesError(f"{out} is part of the policy. Choose another `out`.")
        if not (lens or view or depth or replays or fresh or occlusion):
            raise PesError(
                "Describe the camera change with `lens`, `view`, `depth`, `replays`, `fresh` or "
                "`occlusion`."
            )
        old_camera = checkpoints.encoders[slot].info.camera
        camera = _find_new_camera(old_camera, slot, view, dataset, replays or fresh)
        camera = replace(camera, depth=depth or (old_camera.depth and camera.depth))
        if lens:
            camera = camera.with_lens(Lens.from_text(lens))
        if occlusion:
            provenance = _adapt_to_occlusion(
                checkpoints, slot, camera, dataset, occlusion, config, out
            )
        elif fresh:
            pairs = _load_pairs(checkpoints, slot, camera, dataset, None, fresh, episodes)
            store = load_frame_store(checkpoints, dataset)
            provenance = adapt_to_demonstrations(
                checkpoints, slot, camera, pairs, store, config, out
            )
        else:
            pairs = _load_pairs(checkpoints, slot, camera, dataset, replays, None, episodes)
            calibration = EncoderCalibration.from_images(
                camera, pairs.images[NEW_CAMERA_SLOT], pairs.episode_indices
            )
            provenance = distill_encoder(checkpoints, slot, camera, pairs, config, calibration, out)
        slot_spec = checkpoints.decoder.slot_specs[slot]
        verdict, reason = assess_signature(Encoder(out).signature, slot_spec)
    return AdaptationResult(
        encoder=out,
        verdict=verdict,
        reason=reason,
        frame_count=provenance["frames"],
        provenance=provenance,
    )


def _adapt_to_occlusion(
    policy: PolicyCheckpoints,
    slot: str,
    camera: Camera,
    dataset: Path,
    occlusion: str | Path | ImageCapture,
    config: AdaptationConfig,
    out: Path,
) -> dict[str, Any]:
    images = _load_occluded_images(occlusion, camera)
    settings = {name: value for name, value in asdict(config).items() if value is not None}
    adapter = LiveAdapter(policy, load_frame_store(policy, dataset), slot)
    return adapter.adapt(images, out, LiveAdaptationSettings(**settings), camera=camera)


def _find_new_camera(
    old_camera: Camera, slot: str, view: str, dataset: Path, new_dataset: Path | None
) -> Camera:
    """Return the camera with `view`, or else the slot's in `new_dataset`, or else `old_camera`."""
    recorded_cameras = get_dataset_cameras(new_dataset or dataset, old_camera.image_size_px)
    if view:
        cameras_by_view = {camera.view: camera for camera in recorded_cameras.values()}
        return cameras_by_view.get(view, Camera(view, old_camera.image_size_px))
    if new_dataset:
        require_known(f"slot in {new_dataset}:", slot, recorded_cameras)
        return recorded_cameras[slot]
    return old_camera


def _load_pairs(
    policy: PolicyCheckpoints,
    slot: str,
    camera: Camera,
    dataset: Path,
    replays: Path | None,
    fresh: Path | None,
    max_episodes: int | None,
) -> AdaptationPairs:
    """Return the new camera's frames, with those of the policy's cameras at the same timesteps."""
    cameras = {name: encoder.info.camera for name, encoder in policy.encoders.items()}
    cameras[NEW_CAMERA_SLOT] = camera
    if replays:
        return load_replay_pairs(dataset, replays, cameras, render_on_demand, max_episodes)
    if fresh:
        del cameras[slot]
        return load_simultaneous_pairs(fresh, cameras, render_on_demand, max_episodes)
    held_out = get_episode_keys(policy.decoder.info.provenance, HELD_OUT_EPISODES)
    return load_simultaneous_pairs(dataset, cameras, render_on_demand, max_episodes, held_out)


def _load_occluded_images(occlusion: str | Path | ImageCapture, camera: Camera) -> ImageArray:
    if not callable(occlusion):
        cameras = {NEW_CAMERA_SLOT: camera}
        pairs = load_simultaneous_pairs(expand_user(occlusion), cameras, render_on_demand, 1)
        return pairs.images[NEW_CAMERA_SLOT]
    images = np.array(occlusion())
    if images.shape[1:3] != camera.shape[:2]:
        raise PesError(
            f"The `occlusion` images must have the shape {camera.shape}, got {images.shape[1:]}."
        )
    return images
