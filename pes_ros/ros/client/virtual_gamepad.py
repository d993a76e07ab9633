"""A gamepad in software, for programs that drive the teleop node."""

import numpy as np

from pes_ros.control.settings.teleop import TeleopSettings
from pes_ros.messages import codecs
from pes_ros.messages.serialization import MessageHeader, encode_stamped_message
from pes_ros.messages.topics import Topic
from pes_ros.ros.client.graph_client import GraphClient

GAMEPAD_RATE_HZ = 20
_BUTTON_COUNT = 15
_PRESS_DURATION_S = 0.05


class VirtualGamepad:
    """Publishes Joy messages in the default teleop layout while `client` spins."""

    def __init__(self, client: GraphClient, topic: str = "/joy") -> None:
        self._client = client
        self._publisher = client.create_topic_publisher(Topic(topic, codecs.JOY_TYPE))
        self._button_indices = TeleopSettings().get_button_indices()
        self.axes = np.zeros(6)
        self.pressed_buttons: set[str] = set()
        self.is_connected = True
        client.create_steady_timer(1 / GAMEPAD_RATE_HZ, self._publish_state)

    def set_axes(self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0) -> None:
        """Deflect the sticks. Each value is in [-1, 1]."""
        self.axes = np.array([y, x, yaw, z, 0, 0])

    def press_button(self, name: str) -> None:
        """Press and release the button `name`, spinning the client meanwhile."""
        for update_buttons in (self.pressed_buttons.add, self.pressed_buttons.discard):
            update_buttons(name)
            self._publish_state()
            self._client.spin_for(_PRESS_DURATION_S)

    def _publish_state(self) -> None:
        if not self.is_connected:
            return
        pressed_indices = [self._button_indices[name] for name in self.pressed_buttons]
        buttons = np.isin(np.arange(_BUTTON_COUNT), pressed_indices).astype(np.int32)
        header = MessageHeader(self._client.get_time_ns(), "joy")
        self._publisher.publish(
            encode_stamped_message(codecs.JOY_TYPE, header, self.axes.astype(np.float32), buttons)
        )
