"""Irregularities in published datasets that their own tools tolerate."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.lerobot_datasets import write_v2_dataset
from support.reference import decode_episode_numbers

SAMPLE = "lerobot --map lerobot.yaml"
DATA_PATH = Path("lerobot/data/chunk-000/file-000.parquet")
VIEWS = {"wrist": "robot0_eye_in_hand", "scene": "agentview"}


@pytest.mark.parametrize("first_file_row_count", [0, 6, 8])
def test_lerobot_rows_are_found_whichever_file_the_metadata_names(pes, first_file_row_count):
    rows = pq.read_table(DATA_PATH)
    DATA_PATH.unlink()
    if first_file_row_count:
        pq.write_table(rows[:first_file_row_count], DATA_PATH)
    pq.write_table(rows[first_file_row_count:], DATA_PATH.with_name("file-001.parquet"))
    first, second = pes.import_episodes(SAMPLE)
    assert first.info.id == "episode_000000-3b405e818a87-291d"
    assert decode_episode_numbers(second, "wrist") == list(range(6, 12))


def test_lerobot_v2_with_stale_metadata_is_imported(pes):
    root = write_v2_dataset(Path("v2"), episode_count=1)
    info = json.loads((root / "meta/info.json").read_text())
    info["features"] |= {name: {"dtype": "float32"} for name in ("absent", "ragged")}
    (root / "meta/info.json").write_text(json.dumps(info))
    path = next(root.rglob("*.parquet"))
    rows = pq.read_table(path)
    rows = rows.append_column("ragged", pa.array([[0.0] * width for width in range(len(rows))]))
    stale_indices = pa.array([7] * len(rows))
    rows = rows.drop_columns("episode_index").append_column("episode_index", stale_indices)
    pq.write_table(rows, path)
    assert len(pes.import_episodes("v2")[0]) == 24


def test_joint_map_cannot_pick_another_joint_by_index(pes):
    write_v2_dataset(Path("v2"), episode_count=1)
    joint_map = """
    robot: {name: arm, joints: [pan, lift, gripper], grippers: [gripper], units: unstated}
    cameras: {top: observation.images.top}
    state: {source: observation.state, pick: [1, 0, 2]}
    action: {source: action, pick: [1, 0, 2], kind: absolute}
    """
    message = pes.get_import_error(f"v2 {pes.write_map(joint_map)}")
    assert "pan from index 1 of observation.state, which is named lift" in message


@pytest.mark.parametrize("pattern", ["data/*/*.parquet", "videos/*/*/*.mp4"])
def test_git_lfs_pointer_is_not_reported_as_damaged(pes, pattern):
    next(Path("lerobot").glob(pattern)).write_text("version https://git-lfs.github.com/spec")
    message = pes.get_import_error(SAMPLE)
    assert "git lfs pull" in message and "damaged" not in message


def convert_to_libero(lag):
    """Rewrite the robomimic sample. With a `lag` of 1, observations follow their row's action."""
    Path("libero").mkdir()
    with h5py.File(Path("robomimic.hdf5").rename("libero/task.hdf5"), "a") as file:
        data = file["data"]
        demo = data["demo_1"]
        data.attrs["problem_info"] = json.dumps({"language_instruction": '"lift the cube"'})
        data.attrs["macros_image_convention"] = "opengl"
        observations = {key: np.roll(array, -lag, 0) for key, array in demo["obs"].items()}
        del demo["obs"]
        for view in VIEWS.values():
            demo[f"obs/{view.removeprefix('robot0_')}_rgb"] = observations[f"{view}_image"][:, ::-1]
        demo["obs/gripper_states"] = observations["robot0_gripper_qpos"]
        demo["obs/ee_pos"] = observations["robot0_eef_pos"]
        demo["obs/ee_quat"] = observations["robot0_eef_quat_site"]
        demo["rewards"][-1] = 1


LIBERO_MAP = """
robot: {name: panda, base_frame: link0, tool_point: tcp, gripper: hand}
rate_hz: 20
cameras: {wrist: obs/eye_in_hand_rgb, scene: obs/agentview_rgb}
base_in_world: [-0.56, 0, 0.912, 0, 0, 0, 1]
state:
  frame: world
  position: {source: obs/ee_pos, unit: m}
  rotation: {source: obs/ee_quat, form: quaternion_xyzw}
  gripper: {source: obs/gripper_states, pick: [0], open: 0.04, closed: 0}
action:
  kind: delta
  frame: world
  position: {source: actions, pick: [0, 1, 2], unit: m, scale: 0.05}
  rotation: {source: actions, pick: [3, 4, 5], form: rotation_vector, unit: rad, scale: 0.5}
  gripper: {source: actions, pick: [6], open: -1, closed: 1}
success: rewards
"""


@pytest.mark.parametrize(("lag", "has_map"), [(0, False), (1, False), (1, True)])
def test_libero_images_are_upright_and_precede_their_actions(pes, lag, has_map):
    (expected,) = pes.import_episodes("robomimic.hdf5", "expected")
    convert_to_libero(lag)
    option = pes.write_map(LIBERO_MAP) if has_map else ""
    (episode,) = pes.import_episodes(f"libero {option}")
    assert (len(episode), episode.outcome) == (14 - lag, "success")
    assert episode.info.task_text == "lift the cube"
    np.testing.assert_allclose(episode.states[:, :3], expected.states[lag:, :3], atol=1e-4)
    # The controller clipped the last three actions, which a map cannot express.
    np.testing.assert_allclose(episode.actions[-5:-3, :3], expected.actions[-5:-3, :3], atol=5e-4)
    expected_frames = list(expected.read_compressed_frames())[lag:]
    for actual, original in zip(episode.read_compressed_frames(), expected_frames, strict=True):
        for slot in VIEWS:
            np.testing.assert_array_equal(
                actual[slot].decode_color(), original[slot].decode_color()
            )
