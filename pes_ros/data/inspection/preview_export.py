"""The workflow that writes an episode's contact sheet and video."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pes_ros.data.episodes import previews
from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.data.episodes.dataset import fit_cameras_to_dataset
from pes_ros.data.episodes.episode import Episode, read_episode
from pes_ros.data.inspection.artifacts import reject_foreign_file
from pes_ros.data.samples.views import RenderFunction
from pes_ros.errors import PesError, require_known
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.paths import resolve_path
from pes_ros.vision.preprocessing import Camera
from pes_ros.vision.video_writer import VIDEO_SUFFIXES, write_video

_Crops = Mapping[str, tuple[float, float, float, float]]
_SHEET_SUFFIXES = ".png", ".jpg"


def write_episode_previews(
    path: str | Path,
    *,
    render: RenderFunction,
    sheet: Path | None = None,
    video: Path | None = None,
    policy: str | Path | None = None,
    crop: _Crops | None = None,
    overwrite: bool = False,
) -> None:
    """Write the contact `sheet` and the `video` of the episode at `path`, where they are given.

    The sheet shows the encoder inputs of `policy`, or else those of a default training run with
    `crop`, by slot. `render` draws the views of `policy` that the episode did not record.
    """
    if (policy or crop) and not sheet:
        raise PesError("`policy` and `crop` apply only to `sheet`.")
    if policy and crop:
        raise PesError("A policy has its own crops. Give either `policy` or `crop`.")
    if not (sheet or video):
        return
    with ExitStack() as stack:
        for parameter, output, suffixes in (
            ("sheet", sheet, _SHEET_SUFFIXES),
            ("video", video, VIDEO_SUFFIXES),
        ):
            if output:
                stack.enter_context(
                    reserve_output_file(
                        output, overwrite=overwrite, suffixes=suffixes, parameter=parameter
                    )
                )
        episode = _read_nonempty_episode(resolve_path(path))
        if sheet:
            cameras = _get_sheet_cameras(episode, policy, crop or {})
            previews.write_contact_sheet(episode, cameras, render, sheet)
        if video:
            write_video(previews.render_preview_frames(episode), video, previews.PREVIEW_RATE_HZ)


def _read_nonempty_episode(directory: Path) -> Episode:
    reject_foreign_file(directory)
    if not (directory / MCAP_NAME).exists():
        raise PesError(f"`sheet` and `video` need one episode's directory; {directory} is not one.")
    episode = read_episode(directory)
    if not len(episode):
        raise PesError(f"{directory} has no frames to show.")
    return episode


def _get_sheet_cameras(
    episode: Episode, policy: str | Path | None, crops: _Crops
) -> dict[str, Camera]:
    if policy:
        encoders = PolicyCheckpoints.from_directory(policy).encoders
        return {slot: encoder.info.camera for slot, encoder in encoders.items()}
    cameras = episode.info.get_cameras()
    for slot, crop in crops.items():
        require_known("slot", slot, cameras)
        cameras[slot] = replace(cameras[slot], crop=crop)
    return fit_cameras_to_dataset(episode.directory, cameras)
