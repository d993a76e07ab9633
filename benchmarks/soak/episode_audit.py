"""A comparison of the episodes that the recorder reported with those on the disk afterwards."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from pes_ros.core.actions import SECOND_NS
from pes_ros.data.episodes.bag_reader import open_bag
from pes_ros.data.episodes.bag_writer import END_RECORD
from pes_ros.data.episodes.discovery import find_dataset_episodes
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.messages import topics
from pes_ros.messages.status import parse_diagnostics
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.framework.node import RECORDING_QOS

_KILL_WINDOW_NS = 0.6 * SECOND_NS
"""An episode counts as cut by a kill if it was last reported within this time of it."""


class EpisodeAuditor:
    """Uses the periodic diagnostics, which also tell when an episode was last in progress."""

    def __init__(self, client: GraphClient) -> None:
        self._client = client
        self._last_reported_ns: dict[str, int] = {}
        client.subscribe(topics.DIAGNOSTICS, self._on_diagnostics, RECORDING_QOS)

    def audit(self, dataset: Path, kill_times_ns: Sequence[int]) -> dict[str, Any]:
        """Read every episode in full, which verifies its checksums, and count the lost ones."""
        end_times_ns = {}
        outcome_counts = Counter[str]()
        recover_episodes(dataset)
        for directory in find_dataset_episodes(dataset):
            with open_bag(directory) as bag:
                end_times_ns[directory.name] = max(received_ns for _, received_ns, _ in bag)
                outcome_counts[bag.metadata_records[END_RECORD]["outcome"]] += 1
        lost_durations_s = [
            round((kill_ns - end_times_ns[episode_id]) / SECOND_NS, 2)
            for kill_ns in kill_times_ns
            for episode_id, reported_ns in self._last_reported_ns.items()
            if episode_id in end_times_ns and abs(kill_ns - reported_ns) < _KILL_WINDOW_NS
        ]
        return {
            "begun": len(self._last_reported_ns),
            "on_disk": dict(outcome_counts),
            "lost": sorted(self._last_reported_ns.keys() - end_times_ns.keys()),
            "seconds_from_last_message_to_kill": lost_durations_s,
        }

    def _on_diagnostics(self, array: DiagnosticArray) -> None:
        episode_id = parse_diagnostics(array).get("/pes/recorder", {}).get("recording")
        if episode_id:
            self._last_reported_ns[episode_id] = self._client.get_time_ns()
