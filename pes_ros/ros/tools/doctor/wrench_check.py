"""Check the force-torque sensor."""

from collections.abc import Iterator

from pes_ros.config.rig import Rig
from pes_ros.control.limits.wrench import WrenchWatchdog
from pes_ros.errors import PesError
from pes_ros.messages.codecs import decode_wrench
from pes_ros.messages.topics import Topic
from pes_ros.ros.framework.node import DRIVER_STATE_QOS, PesNode
from pes_ros.ros.tools.doctor.check_result import CheckResult, run_check
from pes_ros.ros.tools.doctor.stream_check import StreamCheck, get_state_timeout_s
from pes_ros.ros.tools.doctor.topic_checks import require_publisher


class WrenchCheck:
    """Checks the timing of `topic`, and that the wrench at rest is within the rig's limits."""

    def __init__(self, node: PesNode, rig: Rig, topic: Topic) -> None:
        self._node = node
        self._topic = topic
        self._watchdog = WrenchWatchdog(rig.arm)
        self._stream = StreamCheck(topic.name, get_state_timeout_s(rig))

    def subscribe(self) -> None:
        self._node.subscribe(self._topic, self._on_wrench, DRIVER_STATE_QOS)

    def run_checks(self) -> Iterator[CheckResult]:
        yield run_check("wrench", self._check_wrench)

    def _on_wrench(self, raw: bytes) -> None:
        self._stream.add_message(*decode_wrench(raw))

    def _check_wrench(self) -> str:
        require_publisher(self._node, self._topic)
        summary = self._stream.check_timing()
        self._watchdog.update(self._stream.last_value, 0)
        if fault := self._watchdog.find_fault(0):
            raise PesError(f"{fault.message.removeprefix('stopped: ')}.")
        return summary
