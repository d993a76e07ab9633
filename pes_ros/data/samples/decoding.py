"""Decoding of a dataset's training frames into temporary files, one episode per worker task."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from pes_ros.data.episodes.dataset import map_usable_episodes
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.episodes.frame_losses import format_unused_frames
from pes_ros.data.episodes.framing_check import FrameSizes, FramingCheck
from pes_ros.data.episodes.pairing import UnusedFrames, sum_unused_frames
from pes_ros.data.samples.segments import DemonstrationSegment, extract_segments
from pes_ros.data.samples.views import RenderFunction, iterate_camera_frames
from pes_ros.errors import PesError
from pes_ros.system.progress import print_status
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor


@dataclass(frozen=True)
class DecodedEpisode:
    """An episode's demonstration segments, with their preprocessed images in temporary files."""

    episode: Episode
    segments: list[DemonstrationSegment]
    image_paths: dict[str, Path]
    """For each slot, a file with the raw bytes of the segments' images."""
    frame_sizes: FrameSizes


@dataclass(frozen=True)
class EpisodeDecoder:
    """Writes each image to `directory` as it is decoded, so that no image stays in memory."""

    cameras: Mapping[str, Camera]
    chunk_length: int
    render: RenderFunction
    keep_idle: bool
    directory: Path

    def decode_episode(self, episode: Episode) -> DecodedEpisode:
        segments = list(extract_segments(episode, self.chunk_length, self.keep_idle))
        frame_indices = [index for segment in segments for index in segment.frame_indices]
        preprocessors = {slot: ImagePreprocessor(camera) for slot, camera in self.cameras.items()}
        frame_sizes = defaultdict(set)
        with ExitStack() as stack:
            files = {
                slot: stack.enter_context(
                    tempfile.NamedTemporaryFile(dir=self.directory, delete=False)
                )
                for slot in self.cameras
            }
            for frames in iterate_camera_frames(episode, frame_indices, self.cameras, self.render):
                for slot, frame in frames.items():
                    frame_sizes[self.cameras[slot].view].add(frame.shape[:2])
                    files[slot].write(preprocessors[slot](frame).tobytes())
        return DecodedEpisode(
            # The executed chunks are no longer needed, and are slow to send between processes.
            episode=replace(episode, executed_chunks=[]),
            segments=segments,
            image_paths={slot: Path(file.name) for slot, file in files.items()},
            frame_sizes=frame_sizes,
        )

    def decode_dataset(self, dataset: Path) -> Iterator[DecodedEpisode]:
        """Yield the episodes that have training frames, and then report all excluded frames."""
        total_frame_count = 0
        excluded_counts = Counter[str]()
        unused_frames: list[UnusedFrames] = []
        framing_check = FramingCheck()
        for decoded in map_usable_episodes(dataset, self.decode_episode):
            episode = decoded.episode
            frame_count = sum(len(segment.frame_indices) for segment in decoded.segments)
            idle_count = sum(segment.idle_frame_count for segment in decoded.segments)
            uncommanded_count = len(episode) - frame_count - idle_count
            total_frame_count += frame_count
            excluded_counts["idle"] += idle_count
            excluded_counts["that no demonstrator commanded"] += uncommanded_count
            unused_frames.append(episode.unused_frames)
            if frame_count:
                framing_check.add(episode.info, decoded.frame_sizes)
                yield decoded
        reasons = ", ".join(f"{count} {reason}" for reason, count in (+excluded_counts).items())
        if not total_frame_count:
            raise PesError(f"{dataset} has no frames to train on: {reasons}.")
        if reasons:
            print_status(f"Training on {total_frame_count} frames. Excluded: {reasons}.")
        if unused_text := format_unused_frames(sum_unused_frames(unused_frames)):
            print_status(unused_text)
        for sentence in framing_check.describe_mixtures():
            print_status(sentence)
