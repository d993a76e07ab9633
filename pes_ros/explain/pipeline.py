"""The workflow of `pes explain`: Grad-CAM images and video, latent plots and latent distances."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.segments import extract_segments
from pes_ros.errors import PesError
from pes_ros.explain.latent_comparison import EpisodeSegment, SlotDistances, compare_latents
from pes_ros.explain.saliency_images import write_saliency_images
from pes_ros.runtime.compatibility import require_compatibility
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.signatures import is_comparable
from pes_ros.system.atomic_io import write_files_atomically
from pes_ros.system.outputs import ANY_VISIBLE_FILE, reserve_output_directory
from pes_ros.system.paths import expand_user
from pes_ros.validation.field_types import PositiveInt
from pes_ros.validation.parser import validate_argument

_MIN_SEGMENT_LENGTH = 4
_DISTANCES_FILE_NAME = "distances.json"


@dataclass(frozen=True, kw_only=True)
class ExplanationResult:
    """The outcome of `explain_policy`."""

    output_directory: Path
    file_names: list[str]
    """The visible files in `output_directory`."""
    episode_count: int
    distances: dict[str, SlotDistances]
    """For each swapped slot, the distances between its original and its new encoder's latents."""


def explain_policy(
    data: str | Path,
    policy: str | Path,
    out: str | Path,
    *,
    encoder: Mapping[str, str | Path] | None = None,
    episodes: int = 10,
    overwrite: bool = False,
) -> ExplanationResult:
    """Visualize what a policy attends to, and how a swapped encoder's latents differ.

    Args:
        data: A dataset, or one episode. The Grad-CAM images show its first episode.
        policy: The policy directory.
        out: The output directory. It receives all files or none.
        encoder: The checkpoints that replace the policy's own encoders, by slot.
        episodes: The maximum number of episodes for the background, the latent plots and distances.
        overwrite: Allow `out` to contain files.

    Returns:
        The names of the output files, and the latent distances.

    Raises:
        PesError: `out` is not empty, the data does not match the policy, or an encoder's latents
            cannot be compared with its slot's.
    """
    validate_argument("episodes", episodes, PositiveInt)
    checkpoints = PolicyCheckpoints.from_directory(policy, encoder)
    with reserve_output_directory(
        out, overwrite=overwrite, protected_patterns=ANY_VISIBLE_FILE
    ) as output_directory:
        _require_comparable_encoders(checkpoints)
        usable_episodes = iterate_usable_episodes(expand_user(data), quiet=True)
        selected_episodes = list(islice(usable_episodes, episodes))
        robot = selected_episodes[0].info.robot
        checkpoints.decoder.require_rig(robot, list(checkpoints.encoders))
        segments = _extract_segments(selected_episodes, checkpoints.decoder.info.chunk_length)
        with write_files_atomically(output_directory) as directory:
            write_saliency_images(checkpoints, segments, directory)
            distances = compare_latents(checkpoints, segments, directory)
            (directory / _DISTANCES_FILE_NAME).write_text(json.dumps(distances, indent=1) + "\n")
    return ExplanationResult(
        output_directory=output_directory,
        file_names=sorted(path.name for path in output_directory.glob("[!.]*")),
        episode_count=len(selected_episodes),
        distances=distances,
    )


def _require_comparable_encoders(policy: PolicyCheckpoints) -> None:
    """An encoder that fails only the probe check is accepted: it is the one to investigate."""
    for slot, encoder in policy.encoders.items():
        if not is_comparable(encoder.signature, policy.decoder.slot_specs[slot]):
            require_compatibility(encoder, policy.get_slot_context(slot))


def _extract_segments(episodes: Sequence[Episode], chunk_length: int) -> list[EpisodeSegment]:
    segments = [
        (episode, segment)
        for episode in episodes
        for segment in extract_segments(episode, chunk_length)
        if len(segment.frame_indices) >= _MIN_SEGMENT_LENGTH
    ]
    if not segments:
        raise PesError(
            f"The episodes have no demonstration segment of at least {_MIN_SEGMENT_LENGTH} frames."
        )
    return segments
