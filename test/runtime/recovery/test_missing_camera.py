"""Running without a camera, from the streams of latents to the arm, on a controlled clock."""

import heapq
from dataclasses import replace
from itertools import count, groupby

import numpy as np
import pytest

from pes_ros.config.monitor import MissingCameraSettings, RecoveryStep
from pes_ros.config.rig import load_sim_rig
from pes_ros.control.arm.controller import ArmController
from pes_ros.core.actions import SECOND_NS
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import LabeledLatent
from pes_ros.runtime.monitor.camera_monitor import MAX_RECOVERY_FRAMES
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.policy_pipeline import PolicyPipeline
from pes_ros.runtime.recovery.camera_selector import CameraSelector
from pes_ros.runtime.recovery.camera_tracker import EncoderCondition
from support.recovery import SLOTS, write_recovery_policy

RIG = load_sim_rig()
ARM_SETTINGS = replace(RIG.arm, joint_bounds={}, action_timeout_s=None)
HEALTHY = EncoderCondition(monitor="hold")
RECOVERING = EncoderCondition(RecoveryStep.HOLD, "hold")
UNUSABLE = EncoderCondition(RecoveryStep.HOLD, "hold", is_unusable=True)


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    return PolicyCheckpoints.from_directory(write_recovery_policy(tmp_path_factory.mktemp("p")))


class LatentStreams:
    """Sends latents to a policy pipeline, whose chunks drive a real arm's controller."""

    def __init__(self, policy, rates_hz=(20, 20), latencies_s=(0.02, 0.03), allow=True):
        self.pipeline = PolicyPipeline(
            policy.decoder, MissingCameraSettings(allow_missing_camera=allow)
        )
        self.tracker = self.pipeline.camera_tracker
        self.arm = ArmController(ARM_SETTINGS, RIG.robot, simulated=False)
        self.pose = np.array(RIG.arm.home)
        self.silent_slots = set()
        self.frozen_slots = set()
        self.chunks = []
        self.now_ns = SECOND_NS
        self._encoders = policy.encoders
        self._rng = np.random.default_rng(0)
        streams = [_list_events("state", 100, 0)]
        for slot, rate_hz, latency_s in zip(SLOTS, rates_hz, latencies_s, strict=True):
            encoder = policy.encoders[slot]
            self.pipeline.register_encoders(slot, {encoder.label: encoder.signature})
            self.tracker.set_condition(slot, HEALTHY)
            streams.append(_list_events(slot, rate_hz, latency_s))
        self._events = heapq.merge(*streams)

    def run_for(self, duration_s):
        """Return the speed fraction of each chunk in that time."""
        end_ns = self.now_ns + duration_s * SECOND_NS
        first_index = len(self.chunks)
        while self.now_ns < end_ns:
            self.now_ns, name, stamp_ns = next(self._events)
            if name == "state":
                self._send_state(stamp_ns)
            elif name not in self.silent_slots:
                encoder = self._encoders[name]
                noise = 0 if name in self.frozen_slots else self._rng.normal(scale=1e-3)
                latent = LabeledLatent(encoder.label, encoder.compute_mean_latent() + noise)
                self.pipeline.add_latent(name, stamp_ns, latent)
            if chunk := self.pipeline.predict_chunk():
                self.chunks.append(chunk)
                self.arm.arbiter.submit_chunk(chunk, self.now_ns)
        return [chunk.speed_fraction for chunk in self.chunks[first_index:]]

    def start_arm(self):
        self.run_for(1)
        self.arm.enable(self.now_ns)
        self.run_for(0.2)
        return self

    def _send_state(self, stamp_ns):
        self.pipeline.synchronizer.add_pose(stamp_ns, self.pose)
        self.pipeline.synchronizer.add_gripper(stamp_ns, 1.0)
        self.arm.update_pose(self.pose, RIG.robot.base_frame, stamp_ns)
        self.arm.compute_command(self.now_ns)


def _list_events(name, rate_hz, latency_s):
    for stamp_ns in count(SECOND_NS, round(SECOND_NS / rate_hz)):
        yield stamp_ns + round(latency_s * SECOND_NS), name, stamp_ns


def list_runs(values):
    return [value for value, _ in groupby(values)]


@pytest.mark.parametrize("slot", SLOTS)
@pytest.mark.parametrize(
    ("rates_hz", "latencies_s"),
    [((12, 12), (0.03, 0.04)), ((10, 10), (0.1, 0.1)), ((30, 12), (0.02, 0.15))],
)
def test_a_real_arm_runs_without_a_dead_camera_and_uses_it_again(
    policy, slot, rates_hz, latencies_s
):
    streams = LatentStreams(policy, rates_hz, latencies_s).start_arm()
    assert list_runs(chunk.speed_fraction for chunk in streams.chunks) == [1]
    streams.silent_slots = {slot}
    assert streams.run_for(1.2)[-5:] == [0.5] * 5
    assert streams.tracker.get_step(slot) is RecoveryStep.WITHOUT_CAMERA
    streams.silent_slots = set()
    assert list_runs(streams.run_for(0.7)) == [0.5]
    assert list_runs(streams.run_for(0.7)) == [0.5, 1]
    assert streams.arm.enabled
    assert streams.arm.hold is None


@pytest.mark.parametrize("rate_hz", [10, 12, 30])
def test_the_longest_attempt_at_other_steps_ends_before_a_real_arm_is_disabled(policy, rate_hz):
    streams = LatentStreams(policy, (rate_hz, rate_hz)).start_arm()
    streams.silent_slots = {"wrist"}
    streams.tracker.set_condition("wrist", RECOVERING)
    assert set(streams.run_for((MAX_RECOVERY_FRAMES + 1) / rate_hz)) <= {1}
    streams.tracker.set_condition("wrist", UNUSABLE)
    assert list_runs(streams.run_for(0.7)) == [0.5]
    assert streams.arm.enabled


def test_an_encoder_that_exits_during_its_recovery_counts_as_dead(policy):
    streams = LatentStreams(policy).start_arm()
    streams.silent_slots = {"wrist"}
    streams.tracker.set_condition("wrist", RECOVERING)
    assert streams.run_for(1.3)[-1] == 0.5


def test_a_camera_that_is_absent_at_the_start_is_used_as_soon_as_it_appears(policy):
    streams = LatentStreams(policy)
    streams.silent_slots = {"wrist"}
    assert streams.run_for(0.45) == []
    assert list_runs(streams.run_for(0.5)) == [0.5]
    streams.silent_slots = set()
    assert streams.run_for(0.2)[-1] == 1


def test_without_permission_a_dead_camera_disables_a_real_arm(policy):
    streams = LatentStreams(policy, allow=False).start_arm()
    assert not streams.tracker.is_permission_required()
    streams.silent_slots = {"wrist"}
    assert 0.5 not in streams.run_for(1)
    assert not streams.arm.enabled
    assert streams.tracker.get_step("wrist") is RecoveryStep.HOLD
    assert streams.tracker.is_permission_required()


def test_a_camera_that_the_decoder_cannot_spare_is_never_left_out(tmp_path):
    write_recovery_policy(tmp_path, optional_slots=["scene"])
    streams = LatentStreams(PolicyCheckpoints.from_directory(tmp_path)).start_arm()
    streams.silent_slots = {"wrist"}
    assert 0.5 not in streams.run_for(1)
    assert list(Decoder(tmp_path / "decoder.safetensors").missing_latents) == ["scene"]


def test_the_last_camera_is_never_left_out_and_one_on_probation_replaces_it(policy):
    streams = LatentStreams(policy).start_arm()
    streams.silent_slots = {"wrist"}
    streams.run_for(0.5)
    streams.silent_slots = {"wrist", "scene"}
    streams.tracker.set_condition("scene", UNUSABLE)
    assert streams.run_for(0.5) == []
    streams.silent_slots = {"scene"}
    assert streams.run_for(0.2)
    assert streams.tracker.missing_slots == {"scene"}


def test_two_lost_frames_or_a_pause_of_all_cameras_is_no_failure(policy):
    streams = LatentStreams(policy).start_arm()
    for slots, duration_s in ({"wrist"}, 0.1), ({"scene"}, 0.1), (set(SLOTS), 0.9):
        streams.silent_slots = slots
        streams.run_for(duration_s)
        streams.silent_slots = set()
        assert list_runs(streams.run_for(0.3)) == [1]


@pytest.mark.parametrize("allow", [False, True])
def test_a_frozen_camera_counts_as_dead_once_the_arm_has_moved(policy, allow):
    streams = LatentStreams(policy, allow=allow)
    streams.frozen_slots = {"scene"}
    assert list_runs(streams.run_for(0.6)) == [1]
    streams.pose = streams.pose + 0.05 * np.eye(7)[0]
    streams.run_for(0.1)
    assert list_runs(streams.run_for(0.3)) == ([0.5] if allow else [])
    assert ("scene camera: the image is frozen" in streams.pipeline.describe_problem(0)) != allow
    streams.frozen_slots = set()
    assert streams.run_for(1.2)[-1] == 1


def test_a_loose_cable_stops_toggling_the_camera():
    selector = CameraSelector(SLOTS)
    history = []
    for index in range(2000):
        is_connected = index % 70 < 50 or index > 1800
        for slot in SLOTS if is_connected else ["scene"]:
            selector.record_latent(slot, index * SECOND_NS // 20)
        history.append(bool(selector.select_missing_slots(SLOTS)))
    assert list_runs(history) == [False, True] * 3 + [False]
    assert all(history[250:1800])
