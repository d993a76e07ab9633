"""The episode format and its writer: a rosbag2 directory that holds one MCAP file."""

import json
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

from mcap.writer import Writer
from ruamel.yaml import YAML

from pes_ros.core.actions import Robot
from pes_ros.data.versions import get_simulator_versions
from pes_ros.messages.serialization import TYPESTORE
from pes_ros.messages.topics import Topic
from pes_ros.vision.preprocessing import Camera

FORMAT_VERSION = 2
START_RECORD = "pes_ros.start"
END_RECORD = "pes_ros.end"
MCAP_NAME = "episode.mcap"

SUCCESS = "success"
FAILURE = "failure"
KEPT = "kept"
"""The outcome of an episode that was saved without a success or failure label."""
INTERRUPTED = "interrupted"

# The newest version that both Humble and Jazzy can parse.
_ROSBAG2_VERSION = 8


@dataclass(frozen=True)
class EpisodeInfo:
    """The metadata that is stored at the start of an episode."""

    id: str
    task_text: str
    robot: Robot
    rate_hz: float
    """The action rate of a policy that is trained on the episode. Cameras may be faster."""
    views: dict[str, str]
    """The name of the camera in each slot."""
    sim_task: str | None = None
    """The simulated task, if the episode holds simulator snapshots."""
    seed: int | None = None
    crops: dict[str, tuple[float, float, float, float]] = field(default_factory=dict)
    """The crop of each slot. Frames are stored uncropped."""
    depth: tuple[str, ...] = ()
    """The slots whose depth images are stored."""
    replay_of: str | None = None
    """The id of the episode whose actions this one replays."""
    camera_rates_hz: dict[str, float] = field(default_factory=dict)
    """The declared frame rate of each slot. A camera without one is expected to reach `rate_hz`."""
    versions: dict[str, str] = field(default_factory=dict, compare=False)
    """The simulator's package versions, which `BagWriter` sets for a simulated episode."""

    def replace_cameras(self, cameras: Mapping[str, Camera]) -> "EpisodeInfo":
        """Return a copy with the views, crops and depth slots of `cameras`."""
        return replace(
            self,
            views={slot: camera.view for slot, camera in cameras.items()},
            crops={slot: camera.crop for slot, camera in cameras.items()},
            depth=tuple(slot for slot, camera in cameras.items() if camera.depth),
        )

    def get_cameras(self, image_size_px: int = Camera.image_size_px) -> dict[str, Camera]:
        """Return the recorded camera of each slot, with an encoder input of `image_size_px`."""
        return {
            slot: Camera(
                view=view,
                image_size_px=image_size_px,
                crop=self.crops.get(slot, Camera.crop),
                depth=slot in self.depth,
            )
            for slot, view in self.views.items()
        }


class BagIndex:
    """Accumulates the message counts and the time range that `metadata.yaml` lists."""

    def __init__(self) -> None:
        self.counts: Counter[Topic] = Counter()
        self._range_ns: tuple[int, int] | None = None

    def add(self, topic: Topic, received_ns: int) -> None:
        self.counts[topic] += 1
        first_ns, last_ns = self._range_ns or (received_ns, received_ns)
        self._range_ns = min(first_ns, received_ns), max(last_ns, received_ns)

    def write(self, directory: Path) -> None:
        topics = [
            {
                "topic_metadata": {
                    "name": topic.absolute_name,
                    "type": topic.type,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": "",
                    "type_description_hash": _get_type_hash(topic.type),
                },
                "message_count": message_count,
            }
            for topic, message_count in self.counts.items()
        ]
        metadata = {
            "version": _ROSBAG2_VERSION,
            "storage_identifier": "mcap",
            **self._get_extent(),
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [MCAP_NAME],
            "files": [{"path": MCAP_NAME, **self._get_extent()}],
            "custom_data": {},
            "ros_distro": "jazzy",
        }
        YAML().dump({"rosbag2_bagfile_information": metadata}, directory / "metadata.yaml")

    def _get_extent(self) -> dict[str, object]:
        """Return new dictionaries on each call, because YAML writes shared ones as aliases."""
        first_ns, last_ns = self._range_ns or (0, 0)
        return {
            "starting_time": {"nanoseconds_since_epoch": first_ns},
            "duration": {"nanoseconds": last_ns - first_ns},
            "message_count": self.counts.total(),
        }


class BagWriter:
    """Creates `directory` and writes serialized messages into it until `finish` is called."""

    def __init__(self, directory: Path, info: EpisodeInfo) -> None:
        directory.mkdir()
        self._directory = directory
        self.file = (directory / MCAP_NAME).open("xb")
        self._writer = Writer(self.file)
        self._writer.start(profile="ros2", library="pes_ros")
        if info.sim_task and not info.versions:
            info = replace(info, versions=get_simulator_versions())
        start_record = {"format": str(FORMAT_VERSION), "info": json.dumps(asdict(info))}
        self._writer.add_metadata(START_RECORD, start_record)
        self._channel_ids: dict[Topic, int] = {}
        self._index = BagIndex()

    def write(self, topic: Topic, received_ns: int, raw: bytes) -> None:
        if topic not in self._channel_ids:
            definition = _get_message_definition(topic.type)
            schema_id = self._writer.register_schema(topic.type, "ros2msg", definition)
            self._channel_ids[topic] = self._writer.register_channel(
                topic.absolute_name, "cdr", schema_id, {"offered_qos_profiles": ""}
            )
        self._writer.add_message(self._channel_ids[topic], received_ns, raw, received_ns)
        self._index.add(topic, received_ns)

    def sync(self) -> None:
        """Flush all written messages to the disk, so that `recover_episodes` can read them."""
        self._writer.flush()  # type: ignore[no-untyped-call]
        os.fsync(self.file.fileno())

    def finish(self, outcome: str) -> None:
        """Store `outcome`, close the MCAP file and write `metadata.yaml`."""
        self._writer.add_metadata(END_RECORD, {"outcome": outcome})
        self._writer.finish()  # type: ignore[no-untyped-call]
        self.file.close()
        self._index.write(self._directory)


@cache
def _get_message_definition(message_type: str) -> bytes:
    return TYPESTORE.generate_msgdef(message_type, ros_version=2)[0].encode()


@cache
def _get_type_hash(message_type: str) -> str:
    return TYPESTORE.hash_rihs01(message_type)
