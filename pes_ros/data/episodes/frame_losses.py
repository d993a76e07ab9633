"""Reports of unused images and lost messages, shared by the recorder and the commands."""

from collections.abc import Mapping

from pes_ros.core.synchronization.frame_buffer import DropCause
from pes_ros.data.episodes.pairing import BOUNDARY, NO_DEPTH, UnusedFrames
from pes_ros.data.episodes.stream_stats import StreamStats

_MAX_LOSS_FRACTION = 0.1
"""An episode that loses more than this fraction of a stream is reported."""
_CAUSE_DESCRIPTIONS = {
    DropCause.SURPLUS.value: "surplus to the slowest camera",
    BOUNDARY: "at the start or end",
    DropCause.NO_PARTNER.value: "with no frame from another camera",
    DropCause.NO_STATE.value: "with no robot state",
    DropCause.OUT_OF_ORDER.value: "out of order",
    NO_DEPTH: "with no depth image",
}
_HARMLESS_CAUSES = DropCause.SURPLUS.value, BOUNDARY


def format_unused_frames(unused_frames: UnusedFrames) -> str:
    """Return a sentence that counts every unused image by slot and cause, or "" for none."""
    parts = [f"{slot} {_format_causes(counts)}" for slot, counts in unused_frames.items() if counts]
    return f"Unused images: {'; '.join(parts)}." if parts else ""


def describe_heavy_losses(
    streams: Mapping[str, StreamStats], unused_frames: UnusedFrames, frame_count: int
) -> list[str]:
    """Return a phrase for each stream that lost, or could not pair, over a tenth of its data."""
    phrases = []
    for name, stream in streams.items():
        expected_count = stream.messages + stream.lost
        if stream.expected_rate_hz and stream.lost > _MAX_LOSS_FRACTION * expected_count:
            phrase = f"{name} lacks {stream.lost} of {expected_count} messages"
            if stream.rate_hz < stream.expected_rate_hz:
                phrase += f" ({stream.rate_hz:g} Hz, expected {stream.expected_rate_hz:g} Hz)"
            phrases.append(phrase)
    for slot, counts in unused_frames.items():
        unpaired = {
            cause: count for cause, count in counts.items() if cause not in _HARMLESS_CAUSES
        }
        image_count = frame_count + sum(counts.values())
        if sum(unpaired.values()) > _MAX_LOSS_FRACTION * image_count:
            phrases.append(f"{slot} has unpaired images ({_format_causes(unpaired)})")
    return phrases


def _format_causes(counts: Mapping[str, int]) -> str:
    return ", ".join(
        f"{counts[cause]} {text}" for cause, text in _CAUSE_DESCRIPTIONS.items() if cause in counts
    )
