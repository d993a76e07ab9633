import json
import shlex

import cv2
import imageio_ffmpeg
import numpy as np
import pytest
import torch

from pes_ros.cli.main import main
from pes_ros.config.rig import load_sim_rig
from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.data.samples.segments import extract_segments
from pes_ros.data.samples.views import load_camera_images
from pes_ros.errors import PesError
from pes_ros.explain.latent_distances import compute_latent_distances
from pes_ros.explain.pipeline import explain_policy
from pes_ros.learn.config import TrainingConfig
from pes_ros.learn.gradcam import PolicySaliency
from pes_ros.learn.training.augmentation import compute_background
from pes_ros.learn.training.run import run_training
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from support.checkpoints import get_shipped_checkpoint

BASE_FILES = {"decoder": get_shipped_checkpoint("base", "decoder", "lift")}
FISHEYE_ENCODER = get_shipped_checkpoint("fisheye", "wrist", "lift")


def load_first_segment(policy, dataset):
    """Return the images by slot, the states and the action chunks."""
    episode = next(iterate_usable_episodes(dataset))
    segment = next(extract_segments(episode, 8))
    cameras = {slot: encoder.info.camera for slot, encoder in policy.encoders.items()}
    images = load_camera_images(episode, segment.frame_indices, cameras, None)
    return images, episode.states[segment.frame_indices], segment.action_chunks


def compute_wrist_features(policy, dataset):
    """Return the wrist's decoder features from ONNX Runtime, and from the saliency model."""
    images, _, _ = load_first_segment(policy, dataset)
    latents = np.array([policy.encoders["wrist"](image) for image in images["wrist"]])
    runtime_features = latents @ policy.decoder.slot_specs["wrist"].projection
    saliency_features = PolicySaliency(policy).compute_decoder_features(images).numpy()
    return runtime_features, saliency_features[:, : runtime_features.shape[1]]


def test_saliency_model_matches_the_stitched_runtime_policy(dataset):
    policy = PolicyCheckpoints({**BASE_FILES, "wrist": FISHEYE_ENCODER})
    expected, actual = compute_wrist_features(policy, dataset)
    assert actual - actual[0] == pytest.approx(expected - expected[0], abs=0.02)


@pytest.mark.parametrize("decoder", ["mlp", "lstm"])
def test_first_map_is_grad_cam_of_the_frames_log_likelihood(dataset, anchors, tmp_path, decoder):
    """The gradient of a bias that is added to a feature map is that map's summed gradient."""
    config = TrainingConfig(
        method="devin", decoder=decoder, head="gmm", steps=5, batch_size=20, fallback=False
    )
    run_training(dataset, tmp_path, load_sim_rig().cameras, anchors, config, None)
    policy = PolicyCheckpoints({"decoder": tmp_path / "decoder.safetensors"})
    saliency = PolicySaliency(policy)
    images, states, chunks = load_first_segment(policy, dataset)
    first_images = {slot: frames[0] for slot, frames in images.items()}
    maps = saliency.compute_saliency_maps(images, states, chunks, first_images)["scene"][:, 0]
    frame_index = 10 + maps[10:].sum((1, 2)).argmax()
    bias = torch.zeros(32, 1, 1, requires_grad=True)
    activations = []

    def add_bias(module, inputs, output):
        activations.append(output)
        return output + bias

    network = saliency._networks["scene"]
    with network.encoder.get_saliency_layer().register_forward_hook(add_bias):
        scene_features = network.head(
            network.encoder(torch.from_numpy(images["scene"][:, 2:-2, 2:-2]))
        )
    history_features = saliency.compute_decoder_features(images)
    features = torch.cat([history_features[:, :24], scene_features], 1)
    log_likelihoods = -saliency.compute_nll(features, history_features, states, chunks)
    log_likelihoods[frame_index].backward()
    feature_maps = (activations[0][frame_index] - activations[0][0]).detach()
    coarse_map = (bias.grad * feature_maps).sum(0).relu().numpy() / 18**2
    assert coarse_map.any()
    expected = np.pad(cv2.resize(coarse_map, (80, 80)), 2)
    assert maps[frame_index] == pytest.approx(expected, abs=1e-3 * float(coarse_map.max()))


@pytest.fixture(scope="module")
def images_and_maps(dataset):
    policy = PolicyCheckpoints(BASE_FILES)
    images, states, chunks = load_first_segment(policy, dataset)
    backgrounds = {slot: compute_background(frames) for slot, frames in images.items()}
    return images, PolicySaliency(policy).compute_saliency_maps(images, states, chunks, backgrounds)


def test_elementwise_map_highlights_the_cube(images_and_maps):
    images, maps_by_slot = images_and_maps
    maps = maps_by_slot["wrist"][:8, 1]
    is_red = images["wrist"][:8, ..., 0].astype(int) - images["wrist"][:8, ..., 1] > 40
    assert maps[is_red].mean() > 3 * maps[~is_red].mean()


def test_neither_map_marks_the_bare_table(images_and_maps):
    maps = images_and_maps[1]["scene"]
    relative_maps = maps / maps.max((2, 3), keepdims=True).clip(1e-9)
    assert relative_maps[..., 65:80, 4:20].mean((0, 2, 3)).max() < 0.1


def test_adapted_encoder_is_explained_only_with_its_own_policy(dataset, tmp_path):
    adapted_path = tmp_path / "wrist.safetensors"
    options = f"--policy models/lift/base --slot wrist --lens blur --steps 5 --out {adapted_path}"
    main(shlex.split(f"adapt {dataset} {options}"))
    policy = PolicyCheckpoints({**BASE_FILES, "wrist": adapted_path})
    expected, actual = compute_wrist_features(policy, dataset)
    assert np.diff(actual, axis=0) == pytest.approx(np.diff(expected, axis=0), abs=0.02)
    other_decoder = get_shipped_checkpoint("broken", "decoder", "lift")
    with pytest.raises(PesError, match="adapted for another policy"):
        PolicySaliency(PolicyCheckpoints({"decoder": other_decoder, "wrist": adapted_path}))


def test_shared_mean_reduces_only_the_uncentered_cosine_distance():
    original, swapped = np.random.default_rng(0).normal(size=(2, 500, 64))
    distances = compute_latent_distances(original + 50, swapped + 50)
    assert distances["cosine"] < 0.001
    assert distances["centred_cosine"] == pytest.approx(1, abs=0.03)
    expected_l2 = np.linalg.norm(original - swapped, axis=1).mean()
    assert distances["l2"] == pytest.approx(expected_l2, abs=1e-3)


def test_command_writes_images_a_video_and_distances(dataset, tmp_path, capsys):
    options = f"--policy models/lift/base --encoder wrist='{FISHEYE_ENCODER}' --out {tmp_path}"
    arguments = shlex.split(f"explain {dataset} {options}")
    assert main([*arguments, "--episodes", "2", "--json"]) == 0
    distances = json.loads(capsys.readouterr().out)["distances"]
    assert list(distances) == ["wrist"]
    assert 0 < distances["wrist"]["read"]["centred_cosine"] < 0.3
    assert json.loads((tmp_path / "distances.json").read_text()) == distances
    for name in ("gradcam-wrist", "gradcam-scene", "latents-wrist", "latents-scene"):
        assert np.ptp(cv2.imread(str(tmp_path / f"{name}.png")).astype(int), axis=2).max() > 100
    _, states, _ = load_first_segment(PolicyCheckpoints(BASE_FILES), dataset)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "gradcam.mp4")[0] == len(states)

    assert main(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err
    with pytest.raises(PesError, match="`overwrite`"):
        explain_policy(str(dataset), "models/lift/base", str(tmp_path))
