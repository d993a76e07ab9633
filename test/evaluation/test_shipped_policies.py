"""The shipped models in closed loop, on development seeds."""

from dataclasses import replace

import pytest

from pes_ros import evaluate_policy
from pes_ros.config.monitor import MonitorSettings
from pes_ros.config.rig import load_sim_rig
from pes_ros.core.success_rate import summarize_outcomes
from pes_ros.evaluation.closed_loop import ClosedLoopEvaluator
from pes_ros.runtime.encoder import Encoder
from pes_ros.sim.tasks.registry import get_task_spec
from support.checkpoints import get_shipped_checkpoint

RIG = replace(load_sim_rig(), monitoring=MonitorSettings("off"))


def count_successes(task="stack", slot="wrist", camera="base", encoder="base", **options):
    """Run the base policy with one slot's camera and encoder taken from other shipped policies."""
    cameras = {**RIG.cameras, slot: Encoder(get_shipped_checkpoint(camera, slot, task)).info.camera}
    files = {
        "decoder": get_shipped_checkpoint("base", "decoder", task),
        slot: get_shipped_checkpoint(encoder, slot, task),
    }
    evaluator = ClosedLoopEvaluator(
        task, replace(RIG, cameras=cameras), files, max_steps=120, **options
    )
    return sum(map(evaluator, range(900_000, 900_006)))


@pytest.mark.parametrize("task", ["lift", "stack"])
def test_the_base_policy_succeeds(task):
    assert count_successes(task) >= 5


def evaluate_stack(**options):
    options |= {"task": "stack", "seed": 900_000, "episodes": 4, "max_steps": 100, "workers": 1}
    return evaluate_policy("models/stack/base", **options)


def test_moved_cameras_cause_failures_and_another_policys_encoders_restore_success():
    views = get_task_spec("stack").moved_views
    encoders = {slot: get_shipped_checkpoint("moved", slot) for slot in views}
    assert evaluate_stack(view=views, monitor="off").successes <= 1
    assert evaluate_stack(encoder=encoders).successes >= 3


def test_the_broken_encoder_serves_for_random_cracks():
    encoder = {"wrist": get_shipped_checkpoint("broken", "wrist")}
    assert evaluate_stack(lens={"wrist": "broken:1:random"}, encoder=encoder).successes == 4


@pytest.mark.slow
def test_without_its_cameras_the_policy_fails():
    assert count_successes(blind_slots=("wrist", "scene")) == 0


def test_the_confidence_interval_is_the_wilson_score_interval():
    assert summarize_outcomes([True] * 90 + [False] * 10)["ci95"] == pytest.approx(
        [0.8256, 0.9448], abs=1e-4
    )


def test_an_rgbd_encoder_works_with_the_rgb_policy():
    assert count_successes(camera="rgbd", encoder="rgbd") >= 5
