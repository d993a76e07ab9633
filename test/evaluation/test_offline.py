"""Training in joint space on wide frames, and `pes eval --dataset`."""

import json
import shlex
import shutil
from itertools import islice

import cv2
import numpy as np
import pytest

from pes_ros.cli.main import main, parse_command
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.samples.training_set import load_training_set
from pes_ros.errors import PesError
from pes_ros.evaluation.recorded_frames import iterate_faulty_frames
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.system.paths import get_shipped_policy_path
from pes_ros.vision.faults.camera_fault import CameraFault
from pes_ros.vision.preprocessing import Camera
from support.lerobot_datasets import STEP_COUNT, compute_actions, compute_states, write_v2_dataset

pytestmark = pytest.mark.xdist_group("offline_evaluation")
SMALL_MODEL = (
    "--batch-size 16 --feature-width 16 --latent-width 8 --decoder-width 32 "
    "--faults none --camera-dropout 0 --no-fallback --goal-weight 0 --ambiguous-share 0"
)
"""A policy that is not prepared for faults, so that they raise its error."""
STRONG_CRACK = "broken:3"
"""At strength 1, a crack changes this small policy's error by less than training noise does."""


def run_pes(line):
    name, *options = shlex.split(line)
    return parse_command(name, options).run().data


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Six episodes, and a policy that holds out those with the indices 1 and 4."""
    root = tmp_path_factory.mktemp("offline")
    run_pes(f"import {write_v2_dataset(root / 'source', episode_count=6)} --out {root}/data")
    run_pes(f"train {root}/data --out {root}/policy --held-out 2 --steps 150 {SMALL_MODEL}")
    return root


def run_eval(root, options=""):
    return run_pes(f"eval --policy {root}/policy --dataset {root}/data {options}")


def test_offline_evaluation_scores_only_held_out_episodes_over_a_one_second_chunk(root, tmp_path):
    result = run_eval(root, f"--plot {tmp_path}/plot.png")
    assert [name[:14] for name in result["episode_ids"]] == ["episode_000001", "episode_000004"]
    assert (result["episodes"], result["frames"], result["horizon_s"]) == (2, 2 * STEP_COUNT, 1)
    rows = np.minimum(np.arange(STEP_COUNT)[:, None] + np.arange(10), STEP_COUNT - 1)
    expected = np.abs(compute_actions(1)[rows] - compute_states(1)[:, None]).mean()
    assert result["repeat_state_error"] == pytest.approx(expected)
    assert result["action_error"] == pytest.approx(np.mean(result["error_by_step"]))
    assert result["action_error"] < expected / 2 and result["alarm_episodes"] == 0
    assert cv2.imread(str(tmp_path / "plot.png")).std() > 10
    assert run_eval(root, "--include-trained")["episodes"] == 6


def test_a_lens_raises_the_error_and_the_alarm_and_a_blind_slot_ignores_it(root):
    clean = run_eval(root)
    cracked = run_eval(root, f"--lens top={STRONG_CRACK}")
    assert cracked["action_error"] > clean["action_error"] and cracked["alarm_episodes"] == 2
    assert (cracked["held_episodes"], cracked["held_frames"]) == (2, cracked["frames"] - 4)
    assert clean["held_frames"] == 0 and clean["executed_action_error"] == clean["action_error"]
    assert cracked["executed_action_error"] == pytest.approx(clean["repeat_state_error"], rel=0.2)
    warned = run_eval(root, f"--lens top={STRONG_CRACK} --monitor warn")
    assert (warned["held_frames"], warned["action_error"]) == (0, cracked["action_error"])
    blind = [run_eval(root, f"--blind top {lens}") for lens in ("", f"--lens top={STRONG_CRACK}")]
    assert blind[0]["action_error"] == blind[1]["action_error"] != clean["action_error"]


def test_a_fault_in_mid_episode_is_timed_and_differs_between_episodes(root):
    options = f"--lens top={STRONG_CRACK}:random --fault-start-s 0.5 --seed 1000000"
    first, second = json.loads(json.dumps(run_eval(root, options)))["episode_results"]
    assert first["applied_faults"] != second["applied_faults"]
    assert int(first["applied_faults"]["top"].rpartition(":")[2]) > 1_000_000
    assert 0 < first["detection_latency_s"]["top"] <= 0.5
    assert first["first_hold_s"] == pytest.approx(0.5 + first["detection_latency_s"]["top"])


def test_a_disconnected_camera_holds_every_frame(root):
    result = run_eval(root, "--disconnect top")
    assert (result["held_frames"], result["alarm_episodes"]) == (result["frames"], 2)
    assert result["action_error"] == pytest.approx(result["repeat_state_error"])


def test_an_overlay_and_a_rotation_change_the_error_and_a_translation_is_refused(root, tmp_path):
    for name, alpha in (("clear", 0), ("dark", 230)):
        cv2.imwrite(f"{tmp_path}/{name}.png", np.full((4, 4, 4), (0, 0, 0, alpha), np.uint8))
    clean, clear, dark, rotated = (
        run_eval(root, f"--monitor off --episodes 1 {options}")["action_error"]
        for options in (
            "",
            f"--overlay top={tmp_path}/clear.png",
            f"--overlay top={tmp_path}/dark.png",
            "--camera-offset top=0,0,0,0,0,180",
        )
    )
    assert clear == clean and clean not in (dark, rotated)
    with pytest.raises(PesError, match=r"slot top: A translation .* needs a simulator"):
        run_eval(root, "--camera-offset top=-0.05,0,0,0,0,0")


def test_an_offset_is_rendered_from_an_episodes_snapshots(dataset):
    episode = read_episode(list_episode_directories(dataset)[0])
    cameras = {"scene": Camera("agentview")}
    offset = 0.05, 0, 0, 0, 10, 0
    faults = {"scene": CameraFault(camera_offset=offset)}
    before, after = islice(iterate_faulty_frames(episode, cameras, faults, 1, render_snapshot), 2)
    recorded = next(episode.read_compressed_frames())["scene"].decode_color()
    assert np.array_equal(before["scene"], recorded)
    expected = render_snapshot("lift", episode.snapshots[1], cameras["scene"], offset)
    assert np.array_equal(after["scene"], expected)


def test_recover_counts_the_alarm_and_lowers_the_error(dataset, recovery_policy):
    command = f"eval --policy {recovery_policy} --dataset {dataset} --episodes 1 --workers 1"
    command += " --include-trained"
    held = run_pes(f"{command} --lens wrist=broken")
    recovered = run_pes(f"{command} --lens wrist=broken --recover")
    assert held["recovery_steps"] == {"wrist": {"hold": 1}}
    assert recovered["recovery_steps"] == {"wrist": {"swap": 1}}
    assert (recovered["alarm_episodes"], recovered["held_episodes"]) == (1, 0)
    assert recovered["action_error"] < held["action_error"]
    spared = run_pes(f"{command} --disconnect scene --recover")
    assert spared["recovery_steps"] == {"scene": {"without_camera": 1}}
    assert (spared["alarm_episodes"], spared["held_frames"]) == (1, 0)


def test_an_adapted_encoder_keeps_the_held_out_episodes_unseen(root, tmp_path):
    output_path = tmp_path / "top.safetensors"
    options = f"--slot top --lens {STRONG_CRACK} --out {output_path} --steps 100"
    run_pes(f"adapt {root}/data --policy {root}/policy {options}")
    adapted = run_eval(root, f"--encoder top={output_path}")
    assert adapted["episodes"] == 2 and adapted["cameras"]["top"]["lens"] == "broken"
    assert adapted["action_error"] < run_eval(root, f"--lens top={STRONG_CRACK}")["action_error"]


def test_episodes_that_a_swapped_encoder_trained_on_are_not_scored(root, tmp_path):
    run_pes(f"train {root}/data --out {tmp_path} --held-out 0 --steps 2 {SMALL_MODEL}")
    with pytest.raises(PesError, match="trained on all 6 episodes"):
        run_eval(root, f"--encoder top={tmp_path}/top.safetensors --allow-misfit")


def test_a_new_policy_sees_the_whole_frame_or_its_crop_as_the_contact_sheet_shows(root, tmp_path):
    assert Encoder(root / "policy/top.safetensors").info.camera.aspect_ratio == 1.5
    data = shutil.copytree(root / "data", tmp_path / "data")
    run_pes(f"train {data} --out {tmp_path}/cropped --crop top=0.5,0,1,0.5 --steps 2 {SMALL_MODEL}")
    assert "top@0.5,0,1,0.5~1.500" in run_pes(f"inspect {data}/anchors.safetensors")["views"]
    episode = list_episode_directories(data)[0]
    corners = []
    for options in ("", f"--policy {tmp_path}/cropped", "--crop top=0.5,0,1,0.5"):
        run_pes(f"inspect {episode} --sheet {tmp_path}/sheet.png --overwrite {options}")
        corners.append("bgr"[cv2.imread(str(tmp_path / "sheet.png"))[5, 5].argmax()])
    assert corners == ["r", "g", "g"]


def test_a_donor_for_square_anchors_from_other_episodes_uses_the_central_square(root, tmp_path):
    anchors = read_checkpoint(root / "data/anchors.safetensors")
    tensors = {"stamps_ns": anchors.tensors["stamps_ns"]}
    images = anchors.tensors["pictures/top~1.500"]
    tensors["pictures/top"] = np.array([cv2.resize(image, (84, 84)) for image in images])
    header = anchors.header | {"episodes": ["other"] * len(images)}
    path = tmp_path / "anchors.safetensors"
    write_checkpoint(path, "anchors", header, tensors)
    run_pes(f"train {root}/data --out {tmp_path}/donor --anchors {path} --steps 2 {SMALL_MODEL}")
    assert Encoder(tmp_path / "donor/top.safetensors").info.camera.shape == (84, 84, 3)


def test_a_format_1_policy_is_scored_without_the_dataset_that_it_trained_on(dataset, tmp_path):
    policy = shutil.copytree(get_shipped_policy_path("lift", "fisheye"), tmp_path / "policy")
    result = run_pes(f"eval --policy {policy} --dataset {dataset} --workers 1")
    assert (result["episodes"], result["distance_unit"]) == (4, "m")
    assert result["action_error"] < result["repeat_state_error"]
    decoder = read_checkpoint(policy / "decoder.safetensors")
    provenance = {"data_sha256": load_training_set(dataset, {}, 1, None, tmp_path).digest}
    write_checkpoint(
        decoder.path, "decoder", decoder.header | {"provenance": provenance}, decoder.tensors
    )
    assert run_pes(f"eval --policy {policy} --dataset {dataset}")["episode_ids"] == ["lift-0000003"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either --task"),
        ("--task lift --dataset {root}/data", "either --task"),
        ("--task lift --plot a.png", "--plot applies only with --dataset"),
        ("--dataset {root}/data --seed 1", "--seed applies only with --task"),
        ("--dataset {root}/data --video a.mp4", "--video applies only with --task"),
        ("--dataset {dataset}", "was trained on"),
        ("--task lift", "does not state its units"),
    ],
)
def test_an_invalid_combination_of_options_is_refused(root, dataset, capsys, options, message):
    options = options.format(root=root, dataset=dataset)
    assert main(shlex.split(f"eval --policy {root}/policy {options}")) == 1
    assert message in capsys.readouterr().err
