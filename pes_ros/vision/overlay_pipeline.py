"""The overlay node's state: the latest images and diagnostics, rendered as one image."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import ImageArray
from pes_ros.vision.overlay import CameraTile, draw_overlay, wrap_lines

_IMAGE_TIMEOUT_NS = SECOND_NS // 2
_DIAGNOSTICS_TIMEOUT_NS = 2 * SECOND_NS
_TIMED_OUT = "silent"
"""Replaces every value of a node whose diagnostics have timed out."""


class OverlayPipeline:
    """Renders the overlay for the camera `slots` of the graph in `namespace`."""

    def __init__(self, slots: Sequence[str], namespace: str) -> None:
        self._slots = slots
        self._node_prefix = f"{namespace.rstrip('/')}/"
        self._images: dict[str, tuple[int, ImageArray]] = {}
        self._diagnostics: dict[str, tuple[int, Mapping[str, str]]] = {}
        """The arrival time and the values of each node's diagnostics, by fully qualified name."""
        self._rendered_ns = 0

    def process_diagnostics(
        self, diagnostics: Mapping[str, Mapping[str, str]], now_ns: int
    ) -> None:
        """Store the diagnostic values of some nodes, by fully qualified node name."""
        for node_name, values in diagnostics.items():
            self._diagnostics[node_name] = now_ns, values

    def process_image(self, slot: str, image: ImageArray, now_ns: int) -> ImageArray | None:
        """Store a slot's image. Return a new RGB overlay if it is the last live slot's."""
        self._images[slot] = now_ns, image
        later_slots = self._slots[self._slots.index(slot) + 1 :]
        is_last = all(
            name in self._images and now_ns - self._images[name][0] >= _IMAGE_TIMEOUT_NS
            for name in later_slots
        )
        return self._render_overlay(now_ns) if is_last else None

    def refresh_if_stale(self, now_ns: int) -> ImageArray | None:
        """Return a new overlay if images have stopped, so that the status lines stay current."""
        is_stale = now_ns - self._rendered_ns > _IMAGE_TIMEOUT_NS
        return self._render_overlay(now_ns) if is_stale else None

    def create_tile(self, slot: str, now_ns: int) -> CameraTile:
        """Return a slot's tile, which has no image if the last one has timed out."""
        received_ns, image = self._images.get(slot, (0, None))
        is_fresh = now_ns - received_ns < _IMAGE_TIMEOUT_NS
        checkpoint = self._get_value(f"{slot}/encoder", "checkpoint", now_ns)
        encoder_name = "/".join(Path(checkpoint.removesuffix(".safetensors")).parts[-2:])
        lens = self._get_value(f"{slot}/camera", "lens", now_ns)
        step = self._get_value("policy", f"recovery/{slot}", now_ns)
        recovery = "" if step in ("none", _TIMED_OUT) else step.replace("_", " ")
        return CameraTile(slot, image if is_fresh else None, lens, encoder_name, recovery)

    def format_status_lines(self, now_ns: int) -> list[tuple[str, bool]]:
        """Return `(text, is_ok)` for the arm, and for teleop and the recorder once they report."""
        arm_message = self._get_value("arm", "message", now_ns)
        policy_message = self._get_value("policy", "message", now_ns)
        arm_text = "arm: moving" if arm_message == "ok" else f"arm {arm_message}"
        # The arm's message quotes the policy's problem if that causes its hold.
        is_quoted = f"policy: {policy_message}" in arm_message
        if policy_message != "ok" and self._has_reported("policy") and not is_quoted:
            arm_text += f"; policy: {policy_message}"
        lines = [(arm_text, arm_message == "ok")]
        if self._has_reported("teleop"):
            is_in_command = self._get_value("teleop", "in_command", now_ns) == "True"
            state = "in command" if is_in_command else "standing by"
            rotation_mode = self._get_value("teleop", "rotation", now_ns)
            lines.append(self._format_line("teleop", f"{state}, rotation {rotation_mode}", now_ns))
        if self._has_reported("recorder"):
            state = "RECORDING" if self._get_value("recorder", "recording", now_ns) else "waiting"
            saved_count = self._get_value("recorder", "saved", now_ns)
            lines.append(self._format_line("recorder", f"{state}, {saved_count} saved", now_ns))
        return lines

    def _render_overlay(self, now_ns: int) -> ImageArray:
        self._rendered_ns = now_ns
        tiles = [self.create_tile(slot, now_ns) for slot in self._slots]
        return draw_overlay(tiles, wrap_lines(self.format_status_lines(now_ns), len(tiles)))

    def _format_line(self, node_name: str, summary: str, now_ns: int) -> tuple[str, bool]:
        message = self._get_value(node_name, "message", now_ns)
        if message == "ok":
            return f"{node_name}: {summary}", True
        if message == _TIMED_OUT:
            return f"{node_name}: {message}", False
        return f"{node_name}: {summary}; {message}", False

    def _has_reported(self, node_name: str) -> bool:
        return self._node_prefix + node_name in self._diagnostics

    def _get_value(self, node_name: str, key: str, now_ns: int) -> str:
        received_ns, values = self._diagnostics.get(self._node_prefix + node_name, (now_ns, {}))
        return values.get(key, "") if now_ns - received_ns < _DIAGNOSTICS_TIMEOUT_NS else _TIMED_OUT
