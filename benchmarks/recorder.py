"""The recorder node: ten minutes of two 640x480 cameras, 1,000 saves, 50 kills and a full disk.

The stand-in's cameras pan across a frame of the real D435 recording in PES_TEST_DATA. The full disk
is a small tmpfs, which only root can mount. Pass stage names as arguments to run only those stages.
"""

import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from std_srvs.srv import Trigger

from benchmarks.cameras import STANDIN_NODE, measure_memory_mb
from benchmarks.result_files import load_results, save_results, select_stages
from benchmarks.speed.recording import read_real_frame
from pes_ros.config.rig import load_rig
from pes_ros.data.episodes.bag_reader import open_bag
from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.data.episodes.discovery import find_dataset_episodes, list_episode_directories
from pes_ros.data.episodes.episode import CompressedFrame, read_episode
from pes_ros.errors import PesError
from pes_ros.messages import images, topics
from pes_ros.ros.bringup.graph import GraphOptions, NodeSpec, describe_graph
from pes_ros.ros.bringup.graph_runner import RunningGraph, start_graph
from pes_ros.ros.bringup.restart_policy import STABLE_UPTIME_S
from pes_ros.ros.bringup.rig_policy import NO_POLICY
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.sim.standin.cameras import read_frame_number
from pes_ros.system.paths import get_share_directory

RECORDER_NODE = NodeSpec("recorder", topics.NAMESPACE)
LONG_EPISODE_MINUTES = 10.0
SAVE_COUNT = 1000
KILL_COUNT = 50


@contextmanager
def start_recording_graph(dataset: Path) -> Iterator[RunningGraph]:
    rig = load_rig(get_share_directory() / "config/standin.yaml")
    rig = replace(rig, models={"decoder": NO_POLICY})
    description = describe_graph(rig, GraphOptions(teleop=True, record_directory=dataset))
    with tempfile.NamedTemporaryFile() as image_file:
        images.compress_image(read_real_frame()).tofile(image_file.name)
        description.nodes.append(NodeSpec("standin", "/standin"))
        description.parameters[STANDIN_NODE] = {"picture": image_file.name}
        with start_graph(description, separate_processes=True) as graph:
            client = graph.client
            client.wait_for_recorder()
            client.wait_until(lambda: client.get_diagnostic("teleop") == "ok", "the teleop node")
            client.spin_for(2)
            client.enable_arm(True)
            yield graph


def record_episode(client: GraphClient, duration_s: float) -> float:
    """Record an episode, and return the seconds from the save request to its response."""
    client.call_trigger(topics.RECORDER_SERVICES["start"])
    client.spin_for(duration_s)
    request_s = time.perf_counter()
    client.call_trigger(topics.RECORDER_SERVICES["success"])
    return time.perf_counter() - request_s


def read_frame_numbers(episode_directory: Path) -> dict[str, list[int]]:
    """Return the numbers that the stand-in drew on the recorded frames, by topic."""
    frame_numbers = defaultdict[str, list[int]](list)
    with open_bag(episode_directory) as bag:
        for topic, _, raw in bag:
            if topic.name.endswith(topics.IMAGE_COMPRESSED.name):
                image = CompressedFrame(raw).decode_color()
                frame_numbers[topic.name].append(read_frame_number(image))
    return frame_numbers


def measure_long_episode(dataset: Path) -> dict[str, Any]:
    with start_recording_graph(dataset) as graph:
        save_s = record_episode(graph.client, 60 * LONG_EPISODE_MINUTES)
        process_status = Path(f"/proc/{graph.process_ids[RECORDER_NODE]}/status").read_text()
        private_mb = measure_memory_mb(graph)
    (episode_directory,) = list_episode_directories(dataset)
    size_mb = (episode_directory / MCAP_NAME).stat().st_size / 1e6
    return {
        "frames": {
            topic_name: {"sent": numbers[-1] - numbers[0] + 1, "recorded": len(set(numbers))}
            for topic_name, numbers in read_frame_numbers(episode_directory).items()
        },
        "recorder_peak_resident_mb": int(re.findall(r"VmHWM:\s*(\d+)", process_status)[0]) // 1000,
        "private_mb": private_mb,
        "mb_per_minute": round(size_mb / LONG_EPISODE_MINUTES, 1),
        "save_ms": round(1000 * save_s, 1),
    }


def measure_many_saves(dataset: Path) -> dict[str, Any]:
    with start_recording_graph(dataset) as graph:
        durations_ms = [1000 * record_episode(graph.client, 0.1) for _ in range(SAVE_COUNT)]
    return {
        "episodes": len(list_episode_directories(dataset)),
        "median_save_ms_first_50": round(statistics.median(durations_ms[:50]), 1),
        "median_save_ms_last_50": round(statistics.median(durations_ms[-50:]), 1),
    }


def measure_kills(dataset: Path) -> dict[str, Any]:
    """Kill the recorder during episodes. Every fifth kill happens during the save."""
    rng = random.Random(0)
    saved_ids = []
    kill_times_ns: dict[str, int] = {}
    with start_recording_graph(dataset) as graph:
        client = graph.client
        save_client = client.create_client(Trigger, topics.RECORDER_SERVICES["success"])
        for kill_index in range(KILL_COUNT):
            record_episode(client, 0.2)
            saved_ids.append(list_episode_directories(dataset)[-1].name)
            episode_id = start_episode(client)
            client.spin_for(rng.uniform(0, 2))
            if kill_index % 5 == 0:
                save_client.call_async(Trigger.Request())
                time.sleep(rng.uniform(0, 0.02))
            os.kill(graph.process_ids[RECORDER_NODE], signal.SIGKILL)
            kill_times_ns[episode_id] = client.get_time_ns()
            client.spin_for(0.2)
            client.diagnostics.clear()
            client.wait_until(lambda: client.get_diagnostic("recorder") == "ok", "the restart")
            client.spin_for(STABLE_UPTIME_S)
    return summarize_kills(dataset, saved_ids, kill_times_ns)


def start_episode(client: GraphClient) -> str:
    """Start an episode and return its id, which the response has before `recorder/status` does."""
    response = client.call_trigger(topics.RECORDER_SERVICES["start"])
    return response.split()[1].rstrip(".")


def summarize_kills(
    dataset: Path, saved_ids: list[str], kill_times_ns: dict[str, int]
) -> dict[str, Any]:
    episodes = {path.name: read_episode(path) for path in find_dataset_episodes(dataset)}
    lost_durations_s = {
        episode_id: (kill_ns - int(episodes[episode_id].stamps_ns[-1])) / 1e9
        for episode_id, kill_ns in kill_times_ns.items()
        if episode_id in episodes and len(episodes[episode_id])
    }
    unrecovered_durations_s = [
        round(kill_times_ns[episode_id] / 1e9 - parse_start_time_s(episode_id), 2)
        for episode_id in kill_times_ns.keys() - lost_durations_s.keys()
    ]
    outcomes = {episode_id: episode.outcome for episode_id, episode in episodes.items()}
    return {
        "kills": len(kill_times_ns),
        "saved_and_whole": sum(outcomes[episode_id] == "success" for episode_id in saved_ids),
        "cut_episodes": Counter(outcomes.get(episode_id, "none") for episode_id in kill_times_ns),
        "most_lost_s": round(max(lost_durations_s.values()), 2),
        "longest_unrecovered_s": max(unrecovered_durations_s, default=0),
    }


def parse_start_time_s(episode_id: str) -> float:
    return datetime.strptime(episode_id, "%Y%m%dT%H%M%S.%f%z").timestamp()


def measure_full_disk(dataset: Path) -> dict[str, Any]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", dataset], check=True)
    try:
        filler_path = dataset / "filler"
        filler_path.write_bytes(bytes(45_000_000))
        responses = []
        with start_recording_graph(dataset) as graph:
            record_episode(graph.client, 1)
            for duration_s in (12, 1):
                try:
                    responses.append(f"saved in {record_episode(graph.client, duration_s):.3f} s")
                except PesError as error:
                    responses.append(str(error).replace(str(dataset), "DIR"))
            filler_path.unlink()
            record_episode(graph.client, 1)
        episodes = map(read_episode, find_dataset_episodes(dataset))
        return {
            "answers_while_full": responses,
            "episodes_afterwards": [
                (episode.outcome, round(episode.duration_s, 1)) for episode in episodes
            ],
        }
    finally:
        subprocess.run(["umount", dataset], check=True)


def main() -> None:
    result_keys = {
        measure_long_episode: "long",
        measure_many_saves: "many",
        measure_kills: "kills",
        measure_full_disk: "full_disk",
    }
    # The dataset is on the checkout's disk, because the temporary directory may be in memory.
    Path("runs").mkdir(exist_ok=True)
    for run_stage in select_stages(*result_keys):
        with tempfile.TemporaryDirectory(dir="runs") as dataset:
            results = run_stage(Path(dataset).absolute())
        print(result_keys[run_stage], results, flush=True)
        save_results("recorder", load_results("recorder") | {result_keys[run_stage]: results})


if __name__ == "__main__":
    main()
