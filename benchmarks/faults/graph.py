"""Faults that arrive in mid-episode, through the ROS graph and through `pes eval --recover`."""

from dataclasses import replace
from typing import Any

from benchmarks.faults.policies import get_policy_directory
from benchmarks.result_files import save_results
from pes_ros import evaluate_policy
from pes_ros.bench.protocols import FIRST_TEST_SEED
from pes_ros.config.monitor import MonitorSettings, RecoveryStep
from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.evaluation.fault_plan import RandomOffset, derive_fault_seed
from pes_ros.messages import topics
from pes_ros.messages.status import RecoveryStatus
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.vision.faults.viewpoint import ZERO_OFFSET
from pes_ros.vision.lenses.effects import Lens

_TASK = "stack"
_SEEDS = range(FIRST_TEST_SEED, FIRST_TEST_SEED + 50)
_FAULT_START_S = 0.8
_NORMAL_VALUES = {"lens": "none", "camera_offset": list(ZERO_OFFSET), "disconnect": False}


def measure_in_graph() -> None:
    """Give each seed a crack, tape, a bump or a lost camera, in one graph that keeps running."""
    rig = replace(
        load_sim_rig(),
        sim=SimSettings(task=_TASK, auto_reset=False),
        monitoring=MonitorSettings().with_recovery(),
    )
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        graph.client.wait_until_moving()
        statuses: list[RecoveryStatus] = []
        graph.client.subscribe_status(topics.POLICY_RECOVERY, RecoveryStatus, statuses.append)
        graph_results = [_run_graph_episode(graph.client, seed, statuses) for seed in _SEEDS]
    rows = []
    for seed, graph_result in zip(_SEEDS, graph_results, strict=True):
        slot, parameter, value = _create_fault(seed)
        argument: Any = [slot] if parameter == "disconnect" else {slot: value}
        (result,) = evaluate_policy(
            get_policy_directory(_TASK),
            task=_TASK,
            seed=seed,
            episodes=1,
            recover=True,
            fault_start_s=_FAULT_START_S,
            **{parameter: argument},
        ).episode_results
        evaluation = {"success": result.success, "steps": result.recovery_steps.get(slot, [])}
        rows.append(
            {
                "seed": seed,
                "slot": slot,
                "fault": parameter,
                "graph": graph_result,
                "eval": evaluation,
            }
        )
    save_results("faults_graph", {"episodes": rows})


def _create_fault(seed: int) -> tuple[str, str, Any]:
    """Return the slot, the camera node's parameter and its value."""
    slot = ("wrist", "scene")[seed % 2]
    fault_seed = derive_fault_seed(seed, slot)
    offset = RandomOffset(slot, 0.01 if slot == "wrist" else 0.05, 10)(seed)
    faults = [
        ("lens", f"broken:1:{fault_seed}"),
        ("lens", f"tape:1:{fault_seed}"),
        ("camera_offset", list(offset)),
        ("disconnect", True),
    ]
    return slot, *faults[seed // 2 % len(faults)]


def _run_graph_episode(
    client: GraphClient, seed: int, statuses: list[RecoveryStatus]
) -> dict[str, Any]:
    """Run one episode, while the policy's recovery statuses are appended to `statuses`."""
    slot, parameter, value = _create_fault(seed)
    if parameter == "lens":
        lens = Lens.from_text(value)
        client.set_remote_parameter(f"{slot}/camera", "lens_seed", lens.seed)
        value = lens.name
    client.start_episode(seed)
    statuses.clear()
    client.spin_for(_FAULT_START_S)
    client.set_remote_parameter(f"{slot}/camera", parameter, value)
    success = client.wait_for_outcome(seed)
    steps = dict.fromkeys(status.steps[slot] for status in statuses)
    client.set_remote_parameter(f"{slot}/camera", parameter, _NORMAL_VALUES[parameter])
    client.wait_for_normal_cameras()
    return {"success": success, "steps": [step for step in steps if step != RecoveryStep.NONE]}
