"""An episode of another tool's dataset, converted to the messages of this package's format."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pes_ros.core.actions import SECOND_NS, ActionChunk
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.bag_writer import EpisodeInfo
from pes_ros.errors import PesError
from pes_ros.formats.poses import require_plausible_actions
from pes_ros.messages import topics
from pes_ros.messages.codecs import encode_chunk
from pes_ros.messages.images import encode_compressed_image
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.state_codec import StateCodec

IMPORT_SOURCE = "import"
"""The command source of an imported action."""

EpisodeMessage = tuple[topics.Topic, int, bytes]
"""A topic, the arrival time in nanoseconds and the serialized message."""


@dataclass(frozen=True, kw_only=True)
class SourceEpisode:
    """One episode that is ready to be written to a dataset."""

    info: EpisodeInfo
    """Its `id` is the episode's name in the source."""
    outcome: str
    content_hash: str
    """A hash of the source's data, which does not depend on the file name."""
    settings_hash: str
    """A hash of the map or the options that the episode is converted with."""
    messages: Iterable[EpisodeMessage]
    """Produced lazily, and valid only until the source yields its next episode."""
    warnings: list[str] = field(default_factory=list)
    """Losses in the source and changes in conversion. Complete once `messages` is exhausted."""
    part_hashes: tuple[str, ...] = ()
    """For a split bag, the `content_hash` that each file has when it is imported alone."""


def encode_action(info: EpisodeInfo, observation_ns: int, action: Array) -> bytes:
    """Serialize `action` (axes,) as a chunk that applies one period after `observation_ns`."""
    actions = action[None]
    chunk = ActionChunk.from_rate(observation_ns, actions, info.rate_hz, info.robot, IMPORT_SOURCE)
    return encode_chunk(chunk)


def encode_steps(
    info: EpisodeInfo,
    steps: Array,
    states: Array,
    actions: Array,
    images_by_slot: Mapping[str, Iterable[ImageArray]],
) -> Iterator[EpisodeMessage]:
    """Yield the messages of a source that has a state, images and an action at every step.

    `steps` (n,) counts control periods from the start. `states` and `actions` are (n, axes).
    """
    if not info.robot.joints:
        require_plausible_actions(states, actions)
    codec = StateCodec(info.robot)
    stamps_ns = SECOND_NS + steps * round(SECOND_NS / info.rate_hz)
    image_iterators = {slot: iter(images) for slot, images in images_by_slot.items()}
    for stamp_ns, state, action in zip(stamps_ns.tolist(), states, actions, strict=True):
        for topic, serialized in codec.encode_state(stamp_ns, state).items():
            yield topic, stamp_ns, serialized
        for slot, images in image_iterators.items():
            image = next(images, None)
            if image is None:
                raise PesError(
                    f"the camera of slot {slot} has fewer frames than the {len(steps)} steps."
                )
            serialized = encode_compressed_image(MessageHeader(stamp_ns, info.views[slot]), image)
            yield topics.IMAGE_COMPRESSED.with_prefix(slot), stamp_ns, serialized
        yield topics.EXECUTED_ACTION, stamp_ns, encode_action(info, stamp_ns, action)
