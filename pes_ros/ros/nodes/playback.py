"""The `playback` node, which replaces the robot's driver and the cameras with a recording."""

import time

from pes_ros.data.episodes.bag_reader import read_episode_info
from pes_ros.data.recording.playback import RecordedFrame, RecordedState
from pes_ros.data.recording.playback_scheduler import PlaybackScheduler
from pes_ros.errors import require_known
from pes_ros.messages import topics
from pes_ros.messages.serialization import shift_stamp
from pes_ros.messages.state_codec import StateCodec
from pes_ros.ros.framework.node import NodeDiagnostics, PesNode, StatusPublisher, run_node
from pes_ros.ros.framework.node_settings import PlaybackNodeSettings
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings
from pes_ros.ros.framework.robot_detection import DISCOVERY_DELAY_S, require_no_robot
from pes_ros.ros.io.camera_publisher import VirtualCameraNode
from pes_ros.system.paths import expand_user

MUTABLE_FIELDS = ("loop",)
_TIMER_PERIOD_S = 0.005
_MAX_CALLBACK_DURATION_S = 0.05
"""A playback that falls behind must still serve parameter requests."""


class PlaybackNode(PesNode):
    """Publishes messages at their recorded intervals, with their stamps shifted to the present."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("playback", namespace)
        settings = declare_settings(self, PlaybackNodeSettings, MUTABLE_FIELDS)
        self._settings = MutableSettings(self, settings, lambda new_settings, _: new_settings)
        self._episode_directory = expand_user(settings.episode)
        info = read_episode_info(self._episode_directory)
        self._recorded_views = list(info.views.values())
        time.sleep(DISCOVERY_DELAY_S)
        require_no_robot(self, ())
        graph_namespace = self.get_namespace().rstrip("/")
        self._camera_nodes = [
            VirtualCameraNode(f"{graph_namespace}/{slot}", self._require_view, None)
            for slot in settings.slots
        ]
        self.colocated_nodes += self._camera_nodes
        self._state_publishers = {
            topic: self.create_topic_publisher(topic) for topic in StateCodec(info.robot).topics
        }
        self._start_publisher = StatusPublisher(self, topics.PLAYBACK_START)
        self._scheduler = PlaybackScheduler(self._episode_directory, self.get_time_ns)
        self.create_steady_timer(_TIMER_PERIOD_S, self._publish_due_inputs)

    def collect_diagnostics(self) -> NodeDiagnostics:
        values = {"episode": self._episode_directory, "passes": self._scheduler.pass_count}
        problem = None if self._scheduler.is_playing else "the episode has ended"
        return NodeDiagnostics(problem, values)

    def _require_view(self, view: str) -> None:
        require_known("recorded view", view, self._recorded_views)

    def _publish_due_inputs(self) -> None:
        if start := self._scheduler.start_pass_if_due(self._settings.current.loop):
            self._start_publisher.publish(start)
        deadline_s = time.monotonic() + _MAX_CALLBACK_DURATION_S
        while recorded_input := self._scheduler.pop_due_input():
            if isinstance(recorded_input, RecordedState):
                self._publish_state(recorded_input)
            else:
                self._publish_frame(recorded_input)
            if time.monotonic() > deadline_s:
                break

    def _publish_state(self, state: RecordedState) -> None:
        require_no_robot(self, self._state_publishers)
        message = shift_stamp(state.raw, self._scheduler.offset_ns)
        self._state_publishers[state.topic].publish(message)

    def _publish_frame(self, recorded_frame: RecordedFrame) -> None:
        nodes = [node for node in self._camera_nodes if node.camera.view == recorded_frame.view]
        if not nodes:
            return
        frame = recorded_frame.decode(self._scheduler.offset_ns)
        for node in nodes:
            node.publish_frame(frame)
        self.count_cycle()


NODE = PlaybackNode


def main() -> int:
    return run_node(NODE)


if __name__ == "__main__":
    raise SystemExit(main())
