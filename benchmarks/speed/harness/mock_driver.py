"""A robot and cameras with minimal overhead, for timing the nodes that run between them."""

import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from ruamel.yaml import YAML

from benchmarks.speed.harness.subprocesses import run_in_background
from pes_ros.config.rig import load_sim_rig
from pes_ros.core.actions import POLICY, SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader, read_stamp_ns
from pes_ros.messages.topics import Topic
from pes_ros.ros.bringup import launcher
from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.framework.dds_profile import DdsProfile
from pes_ros.ros.framework.node import RECORDING_QOS
from pes_ros.system.malloc import retain_freed_memory
from pes_ros.system.paths import get_share_directory

SLOTS = "wrist", "scene"
POSE_TOPIC = Topic("/bench/pose", codecs.POSE_TYPE)
JOINTS_TOPIC = Topic("/bench/joints", codecs.JOINT_STATE_TYPE)
COMMAND_TOPIC = Topic("/bench/command", codecs.POSE_TYPE)
DRAIN_DURATION_S = 0.3
"""How long to wait for the commands for the last frames of a measurement."""

_STATE_RATE_HZ = 100
_FRAME_LEAD_NS = 4_000_000
"""A frame is serialized this long before its stamp, and published at its stamp."""


def get_camera_topic(slot: str) -> Topic:
    return Topic(f"/bench/{slot}/image", images.IMAGE)


class MockDriver:
    """Publishes `frames` in a loop, and reports each commanded pose as reached immediately."""

    def __init__(
        self, client: GraphClient, slots: Sequence[str], frames: Sequence[Array], rate_hz: float
    ) -> None:
        self.client = client
        self.is_publishing = True
        self.sent_stamps_ns: list[int] = []
        self.executed_by_stamp: dict[int, bytes] = {}
        """The first executed action that was computed from each frame, by the frame's stamp."""
        self._arrival_ns_by_stamp: dict[int, int] = {}
        camera_header = MessageHeader(0, "camera")
        self._raw_images = cycle([images.encode_image(camera_header, frame) for frame in frames])
        robot_header = MessageHeader(0, load_sim_rig().robot.base_frame)
        self._raw_pose = codecs.encode_pose(robot_header, np.array([0.5, 0, 0.1, 1, 0, 0, 0]))
        self._raw_joints = codecs.encode_joint_state(robot_header, ["finger"], np.ones(1))
        self._image_publishers = [
            client.create_topic_publisher(get_camera_topic(slot)) for slot in slots
        ]
        self._pose_publisher = client.create_topic_publisher(POSE_TOPIC)
        self._joints_publisher = client.create_topic_publisher(JOINTS_TOPIC)
        client.subscribe(COMMAND_TOPIC, self._on_command, RECORDING_QOS)
        client.subscribe(topics.EXECUTED_ACTION, self._on_executed_action, RECORDING_QOS)
        client.create_steady_timer(1 / _STATE_RATE_HZ, self._publish_state)
        # The frames drift in phase relative to the state, as those of a separate device would.
        client.create_steady_timer(1.003 / rate_hz, self._publish_frames)

    def measure_latencies_ms(self, duration_s: float) -> tuple[Array, int]:
        """Return the stamp-to-command latencies, and the number of frames that had no command."""
        stamps_ns = self.collect_sent_stamps(duration_s)
        latencies_ms = [
            (self._get_command_arrival_ns(stamp_ns) - stamp_ns) / 1e6
            for stamp_ns in stamps_ns
            if stamp_ns in self.executed_by_stamp
        ]
        return np.array(latencies_ms), len(stamps_ns) - len(latencies_ms)

    def collect_sent_stamps(self, duration_s: float) -> list[int]:
        """Return the stamps that are sent during `duration_s`, after waiting for their commands."""
        self.sent_stamps_ns.clear()
        self.client.spin_for(duration_s)
        stamps_ns = self.sent_stamps_ns.copy()
        self.client.spin_for(DRAIN_DURATION_S)
        return stamps_ns

    def _get_command_arrival_ns(self, frame_stamp_ns: int) -> int:
        # The baselines stamp a command with its frame's stamp. The arm node stamps it with the
        # time of sending, which it also reports in the executed action.
        stamp_ns = frame_stamp_ns
        if stamp_ns not in self._arrival_ns_by_stamp:
            stamp_ns = codecs.decode_chunk(self.executed_by_stamp[frame_stamp_ns]).times_ns[0]
        return self._arrival_ns_by_stamp[stamp_ns]

    def _on_command(self, raw: bytes) -> None:
        self._arrival_ns_by_stamp[read_stamp_ns(raw)] = time.time_ns()
        self._raw_pose = raw

    def _on_executed_action(self, raw: bytes) -> None:
        if POLICY.encode() in raw:
            self.executed_by_stamp.setdefault(read_stamp_ns(raw), raw)

    def _publish_state(self) -> None:
        if self.is_publishing:
            now_ns = time.time_ns()
            self._pose_publisher.publish(replace_stamp(self._raw_pose, now_ns))
            self._joints_publisher.publish(replace_stamp(self._raw_joints, now_ns))

    def _publish_frames(self) -> None:
        if self.is_publishing:
            stamp_ns = time.time_ns() + _FRAME_LEAD_NS
            raw = replace_stamp(next(self._raw_images), stamp_ns)
            time.sleep(max(0, stamp_ns - time.time_ns()) / SECOND_NS)
            for publisher in self._image_publishers:
                publisher.publish(raw)
            self.sent_stamps_ns.append(stamp_ns)


def replace_stamp(raw: bytes, stamp_ns: int) -> bytes:
    """Return the serialized message `raw`, which starts with a header, with another stamp."""
    stamp = struct.pack("<iI", *divmod(stamp_ns, SECOND_NS))
    return b"".join([raw[:4], stamp, memoryview(raw)[12:]])


def create_smooth_frames(size: tuple[int, int]) -> list[Array]:
    """Return four RGB images of upsampled noise. `size` is (width, height)."""
    noise_images = np.random.default_rng(0).integers(0, 256, (4, 30, 40, 3), np.uint8)
    return [cv2.resize(image, size) for image in noise_images]


@contextmanager
def start_mock_driver(
    slots: Sequence[str] = SLOTS, frames: Sequence[Array] = (), rate_hz: float = 20
) -> Iterator[MockDriver]:
    """Run a `MockDriver` in a private ROS domain, which subprocesses inherit."""
    retain_freed_memory()
    frames = frames or create_smooth_frames((640, 480))
    with start_graph(
        GraphDescription(), separate_processes=True, dds_profile=DdsProfile.CAMERA
    ) as running_graph:
        yield MockDriver(running_graph.client, slots, frames, rate_hz)


@contextmanager
def launch_graph(
    *arguments: str, slots: Sequence[str] = SLOTS
) -> Iterator["subprocess.Popen[bytes]"]:
    """Run the launcher on the mock driver, as a real rig with the simulated Panda's limits."""
    sim_rig = YAML().load(get_share_directory() / "config/sim.yaml")
    rig = {
        "robot": sim_rig["robot"],
        "arm": {"limits": sim_rig["arm"]["limits"]},
        "cameras": {
            slot: {"view": slot, "device": {"topic": get_camera_topic(slot).name}} for slot in slots
        },
        "driver": {
            "command_topic": COMMAND_TOPIC.name,
            "pose_topic": POSE_TOPIC.name,
            "gripper": {"state_topic": JOINTS_TOPIC.name, "joint": "finger"},
        },
        # The monitor runs in full, but must not hold the arm for these synthetic frames.
        "monitoring": {"monitor": "warn"},
    }
    with tempfile.TemporaryDirectory() as directory:
        rig_path = Path(directory) / "rig.yaml"
        YAML().dump(rig, rig_path)
        command = [sys.executable, "-m", launcher.__name__, f"config={rig_path}", *arguments]
        with run_in_background([*command, "--ros-args", "--log-level", "error"]) as process:
            yield process
