import numpy as np
import pytest
import torch
from torch import nn

from pes_ros import PesError, adapt_encoder, train_policy
from pes_ros.learn.checkpoints.restore import read_training_config, restore_model
from pes_ros.learn.methods.base import LatentProjection, StitchingMethod
from pes_ros.learn.networks.encoders import ImageEncoder, to_channels_first
from pes_ros.learn.registry import ENCODERS, METHODS
from pes_ros.learn.training import precision
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.signatures import is_comparable


class SingleConvolutionEncoder(ImageEncoder):
    def __init__(self, camera, config):
        super().__init__(camera, config)
        self.convolution = nn.Conv2d(camera.shape[2], config.feature_width, 16, 16)

    def forward(self, images, instructions=None):
        return self.convolution(to_channels_first(images)).relu().mean((2, 3))


class LinearMethod(StitchingMethod):
    def __init__(self, config, anchor_count):
        super().__init__(config, anchor_count)
        self.linear = nn.Linear(config.feature_width, config.latent_width)

    def forward(self, embeddings, anchor_embeddings):
        return self.linear(embeddings), embeddings.new_zeros(())

    def build_projection(self, anchor_embeddings, valid_mask):
        return LatentProjection(nn.Identity(), self.linear.weight.T, self.linear.bias)


def test_minimal_plugins_train_restore_and_adapt_and_their_checkpoints_run_alone(
    dataset_copy, anchors_path, training_set, tmp_path
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precision, "get_autocast_dtype", lambda _: torch.bfloat16)
        patch.setitem(ENCODERS._builtins, "patch", SingleConvolutionEncoder)
        patch.setitem(METHODS._builtins, "linear", LinearMethod)
        result = train_policy(
            dataset_copy,
            tmp_path / "policy",
            anchors=anchors_path,
            without="scene",
            encoder="patch",
            method="linear",
            steps=2,
            batch_size=4,
        )
        files = {"decoder": result.policy / "decoder.safetensors"}
        model = restore_model(PolicyCheckpoints(files), read_training_config(result.provenance))
        arguments = (dataset_copy, result.policy, "wrist", tmp_path / "adapted.safetensors")
        adapted = adapt_encoder(*arguments, lens="blur", episodes=1, steps=2)

    policy = PolicyCheckpoints(files)
    images = training_set.images["wrist"][:1].copy()
    expected = model.branches["wrist"].encoder(center_crop(torch.from_numpy(images)))[0]
    assert np.allclose(policy.encoders["wrist"](images[0]), expected.detach().numpy(), atol=1e-5)
    assert is_comparable(Encoder(adapted.encoder).signature, policy.decoder.slot_specs["wrist"])
    with pytest.raises(PesError, match=r"Unknown .*'(patch|linear)'"):
        adapt_encoder(*arguments, lens="blur", episodes=1, overwrite=True)
