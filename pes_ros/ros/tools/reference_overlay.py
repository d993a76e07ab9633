"""Blend live camera images with reference images, as a guide for restoring a scene or a camera."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from pes_ros.core.array_types import ImageArray
from pes_ros.data.episodes.episode import CompressedFrame
from pes_ros.data.episodes.previews import write_image
from pes_ros.devices.window import ImageWindow, has_display
from pes_ros.messages import topics
from pes_ros.messages.images import encode_image
from pes_ros.messages.serialization import MessageHeader
from pes_ros.ros.framework.node import PesNode
from pes_ros.vision.overlay import draw_reference_blends

_UPDATE_PERIOD_S = 0.1
_UPDATES_PER_FILE_WRITE = 10


class ReferenceOverlay:
    """Publishes the blend on the topic `ghost`.

    It is also shown in a window if there is a display, and written to `output_path` if given.
    """

    def __init__(self, node: PesNode, slots: Iterable[str], output_path: Path | None) -> None:
        self.latest_images: dict[str, bytes] = {}
        """Each slot's latest serialized CompressedImage."""
        self._node = node
        self._output_path = output_path
        self._publisher = node.create_topic_publisher(topics.REFERENCE_OVERLAY)
        self._window = ImageWindow("pes_ros reference overlay") if has_display() else None
        self._references: Mapping[str, ImageArray] = {}
        self._caption = ""
        self._is_ok = False
        self._update_count = 0
        for slot in slots:
            node.subscribe(topics.IMAGE_COMPRESSED.with_prefix(slot), partial(self._on_image, slot))
        node.create_steady_timer(_UPDATE_PERIOD_S, self._publish_blend)

    def show(self, references: Mapping[str, ImageArray], caption: str, is_ok: bool = True) -> None:
        """Blend each slot's RGB reference with its live image. `is_ok` sets the caption's color."""
        self._references = references
        self._caption = caption
        self._is_ok = is_ok

    def hide(self) -> None:
        """Stop updating the overlay until the next `show`."""
        self._references = {}

    def _on_image(self, slot: str, raw: bytes) -> None:
        self.latest_images[slot] = raw

    def _publish_blend(self) -> None:
        image_pairs = [
            (reference, CompressedFrame(self.latest_images[slot]).decode_color())
            for slot, reference in self._references.items()
            if slot in self.latest_images
        ]
        if not image_pairs:
            return
        blend = draw_reference_blends(image_pairs, self._caption, self._is_ok)
        self._publisher.publish(encode_image(MessageHeader(self._node.get_time_ns(), ""), blend))
        if self._window:
            self._window.show(blend)
            self._window.poll_key()
        if self._output_path and self._update_count % _UPDATES_PER_FILE_WRITE == 0:
            write_image(blend, self._output_path)
        self._update_count += 1
