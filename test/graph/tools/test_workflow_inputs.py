"""What the rig workflows decide or reject before they start a graph."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from pes_ros.cli.main import main
from pes_ros.config.rig import load_sim_rig
from pes_ros.ros.client.rig_session import RigSessionOptions
from pes_ros.ros.tools.trial import run_trial
from pes_ros.ros.tools.trial_conditions import create_trial_conditions
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.system.paths import get_share_directory
from support.checkpoints import get_shipped_checkpoint
from support.episodes import make_linear_steps, write_episode

POLICY_DIRECTORY = get_shipped_checkpoint("base", "decoder").parent
DONOR_ENCODER = get_shipped_checkpoint("broken", "wrist")
STANDIN_CONFIG = get_share_directory() / "config/standin.yaml"
TRIAL = f"trial --policy {POLICY_DIRECTORY} --out log.json"


@pytest.fixture(scope="module")
def base():
    return PolicyCheckpoints.from_directory(POLICY_DIRECTORY)


@pytest.fixture(scope="module")
def stitched():
    return PolicyCheckpoints.from_directory(POLICY_DIRECTORY, {"wrist": DONOR_ENCODER})


def test_a_lens_changes_the_camera_and_only_the_stitched_condition_swaps(base, stitched):
    lenses = {"wrist": "broken"}
    conditions = create_trial_conditions(load_sim_rig(), base, stitched, views={}, lenses=lenses)
    wrist_setups = {
        name: (condition.cameras["wrist"].lens, condition.encoders["wrist"])
        for name, condition in conditions.items()
    }
    assert wrist_setups == {
        "base": ("none", base.files["wrist"]),
        "no-swap": ("broken", base.files["wrist"]),
        "stitched": ("broken", DONOR_ENCODER),
    }
    assert not any(condition.operator_instruction for condition in conditions.values())


def test_without_a_lens_or_a_view_the_operator_changes_the_camera(base, stitched):
    rig = replace(load_sim_rig(), sim=None)
    conditions = create_trial_conditions(rig, base, stitched, views={}, lenses={}, skip=["no-swap"])
    assert {name: condition.operator_instruction for name, condition in conditions.items()} == {
        "base": "Use the original camera.",
        "stitched": "Use the changed camera.",
    }


def test_a_finished_log_of_the_first_release_is_summarized_without_new_runs(base, tmp_path):
    camera = {
        "image_size_px": 84,
        "lens": "none",
        "lens_strength": 1.0,
        "lens_seed": 0,
        "crop": [0.0, 0.0, 1.0, 1.0],
        "depth": False,
    }
    views = {"wrist": "robot0_eye_in_hand", "scene": "agentview"}
    setup = {
        "timeout_s": 5.0,
        "decoder": read_checkpoint(base.files["decoder"]).digest,
        "encoders": {slot: encoder.label for slot, encoder in base.encoders.items()},
        "cameras": {"base": {slot: {"view": view, **camera} for slot, view in views.items()}},
    }
    run = {"round": 0, "condition": "base", "success": True, "seconds": 3.5, "ended_by": "operator"}
    log_path = tmp_path / "log.json"
    log_path.write_text(json.dumps({"setup": setup, "runs": [run], "conditions": {}}))
    summaries = run_trial(POLICY_DIRECTORY, log_path, RigSessionOptions(), rounds=1, timeout_s=5.0)
    assert (summaries["base"]["successes"], summaries["base"]["episodes"]) == (1, 1)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{TRIAL} --skip base", "--skip must leave at least one of the conditions base"),
        (f"{TRIAL} --skip stitched", "Unknown condition 'stitched'"),
        (f"{TRIAL} --lens top=broken", "Unknown slot 'top'"),
        (f"{TRIAL} --rounds 0", "--rounds must be positive"),
        (f"{TRIAL} --config {STANDIN_CONFIG} --task lift", "--task applies only to the simulator"),
        (f"{TRIAL} --config {STANDIN_CONFIG} --view wrist=a", "--view applies only to the sim"),
        (f"{TRIAL} --view scene=sideview --record runs", "--record cannot be combined with --view"),
        ("replay data --out data", "--out must be a different directory from the dataset"),
        ("align data --slot wrist", "at least 3 episodes, to separate the background"),
        ("align data --slot wrist --ghost existing.png", "set --overwrite to replace it"),
    ],
)
def test_invalid_options_are_rejected_and_leave_no_output(
    command_line, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    write_episode(tmp_path / "data/episode", make_linear_steps(3))
    Path("existing.png").touch()
    assert main(command_line.split()) == 1
    assert message in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"data", "existing.png"}
