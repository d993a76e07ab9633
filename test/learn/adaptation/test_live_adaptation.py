"""Adaptation to a damaged camera from its frames, directly and through `evaluate_policy`."""

import numpy as np
import pytest

from pes_ros import evaluate_policy
from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.errors import PesError
from pes_ros.learn.adaptation.live.pipeline import LiveAdapter
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.recovery.adaptation import AdaptationRefusedError
from pes_ros.runtime.recovery.fallbacks import accepts_images
from pes_ros.vision.lenses.effects import Lens
from support.checkpoints import get_shipped_checkpoint

LENS = "mud:1.3:1"
BASE_DIRECTORY = get_shipped_checkpoint("base", "decoder", "lift").parent


@pytest.fixture(scope="module")
def policy():
    return PolicyCheckpoints.from_directory(BASE_DIRECTORY)


@pytest.fixture(scope="module")
def adapter(policy):
    return LiveAdapter(policy, FrameStore.load(policy), "scene")


def apply_lens(text, images):
    return np.array(list(map(Lens.from_text(text).create_effect(84, 84), images)))


def test_one_pose_gives_an_encoder_and_a_monitor_for_a_whole_episode(
    adapter, policy, training_set, tmp_path
):
    images = training_set.images["scene"][training_set.episode_indices == 2]
    damaged = apply_lens(LENS, images)
    adapter.adapt(damaged[[20] * 3], tmp_path / "new", LiveAdaptationSettings(steps=50))
    adapted, primary = Encoder(tmp_path / "new"), policy.encoders["scene"]
    projection = policy.decoder.slot_specs["scene"].projection
    expected = np.array(list(map(primary, images)))
    error, primary_error = (
        np.abs((np.array(list(map(encoder, damaged))) - expected) @ projection).mean()
        for encoder in (adapted, primary)
    )
    assert error < 0.6 * primary_error
    assert adapted.alignment_reference == primary.alignment_reference
    assert all(accepts_images(adapted, run) for run in np.array_split(damaged, 10))
    assert not accepts_images(adapted, apply_lens("broken", damaged[:3]))


@pytest.mark.parametrize(
    ("change", "learning_rate", "message"),
    [
        (lambda images: images["scene"][:3], None, "no occlusion or other fault"),
        (lambda images: images["wrist"][:3], None, "the camera was moved or shows too little"),
        (lambda images: 0 * images["scene"][:3], None, "have 0% of the edges"),
        (lambda images: apply_lens(LENS, images["scene"][:3]), 1.0, "hardly better than"),
    ],
)
def test_a_useless_adaptation_is_refused_and_writes_nothing(
    adapter, training_set, tmp_path, change, learning_rate, message
):
    settings = LiveAdaptationSettings(steps=2, learning_rate=learning_rate)
    with pytest.raises(AdaptationRefusedError, match=message):
        adapter.adapt(change(training_set.images), tmp_path / "new", settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("episode_count", "message"), [(1, "from 1 episode"), (2, "estimated")])
def test_an_encoder_that_overfits_to_few_episodes_is_refused(
    policy, training_set, tmp_path, episode_count, message
):
    rows = training_set.episode_indices < episode_count
    store = FrameStore(
        images={slot: images[rows] for slot, images in training_set.images.items()},
        states=training_set.states[rows],
        goals=training_set.states[rows],
        episode_indices=training_set.episode_indices[rows],
    )
    image = training_set.images["scene"][training_set.episode_indices == 2][20]
    with pytest.raises(AdaptationRefusedError, match=message):
        LiveAdapter(policy, store, "scene").adapt(
            apply_lens("tape:1:1", [image] * 3), tmp_path / "new", LiveAdaptationSettings(steps=50)
        )


def test_simulated_episodes_with_one_fault_share_one_adaptation():
    result = evaluate_policy(
        BASE_DIRECTORY,
        task="lift",
        episodes=2,
        max_steps=12,
        lens={"scene": "mask:2"},
        fault_start_s=0.2,
        adapt=True,
        adaptation_steps=40,
    )
    assert result.to_dict()["adaptations"] == [
        {"slot": "scene", "applied_fault": "lens mask:2.0:0", "refusal": None}
    ]
    assert result.recovery_steps == {"scene": {"swap": 2}}
    assert (result.alarm_episodes, result.swap_episodes) == (0, 0)


def test_an_offline_evaluation_reports_a_refusal_and_keeps_the_encoder(dataset):
    arguments = {"dataset": dataset, "episodes": 1, "include_trained": True, "adapt": True}
    result = evaluate_policy(BASE_DIRECTORY, lens={"scene": "tint:0"}, **arguments)
    assert "no occlusion or other fault" in result.adaptations[0].refusal
    assert (result.episodes, result.recovery_steps) == (1, {})
    with pytest.raises(PesError, match="`adapt` needs a fault"):
        evaluate_policy(BASE_DIRECTORY, disconnect=["scene"], **arguments)
