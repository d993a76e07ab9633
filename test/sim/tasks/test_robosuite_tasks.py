"""robosuite's environments as tasks, with no expert."""

import h5py
import mujoco
import numpy as np
import pytest

from pes_ros.core.actions import ActionChunk
from pes_ros.data.episodes.episode import read_episode
from pes_ros.errors import PesError
from pes_ros.formats.import_pipeline import import_dataset
from pes_ros.sim.environment import SIM_RATE_HZ, SimEnvironment
from pes_ros.sim.robosuite_support import OrderedChoiceGenerator
from pes_ros.sim.rollouts.lockstep import LockstepSimulation
from pes_ros.sim.scene_cache import load_scene
from pes_ros.sim.tasks.rig_defaults import load_task_rig


def test_the_reset_is_robosuites_own_and_depends_only_on_the_seed():
    environment, _ = load_scene("robosuite:Lift")
    environment.reset(5)
    snapshot = environment.get_snapshot()
    cube_size = environment.model.geom("cube_g0").size.copy()
    environment.reset(6)
    assert (environment.model.geom("cube_g0").size != cube_size).all()
    environment.reset(5)
    assert (environment.get_snapshot() == snapshot).all()
    # Another test compares the built-in task's reset with unmodified robosuite.
    builtin, _ = load_scene("lift")
    builtin.reset(5)
    assert environment.data.qpos == pytest.approx(builtin.data.qpos)


def test_a_snapshot_includes_the_sizes_that_a_reset_changes():
    environment, renderer = load_scene("robosuite:Lift")
    environment.reset(4)
    environment.perturb_placements(4, 0.02, 0.1)
    snapshot = environment.get_snapshot()
    cube_size = environment.model.geom("cube_g0_vis").size.copy()
    body_positions = environment.data.xpos.copy()
    environment.reset(5)
    renderer.render_image(snapshot, "agentview", 84)
    assert renderer._model.geom("cube_g0_vis").size == pytest.approx(cube_size)
    assert renderer._data.xpos == pytest.approx(body_positions, abs=1e-6)


def test_success_is_robosuites_own_condition():
    environment, _ = load_scene("robosuite:Lift")
    environment.reset(0)
    assert not environment.is_success()
    ((position, _),) = environment.task.get_object_poses()
    position[2] += 0.05
    mujoco.mj_forward(environment.model, environment.data)
    assert environment.is_success()


def test_the_choice_of_an_object_does_not_depend_on_the_order_of_a_set():
    def sample_names(names):
        rng = OrderedChoiceGenerator(np.random.PCG64(0))
        return [rng.choice(names) for _ in range(20)]

    names = ["Milk", "Bread", "Can"]
    assert sample_names(names) == sample_names(names[::-1])
    assert set(sample_names(names)) == set(names)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Wipe", "needs the tool WipingGripper"),
        ("TwoArmLift", "needs two arms"),
        ("NutAssemblySqare", "Did you mean 'NutAssemblySquare'"),
    ],
)
def test_an_environment_that_cannot_be_simulated_is_rejected_with_the_reason(name, message):
    with pytest.raises(PesError, match=message):
        SimEnvironment(f"robosuite:{name}")


def test_square_has_the_initial_states_and_the_limits_of_the_unmodified_environment():
    environment, _ = load_scene("square")
    reference = SimEnvironment("robosuite:NutAssemblySquare")
    for seed in (1, 2):
        environment.reset(seed)
        reference.reset(seed)
        assert (environment.data.qpos == reference.data.qpos).all()
        action = environment.get_robot_state() + 0.02 * np.eye(8)[2]
        for _ in range(10):
            environment.step(action)
            reference.step(action)
        assert environment.data.qpos == pytest.approx(reference.data.qpos, abs=1e-7)
    _, rig = load_task_rig("square", config=None)
    assert rig.arm == load_task_rig("robosuite:NutAssemblySquare", config=None)[1].arm
    assert rig.sim.max_steps == 400


def test_an_imported_demonstration_has_the_evaluated_scene_and_succeeds_in_it(
    external_data, tmp_path
):
    # This demonstration leaves the shipped workspace and violates the shipped joint bounds.
    source_path = external_data / "robomimic_ph/square.hdf5"
    with h5py.File(source_path) as source, h5py.File(tmp_path / "square.hdf5", "w") as copy:
        copy.create_group("data").attrs.update(source["data"].attrs)
        source.copy("data/demo_1", copy["data"])
        states = source["data/demo_1/states"][()]
    import_dataset(tmp_path / "square.hdf5", tmp_path / "data")
    (directory,) = (tmp_path / "data").glob("[!.]*/")
    episode = read_episode(directory)

    scene, rig = load_task_rig("square", config=None)
    environment, renderer = load_scene(scene)
    assert episode.info.robot == rig.robot
    assert episode.info.task_text == environment.task_spec.instruction == "NutAssemblySquare"
    assert episode.info.views == {slot: camera.view for slot, camera in rig.cameras.items()}

    simulation = LockstepSimulation(environment, rig, seed=0)
    environment.data.qpos[:] = states[0, 1 : 1 + environment.model.nq]
    mujoco.mj_forward(environment.model, environment.data)
    simulation.state = environment.get_robot_state()
    assert simulation.state[:3] == pytest.approx(episode.states[0, :3], abs=1e-5)
    snapshots = states[:, 1 : 1 + environment.model.nq]
    for snapshot, frames in list(zip(snapshots, episode.read_compressed_frames(), strict=True))[
        ::20
    ]:
        for slot, frame in frames.items():
            image = renderer.render_image(snapshot, rig.cameras[slot].view, 84)
            assert np.abs(image.astype(int) - frame.decode_color()).mean() < 0.02

    for action in episode.actions:
        chunk = ActionChunk.from_rate(
            simulation.now_ns, action[None], SIM_RATE_HZ, rig.robot, "replay"
        )
        simulation.step(chunk)
    assert environment.is_success()
