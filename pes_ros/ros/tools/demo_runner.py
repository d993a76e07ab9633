"""The demo's simulated graph, which runs phases of episodes and records them as a video."""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pes_ros.config.monitor import MonitorSettings, RecoveryStep
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.tools.demo_video import DemoVideoRecorder
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.progress import print_status
from pes_ros.vision.video_writer import VIDEO_SUFFIXES

_MAX_EPISODE_STEPS = 120
_PAUSE_S = 0.5
_FAULT_DELAY_S = 0.8


@dataclass(frozen=True)
class DemoPhase:
    """The number of episodes that one phase ran, and how many of them succeeded."""

    name: str
    episodes: int
    successes: int
    recovery_steps: dict[str, RecoveryStep]
    """By slot, the step of recovery that was in effect when the phase ended."""


class DemoRunner:
    """Runs the same seeds in each phase, and labels the video with titles and outcomes."""

    def __init__(self, client: GraphClient, recorder: DemoVideoRecorder, seeds: range) -> None:
        self.client = client
        self.phases: list[DemoPhase] = []
        self._recorder = recorder
        self._seeds = seeds
        self._values: dict[tuple[str, str], object] = {}

    def set_parameter(self, node: str, name: str, value: object) -> None:
        """Set a parameter. If this changes it, print the equivalent `ros2` command."""
        if self._values.get((node, name)) != value:
            node_name = f"{self.client.get_namespace()}/{node}"
            text = value if isinstance(value, str) else json.dumps(value)
            print_status(shlex.join(["ros2", "param", "set", node_name, name, text]))
        self._values[node, name] = value
        self.client.set_remote_parameter(node, name, value)

    def run_phase(
        self,
        name: str,
        title: str,
        before_episode: Callable[[], None] | None = None,
        apply_fault: Callable[[], None] | None = None,
    ) -> None:
        """Run each seed's episode. `apply_fault` is called while the arm is moving."""
        success_count = 0
        for seed in self._seeds:
            if before_episode:
                before_episode()
            self._recorder.set_title(title)
            self.client.start_episode(seed)
            if apply_fault:
                self.client.spin_for(_FAULT_DELAY_S)
                apply_fault()
            succeeded = self.client.wait_for_outcome(seed)
            self._recorder.show_outcome(succeeded)
            self.client.spin_for(_PAUSE_S)
            success_count += succeeded
        self._recorder.set_title("")
        self.phases.append(
            DemoPhase(name, len(self._seeds), success_count, self.client.recovery_steps)
        )
        print_status(f"{name}: {success_count} of {len(self._seeds)} succeeded")


@contextmanager
def start_demo(
    task: str, seeds: range, monitoring: MonitorSettings, video: Path
) -> Iterator[DemoRunner]:
    """Run the simulated graph in this process, and write the video after it has stopped."""
    sim = SimSettings(task=task, seed=seeds[0], max_steps=_MAX_EPISODE_STEPS, auto_reset=False)
    with reserve_output_file(
        video, overwrite=True, suffixes=VIDEO_SUFFIXES, parameter="video"
    ) as video_path:
        graph = describe_graph(replace(load_sim_rig(), sim=sim, monitoring=monitoring))
        with start_graph(graph, separate_processes=False) as running_graph:
            client = running_graph.client
            recorder = DemoVideoRecorder(client, task)
            client.wait_until(lambda: recorder.is_ready, "the overlay")
            client.wait_until_moving()
            client.spin_for(_PAUSE_S)
            yield DemoRunner(client, recorder, seeds)
        recorder.save(video_path)
