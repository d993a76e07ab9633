"""Task names, rig defaults, and the errors that a plugin's author can make."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.errors import PesError
from pes_ros.sim.environment import SimEnvironment
from pes_ros.sim.scene_cache import load_scene
from pes_ros.sim.task_api import TaskDefinition, TaskSpec
from pes_ros.sim.tasks import registry
from pes_ros.sim.tasks.rig_defaults import apply_task_defaults, load_task_rig

SPEC = TaskSpec(environment="Lift", instruction="lift it")


class SwappedTextureTask(TaskDefinition):
    def reset(self):
        self.model.tex_data[0] = self.env.rng.integers(256)


@pytest.fixture
def register_task(monkeypatch):
    return lambda name, spec: monkeypatch.setitem(registry.BUILTIN_TASKS, name, spec)


@pytest.mark.parametrize("arm", ["Panda", "UR5e"])
@pytest.mark.parametrize("task", ["stack", "open-the-box", "robosuite:Door"])
def test_parse_scene_name_inverts_format_scene_name(register_task, task, arm):
    register_task("open-the-box", SPEC)
    scene = registry.format_scene_name(task, arm)
    assert registry.parse_scene_name(scene) == (task, arm)
    assert registry.get_stored_scene_name(scene) == scene


def test_an_unknown_task_is_rejected_with_a_suggestion_and_the_robosuite_syntax():
    with pytest.raises(PesError, match=r"Did you mean 'stack'.*robosuite:NAME"):
        registry.get_task_spec("stak")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (TaskDefinition, "must be a TaskSpec"),
        (replace(SPEC, definition="no_such_package:Task"), "Cannot load the task class"),
        (replace(SPEC, definition=dict), "must be a subclass of TaskDefinition"),
        (replace(SPEC, environment_options={"control_freq": 10}), "must not include control_freq"),
    ],
)
def test_an_invalid_task_is_rejected(register_task, spec, message):
    register_task("invalid", spec)
    with pytest.raises(PesError, match=message):
        SimEnvironment("invalid")


def test_a_reset_that_changes_a_texture_is_rejected(register_task):
    register_task("textured", replace(SPEC, definition=SwappedTextureTask))
    environment = SimEnvironment("textured")
    with pytest.raises(PesError, match="textures for the seed 1 differ"):
        environment.reset(1)


@pytest.mark.parametrize("action", [None, np.zeros(7), np.zeros(8), np.full(8, np.nan)])
def test_an_invalid_expert_action_is_rejected(monkeypatch, action):
    environment, _ = load_scene("lift")
    monkeypatch.setattr(environment.task, "compute_expert_action", lambda state: action)
    with pytest.raises(PesError, match=r"LiftTask\.compute_expert_action must return"):
        environment.compute_expert_action()


def test_a_builtin_task_uses_the_shipped_rig():
    assert load_task_rig("stack", config=None) == ("stack", load_sim_rig())


@pytest.mark.parametrize("joints", [False, True])
def test_a_robosuite_task_has_robomimics_horizon(joints):
    _, rig = load_task_rig("robosuite:ToolHang", config=None, joints=joints)
    assert rig.sim.max_steps == 700


def test_a_tasks_defaults_replace_only_the_shipped_values():
    shipped = load_sim_rig()
    rig = replace(shipped, sim=replace(shipped.sim, task="robosuite:Door"))
    arm = apply_task_defaults(rig).arm
    assert arm.limits.workspace_max_m == (1.2, 1.2, 1.3)
    assert not arm.joint_bounds
    custom_arm = replace(
        rig.arm,
        limits=replace(rig.arm.limits, workspace_max_m=(0.7, 0.5, 0.3)),
        joint_bounds={"robot0_joint7": rig.arm.joint_bounds["robot0_joint7"]},
    )
    custom = replace(rig, arm=custom_arm, sim=replace(rig.sim, max_steps=50))
    assert apply_task_defaults(custom) == custom
