"""The cameras that a policy is trained on: the dataset's, with the caller's changes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pes_ros.core.size_limits import MAX_CAMERA_COUNT, require_within_limit
from pes_ros.data.episodes.dataset import (
    find_reference_episode,
    fit_cameras_to_dataset,
    get_dataset_cameras,
    list_datasets,
)
from pes_ros.data.episodes.setup_check import require_same_setup
from pes_ros.errors import PesError, require_known
from pes_ros.validation.parser import parse_value
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True, kw_only=True)
class CameraSelection:
    """Changes to a dataset's cameras. `train_policy` documents the fields."""

    lens: Mapping[str, str] = field(default_factory=dict)
    view: Mapping[str, str] = field(default_factory=dict)
    crop: Mapping[str, Sequence[float]] = field(default_factory=dict)
    depth: Collection[str] = ()
    without: Collection[str] = ()
    square: bool = False
    image_size_px: int = Camera.image_size_px

    def __post_init__(self) -> None:
        parse_value(dict[str, str], self.lens, "`lens`")
        parse_value(dict[str, str], self.view, "`view`")
        parse_value(dict[str, object], self.crop, "`crop`")

    def resolve_cameras(self, datasets: Sequence[Path]) -> dict[str, Camera]:
        """Return the first dataset's cameras by slot, with these changes applied.

        Raises:
            PesError: A change is invalid, or the `datasets` have different setups.
        """
        dataset, *other_datasets = list_datasets(datasets)
        for other_dataset in other_datasets:
            require_same_setup(
                find_reference_episode(dataset).info,
                find_reference_episode(other_dataset).info,
                f"Training on {dataset} and {other_dataset}",
            )
        cameras = self._select_views(get_dataset_cameras(dataset, self.image_size_px))
        for slot in (*self.crop, *self.lens):
            require_known("slot", slot, cameras)
        for slot, edges in self.crop.items():
            crop = parse_value(tuple[float, float, float, float], edges, "`crop`")
            cameras[slot] = replace(cameras[slot], crop=crop)
        cameras = fit_cameras_to_dataset(dataset, cameras)
        if self.square:
            cameras = {slot: replace(camera, aspect_ratio=1.0) for slot, camera in cameras.items()}
        for slot, lens_text in self.lens.items():
            cameras[slot] = cameras[slot].with_lens(Lens.from_text(lens_text))
        return cameras

    def _select_views(self, recorded_cameras: Mapping[str, Camera]) -> dict[str, Camera]:
        for slot in (*self.depth, *self.without, *self.view):
            require_known("slot", slot, recorded_cameras)
        cameras_by_view = {camera.view: camera for camera in recorded_cameras.values()}
        cameras = {}
        for slot, camera in recorded_cameras.items():
            view = self.view.get(slot, camera.view)
            if view != camera.view:
                # A view that was recorded in another slot keeps that slot's crop and depth.
                camera = cameras_by_view.get(view) or replace(camera, view=view)
            if slot not in self.without:
                cameras[slot] = replace(camera, depth=camera.depth or slot in self.depth)
        if not cameras:
            raise PesError("`without` leaves no camera to train on.")
        require_within_limit(
            "Cameras", len(cameras), MAX_CAMERA_COUNT, "Exclude some with `without`."
        )
        return cameras
