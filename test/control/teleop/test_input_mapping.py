import numpy as np
import pytest

from pes_ros.control.settings.teleop import AxisBindings, ButtonBindings, TeleopSettings
from pes_ros.control.teleop.input_mapping import JoyReader, KeyReader
from pes_ros.errors import PesError

MS = 1_000_000
NEUTRAL = [0.0] * 6
FORWARD = [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]
# Button indices of the default gamepad.
DISCARD = 1
HALT = 5
START = 6
GRIPPER = 9
DEADMAN = 10


def press_buttons(*indices):
    return [int(index in indices) for index in range(15)]


def create_armed_reader(**settings):
    reader = JoyReader(TeleopSettings(**settings))
    reader.process_message(NEUTRAL, press_buttons(), 0)
    return reader


def test_axes_apply_only_with_the_deadman_switch_held_and_a_recent_message():
    reader = create_armed_reader()
    reader.process_message(FORWARD, press_buttons(), 10 * MS)
    assert reader.get_velocity_command(10 * MS) is None
    assert reader.process_message(FORWARD, press_buttons(DEADMAN), 20 * MS) == ["deadman"]
    assert reader.get_velocity_command(260 * MS).tolist() == [1, 0, 0, 0, 0, 0]
    assert reader.get_velocity_command(280 * MS) is None


@pytest.mark.parametrize(
    "axes", [[0, 0, 1, 0, 0, 1], [np.nan] * 6, [0, 0]], ids=["other layout", "NaN", "too few"]
)
def test_a_gamepad_that_was_never_in_neutral_commands_no_motion(axes):
    reader = JoyReader(TeleopSettings())
    reader.process_message(axes, press_buttons(), 0)
    assert reader.process_message(axes, press_buttons(GRIPPER, DEADMAN), MS) == []
    assert reader.get_velocity_command(MS) is None
    assert reader.problem


def test_buttons_that_are_held_on_reconnection_are_ignored_until_pressed_again():
    reader = create_armed_reader()
    buttons = press_buttons(DEADMAN, DISCARD)
    assert reader.process_message(FORWARD, buttons, 900 * MS) == []
    assert reader.get_velocity_command(900 * MS) is None
    reader.process_message(NEUTRAL, press_buttons(), 950 * MS)
    assert reader.process_message(NEUTRAL, buttons, 990 * MS) == ["deadman", "discard"]
    assert reader.process_message(NEUTRAL, buttons, 999 * MS) == []


def test_a_gamepad_without_autorepeat_can_halt_and_is_reported():
    unarmed_reader = JoyReader(TeleopSettings())
    assert unarmed_reader.process_message(NEUTRAL, press_buttons(HALT), 0) == ["halt"]
    reader = create_armed_reader()
    assert reader.process_message(NEUTRAL, press_buttons(HALT, START), 5000 * MS) == ["halt"]
    reader.process_message(NEUTRAL, press_buttons(), 5100 * MS)
    assert "autorepeat_rate" in reader.problem
    assert reader.process_message([np.nan] * 6, press_buttons(HALT), 9000 * MS) == ["halt"]


def test_a_spacemouse_has_two_buttons_and_its_axes_are_clipped():
    reader = create_armed_reader(device="spacemouse")
    requests = reader.process_message([1.4, 0.02, 0, 0, 0, -0.525], [1, 1], MS)
    assert requests == ["deadman", "gripper"]
    assert reader.get_velocity_command(MS) == pytest.approx([1, 0, 0, 0, 0, -0.5])


def test_axes_can_be_remapped_inverted_and_disabled():
    reader = create_armed_reader(axes=AxisBindings(x="-a0", y="", z="b12 - b13"), dead_zone=0.0)
    reader.process_message([0.5, 1, 0, 1, 0, 0], press_buttons(DEADMAN, 13), MS)
    assert reader.get_velocity_command(MS)[:3].tolist() == [-0.5, 0, -1]


@pytest.mark.parametrize(
    ("create_settings", "message"),
    [
        (lambda: AxisBindings(x="left"), "such as a1"),
        (lambda: TeleopSettings(buttons=ButtonBindings(deadman=-1)), "motion requires it"),
        (lambda: TeleopSettings(buttons=ButtonBindings(deadman=0)), "both deadman and success"),
        (lambda: TeleopSettings(device="gampad"), "Did you mean"),
    ],
)
def test_an_invalid_mapping_is_rejected(create_settings, message):
    with pytest.raises(PesError, match=message):
        create_settings()


def test_a_motion_key_times_out_and_buffered_repeats_do_not_extend_it():
    reader = KeyReader()
    reader.process_keys("SSSSSSSS", 0)
    assert reader.get_velocity_command(90 * MS)[0] < 0
    assert reader.get_velocity_command(110 * MS) is None


@pytest.mark.parametrize("text", ["\x1b[A", "\x1b[D", "ros2_launch\n", "\n"])
def test_escape_sequences_and_pasted_text_are_ignored(text):
    reader = KeyReader()
    assert reader.process_keys(text, 0) == []
    assert reader.get_velocity_command(0) is None


def test_a_held_key_makes_one_request_and_a_halt_is_never_ignored():
    reader = KeyReader()
    requests = [reader.process_keys("g", time_ms * MS) for time_ms in (0, 600, 630, 660, 2000)]
    assert requests == [["gripper"], [], [], [], ["gripper"]]
    assert reader.process_keys("ww w", 2001 * MS) == ["halt"]
