"""A compressed sample of a policy's training frames, with which adaptation needs no dataset."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.size_limits import require_within_limit
from pes_ros.data.samples.training_set import TrainingSet
from pes_ros.errors import PesError
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints, get_frame_store_path
from pes_ros.system.mapped_arrays import copy_rows
from pes_ros.vision.image_sequence_codec import compress_images, decompress_images

FRAME_STORE_KIND = "training frames"
MAX_FRAME_COUNT = 2400
_MAX_EPISODE_COUNT = MAX_FRAME_COUNT // 10


@dataclass(frozen=True)
class FrameStoreInfo:
    """The header of a frame store."""

    run: str
    """The id of the training run, as in the provenance of the policy's checkpoints."""


@dataclass(frozen=True, kw_only=True)
class FrameStore:
    """n timesteps of the training episodes, in order. Each episode has its first frame."""

    images: dict[str, ImageArray]
    """The encoder inputs (n, height, width, 3 or 4) of each slot."""
    states: Array
    """The robot states (n, state_width)."""
    goals: Array
    """The result (n, state features) of `compute_goals`, which is NaN where there is no goal."""
    episode_indices: Array
    """The index (n,) of each frame's episode in the training set."""
    episode_ids: tuple[str, ...] = ()
    """The ids of those episodes. A file omits them, because the policy's provenance has them."""

    @classmethod
    def from_training_set(
        cls, training_set: TrainingSet, frame_indices: Array, probabilities: Array, goals: Array
    ) -> "FrameStore":
        """Sample the target domain's `frame_indices` in proportion to their `probabilities`.

        `goals` has a row for each frame of `training_set`.
        """
        is_target = ~training_set.source_domain_mask[frame_indices]
        frame_indices = frame_indices[is_target]
        episode_indices = training_set.episode_indices[frame_indices]
        rows = frame_indices[select_frames(episode_indices, probabilities[is_target])]
        return cls(
            images={slot: copy_rows(images, rows) for slot, images in training_set.images.items()},
            states=training_set.states[rows],
            goals=goals[rows],
            episode_indices=training_set.episode_indices[rows],
            episode_ids=tuple(
                training_set.episode_ids[index]
                for index in np.unique(training_set.episode_indices[rows])
            ),
        )

    @classmethod
    def load(cls, policy: PolicyCheckpoints) -> "FrameStore":
        """Read the store beside the decoder of `policy`, or raise `PesError`."""
        path = get_frame_store_path(policy.decoder.path.parent)
        checkpoint = read_checkpoint(path, FRAME_STORE_KIND)
        if checkpoint.parse_info(FrameStoreInfo).run != policy.decoder.info.provenance.get("run"):
            raise PesError(f"{path} is from another training run than {policy.decoder.path}.")
        episode_indices = checkpoint.get_tensor("episode_indices", None)
        count = len(episode_indices)
        require_within_limit(f"The number of frames in {path}", count, MAX_FRAME_COUNT)
        images = {}
        for slot, encoder in policy.encoders.items():
            streams = checkpoint.get_tensor_group(f"images/{slot}")
            try:
                images[slot] = decompress_images(streams, (count, *encoder.info.camera.shape))
            except PesError as error:
                raise PesError(f"{path} has no valid {slot} images: {error}.") from error
        has_goal = checkpoint.get_tensor("has_goal", count)
        goals = checkpoint.get_tensor("goals", count, None).astype(np.float32)
        return cls(
            images=images,
            states=checkpoint.get_tensor("states", count, None).astype(np.float64),
            goals=np.where(has_goal[:, None], goals, np.nan),
            episode_indices=episode_indices,
        )

    def save(self, policy_directory: Path, run_id: str) -> None:
        """Write the store into the directory of the policy that the run `run_id` trained."""
        tensors: dict[str, Array] = {
            "states": self.states.astype(np.float32),
            "goals": np.nan_to_num(self.goals).astype(np.float16),
            "has_goal": np.isfinite(self.goals).all(1),
            "episode_indices": self.episode_indices.astype(np.int32),
        }
        for slot, images in self.images.items():
            for name, stream in compress_images(images).items():
                tensors[f"images/{slot}/{name}"] = stream
        path = get_frame_store_path(policy_directory)
        write_checkpoint(path, FRAME_STORE_KIND, FrameStoreInfo(run_id), tensors)


def select_frames(episode_indices: Array, weights: Array) -> Array:
    """Return at most `MAX_FRAME_COUNT` increasing rows, spaced evenly in cumulative `weights`.

    They include the first frame of each episode that they cover.
    """
    if len(weights) <= MAX_FRAME_COUNT:
        return np.arange(len(weights))
    episodes, first_rows = np.unique(episode_indices, return_index=True)
    kept = np.unique(np.linspace(0, len(episodes) - 1, _MAX_EPISODE_COUNT).round().astype(int))
    cumulative = (weights * np.isin(episode_indices, episodes[kept])).cumsum()
    count = MAX_FRAME_COUNT - len(kept)
    rows = np.searchsorted(cumulative, (np.arange(count) + 0.5) * cumulative[-1] / count)
    return np.union1d(first_rows[kept], rows)
