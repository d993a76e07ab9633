import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.core.actions import Robot
from pes_ros.sim.scene_cache import load_scene
from pes_ros.validation.parser import parse_value
from support.reference import assert_same_poses

SAMPLE = "robomimic.hdf5"
DEMO_GROUP = "data/demo_1"
PANDA_BASE_POSITION = np.array([-0.56, 0, 0.912])
REAL_ROBOT_MAP = """
robot: {name: panda, base_frame: link0, tool_point: tcp, gripper: hand}
cameras: {scene: obs/agentview_image}
base_in_world: [-0.56, 0, 0.912, 0, 0, 0, 1]
state:
  frame: world
  position: {source: obs/robot0_eef_pos, unit: m}
  rotation: {source: obs/robot0_eef_quat_site, form: quaternion_xyzw}
  gripper: {source: obs/robot0_gripper_qpos, pick: [0], open: 0.04, closed: 0}
action:
  kind: delta
  frame: base
  position: {source: actions, pick: [0, 1, 2], unit: m, scale: 0.05}
  rotation: {source: actions, pick: [3, 4, 5], form: rotation_vector, unit: rad, scale: 0.5}
  gripper: {source: actions, pick: [6], open: -1, closed: 1}
"""


def read_sample_array(name):
    with h5py.File(SAMPLE) as file:
        return file[DEMO_GROUP][name][()]


def read_controller_targets():
    return np.array(json.loads(Path("robomimic.json").read_text()))


def decode_images(episode, slot):
    return np.array([frames[slot].decode_color() for frames in episode.read_compressed_frames()])


def test_actions_become_the_targets_of_robosuites_controller(pes):
    (episode,) = pes.import_episodes(SAMPLE)
    assert_same_poses(episode.actions, read_controller_targets(), atol=5e-4)
    assert episode.actions[:, 7].tolist() == [0] * 4 + [1] * 10
    positions = read_sample_array("obs/robot0_eef_pos") - PANDA_BASE_POSITION
    quaternions = read_sample_array("obs/robot0_eef_quat_site")
    openings = np.abs(read_sample_array("obs/robot0_gripper_qpos")).sum(axis=1) / 0.08
    assert_same_poses(episode.states, np.column_stack([positions, quaternions, openings]))
    assert (episode.info.robot, episode.info.rate_hz) == (load_sim_rig().robot, 20)
    assert episode.outcome == "failure"
    expected_images = read_sample_array("obs/robot0_eye_in_hand_image")
    np.testing.assert_array_equal(decode_images(episode, "wrist"), expected_images)


def test_images_rendered_from_states_match_robomimics(pes):
    expected_images = {
        "scene": read_sample_array("obs/agentview_image"),
        "wrist": read_sample_array("obs/robot0_eye_in_hand_image"),
    }
    with h5py.File(SAMPLE, "a") as file:
        del file[DEMO_GROUP]["obs"]
    (episode,) = pes.import_episodes(f"{SAMPLE} --image-size-px 48")
    for slot, expected in expected_images.items():
        rendered = decode_images(episode, slot).astype(float)
        error = np.abs(rendered - expected).mean()
        assert error < 8
        for axis in (1, 2, 3):
            assert error < np.abs(np.flip(rendered, axis) - expected).mean()


def test_policy_trained_on_an_import_matches_the_simulated_rig(pes):
    with h5py.File(SAMPLE, "a") as file:
        del file[DEMO_GROUP]["rewards"]
    pes.import_episodes(SAMPLE)
    assert pes("train data --out policy --steps 2 --no-fallback")["episodes"] == 1
    assert parse_value(Robot, pes("inspect policy")["robot"]) == load_sim_rig().robot


@pytest.mark.slow
def test_imported_lift_demonstration_succeeds_in_the_simulator(pes, external_data):
    path = external_data / "robosuite_lift_demo.hdf5"
    episodes = pes.import_episodes(f"'{path}' --image-size-px 32")
    assert [len(episode) for episode in episodes] == [482, 510, 392]
    assert pes("inspect data")["frames"] == 1384

    with h5py.File(path) as file:
        initial_state = file["data/demo_3/states"][0]
    environment, _ = load_scene("lift")
    environment.reset(0)
    environment.env.sim.set_state_from_flattened(initial_state)
    environment.env.sim.forward()
    assert_same_poses([environment.get_robot_state()], episodes[2].states[:1, :8])
    for action in episodes[2].actions:
        environment.step(action)
    assert environment.is_success()


def test_demonstration_without_its_model_is_rejected(pes, external_data):
    message = pes.get_import_error(f"'{external_data}/robosuite_wipe_no_model.hdf5'")
    assert "no model XML" in message and "model_1.xml" in message


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("<worldbody>", '<worldbody><include file="robomimic.json"/>', "<include>"),
        ("<asset>", '<extension><plugin plugin="x"/></extension><asset>', "<extension>"),
        ("robosuite/models/assets/textures", "mine/textures", "not one of robosuite's assets"),
        ("assets/textures/red-wood.png", "assets/../../__init__.py", "to a path outside"),
        ("red-wood.png", "missing.png", "there is no file"),
        ("</mujoco>", "", "is damaged"),
        ('<joint name="cube_joint0" type="free"', '<site name="cube_joint0"', "states of 32"),
    ],
)
def test_unsafe_or_invalid_model_xml_is_rejected(pes, old, new, expected_message):
    with h5py.File(SAMPLE, "a") as file:
        attributes = file[DEMO_GROUP].attrs
        assert old in attributes["model_file"]
        attributes["model_file"] = attributes["model_file"].replace(old, new)
    assert expected_message in pes.get_import_error(f"{SAMPLE} --view scene=sideview")


def create_external_link(demo):
    demo["actions"] = h5py.ExternalLink("other.hdf5", f"{DEMO_GROUP}/actions")


def create_virtual_dataset(demo):
    layout = h5py.VirtualLayout((14, 7), float)
    layout[:] = h5py.VirtualSource("other.hdf5", f"{DEMO_GROUP}/actions", (14, 7))
    demo.create_virtual_dataset("actions", layout)


def create_external_dataset(demo):
    demo.create_dataset("actions", (14, 7), "u1", external="robomimic.json")


def create_actions_with_nan(demo):
    actions = np.zeros((14, 7))
    actions[3] = np.nan
    demo["actions"] = actions


@pytest.mark.parametrize(
    ("create_actions", "expected_message"),
    [
        (create_external_link, "another file"),
        (create_virtual_dataset, "another file"),
        (create_external_dataset, "another file"),
        (create_actions_with_nan, "row 3"),
        (lambda demo: demo.create_dataset("actions", (14, 7), float, fillvalue=2.2), "absolute"),
        (lambda demo: demo.create_dataset("actions", (14, 14), float), "7 values"),
        (lambda demo: demo.create_dataset("actions", (13, 7), float), "a row for each step"),
    ],
)
def test_invalid_action_array_is_rejected(pes, create_actions, expected_message):
    shutil.copy(SAMPLE, "other.hdf5")
    with h5py.File(SAMPLE, "a") as file:
        del file[DEMO_GROUP]["actions"]
        create_actions(file[DEMO_GROUP])
    assert expected_message in pes.get_import_error(SAMPLE)


def test_invalid_path_mask_or_slot_is_rejected(pes):
    Path("truncated.hdf5").write_bytes(Path(SAMPLE).read_bytes()[:5000])
    assert "is damaged" in pes.get_import_error("truncated.hdf5")
    assert "found none of these" in pes.get_import_error("robomimic.json")
    assert "no file or directory" in pes.get_import_error("absent")
    assert "train, valid" in pes.get_import_error(f"{SAMPLE} --mask best")
    assert "Did you mean 'scene'" in pes.get_import_error(f"{SAMPLE} --view scen=sideview")


def test_real_robot_data_requires_a_map(pes):
    with h5py.File(SAMPLE, "a") as file:
        file["data"].attrs["env_args"] = json.dumps({"env_name": "real", "type": 2})
    assert "obs/robot0_eef_pos: 3 values" in pes.get_import_error(SAMPLE)
    assert "must give rate_hz" in pes.get_import_error(f"{SAMPLE} {pes.write_map(REAL_ROBOT_MAP)}")
    (episode,) = pes.import_episodes(f"{SAMPLE} {pes.write_map(REAL_ROBOT_MAP, {'rate_hz': 20})}")
    is_unclipped = (np.abs(read_sample_array("actions")) <= 1).all(axis=1)
    expected_targets = read_controller_targets()[is_unclipped]
    assert_same_poses(episode.actions[is_unclipped], expected_targets, atol=5e-4)
