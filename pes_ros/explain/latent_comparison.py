"""Comparison of each slot's encoder with the policy's original one, on the same episodes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.segments import DemonstrationSegment
from pes_ros.data.samples.views import find_recorded_slot, load_camera_images
from pes_ros.explain.latent_distances import compute_latent_distances, plot_latents
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import DECODER, PolicyCheckpoints
from pes_ros.sim.lazy_renderer import render_on_demand
from pes_ros.system.progress import print_status, track_progress

EpisodeSegment = tuple[Episode, DemonstrationSegment]
SlotDistances = dict[str, dict[str, float]]
"""`compute_latent_distances` of the published latents (`wire`) and the decoder inputs (`read`)."""


def compare_latents(
    policy: PolicyCheckpoints, segments: Sequence[EpisodeSegment], output_directory: Path
) -> dict[str, SlotDistances]:
    """Plot the latents of each slot, and return the distances of each swapped slot."""
    original_encoders = PolicyCheckpoints({DECODER: policy.files[DECODER]}).encoders
    info = segments[0][0].info
    color_values, color_label = _compute_color_values(segments)
    distances = {}
    for slot, encoder in track_progress(policy.encoders.items(), "Encoding"):
        original = original_encoders[slot]
        original_camera = original.info.camera
        if original.label == encoder.label:
            encoders = {"original": encoder}
        elif info.sim_task or find_recorded_slot(info, original_camera):
            encoders = {"original": original, "swapped": encoder}
        else:
            print_status(f"No distances for {slot}: the episodes lack {original_camera.view!r}.")
            encoders = {"swapped": encoder}
        latents = {
            _format_title(slot, role, item): _encode_segments(policy, slot, item, segments)
            for role, item in encoders.items()
        }
        projection = policy.decoder.slot_specs[slot].projection
        decoder_inputs = {title: values @ projection for title, values in latents.items()}
        plot_latents(
            {"Published latent": latents, "Decoder input": decoder_inputs},
            color_values,
            color_label,
            output_directory / f"latents-{slot}.png",
        )
        if len(encoders) == 2:
            distances[slot] = {
                "wire": compute_latent_distances(*latents.values()),
                "read": compute_latent_distances(*decoder_inputs.values()),
            }
    return distances


def _encode_segments(
    policy: PolicyCheckpoints, slot: str, encoder: Encoder, segments: Sequence[EpisodeSegment]
) -> Array:
    """Return the latents (frames, width) of all segments."""
    cameras = {slot: encoder.info.camera}
    latents = []
    for episode, segment in segments:
        images = load_camera_images(episode, segment.frame_indices, cameras, render_on_demand)
        instruction = policy.decoder.resolve_task_instruction(episode.info.task_text)
        latents += [encoder(image, instruction) for image in images[slot]]
    return np.array(latents)


def _compute_color_values(segments: Sequence[EpisodeSegment]) -> tuple[Array, str]:
    """Return the value (frames,) that colors each plotted latent, and its label."""
    if segments[0][0].info.robot.joints:
        fractions = [segment.frame_indices / len(episode) for episode, segment in segments]
        return np.concatenate(fractions), "Fraction of the episode"
    positions = [episode.states[segment.frame_indices, POSITION] for episode, segment in segments]
    return np.concatenate(positions)[:, 2], "Height of the tool (m)"


def _format_title(slot: str, role: str, encoder: Encoder) -> str:
    camera = encoder.info.camera
    return f"{slot}, {role}: {camera.view}, lens {camera.lens}"
