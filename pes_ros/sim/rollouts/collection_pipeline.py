"""The workflow of `pes collect`: a dataset of scripted demonstrations."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from pes_ros.data.episodes.setup_check import require_matching_dataset
from pes_ros.errors import PesError
from pes_ros.sim.environment import SimEnvironment
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from pes_ros.sim.tasks.base import load_task_class
from pes_ros.sim.tasks.registry import get_task_spec
from pes_ros.sim.tasks.rig_defaults import load_task_rig
from pes_ros.system.atomic_io import create_temporary_directory
from pes_ros.system.outputs import reserve_output_directory
from pes_ros.system.parallel import parallel_map
from pes_ros.system.paths import expand_user
from pes_ros.system.progress import track_progress
from pes_ros.validation.field_types import NonNegativeInt, PositiveInt
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.camera_overrides import override_cameras
from pes_ros.vision.faults.viewpoint import OffsetArgument


@dataclass(frozen=True, kw_only=True)
class CollectionResult:
    """The result of `collect_demonstrations`."""

    dataset: Path
    recorded_count: int
    success_count: int
    """The number of recorded episodes in which the expert succeeded."""
    existing_count: int
    """The number of requested episodes that the dataset already had."""


def collect_demonstrations(
    task: str,
    out: str | Path,
    *,
    episodes: int = 100,
    seed: int = 0,
    view: Mapping[str, str] | None = None,
    camera_offset: Mapping[str, OffsetArgument] | None = None,
    field_of_view_deg: Mapping[str, float] | None = None,
    undisturbed: bool = False,
    joints: bool = False,
    config: str | Path | None = None,
    workers: int | None = None,
) -> CollectionResult:
    """Record a task's scripted expert in the simulator.

    Args:
        task: A built-in or installed task that has an expert.
        out: The dataset's directory. Existing episodes are kept, and are not recorded again.
        episodes: The number of episodes.
        seed: The first episode's initial-state seed. Each further episode adds 1.
        view: By slot, the simulated camera that replaces the rig's.
        camera_offset: By slot, the camera's offset from its mount: meters, then a rotation vector
            in degrees, with x right, y down and z forward. It becomes part of the view's name.
        field_of_view_deg: By slot, the camera's vertical field of view, which the name also holds.
        undisturbed: Omit the action noise that makes the expert demonstrate recoveries.
        joints: Record joint positions as states and actions.
        config: A rig file with a `sim` section. By default, the simulated Panda.
        workers: The number of worker processes. By default, up to one for each core.

    Returns:
        The dataset's path and the episode counts.

    Raises:
        PesError: An argument is invalid, the task has no expert or cannot be simulated, or `out`
            has episodes of another task or rig.
    """
    validate_argument("task", task, str)
    validate_argument("episodes", episodes, PositiveInt)
    validate_argument("seed", seed, NonNegativeInt)
    validate_argument("workers", workers, PositiveInt | None)
    scene, rig = load_task_rig(task, config, joints)
    if joints and not rig.robot.joints:
        raise PesError(f"`joints` needs a rig with robot.joints, and {config} has none.")
    cameras = override_cameras(
        rig.cameras, view, camera_offset=camera_offset, field_of_view_deg=field_of_view_deg
    )
    rig = replace(rig, cameras=cameras)
    _require_expert(task, scene)

    with reserve_output_directory(expand_user(out).absolute(), wait=True) as dataset:
        recorder = DemonstrationRecorder(scene, rig, dataset, action_noise=not undisturbed)
        require_matching_dataset(recorder.create_episode_info(seed), dataset)
        missing_seeds = [
            episode_seed
            for episode_seed in range(seed, seed + episodes)
            if not recorder.get_episode_directory(episode_seed).exists()
        ]
        with create_temporary_directory(dataset) as temporary_directory:
            recorder = replace(recorder, temporary_directory=temporary_directory)
            with closing(parallel_map(recorder, missing_seeds, workers)) as outcomes:
                success_count = sum(track_progress(outcomes, "Collecting", len(missing_seeds)))
    return CollectionResult(
        dataset=dataset,
        recorded_count=len(missing_seeds),
        success_count=success_count,
        existing_count=episodes - len(missing_seeds),
    )


def _require_expert(task: str, scene: str) -> None:
    if load_task_class(get_task_spec(task)).has_expert():
        return
    # If the task cannot be simulated at all, this raises the more fundamental error.
    SimEnvironment(scene)
    raise PesError(
        f"The task {task!r} has no scripted expert, so it can be evaluated but not collected. "
        "Import demonstrations with `pes import`, record them by teleoperation, or add an expert "
        "through the entry-point group pes_ros.tasks."
    )
