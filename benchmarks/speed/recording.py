"""The cost of recording two 640x480 cameras at 30 Hz, compared with LeRobot's dataset writer."""

import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.speed import usage
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.mock_driver import SLOTS, MockDriver, launch_graph, start_mock_driver
from benchmarks.speed.harness.subprocesses import create_peer_command, run_json_command
from pes_ros.core.array_types import ImageArray
from pes_ros.devices.cameras.camera_device import CameraDevice
from pes_ros.devices.cameras.capture import open_source
from pes_ros.messages.topics import RECORDER_SERVICES

EPISODE_DURATION_S = 8
EPISODE_COUNT = 3

_RATE_HZ = 30
_WARMUP_S = 2
_ROW_NAME_BY_KEY = {
    "cpu_ms": "recorder, CPU per frame",
    "pause_ms": "recorder, pause between episodes",
}


def read_real_frame() -> ImageArray:
    """Return the first color frame of the RealSense recording in PES_TEST_DATA."""
    device = CameraDevice(realsense=f"{os.environ['PES_TEST_DATA']}/realsense_d435.bag")
    with closing(open_source(device, False)) as source:
        return source.read().color.copy()


def compare_recorders() -> list[SpeedComparison]:
    """Compare the CPU time per frame and the pause between episodes with LeRobot's best."""
    image = read_real_frame()
    frames = [np.roll(image, shift_px, axis=1) for shift_px in range(60)]
    with _run_teleop_graph(frames) as (driver, process_id):
        baseline_cpu_ms = statistics.median(
            _measure_cpu_ms_per_frame(driver, process_id) for _ in range(EPISODE_COUNT)
        )
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        total_cpu_ms, pause_ms = _measure_recording(frames, Path(directory) / "pes_ros")
        frames_path = Path(directory) / "frames.npy"
        np.save(frames_path, frames)
        peer_results = run_json_command(
            create_peer_command(
                "lerobot", "lerobot_writer", frames_path, directory, EPISODE_DURATION_S
            )
        )
    # The recorder's cost is the whole graph's, minus that of the graph without a recorder.
    results = {"cpu_ms": total_cpu_ms - baseline_cpu_ms, "pause_ms": pause_ms}
    details = {"peer": peer_results, "graph_without_recorder_cpu_ms": round(baseline_cpu_ms, 2)}
    rows = []
    for key, name in _ROW_NAME_BY_KEY.items():
        best_setting = min(peer_results, key=lambda setting: peer_results[setting][key])
        row = SpeedComparison(
            name=name,
            ours=results[key],
            peer=peer_results[best_setting][key],
            goal=2,
            unit="ms",
            beside=f"LeRobot, {best_setting}",
            details=details,
        )
        rows.append(row)
    return rows


@contextmanager
def _run_teleop_graph(
    frames: Sequence[ImageArray], *arguments: str
) -> Iterator[tuple[MockDriver, int]]:
    """Yield the driver and the root process ID of an enabled graph that has no policy."""
    with (
        start_mock_driver(SLOTS, frames, _RATE_HZ) as driver,
        launch_graph("decoder=none", *arguments) as process,
    ):
        client = driver.client
        client.wait_until(lambda: client.get_diagnostic("teleop"), "the teleop node")
        client.spin_for(_WARMUP_S)
        client.enable_arm(True)
        yield driver, process.pid


def _measure_cpu_ms_per_frame(driver: MockDriver, process_id: int) -> float:
    initial_cpu_s = usage.measure_cpu_s(process_id)
    driver.sent_stamps_ns.clear()
    driver.client.spin_for(EPISODE_DURATION_S)
    cpu_s = usage.measure_cpu_s(process_id) - initial_cpu_s
    return 1000 * cpu_s / (len(driver.sent_stamps_ns) * len(SLOTS))


def _measure_recording(frames: Sequence[ImageArray], dataset: Path) -> tuple[float, float]:
    """Return the graph's median CPU time per frame and pause between episodes, in milliseconds."""
    cpu_times_ms = []
    pauses_ms = []
    with _run_teleop_graph(frames, f"record={dataset}") as (driver, process_id):
        client = driver.client
        client.call_trigger(RECORDER_SERVICES["start"])
        for _ in range(EPISODE_COUNT):
            cpu_times_ms.append(_measure_cpu_ms_per_frame(driver, process_id))
            start_s = time.perf_counter()
            client.call_trigger(RECORDER_SERVICES["success"])
            client.call_trigger(RECORDER_SERVICES["start"])
            pauses_ms.append(1000 * (time.perf_counter() - start_s))
    return statistics.median(cpu_times_ms), statistics.median(pauses_ms)
