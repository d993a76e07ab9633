"""The Python API's `Policy`."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from pes_ros import PesError, Policy
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.evaluation.offline import OfflineEvaluator
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.decoder import DecoderInfo
from pes_ros.runtime.encoder import EncoderInfo
from pes_ros.runtime.monitor.camera_monitor import CameraFaultError
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from support.checkpoints import create_linear_graph, get_shipped_checkpoint, write_wide_encoder

FORMAT_2 = Path(__file__).parents[1] / "formats/2"
STATE = [0.5, 0.0, 0.1, 1.0, 0.0, 0.0, 0.0, 1.0]
FRAME = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
FRAMES = {"wrist": FRAME, "scene": FRAME}
FALLBACK_WRIST = get_shipped_checkpoint("base/fallback", "wrist", "lift")
BROKEN_WRIST = get_shipped_checkpoint("broken", "wrist", "lift")


@pytest.fixture
def policy():
    return Policy.load("models/stack/base", monitor="off")


@pytest.fixture(scope="module")
def episode_directory(dataset):
    return list_episode_directories(dataset)[0]


@pytest.fixture(scope="module")
def observations(episode_directory):
    return read_observations(episode_directory)


def read_observations(directory):
    """Return the frames and the measured state of each timestep."""
    episode = read_episode(directory)
    states = episode.states[:, : len(episode.action_space.axes)]
    return [
        ({slot: frame.decode_color() for slot, frame in frames.items()}, state)
        for frames, state in zip(episode.read_compressed_frames(), states, strict=True)
    ]


def predict_all(policy, observations):
    return np.array([policy.predict_actions(*observation) for observation in observations])


def predict_offline(policy_directory, episode_directory, encoders=None):
    checkpoints = PolicyCheckpoints.from_directory(policy_directory, encoders)
    cameras = {slot: encoder.info.camera for slot, encoder in checkpoints.encoders.items()}
    evaluator = OfflineEvaluator(checkpoints.files, cameras)
    return evaluator.predict_episode(episode_directory).predicted_actions


def test_it_describes_its_inputs_and_outputs(policy):
    assert (policy.slots, policy.depth_slots) == (("wrist", "scene"), ())
    assert policy.axes == ("x", "y", "z", "qx", "qy", "qz", "qw", "gripper")
    assert (policy.rate_hz, policy.robot.name) == (20, "sim_panda")
    assert policy.predict_actions(FRAMES, STATE).shape == (policy.chunk_length, 8)


def test_a_cartesian_policy_matches_offline_evaluation(episode_directory, observations):
    """Only the calls tell the policy how fast the gripper moves, which the episode stores."""
    policy = Policy.load("models/lift/base")
    expected = predict_offline("models/lift/base", episode_directory)
    assert (predict_all(policy, observations) == expected).all()
    policy.reset()
    assert (predict_all(policy, observations[:2]) == expected[:2]).all()


def test_a_joint_policy_with_a_wide_frame_matches_offline_evaluation():
    policy = Policy.load(FORMAT_2)
    actions = predict_all(policy, read_observations(FORMAT_2 / "episode"))
    assert policy.axes == policy.robot.joints
    assert actions == pytest.approx(predict_offline(FORMAT_2, FORMAT_2 / "episode"), abs=1e-4)


def test_a_swapped_encoder_applies_its_training_lens_only_on_request(
    episode_directory, observations
):
    expected = predict_offline("models/lift/base", episode_directory, {"wrist": BROKEN_WRIST})
    policy = Policy.load("models/lift/base", monitor="off")
    policy.swap_encoder("wrist", "models/lift/broken/wrist.safetensors")
    assert (policy.predict_actions(*observations[0]) != expected[0]).any()
    policy.reset()
    policy.set_lens("wrist", "broken")
    assert (predict_all(policy, observations) == expected).all()


def test_a_large_frame_is_cropped_to_its_center_and_resized(policy):
    image = FRAME[:84, :84]
    enlarged = cv2.resize(image, (672, 672), interpolation=cv2.INTER_NEAREST)
    bgr_frame = np.pad(enlarged, [(0, 0), (200, 200), (0, 0)])[..., ::-1].copy()
    expected = policy.predict_actions(dict.fromkeys(FRAMES, image), STATE)
    actions = policy.predict_actions(dict.fromkeys(FRAMES, bgr_frame[..., ::-1]), STATE)
    assert (actions == expected).all()


def test_a_swap_adopts_another_aspect_ratio_and_can_be_reverted(policy, tmp_path):
    original_actions = policy.predict_actions(FRAMES, STATE)
    policy.swap_encoder("scene", write_wide_encoder(tmp_path / "wide.safetensors"))
    assert (policy.predict_actions(FRAMES, STATE) != original_actions).any()
    policy.swap_encoder("scene", get_shipped_checkpoint("base", "scene"))
    assert (policy.predict_actions(FRAMES, STATE) == original_actions).all()


def test_a_refused_swap_changes_nothing(policy, bad_encoders):
    original_actions = policy.predict_actions(FRAMES, STATE)
    original_paths = policy.encoder_paths
    for path in [*bad_encoders.values(), get_shipped_checkpoint("rgbd", "scene")]:
        with pytest.raises(PesError):
            policy.swap_encoder("wrist", path)
    with pytest.raises(PesError, match="Unknown slot 'hand'"):
        policy.swap_encoder("hand", get_shipped_checkpoint("broken", "wrist"))
    assert (policy.encoder_paths, policy.depth_slots) == (original_paths, ())
    assert (policy.predict_actions(FRAMES, STATE) == original_actions).all()


def test_an_rgbd_encoder_requires_depth_in_meters(policy):
    policy.predict_actions(FRAMES, STATE)
    policy.swap_encoder("wrist", get_shipped_checkpoint("rgbd", "wrist"))
    assert policy.depth_slots == ("wrist",)
    depth_m = np.full(FRAME.shape[:2], 0.2)
    near = policy.predict_actions(FRAMES, STATE, depths={"wrist": depth_m})
    assert (near != policy.predict_actions(FRAMES, STATE, depths={"wrist": 4 * depth_m})).any()
    with pytest.raises(PesError, match="`depths` has no entry for 'wrist'"):
        policy.predict_actions(FRAMES, STATE)
    for invalid_depth in (depth_m[1:], (1000 * depth_m).astype(np.uint16)):
        with pytest.raises(PesError, match=r"depths\['wrist'\] must be .* in meters"):
            policy.predict_actions(FRAMES, STATE, depths={"wrist": invalid_depth})


def test_timestamps_set_the_gripper_velocity_and_must_increase(policy):
    def predict_after_closing(interval_s):
        policy.reset()
        policy.predict_actions(FRAMES, STATE, timestamp_s=1e9)
        timestamp_s = interval_s and 1e9 + interval_s
        return policy.predict_actions(FRAMES, [*STATE[:7], 0.5], timestamp_s=timestamp_s)

    assert (predict_after_closing(0.05) == predict_after_closing(None)).all()
    assert (predict_after_closing(0.05) != predict_after_closing(0.4)).any()
    with pytest.raises(PesError, match="`timestamp_s` must be later"):
        policy.predict_actions(FRAMES, STATE, timestamp_s=1e9)


def test_invalid_input_is_refused_by_name_and_leaves_no_trace(policy):
    closed_state = [*STATE[:7], 0.0]
    cases = [
        ({"wrist": FRAME}, closed_state, "`frames` has no entry for 'scene'"),
        (FRAMES | {"wirst": FRAME}, closed_state, "Did you mean 'wrist'"),
        ([FRAME, FRAME], closed_state, "`frames` must map slots"),
        (FRAMES | {"scene": FRAME / 255}, closed_state, r"frames\['scene'\].* got float64"),
        (FRAMES | {"scene": FRAME.transpose(2, 0, 1)}, closed_state, r"shape \(3, 120, 160\)"),
        (FRAMES | {"scene": FRAME[..., 0]}, closed_state, r"shape \(120, 160\)"),
        (FRAMES | {"scene": FRAME[:0]}, closed_state, r"shape \(0, 160, 3\)"),
        (FRAMES | {"scene": "frame"}, closed_state, r"frames\['scene'\]"),
        (FRAMES, STATE[:7], r"`state` must be 8 numbers \(x, y, z, qx"),
        (FRAMES, [STATE], r"shape \(1, 8\)"),
        (FRAMES, [STATE[:3], STATE[3:]], "`state` must be an array"),
        (FRAMES, [0.5, np.nan, *closed_state[2:]], "must be finite, got y = nan"),
        (FRAMES, np.zeros(8), "quaternion has unit length"),
        (FRAMES, [*STATE[:7], 85], "opening .* got 85"),
    ]
    expected = policy.predict_actions(FRAMES, STATE)
    for frames, state, message in cases:
        with pytest.raises(PesError, match=message):
            policy.predict_actions(frames, state)
    assert (policy.predict_actions(FRAMES, STATE) == expected).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"monitor": "stop"}, "Unknown `monitor` 'stop'"),
        ({"instruction": "lift it"}, "takes no instruction"),
        ({"encoder": BROKEN_WRIST}, "`encoder` must map each slot"),
        ({"encoder": {"wrist": BROKEN_WRIST}}, "has the anchor set"),
    ],
)
def test_invalid_load_arguments_are_refused(arguments, message):
    with pytest.raises(PesError, match=message):
        Policy.load("models/stack/base", **arguments)


def test_auto_swap_is_refused_if_there_is_no_fallback():
    with pytest.raises(PesError, match="requires `fallback_directory`"):
        Policy.load("models/stack/broken", auto_swap=True)


def test_by_default_a_camera_fault_is_reported_and_logged_once(observations, caplog):
    policy = Policy.load("models/lift/base")
    predict_all(policy, observations[:1])
    assert policy.monitor_status["wrist"].anomaly_score < 1
    policy.set_lens("wrist", "broken")
    predict_all(policy, observations[1:6])
    status = policy.monitor_status
    assert status["wrist"].anomaly_score > 1
    assert (status["wrist"].is_holding, status["scene"].fault) == (False, None)
    assert caplog.messages == [f"wrist camera: {status['wrist'].fault}."]
    policy.reset()
    assert policy.monitor_status["wrist"].fault is None


def test_a_hold_raises_until_the_recommended_encoder_is_swapped_in(observations):
    policy = Policy.load("models/lift/base", monitor="hold")
    policy.set_lens("wrist", "broken")
    predict_all(policy, observations[:2])
    with pytest.raises(CameraFaultError, match=r"wrist camera: .* cracked"):
        policy.predict_actions(*observations[2])
    assert policy.monitor_status["wrist"].recommended_encoder.samefile(FALLBACK_WRIST)
    policy.swap_encoder("wrist", FALLBACK_WRIST)
    for observation in observations[3:5]:
        with pytest.raises(CameraFaultError):
            policy.predict_actions(*observation)
    assert np.isfinite(policy.predict_actions(*observations[5])).all()


def test_auto_swap_recovers_without_a_hold(observations):
    policy = Policy.load("models/lift/base", monitor="hold", auto_swap=True)
    policy.set_lens("wrist", "broken")
    predict_all(policy, observations[:6])
    assert policy.encoder_paths["wrist"].samefile(FALLBACK_WRIST)


def write_language_policy(directory, instructions):
    """Write Stack's base policy with encoders that map instruction i to probe vector i."""
    decoder = read_checkpoint(get_shipped_checkpoint("base", "decoder"))
    info = decoder.parse_info(DecoderInfo)
    count = len(instructions)
    for slot in info.slots:
        interface = replace(info.slots[slot], text_encoder_id="test", instruction_width=count)
        info.slots[slot] = interface
        encoder = read_checkpoint(get_shipped_checkpoint("base", slot))
        encoder_info = replace(encoder.parse_info(EncoderInfo), interface=interface)
        graph = create_linear_graph((84, 84, 3), encoder.tensors["probe_vectors"][:count])
        tensors = encoder.tensors | {"onnx": graph}
        write_checkpoint(directory / f"{slot}.safetensors", "encoder", encoder_info, tensors)
    tensors = decoder.tensors | {"instructions": np.eye(count, dtype=np.float32)}
    info = replace(info, instructions=instructions)
    write_checkpoint(directory / "decoder.safetensors", "decoder", info, tensors)


def test_a_language_conditioned_policy_follows_its_instruction(tmp_path):
    write_language_policy(tmp_path, ("go left", "go right"))
    policy = Policy.load(tmp_path, monitor="off")
    with pytest.raises(PesError, match="`set_instruction` with one of: go left; go right"):
        policy.predict_actions(FRAMES, STATE)
    policy.set_instruction("go left")
    left_actions = policy.predict_actions(FRAMES, STATE)
    with pytest.raises(PesError, match="A new instruction needs"):
        policy.set_instruction("go up")
    policy.reset()
    assert policy.instruction == "go left"
    assert (policy.predict_actions(FRAMES, STATE) == left_actions).all()
    policy = Policy.load(tmp_path, monitor="off", instruction="go right")
    assert (policy.predict_actions(FRAMES, STATE) != left_actions).any()


def test_inference_imports_neither_torch_nor_ros_nor_the_simulator():
    script = f"""
import sys
import numpy as np
from pes_ros import Policy, check_compatibility
policy = Policy.load("models/stack/base")
policy.predict_actions(dict.fromkeys(policy.slots, np.zeros((48, 64, 3), np.uint8)), {STATE})
check_compatibility("models/stack/base")
print(sorted({{"torch", "rclpy", "mujoco", "robosuite"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
