from dataclasses import replace

import numpy as np
import pytest
import torch

from pes_ros.core.cartesian_space import CARTESIAN
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.export import export_policy
from pes_ros.learn.checkpoints.restore import restore_model
from pes_ros.learn.training import precision, run
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.learn.training.batches import BatchSampler, TrainingBatch
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints

PERIOD_NS = 50_000_000


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "whitened"},
        {"method": "pes", "head": "gmm"},
        {"method": "devin", "decoder": "lstm"},
        {"method": "cannistraci-linear"},
        {"method": "cannistraci-nonlinear"},
    ],
    ids=lambda settings: "-".join(settings.values()),
)
def test_the_checkpoints_compute_the_trained_models_actions(
    train_small_policy,
    predict_actions,
    training_set,
    anchors,
    cameras,
    small_config,
    monkeypatch,
    settings,
):
    models = []

    def record_and_export(model, *args, **kwargs):
        models.append(model)
        export_policy(model, *args, **kwargs)

    monkeypatch.setattr(precision, "get_autocast_dtype", lambda device: None)
    monkeypatch.setattr(run, "export_policy", record_and_export)
    policy = train_small_policy(**settings)
    policy.require_compatible_encoders()

    indices = list(range(3, 73, 7))
    sampler = BatchSampler(training_set, small_config, torch.device("cpu"))
    batch = TrainingBatch(
        images={
            slot: center_crop(torch.from_numpy(images[indices]))
            for slot, images in training_set.images.items()
        },
        states=sampler.states[indices],
        chunks=sampler.chunks[indices],
        auxiliary_targets=torch.zeros(10, 19),
        goals=torch.zeros(10, 11),
    )
    anchor_crops = {
        slot: center_crop(torch.from_numpy(anchor_images.images[:48]))
        for slot, anchor_images in anchors.get_encoder_images(cameras, None).items()
    }
    with torch.no_grad():
        expected_chunks = models[0](batch, anchor_crops)[0].numpy()
    actions = [
        predict_actions(policy, index, step * PERIOD_NS) for step, index in enumerate(indices)
    ]
    chunks = CARTESIAN.to_relative(np.array(actions), training_set.states[indices])
    first_full_history = replace(small_config, **settings).history_length - 1
    assert chunks[first_full_history:, :, :6] == pytest.approx(
        expected_chunks[first_full_history:, :, :6], abs=3e-3
    )


@pytest.mark.parametrize("method", ["whitened", "pes"])
def test_a_restored_model_exports_to_the_same_policy(
    train_small_policy, predict_actions, anchors, cameras, small_config, tmp_path, method
):
    policy = train_small_policy(method=method, steps=3)
    config = replace(small_config, method=method)
    export_policy(
        restore_model(policy, config),
        config,
        cameras=cameras,
        anchors=anchors,
        anchor_images=anchors.get_encoder_images(cameras, None),
        calibrations=dict.fromkeys(cameras, EncoderCalibration()),
        source=policy.decoder.info,
        provenance={},
        output_directory=tmp_path,
    )
    exported_policy = PolicyCheckpoints({"decoder": tmp_path / "decoder.safetensors"})
    assert np.array_equal(predict_actions(exported_policy, 5), predict_actions(policy, 5))
