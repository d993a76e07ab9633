"""Memory, latency and frame loss of two 1280x720 cameras at 30 Hz, over ten minutes.

The graph is a real rig's, with the stand-in as the cameras' driver and the shipped policy in a
dry run.
"""

from dataclasses import replace
from typing import Any

from benchmarks.graph import CycleLatencyRecorder
from benchmarks.result_files import save_results
from benchmarks.speed.usage import measure_anonymous_mb
from pes_ros.config.rig import load_rig, load_sim_rig
from pes_ros.ros.bringup.graph import GraphDescription, NodeSpec, describe_graph
from pes_ros.ros.bringup.graph_runner import RunningGraph, start_graph
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path
from pes_ros.system.paths import get_share_directory, get_shipped_policy_path
from pes_ros.system.progress import track_progress

DURATION_MINUTES = 10
STANDIN_NODE = "/standin/standin"
_SAMPLE_PERIOD_S = 60.0


def create_camera_graph() -> GraphDescription:
    rig = load_rig(get_share_directory() / "config/standin.yaml")
    robot = load_sim_rig().robot
    decoder_path = get_checkpoint_path(get_shipped_policy_path("stack", "base"), DECODER)
    arm = replace(rig.arm, dry_run=True)
    graph = describe_graph(replace(rig, robot=robot, arm=arm, models={DECODER: str(decoder_path)}))
    standin_parameters = {"base_frame": robot.base_frame, "width_px": 1280, "height_px": 720}
    return replace(
        graph,
        nodes=[*graph.nodes, NodeSpec("standin", "/standin")],
        parameters={**graph.parameters, STANDIN_NODE: standin_parameters},
    )


def measure_memory_mb(graph: RunningGraph) -> dict[str, float]:
    """Return each node's private memory plus its share of forked pages, without mapped files."""
    return {
        node.name: round(measure_anonymous_mb(process_id), 1)
        for node, process_id in graph.process_ids.items()
    }


def measure_period(graph: RunningGraph, latencies: CycleLatencyRecorder) -> dict[str, Any]:
    client = graph.client
    client.enable_arm(True)
    start_ns = client.get_time_ns()
    client.spin_for(_SAMPLE_PERIOD_S)
    lost_counts = {
        slot: int(client.get_diagnostic(f"{slot}/camera", "lost_frames"))
        for slot in ("wrist", "scene")
    }
    sent_count = int(client.get_diagnostic(STANDIN_NODE, "frames"))
    return {
        **latencies.summarize_since(start_ns),
        "frames_sent_so_far": sent_count,
        "frames_lost_so_far": lost_counts,
        "memory_mb": measure_memory_mb(graph),
    }


def main() -> None:
    samples = []
    with start_graph(create_camera_graph(), separate_processes=True) as graph:
        latencies = CycleLatencyRecorder(graph.client)
        graph.client.wait_for_policy()
        graph.client.spin_for(3)
        for _ in track_progress(range(DURATION_MINUTES), "Streaming"):
            samples.append(measure_period(graph, latencies))
            print(samples[-1], flush=True)
    save_results("cameras", {"minutes": samples})


if __name__ == "__main__":
    main()
