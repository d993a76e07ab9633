import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file

from pes_ros.data.samples.adaptation_pairs import NEW_CAMERA_SLOT, load_simultaneous_pairs
from pes_ros.errors import PesError
from pes_ros.learn.adaptation.distillation import distill_encoder
from pes_ros.learn.checkpoints.calibration import EncoderCalibration
from pes_ros.learn.checkpoints.restore import restore_model
from pes_ros.learn.config import AdaptationConfig, TrainingConfig
from pes_ros.learn.networks.encoders import create_encoder
from pes_ros.learn.networks.resnet import ResNet, load_resnet18_weights
from pes_ros.learn.training.augmentation import center_crop
from pes_ros.learn.training.run import run_training
from pes_ros.learn.training.weight_init import read_pretrained_checkpoint
from pes_ros.runtime.checkpoint import read_checkpoint
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.vision.preprocessing import Camera


def read_operator_types(path):
    graph = onnx.load_from_string(read_checkpoint(path).get_tensor("onnx").tobytes()).graph
    return {node.op_type for node in graph.node}


def test_resnet18_has_torchvisions_parameter_names_and_count():
    weights = dict(ResNet().named_parameters())
    assert sum(weight.numel() for weight in weights.values()) == 11_689_512 - 513_000
    assert weights["layer3.0.downsample.0.weight"].shape == (256, 128, 1, 1)
    assert {"conv1.weight", "bn1.bias", "layer4.1.conv2.weight"} < weights.keys()


def test_invalid_weight_files_are_refused_with_the_cause(tmp_path):
    save_file({"conv1.weight": torch.zeros(64, 3, 7, 7)}, tmp_path / "incomplete")
    (tmp_path / "text").write_text("not weights")
    messages = {"incomplete": "no bn1.weight", "text": "as safetensors", "missing": "at /"}
    for name, message in messages.items():
        with pytest.raises(PesError, match=message):
            load_resnet18_weights(tmp_path / name)
    with pytest.raises(PesError, match="for `encoder` resnet18"):
        read_pretrained_checkpoint(TrainingConfig(pretrained=str(tmp_path / "incomplete")))


def test_the_slim_resnet_has_the_papers_shape_and_trains_only_its_last_stage_and_film():
    config = TrainingConfig(encoder="resnet-slim", instruction_width=6)
    encoder = create_encoder(Camera("a", 128), config)
    images = torch.randint(256, (2, 122, 122, 3))
    assert encoder.compute_feature_maps(images, None).shape == (2, 128, 16, 16)
    encoder.freeze_early_stages()
    encoder.train()(images, torch.randn(2, 6)).square().sum().backward()
    trained_names = {
        name for name, weight in encoder.trunk.named_parameters() if weight.grad is not None
    }
    assert sum("film" in name for name in trained_names) == 8
    assert {name.split(".")[0] for name in trained_names if "film" not in name} == {"layer4"}
    assert encoder.trunk.bn1.num_batches_tracked == 1


@pytest.mark.slow
def test_resnet18_trains_from_given_weights_runs_in_int8_and_adapts(
    dataset, anchors, cameras, tmp_path
):
    camera = cameras["wrist"]
    initial_weights = {name: weight.contiguous() for name, weight in ResNet().state_dict().items()}
    save_file(initial_weights | {"fc.weight": torch.zeros(1000, 512)}, tmp_path / "public")
    config = TrainingConfig(
        encoder="resnet18",
        pretrained=str(tmp_path / "public"),
        method="devin",
        steps=12,
        fallback=False,
        batch_size=4,
        learning_rate=1e-5,
    )
    run_training(dataset, tmp_path, {"wrist": camera}, anchors, config, None)
    policy = PolicyCheckpoints({"decoder": tmp_path / "decoder.safetensors"})
    branch = restore_model(policy, config).eval().branches["wrist"]
    assert branch.encoder.trunk.conv1.weight.allclose(initial_weights["conv1.weight"], atol=1e-3)

    images = anchors.get_encoder_images({"wrist": camera}, None)["wrist"].images[:16]
    with torch.no_grad():
        expected = branch.method.latent(branch.encoder(center_crop(torch.from_numpy(images))))
    errors = np.array(list(map(policy.encoders["wrist"], images))) - expected.numpy()
    assert "QuantizeLinear" in read_operator_types(policy.files["wrist"])
    assert errors.std(0).mean() < 0.5 * expected.std(0).mean()

    pairs = load_simultaneous_pairs(dataset, {"wrist": camera, NEW_CAMERA_SLOT: camera}, None, 1)
    calibration = EncoderCalibration.from_encoder(policy.encoders["wrist"])
    out = tmp_path / "adapted"
    distill_encoder(policy, "wrist", camera, pairs, AdaptationConfig(steps=1), calibration, out)
    assert "QuantizeLinear" in read_operator_types(out)
    assert np.isfinite(Encoder(out)(images[0])).all()
