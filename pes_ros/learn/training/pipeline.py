"""`train_policy`: the whole workflow from datasets to a policy directory."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.learn.config import TrainingConfig, create_config
from pes_ros.learn.host_state import preserve_host_state
from pes_ros.learn.sharing.base_policy import BasePolicy
from pes_ros.learn.sharing.bundle import PolicyBundle, require_unreserved_slots
from pes_ros.learn.training.cameras import CameraSelection
from pes_ros.learn.training.dataset_anchors import (
    add_recorded_images,
    load_or_select_anchors,
    match_anchor_images,
    store_dataset_anchors,
)
from pes_ros.learn.training.run import run_training
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.system.outputs import reserve_output_directory
from pes_ros.system.paths import expand_user, resolve_path
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of `train_policy`."""

    policy: Path
    """The policy directory."""
    anchor_set: str
    """The hash of the anchor set. Encoders can be swapped only if theirs are equal."""
    episode_count: int
    """The number of episodes that were read, including the held-out ones."""
    frame_count: int
    """The number of frames in those episodes, without pauses."""
    held_out_error: float | None
    """The mean error of the next action on the held-out episodes, or None if there are none."""
    distance_unit: str
    """The unit of `held_out_error`, such as "m"."""
    verdicts: dict[str, tuple[str, str]]
    """With `compatible_with`: by slot, the predicted quality of a swap into that policy ("good",
    "doubtful" or "bad"), and the evidence for it."""
    provenance: dict[str, Any]
    """The settings, episodes and package versions that the checkpoints record."""


def train_policy(
    data: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    anchors: str | Path | None = None,
    compatible_with: str | Path | None = None,
    source: str | Path | Sequence[str | Path] = (),
    lens: Mapping[str, str] | None = None,
    view: Mapping[str, str] | None = None,
    crop: Mapping[str, Sequence[float]] | None = None,
    depth: str | Sequence[str] = (),
    without: str | Sequence[str] = (),
    square: bool = False,
    image_size_px: int = Camera.image_size_px,
    overwrite: bool = False,
    **settings: Any,
) -> TrainingResult:
    """Train a policy by behavior cloning, as `pes train` does.

    A call with the same arguments resumes an interrupted run, and does not repeat a finished one.
    Besides the checkpoints, `out` gets the anchor set, the settings and a TensorBoard log.

    Args:
        data: A dataset, or several with the same robot, control rate and cameras.
        out: The policy directory.
        anchors: An anchor set file. By default, the set of the first dataset that has one. If none
            has, a set is selected.
        compatible_with: A policy directory. The new encoders are made compatible with its decoder:
            it supplies the anchor set, and the settings that define its latents.
        source: Datasets from another domain, such as the simulator, to train on too.
        lens: By slot, a simulated lens as "LENS[:STRENGTH[:SEED]]".
        view: By slot, another camera: one that was also recorded, or one of the simulator's.
        crop: By slot, the part of each frame to use, as fractions (left, top, right, bottom).
        depth: The slots whose cameras get a depth channel, rendered from simulator states.
        without: The slots of recorded cameras to exclude.
        square: Whether to use only the central square of each crop.
        image_size_px: An encoder's image has about as many pixels as a square with this side.
        overwrite: Whether to replace a different policy or interrupted run in `out`.
        **settings: The other options of `pes train`, such as `steps=2000` or `encoder="resnet18"`.

    Returns:
        The policy's directory, its error on held-out episodes and its provenance.

    Raises:
        PesError: An argument is invalid, the datasets have different setups or no usable frames,
            `out` holds another policy, or the loss diverges.
    """
    config = create_config(TrainingConfig, settings)
    datasets = [expand_user(path) for path in _to_list(data)]
    source_datasets = [expand_user(path) for path in _to_list(source)]
    selection = CameraSelection(
        lens={} if lens is None else lens,
        view={} if view is None else view,
        crop={} if crop is None else crop,
        depth=_to_list(depth),
        without=_to_list(without),
        square=square,
        image_size_px=image_size_px,
    )
    with preserve_host_state(), reserve_output_directory(out) as out:
        base_policy = BasePolicy(resolve_path(compatible_with)) if compatible_with else None
        if base_policy:
            base_policy.require_other_directory(out)
            config = base_policy.match_config(config, has_source_domain=bool(source_datasets))
            selection = base_policy.match_selection(selection)
        cameras = selection.resolve_cameras(datasets)
        require_unreserved_slots(cameras)

        if base_policy:
            base_policy.require_shared_slot(cameras)
            stored_anchors = base_policy.load_anchors(resolve_path(anchors) if anchors else None)
        elif anchors:
            stored_anchors = AnchorSet.load(resolve_path(anchors))
        else:
            stored_anchors = load_or_select_anchors(datasets, out, selection.image_size_px)
        anchor_set = add_recorded_images(stored_anchors, datasets, cameras)
        if base_policy:
            cameras = base_policy.match_framing(cameras, anchor_set, fixed_slots=selection.crop)
        cameras = {
            slot: match_anchor_images(slot, camera, anchor_set) for slot, camera in cameras.items()
        }

        # A simulated set can render any view. A real one needs every image that it has gained.
        bundle = PolicyBundle(
            anchors=anchor_set if anchor_set.snapshots is None else stored_anchors,
            selection=selection,
            datasets=datasets,
            source_datasets=source_datasets,
        )
        provenance = run_training(
            datasets,
            out,
            cameras,
            anchor_set,
            config,
            render_on_demand,
            overwrite=overwrite,
            source_datasets=source_datasets,
            bundle=bundle,
        )
        has_new_images = bundle.anchors.view_images.keys() > stored_anchors.view_images.keys()
        updates_own_set = has_new_images and not (anchors or base_policy)
        for dataset in datasets:
            store_dataset_anchors(anchor_set, dataset, replace_same_set=updates_own_set)
        verdicts = base_policy.assess_encoders(out, cameras) if base_policy else {}
    return TrainingResult(
        policy=out,
        anchor_set=anchor_set.hash,
        episode_count=provenance["episodes"],
        frame_count=provenance["frames"],
        held_out_error=provenance["held_out_error"],
        distance_unit=provenance["distance_unit"],
        verdicts=verdicts,
        provenance=provenance,
    )


def _to_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | os.PathLike) else list(values)
