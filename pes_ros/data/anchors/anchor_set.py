"""Anchor sets: an ordered list of timesteps with each camera's image, as anchors and probes."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.size_limits import MAX_ANCHOR_TIMESTEP_COUNT, require_within_limit
from pes_ros.core.stamp_search import find_nearest_indices
from pes_ros.core.synchronization.frame_buffer import MAX_CAMERA_PERIOD_NS
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.views import RenderFunction, find_recorded_slot, iterate_camera_frames
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor

ANCHORS_FILE_NAME = "anchors.safetensors"
"""The name of a dataset's own anchor set, which training uses by default."""

_IMAGE_TENSOR_GROUP = "pictures"
_MASK_TENSOR_GROUP = "seen"


@dataclass(frozen=True)
class AnchorInfo:
    """The header of an anchor set's file."""

    count: int
    """The first `count` timesteps are anchors. The others are probes, which are never fitted."""
    episodes: tuple[str, ...]
    """The episode id of each timestep."""
    sim_task: str | None
    task_texts: tuple[str, ...] = ()
    """The task text of each timestep, with which a language-conditioned encoder embeds it."""

    def __post_init__(self) -> None:
        timestep_count = len(self.episodes)
        require_within_limit("Anchors and probes", timestep_count, MAX_ANCHOR_TIMESTEP_COUNT)
        if not 0 < self.count <= timestep_count or len(self.task_texts) not in (0, timestep_count):
            raise PesError(
                f"count ({self.count}) and the length of task_texts ({len(self.task_texts)}) do "
                f"not agree with the {timestep_count} timesteps."
            )


@dataclass(frozen=True)
class AnchorImages:
    """One encoder's input for the anchors and then the probes of an anchor set."""

    images: ImageArray
    """The images (timesteps, height, width, channels), after the camera's lens."""
    valid_mask: Array
    """A mask (timesteps,) of those that the camera has captured. The other images are black."""


@dataclass(frozen=True)
class AnchorSet:
    """The timesteps that define a latent space, so that all encoders trained on it share it."""

    info: AnchorInfo
    stamps_ns: Array
    """The stamp (timesteps,) of each timestep in its episode."""
    snapshots: Array | None
    """The simulator states (timesteps, ...), from which any view can be rendered."""
    view_images: dict[str, ImageArray]
    """The cropped and resized images before any lens, by `get_view_key`."""
    valid_masks: dict[str, Array] = field(default_factory=dict)
    """For each view that a replay captured only in part, a mask of the captured timesteps."""

    @property
    def hash(self) -> str:
        """The SHA-256 of the timesteps and their order. It does not depend on the images."""
        digest = hashlib.sha256(json.dumps([self.info.count, self.info.episodes]).encode())
        digest.update(self.stamps_ns.astype("<i8").tobytes())
        if self.snapshots is not None:
            digest.update(self.snapshots.astype("<f8").tobytes())
        return digest.hexdigest()

    def get_summary(self) -> dict[str, object]:
        """Return the object that `pes anchors --json` prints."""
        anchor_count = self.info.count
        return {
            "anchor_set": self.hash,
            "anchors": anchor_count,
            "probes": len(self.stamps_ns) - anchor_count,
            "sim_task": self.info.sim_task,
            "views": list(self.view_images),
            "replayed_anchors": {
                key: int(mask[:anchor_count].sum()) for key, mask in self.valid_masks.items()
            },
        }

    def group_indices_by_episode(self) -> dict[str, list[int]]:
        """Return the indices of each episode's timesteps in this set, sorted by stamp."""
        indices_by_episode = defaultdict(list)
        for index in self.stamps_ns.argsort(kind="stable").tolist():
            indices_by_episode[self.info.episodes[index]].append(index)
        return dict(indices_by_episode)

    def find_source_episodes(
        self, episodes: Iterable[Episode]
    ) -> Iterator[tuple[Episode, list[int]]]:
        """Yield those of `episodes` that timesteps were selected from, with their indices."""
        indices_by_episode = self.group_indices_by_episode()
        for episode in episodes:
            indices = indices_by_episode.get(episode.info.id)
            if indices and not self._has_different_snapshots(episode, indices):
                # In a merged dataset, a later episode may have the same id.
                yield episode, indices_by_episode.pop(episode.info.id)

    def find_frame_indices(self, episode: Episode, indices: list[int]) -> Array:
        """Return the index of the frame of `episode` nearest to each timestep at `indices`.

        Unsynchronized cameras may have been paired differently when the set was selected.
        """
        stamps_ns = self.stamps_ns[indices]
        frame_indices = find_nearest_indices(episode.stamps_ns, stamps_ns)
        if np.abs(episode.stamps_ns[frame_indices] - stamps_ns).max() > MAX_CAMERA_PERIOD_NS:
            raise PesError(
                f"{episode.directory} is not the episode that the anchors were selected from."
            )
        return frame_indices

    def has_images(self, camera: Camera) -> bool:
        """Return whether the set has images of the view, crop and size of `camera`."""
        images = self.view_images.get(get_view_key(camera))
        return images is not None and images.shape[1:3] == camera.shape[:2]

    def replace_images(self, camera: Camera, images: Mapping[int, ImageArray]) -> "AnchorSet":
        """Return a copy in which `camera` has only `images`, by timestep index.

        The images must come from `create_anchor_preprocessor`.
        """
        key = get_view_key(camera)
        timestep_count = len(self.stamps_ns)
        stack = np.zeros((timestep_count, *camera.shape), np.uint8)
        for index, image in images.items():
            stack[index] = image
        valid_masks = {name: mask for name, mask in self.valid_masks.items() if name != key}
        if len(images) < timestep_count:
            valid_masks[key] = np.isin(np.arange(timestep_count), list(images))
        return replace(self, view_images={**self.view_images, key: stack}, valid_masks=valid_masks)

    def add_recorded_images(
        self, episodes: Iterable[Episode], cameras: Iterable[Camera]
    ) -> "AnchorSet":
        """Return a copy with the missing images of `cameras` that its source `episodes` hold."""
        missing_cameras = {
            get_view_key(camera): camera for camera in cameras if not self.has_images(camera)
        }
        images: dict[str, dict[int, ImageArray]] = {key: {} for key in missing_cameras}
        for episode, indices in self.find_source_episodes(episodes if missing_cameras else ()):
            recorded_cameras = {
                key: camera
                for key, camera in missing_cameras.items()
                if find_recorded_slot(episode.info, camera)
            }
            frame_indices = self.find_frame_indices(episode, indices)
            timestep_frames = dict(zip(indices, frame_indices.tolist(), strict=True))
            recorded_images = read_anchor_images(episode, timestep_frames, recorded_cameras)
            for key in recorded_cameras:
                images[key] |= recorded_images[key]
        # Rendering gives every timestep, so a partial view is used only if nothing can be rendered.
        min_image_count = 1 if self.snapshots is None else len(self.stamps_ns)
        anchors = self
        for key, camera in missing_cameras.items():
            if len(images[key]) >= min_image_count:
                anchors = anchors.replace_images(camera, images[key])
        return anchors

    def add_rendered_images(self, camera: Camera, render: RenderFunction) -> "AnchorSet":
        """Return a set that has images of `camera`, which are rendered if they are missing."""
        if self.has_images(camera):
            return self
        task = self.info.sim_task
        if self.snapshots is None or not task:
            raise PesError(
                f"The anchor set has no {camera.image_size_px} px images of the view "
                f"{get_view_key(camera)!r}, and no simulator states to render them from. It has: "
                f"{', '.join(self.view_images)}. `pes replay` captures it with a new camera."
            )
        preprocess = create_anchor_preprocessor(camera)
        images = (preprocess(render(task, snapshot, camera)) for snapshot in self.snapshots)
        return self.replace_images(camera, dict(enumerate(images)))

    def get_encoder_images(
        self, cameras: Mapping[str, Camera], render: RenderFunction
    ) -> dict[str, AnchorImages]:
        """Return the images of each slot's camera, with its lens applied."""
        slot_images = {}
        for slot, camera in cameras.items():
            anchors = self.add_rendered_images(camera, render)
            key = get_view_key(camera)
            apply_lens = ImagePreprocessor(camera).apply_lens
            slot_images[slot] = AnchorImages(
                images=np.stack([apply_lens(image) for image in anchors.view_images[key]]),
                valid_mask=anchors.valid_masks.get(key, np.ones(len(self.stamps_ns), bool)),
            )
        return slot_images

    def save(self, path: Path) -> None:
        tensors = {"stamps_ns": self.stamps_ns}
        if self.snapshots is not None:
            tensors["snapshots"] = self.snapshots
        for key, images in self.view_images.items():
            tensors[f"{_IMAGE_TENSOR_GROUP}/{key}"] = images
        for key, mask in self.valid_masks.items():
            tensors[f"{_MASK_TENSOR_GROUP}/{key}"] = mask
        write_checkpoint(path, "anchors", self.info, tensors)

    @classmethod
    def load(cls, path: Path) -> "AnchorSet":
        file = read_checkpoint(path, "anchors")
        info = file.parse_info(AnchorInfo)
        count = len(info.episodes)
        has_snapshots = "snapshots" in file.tensors
        return cls(
            info=info,
            stamps_ns=file.get_tensor("stamps_ns", count),
            snapshots=file.get_tensor("snapshots", count, None) if has_snapshots else None,
            view_images={
                key: file.get_tensor(f"{_IMAGE_TENSOR_GROUP}/{key}", count, None, None, None)
                for key in file.get_tensor_group(_IMAGE_TENSOR_GROUP)
            },
            valid_masks={
                key: file.get_tensor(f"{_MASK_TENSOR_GROUP}/{key}", count)
                for key in file.get_tensor_group(_MASK_TENSOR_GROUP)
            },
        )

    def _has_different_snapshots(self, episode: Episode, indices: list[int]) -> bool:
        """A collected episode is named by its seed, but its states depend on MuJoCo and the rig."""
        if self.snapshots is None or episode.snapshots is None:
            return False
        frame_indices = np.searchsorted(episode.stamps_ns, self.stamps_ns[indices])
        snapshots = episode.snapshots[frame_indices[frame_indices < len(episode)]]
        return not np.array_equal(snapshots, self.snapshots[indices])


def create_anchor_preprocessor(camera: Camera) -> ImagePreprocessor:
    """Return the conversion from a camera's frame to the image that an anchor set stores."""
    return ImagePreprocessor(camera.with_lens(Lens("none")))


def read_anchor_images(
    episode: Episode, timestep_frames: Mapping[int, int], cameras: Mapping[str, Camera]
) -> dict[str, dict[int, ImageArray]]:
    """Return each camera's anchor images by timestep index, given each timestep's frame index."""
    preprocessors = {key: create_anchor_preprocessor(camera) for key, camera in cameras.items()}
    frame_indices = sorted(set(timestep_frames.values()))
    all_frames = iterate_camera_frames(episode, frame_indices, cameras, None)
    images = {
        frame_index: {key: preprocessors[key](frame) for key, frame in frames.items()}
        for frame_index, frames in zip(frame_indices, all_frames, strict=True)
    }
    return {
        key: {index: images[frame_index][key] for index, frame_index in timestep_frames.items()}
        for key in cameras
    }


def get_view_key(camera: Camera) -> str:
    """Return `VIEW[+depth][@CROP][~ASPECT_RATIO]`, omitting the parts that have their defaults."""
    key = camera.view
    if camera.depth:
        key += "+depth"
    if camera.crop != Camera.crop:
        key += "@" + ",".join(f"{edge:g}" for edge in camera.crop)
    if camera.aspect_ratio != 1:
        key += f"~{camera.aspect_ratio:.3f}"
    return key
