"""Recovery through the Python API, on recorded Lift frames."""

from itertools import cycle, groupby, islice

import numpy as np
import pytest

from pes_ros import PesError, Policy
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.runtime.monitor.camera_monitor import CameraFaultError
from support.checkpoints import get_shipped_checkpoint
from support.recovery import add_alignment_reference, set_optional_slots, write_recovery_policy
from support.reference import warp_image
from support.rigs import write_constant_decoder
from support.virtual_rig import JOINT_RIG


@pytest.fixture(scope="module")
def directory(tmp_path_factory, observations):
    directory = write_recovery_policy(tmp_path_factory.mktemp("policy"))
    scene_images = [frames["scene"] for frames, _ in observations]
    add_alignment_reference(directory / "scene.safetensors", scene_images)
    return directory


@pytest.fixture(scope="module")
def observations(dataset):
    episode = read_episode(list_episode_directories(dataset)[0])
    return [
        ({slot: frame.decode_color() for slot, frame in frames.items()}, state[:8])
        for frames, state in zip(episode.read_compressed_frames(), episode.states, strict=True)
    ]


def trace_steps(policy, observations, frame_count, modify_frame=np.copy, slot="wrist"):
    """Return the distinct consecutive steps of `slot`, whose frames `modify_frame` changes."""
    steps = []
    for frames, state in islice(cycle(observations), frame_count):
        actions = policy.predict_actions(frames | {slot: modify_frame(frames[slot])}, state)
        assert np.isfinite(actions).all()
        steps.append(policy.monitor_status[slot].step.value)
    return [step for step, _ in groupby(steps)]


def test_the_steps_follow_the_fault_down_and_up_again(directory, observations):
    policy = Policy.load(directory, monitor="hold", recover=True)
    assert trace_steps(policy, observations, 5) == ["none"]
    assert policy.monitor_status["wrist"].alarm is None
    policy.set_lens("wrist", "broken")
    assert trace_steps(policy, observations, 10) == ["none", "swap"]
    status = policy.monitor_status["wrist"]
    assert (status.encoder, status.fault) == (directory / "fallback/wrist.safetensors", None)
    assert status.alarm
    assert trace_steps(policy, observations, 10, np.zeros_like) == ["swap", "without_camera"]
    assert policy.speed_fraction == 0.5
    policy.set_lens("wrist", "none")
    assert trace_steps(policy, observations, 60)[-1] == "none"
    assert (policy.speed_fraction, policy.monitor_status["wrist"].alarm) == (1, None)


def bump_frame(frame):
    return warp_image(frame, 4, -8)


def test_by_default_a_bump_is_realigned_and_reported_until_it_is_undone(directory, observations):
    policy = Policy.load(directory)
    expected_actions = [policy.predict_actions(*observation) for observation in observations[:12]]
    policy.reset()
    assert trace_steps(policy, observations, 11, bump_frame, "scene") == ["none", "realign"]
    frames, state = observations[11]
    actions = policy.predict_actions(frames | {"scene": bump_frame(frames["scene"])}, state)
    assert actions[:, :3] == pytest.approx(expected_actions[-1][:, :3], abs=0.005)
    status = policy.monitor_status["scene"]
    assert status.fault is None
    assert "bumped" in status.alarm
    assert trace_steps(policy, observations, 10, slot="scene")[-1] == "none"
    assert policy.monitor_status["scene"].alarm is None


def test_a_bump_is_realigned_before_any_other_step_is_tried(directory, observations):
    policy = Policy.load(directory, recover=True)
    trace_steps(policy, observations, 3)
    assert trace_steps(policy, observations, 30, bump_frame, "scene") == ["none", "realign"]


@pytest.mark.parametrize("arguments", [{"realign": False}, {"monitor": "off"}])
def test_realignment_can_be_turned_off(directory, observations, arguments):
    policy = Policy.load(directory, **arguments)
    assert trace_steps(policy, observations, 10, bump_frame, "scene") == ["none"]


@pytest.mark.parametrize("is_fallback", [True, False])
def test_a_manual_swap_keeps_the_warp_only_for_the_same_view(directory, observations, is_fallback):
    policy = Policy.load(directory)
    trace_steps(policy, observations, 6, bump_frame, "scene")
    other_path = get_shipped_checkpoint("fisheye", "scene", "lift")
    policy.swap_encoder(
        "scene", directory / "fallback/scene.safetensors" if is_fallback else other_path
    )
    assert ("realigned" in (policy.monitor_status["scene"].alarm or "")) == is_fallback


def test_a_missing_frame_is_replaced_at_once_and_the_last_camera_never(directory, observations):
    policy = Policy.load(directory, allow_missing_camera=True)
    assert policy.optional_slots == ("wrist", "scene")
    assert trace_steps(policy, observations, 3, lambda _: None) == ["without_camera"]
    with pytest.raises(CameraFaultError, match=r"wrist camera: no frames.*scene camera: no frames"):
        policy.predict_actions({"wrist": None, "scene": None}, observations[0][1])


def test_a_joint_space_policy_runs_without_a_camera(tmp_path):
    decoder_path = tmp_path / "decoder.safetensors"
    write_constant_decoder(decoder_path, JOINT_RIG.robot, [0.1, 0, 0, 0, 0])
    set_optional_slots(decoder_path, ["scene"])
    encoders = {slot: get_shipped_checkpoint("base", slot) for slot in ("wrist", "scene")}
    policy = Policy.load(tmp_path, encoder=encoders, monitor="off", allow_missing_camera=True)
    frames = {"wrist": np.zeros((84, 84, 3), np.uint8), "scene": None}
    assert policy.predict_actions(frames, np.zeros(5))[:, 0] == pytest.approx(0.1)
    assert policy.speed_fraction == 0.5


def test_by_default_a_missing_frame_raises_and_names_the_argument(directory, observations):
    policy = Policy.load(directory)
    with pytest.raises(CameraFaultError, match=r"wrist camera: no frames.*`allow_missing_camera`"):
        trace_steps(policy, observations, 1, lambda _: None)
    assert trace_steps(policy, observations, 1) == ["none"]


def test_a_repeated_frame_of_a_moving_arm_counts_as_a_dead_camera(directory, observations):
    policy = Policy.load(directory, recover=True)
    first_frame = observations[0][0]["wrist"]
    assert trace_steps(policy, observations, 15, lambda _: first_frame) == [
        "none",
        "without_camera",
    ]
    assert "frozen" in policy.monitor_status["wrist"].fault


def test_without_auto_swap_the_error_names_the_call_that_swaps(directory, observations):
    policy = Policy.load(directory, monitor="hold")
    policy.set_lens("wrist", "broken")
    with pytest.raises(CameraFaultError) as error:
        trace_steps(policy, observations, 3)
    assert f"swap_encoder('wrist', '{directory}/fallback/wrist.safetensors')" in str(error.value)


def test_recovery_without_a_monitor_is_refused(directory):
    with pytest.raises(PesError, match="`recover` requires a `monitor`"):
        Policy.load(directory, monitor="off", recover=True)
