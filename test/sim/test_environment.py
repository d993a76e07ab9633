"""The built-in tasks, and their equivalence to unmodified robosuite."""

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_ros.config.rig import load_rig, load_sim_rig
from pes_ros.core.actions import ActionChunk
from pes_ros.sim.environment import SimEnvironment
from pes_ros.sim.rollouts.lockstep import LockstepSimulation
from pes_ros.sim.scene_cache import load_scene
from pes_ros.sim.tasks.registry import BUILTIN_TASKS
from pes_ros.system.paths import get_share_directory

RIG = load_sim_rig()
EXPERT_TASKS = [name for name in BUILTIN_TASKS if name != "square"]
MAIN_TASKS = [name for name in EXPERT_TASKS if "_" not in name]


def load_environment(scene):
    return load_scene(scene)[0]


def run_expert(environment, seed, rig=RIG):
    """Return whether the expert succeeds within 200 steps."""
    simulation = LockstepSimulation(environment, rig, seed)
    for _ in range(200):
        actions = environment.compute_expert_action()[None]
        simulation.step(ActionChunk.from_rate(simulation.now_ns, actions, 20, rig.robot, "expert"))
        if environment.is_success():
            return True
    return False


def measure_placement_range_m(scene):
    environment = load_environment(scene)
    positions = []
    for seed in range(20):
        environment.reset(seed)
        position, _ = environment.task.get_object_poses()[0]
        positions.append(position.copy())
    return np.ptp(positions, axis=0)[:2].max()


@pytest.mark.parametrize("task", EXPERT_TASKS)
@pytest.mark.slow
def test_the_expert_succeeds_within_the_arms_limits(task):
    seed_count = 8 if task in MAIN_TASKS else 2
    assert all(run_expert(load_environment(task), seed) for seed in range(seed_count))


@pytest.mark.parametrize("task", MAIN_TASKS)
def test_a_stationary_arm_does_not_succeed(task):
    environment = load_environment(task)
    for seed in range(5):
        simulation = LockstepSimulation(environment, RIG, seed)
        for _ in range(20):
            simulation.step(None)
        assert not environment.is_success()


@pytest.mark.parametrize("task", ["push", "stack", "door"])
def test_only_the_fixed_variant_has_a_constant_placement(task):
    assert measure_placement_range_m(f"{task}_fixed") <= 0.002
    assert measure_placement_range_m(task) > 0.015


def test_the_domains_differ_in_camera_textures_light_objects_and_joints():
    source = load_environment("source_can").model
    target = load_environment("target_cup").model
    for name in ("cam_pos", "tex_data", "light_diffuse", "geom_rgba"):
        assert not np.array_equal(getattr(source, name), getattr(target, name))
    assert target.dof_damping[:7] == pytest.approx(50 * source.dof_damping[:7])
    assert target.dof_frictionloss[:7] == pytest.approx(5 * source.dof_frictionloss[:7])


def test_the_initial_state_is_independent_of_the_target_object_but_success_is_not():
    cup = load_environment("target_cup")
    sponge = load_environment("target_sponge")
    cup.reset(3)
    sponge.reset(3)
    assert (cup.get_snapshot() == sponge.get_snapshot()).all()
    assert run_expert(cup, 3)
    sponge.data.qpos[:] = cup.data.qpos
    mujoco.mj_forward(sponge.model, sponge.data)
    assert not sponge.is_success()


def test_a_stack_episode_has_the_same_trajectory_as_with_robosuites_controller():
    environment = load_environment("stack")
    reference = SimEnvironment("stack")
    environment.reset(3)
    reference.reset(3)
    reference.env.robots[0].part_controllers["right"].input_type = "absolute"
    for _ in range(100):
        action = environment.compute_expert_action()
        environment.step(action)
        rotation_vector = Rotation.from_quat(action[3:7]).as_rotvec()
        reference.env.step(np.concatenate([action[:3], rotation_vector, [1 - 2 * action[7]]]))
        assert environment.data.qpos == pytest.approx(reference.data.qpos, abs=1e-5)
        if environment.is_success():
            break
    mujoco.mj_forward(reference.model, reference.data)
    assert reference.env._check_success()


def test_the_resized_cube_equals_that_of_robosuites_hard_reset():
    environment = load_environment("lift")
    environment.reset(5)
    reference = SimEnvironment("lift").env
    reference.hard_reset = True
    reference.rng.bit_generator.state = np.random.default_rng(5).bit_generator.state
    reference.reset()
    for name in ("geom_size", "geom_rbound", "body_mass", "body_inertia", "body_invweight0"):
        expected = getattr(reference.sim.model._model, name)
        assert getattr(environment.model, name) == pytest.approx(expected)
    assert environment.data.qpos == pytest.approx(reference.sim.data.qpos)


@pytest.mark.parametrize("task", MAIN_TASKS)
def test_a_seed_determines_the_episode_regardless_of_earlier_episodes(task):
    environment = load_environment(task)
    final_snapshots = []
    for seed in (7, 8, 7):
        run_expert(environment, seed)
        final_snapshots.append(environment.get_snapshot())
    assert (final_snapshots[0] == final_snapshots[2]).all()
    assert (final_snapshots[0] != final_snapshots[1]).any()


def test_stack_placements_cover_robosuites_range():
    environment = load_environment("stack")
    positions = []
    for seed in range(200):
        environment.reset(seed)
        cubes = [environment.data.body(name) for name in ("cubeA_main", "cubeB_main")]
        positions.append([cube.xpos[:2].copy() for cube in cubes])
    assert np.min(positions, 0) == pytest.approx(np.full((2, 2), -0.08), abs=0.006)
    assert np.max(positions, 0) == pytest.approx(np.full((2, 2), 0.08), abs=0.006)


@pytest.mark.slow
def test_the_expert_stacks_with_a_ur5e_and_the_twist_back_end():
    rig = load_rig(get_share_directory() / "config/sim_ur5e.yaml")
    environment = load_environment("stack-UR5e")
    assert (rig.driver.backend, len(environment.get_joint_positions())) == ("twist", 6)
    assert sum(run_expert(environment, seed, rig) for seed in range(10)) >= 9
