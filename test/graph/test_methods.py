"""Every method and network, from training to the nodes."""

from dataclasses import replace

import pytest

from pes_ros import Policy
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.training.run import run_training
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from support.streams import RIG, SLOTS, create_random_image, predict_without_ros, stream_frames

TINY_CONFIG = TrainingConfig(steps=2, batch_size=4, trained_anchors=8, decoder_width=32)


@pytest.mark.parametrize(
    ("method", "encoder", "decoder", "head"),
    [
        pytest.param("pes", "resnet18", "lstm", "gmm", marks=pytest.mark.slow),
        ("pes-no-disent", "compact", "mlp", "gmm"),
        pytest.param("pes-l1l2", "compact", "lstm", "l1", marks=pytest.mark.slow),
        ("cannistraci-linear", "compact", "mlp", "l1"),
        pytest.param("cannistraci-nonlinear", "compact", "mlp", "gmm", marks=pytest.mark.slow),
        ("devin", "compact", "lstm", "gmm"),
    ],
)
def test_the_nodes_and_the_python_api_give_the_networks_actions(
    dataset, anchors, tmp_path, method, encoder, decoder, head
):
    config = replace(
        TINY_CONFIG,
        method=method,
        encoder=encoder,
        decoder=decoder,
        head=head,
        int8=False,
        # Each fallback costs another export, so only one LSTM with a mixture head gets them.
        fallback=method == "devin",
    )
    run_training(dataset, tmp_path, RIG.cameras, anchors, config, None)
    policy = PolicyCheckpoints({"decoder": tmp_path / "decoder.safetensors"})
    models = {name: str(path) for name, path in policy.files.items()}
    with stream_frames(replace(RIG, models=models)) as stream:
        actions_by_stamp = stream.actions_by_stamp
    expected = predict_without_ros(policy, actions_by_stamp)
    assert actions_by_stamp[max(actions_by_stamp)] == pytest.approx(expected, abs=1e-6)

    api_policy = Policy.load(tmp_path, monitor="off")

    def predict_frame(stamp_ns):
        frames = dict.fromkeys(SLOTS, create_random_image(stamp_ns))
        return api_policy.predict_actions(frames, [*RIG.arm.home, 1.0])

    first_actions, *_, last_actions = map(predict_frame, actions_by_stamp)
    assert last_actions == pytest.approx(actions_by_stamp[max(actions_by_stamp)], abs=1e-6)
    has_history = (predict_frame(min(actions_by_stamp)) != first_actions).any()
    assert has_history == (api_policy.history_length > 1) == (decoder == "lstm")
    api_policy.reset()
    assert (predict_frame(min(actions_by_stamp)) == first_actions).all()
