"""The simulated rig of a task. This module does not import the simulator."""

from dataclasses import replace
from pathlib import Path

from pes_ros.config.rig import Rig, SimSettings, load_rig, load_sim_rig
from pes_ros.errors import PesError
from pes_ros.sim.tasks.registry import format_scene_name, get_task_spec
from pes_ros.system.paths import expand_user, get_share_directory


def load_task_rig(task: str, config: str | Path | None, joints: bool = False) -> tuple[str, Rig]:
    """Return the scene name and the rig for `task`, with the task's defaults applied.

    Without `config`, the rig is the shipped Panda, in joint space if `joints` is set.
    """
    rig = load_rig(expand_user(config)) if config else load_sim_rig(joints)
    if rig.sim is None:
        raise PesError(f"{config} has no `sim` section; `task` runs only in simulation.")
    scene = format_scene_name(task, rig.sim.arm)
    return scene, apply_task_defaults(replace(rig, sim=replace(rig.sim, task=task)))


def apply_task_defaults(rig: Rig) -> Rig:
    """Return `rig` with the `max_steps`, joint bounds and workspace of its simulated task.

    Each replaces only the value of the shipped rigs. A real rig is returned unchanged.
    """
    if rig.sim is None:
        return rig
    spec = get_task_spec(rig.sim.task)
    if rig.sim.max_steps == SimSettings.max_steps:
        rig = replace(rig, sim=replace(rig.sim, max_steps=spec.max_steps))
    if not spec.checks_joint_bounds and _has_shipped_joint_bounds(rig):
        rig = replace(rig, arm=replace(rig.arm, joint_bounds={}))
    if spec.workspace_m is None or rig.robot.joints:
        return rig
    limits = rig.arm.get_cartesian_limits()
    shipped = load_sim_rig().arm.get_cartesian_limits()
    workspace = limits.workspace_min_m, limits.workspace_max_m
    if workspace != (shipped.workspace_min_m, shipped.workspace_max_m):
        return rig
    lower, upper = spec.workspace_m
    limits = replace(limits, workspace_min_m=lower, workspace_max_m=upper)
    return replace(rig, arm=replace(rig.arm, limits=limits))


def _has_shipped_joint_bounds(rig: Rig) -> bool:
    shipped_rigs = load_sim_rig(), load_rig(get_share_directory() / "config/sim_ur5e.yaml")
    return any(rig.arm.joint_bounds == shipped.arm.joint_bounds for shipped in shipped_rigs)
