"""The order of the steps of one slot's recovery, and their hysteresis, with prescribed scores."""

import shutil
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from pes_ros.config.monitor import MonitorSettings
from pes_ros.runtime.compatibility import SlotContext
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.camera_monitor import MAX_RECOVERY_FRAMES, CameraMonitor
from pes_ros.runtime.recovery.fallbacks import FallbackEncoders, load_policy_fallbacks
from support.checkpoints import get_shipped_checkpoint
from support.recovery import PrescribedMonitorModel, mark_image, write_recovery_policy

CLEAN, CRACKED, COVERED, MARGINAL = range(4)
IMAGE = np.zeros((84, 84, 3), np.uint8)
SLOT = SlotContext(
    name="scene", slot_specs=Decoder(get_shipped_checkpoint("base", "decoder", "lift")).slot_specs
)
PRIMARY = Encoder(get_shipped_checkpoint("base", "scene", "lift"))
PRIMARY.anomaly_model = PrescribedMonitorModel({CRACKED: 2, COVERED: 3, MARGINAL: 0.95})
FALLBACK = Encoder(get_shipped_checkpoint("broken", "scene", "lift"))
FALLBACK.anomaly_model = PrescribedMonitorModel({COVERED: 3})
FALLBACK.compute_novelty = lambda latent: 0.0


def create_monitor(**settings):
    monitor = CameraMonitor(PRIMARY, MonitorSettings(**settings))
    monitor.fallbacks = FallbackEncoders(from_policy=[FALLBACK])
    return monitor


def trace_states(monitor, markers, is_realigning=False):
    """Return each run of frames that left the monitor in one state, as (state, length)."""
    states = []
    for marker in markers:
        monitor.process_image(mark_image(IMAGE, marker), SLOT, None, is_realigning)
        if monitor.fault:
            states.append("unusable" if monitor.is_unusable else "recovering")
        else:
            states.append("primary" if monitor.encoder is PRIMARY else "fallback")
    return [(state, len(list(run))) for state, run in groupby(states)]


def test_a_fallback_is_swapped_in_without_a_hold_and_out_again_when_the_fault_clears():
    monitor = create_monitor(auto_swap=True)
    assert trace_states(monitor, [CRACKED] * 10) == [("primary", 2), ("fallback", 8)]
    assert monitor.swap_cause == "it is damaged"
    assert trace_states(monitor, [CLEAN] * 25) == [("fallback", 19), ("primary", 6)]
    assert monitor.swap_cause is None


def test_a_score_just_below_the_threshold_causes_neither_an_alarm_nor_a_return():
    monitor = create_monitor(auto_swap=True)
    assert trace_states(monitor, [MARGINAL] * 50) == [("primary", 50)]
    assert trace_states(monitor, [CRACKED] * 3 + [MARGINAL] * 50)[1:] == [("fallback", 51)]


def test_without_auto_swap_the_fallback_is_only_recommended():
    monitor = create_monitor()
    assert trace_states(monitor, [CRACKED] * 10) == [("primary", 2), ("unusable", 8)]
    assert monitor.recommended_encoder is FALLBACK


def test_a_fallback_that_does_not_match_is_not_swapped_in_until_it_does():
    monitor = create_monitor(auto_swap=True)
    assert trace_states(monitor, [COVERED] * 10) == [("primary", 2), ("unusable", 8)]
    assert trace_states(monitor, [CRACKED] * 5) == [("unusable", 2), ("fallback", 3)]


def test_a_camera_is_not_unusable_while_a_fallback_is_about_to_match():
    states = trace_states(create_monitor(auto_swap=True), [COVERED] * 2 + [CRACKED] * 4)
    assert states == [("primary", 2), ("recovering", 2), ("fallback", 2)]


def test_the_primary_encoder_ends_a_fault_of_the_fallback():
    monitor = create_monitor(auto_swap=True)
    states = trace_states(monitor, [CRACKED] * 5 + [COVERED] * 5 + [CLEAN] * 5)
    assert states == [("primary", 2), ("fallback", 5), ("unusable", 5), ("primary", 3)]


def test_a_swap_waits_for_realignment_but_not_indefinitely():
    monitor = create_monitor(auto_swap=True)
    assert trace_states(monitor, [CRACKED] * 4, is_realigning=True)[-1] == ("recovering", 2)
    assert trace_states(monitor, [CLEAN] * 4) == [("recovering", 2), ("primary", 2)]
    states = trace_states(create_monitor(auto_swap=True), [CRACKED] * 12, is_realigning=True)
    assert states == [("primary", 2), ("recovering", MAX_RECOVERY_FRAMES), ("fallback", 4)]


@pytest.mark.parametrize(("fault", "final_state"), [(CRACKED, "fallback"), (COVERED, "unusable")])
def test_an_intermittent_fault_stops_toggling_the_state(fault, final_state):
    monitor = create_monitor(auto_swap=True)
    states = trace_states(monitor, ([fault] * 10 + [CLEAN] * 30) * 25)
    assert states[-1][0] == final_state
    assert states[-1][1] > 600
    assert trace_states(monitor, [CLEAN] * 100)[-1][0] == "primary"


def test_a_manually_chosen_encoder_is_never_swapped_back():
    monitor = create_monitor(auto_swap=True)
    monitor.set_primary_encoder(FALLBACK)
    assert trace_states(monitor, [CLEAN] * 50) == [("fallback", 50)]


def test_the_fallbacks_beside_the_encoder_and_the_decoder_are_loaded_if_their_view_is_its(tmp_path):
    policy = write_recovery_policy(tmp_path / "policy")
    donor = shutil.copytree(policy, tmp_path / "donor")

    def list_directories(encoder):
        return [item.path.parents[1] for item in load_policy_fallbacks("scene", encoder, policy)]

    assert list_directories(Encoder(policy / "scene.safetensors")) == [policy]
    donor_encoder = Encoder(donor / "scene.safetensors")
    assert list_directories(donor_encoder) == [donor, policy]
    adapted = Encoder(shutil.copy(donor_encoder.path, tmp_path / "adapted.safetensors"))
    assert list_directories(adapted) == [policy]
    adapted.info = replace(adapted.info, camera=replace(adapted.info.camera, view="frontview"))
    assert list_directories(adapted) == []
