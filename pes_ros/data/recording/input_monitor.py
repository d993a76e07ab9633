"""What the recorder knows about its inputs between episodes: liveness, settings, calibrations."""

from collections.abc import Sequence

from pes_ros.core.actions import Robot
from pes_ros.data.episodes.stream_stats import get_silence_timeout_ns
from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.messages.state_codec import StateCodec
from pes_ros.messages.status import encode_settings_snapshot, parse_camera_settings
from pes_ros.messages.topics import Topic
from pes_ros.vision.preprocessing import Camera


class RecorderInputMonitor:
    """Tracks when each topic last had a message, and keeps the metadata for the next episode."""

    def __init__(self, robot: Robot, slots: Sequence[str]) -> None:
        self._slots = slots
        self._state_topics = StateCodec(robot).topics
        self._received_ns: dict[Topic, int] = {}
        self._node_settings: dict[str, dict[str, str]] = {}
        self.calibrations: dict[Topic, bytes] = {}
        """The latest serialized CameraInfo on each topic."""

    def record_arrival(self, topic: Topic, now_ns: int) -> None:
        self._received_ns[topic] = now_ns

    def update_settings(self, node_name: str, values: dict[str, str]) -> bool:
        """Store a node's settings, and return whether they changed."""
        has_changed = values != self._node_settings.get(node_name)
        self._node_settings[node_name] = values
        return has_changed

    def encode_settings(self) -> bytes:
        """Return every node's settings as a serialized `recorder/settings` message."""
        return encode_settings_snapshot(self._node_settings)

    def get_cameras(self) -> dict[str, Camera]:
        """Return each slot's current camera settings, which may differ from the rig file's."""
        cameras = {}
        for slot in self._slots:
            values = self._node_settings.get(f"{slot}/camera")
            if not values:
                raise PesError(f"the {slot} camera has not reported its settings yet")
            cameras[slot] = parse_camera_settings(values)
        return cameras

    def require_fresh_inputs(self, now_ns: int) -> None:
        """Raise PesError, naming the topics, if any that an episode requires has timed out."""
        required_topics = list(self._state_topics)
        for slot, camera in self.get_cameras().items():
            required_topics.append(topics.IMAGE_COMPRESSED.with_prefix(slot))
            if camera.depth:
                required_topics.append(topics.DEPTH_COMPRESSED.with_prefix(slot))
        stale_names = [
            topic.name
            for topic in required_topics
            if now_ns - self._received_ns.get(topic, 0) > get_silence_timeout_ns(topic)
        ]
        if stale_names:
            raise PesError(f"no messages on {', '.join(stale_names)}")
