"""`pes eval --task` applies the monitor as the live graph does."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image

from pes_ros.cli.main import parse_command
from pes_ros.config.rig import load_sim_rig
from pes_ros.evaluation.closed_loop import ClosedLoopEvaluator, EpisodeRunner
from pes_ros.evaluation.fault_plan import FaultPlan
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.sim.scene_cache import load_scene, render_snapshot
from pes_ros.system.paths import get_share_directory
from pes_ros.vision.preprocessing import Camera
from support.checkpoints import get_shipped_checkpoint


def evaluate_lift(*options):
    common = "--task lift --policy models/lift/base --episodes 1 --workers 1 --max-steps 50"
    return parse_command("eval", [*common.split(), *options]).run()


def test_a_lens_that_the_policy_tolerates_fails_because_the_monitor_holds():
    held = evaluate_lift("--lens", "scene=blur:3")
    warned = evaluate_lift("--lens", "scene=blur:3", "--monitor", "warn")
    assert (warned.data["successes"], warned.data["held_episodes"]) == (1, 0)
    assert (held.data["successes"], held.data["held_seeds"]) == (0, held.data["failed_seeds"])
    assert held.data["alarm_episodes"] == warned.data["alarm_episodes"] == 1
    assert "held the arm in 1" in held.text
    assert "out of focus" in held.data["faults"]["scene"]


def test_the_rigs_auto_swap_applies(tmp_path):
    rig = yaml.safe_load((get_share_directory() / "config/sim.yaml").read_text())
    fallback_directory = get_shipped_checkpoint("broken", "wrist", "lift").parent
    rig["monitoring"] = {"encoders": str(fallback_directory), "auto_swap": True}
    (tmp_path / "rig.yaml").write_text(json.dumps(rig))
    data = evaluate_lift("--lens", "wrist=broken", "--config", str(tmp_path / "rig.yaml")).data
    assert (data["successes"], data["swap_episodes"], data["held_episodes"]) == (1, 1, 0)


def test_a_disconnected_camera_holds_the_arm_from_the_start_of_the_fault():
    result = evaluate_lift("--disconnect", "wrist", "--fault-start-s", "0.3", "--max-steps", "20")
    (episode,) = json.loads(json.dumps(result.data))["episode_results"]
    assert (episode["success"], episode["held_steps"]) == (False, 14)
    assert (episode["first_hold_s"], episode["detection_latency_s"]) == (0.3, {"wrist": 0})
    assert result.data["recovery_steps"] == {"wrist": {"hold": 1}}
    assert "Faults applied from 0.3 s: wrist: disconnected." in result.text


def test_an_episode_that_ends_before_its_faults_is_reported():
    result = evaluate_lift("--disconnect", "wrist", "--fault-start-s", "1", "--max-steps", "2")
    assert result.data["episode_results"][0]["applied_faults"] == {}
    assert "1 episodes ended before the faults began" in result.text


def test_recover_swaps_in_the_fallback_in_the_policys_directory(recovery_policy):
    options = "--policy", str(recovery_policy), "--lens", "wrist=broken"
    data = evaluate_lift(*options, "--recover").data
    assert (data["successes"], data["alarm_episodes"]) == (1, 1)
    assert data["recovery_steps"] == {"wrist": {"swap": 1}}
    assert evaluate_lift(*options, "--max-steps", "8").data["held_episodes"] == 1


def test_recover_runs_without_one_disconnected_camera_but_not_without_both(recovery_policy):
    options = f"--policy {recovery_policy} --recover --max-steps 15 --disconnect scene".split()
    (episode,) = evaluate_lift(*options, "--fault-start-s", "0.1").data["episode_results"]
    assert episode["recovery_steps"]["scene"][-1] == "without_camera"
    assert episode["held_steps"] < 10
    (episode,) = evaluate_lift(*options, "--disconnect", "wrist").data["episode_results"]
    assert episode["held_steps"] == 15


def test_faults_reach_the_images_at_their_start_and_not_the_next_episode(tmp_path):
    Image.new("RGBA", (3, 3), (255, 0, 0, 128)).save(tmp_path / "red.png")
    offset = -0.05, 0, 0, 0, 10, 0
    plan = FaultPlan.from_arguments(
        ["wrist", "scene"],
        lens={"wrist": "mask"},
        overlay={"wrist": tmp_path / "red.png"},
        camera_offset={"scene": offset},
        field_of_view_deg={"scene": 60},
        fault_start_s=0.1,
    )
    files = PolicyCheckpoints.from_directory("models/lift/base").files
    evaluator = ClosedLoopEvaluator("lift", load_sim_rig(), files)

    def run_steps(faults):
        runner = EpisodeRunner(evaluator, 5, faults)
        images = []
        for _ in range(3):
            snapshot = load_scene("lift")[0].get_snapshot()
            runner.step()
            images.append(np.array([runner.images["wrist"], runner.images["scene"]]))
        assert runner.cameras["scene"].view == "agentview"
        return np.array(images), snapshot

    clean, _ = run_steps(None)
    faulty, snapshot = run_steps(plan.sample_faults(5))
    assert np.array_equal(faulty[:2], clean[:2])
    wrist, scene = faulty[2]
    assert not wrist[:14, :14].any()
    assert wrist[14:] == pytest.approx(clean[2, 0, 14:] / 2 + (128, 0, 0), abs=1.5)
    assert np.array_equal(scene, render_snapshot("lift", snapshot, Camera("agentview"), offset, 60))
    assert np.array_equal(run_steps(None)[0], clean)
