"""What a hold's message says to do next."""

import shlex
from pathlib import Path

import pytest

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.messages.remedies import describe_arm_remedy, describe_encoder_remedy


@pytest.mark.parametrize("reason", sorted(set(HoldReason) - {HoldReason.SHUTDOWN}))
def test_every_hold_of_a_disabled_arm_ends_with_the_command_that_enables_it(reason):
    remedy = describe_arm_remedy(
        "/left", Hold(reason, ""), is_enabled=False, has_policy_problem=False
    )
    command = shlex.split(remedy.partition("run: ")[2])
    assert command[3:] == ["/left/arm/enable", "std_srvs/srv/SetBool", "{data: true}"]


def test_a_timeout_has_the_remedy_of_its_cause_unless_the_policy_gives_one():
    def describe(cause):
        hold = Hold(HoldReason.FAULT_TIMEOUT, "", cause)
        return describe_arm_remedy("/pes", hold, is_enabled=False, has_policy_problem=True)

    assert describe(HoldReason.STATE_STALE).startswith("Check the robot's driver. To enable")
    assert describe(HoldReason.ACTIONS_STALE).startswith("To enable")


def test_the_command_that_swaps_in_a_fallback_quotes_its_path():
    path = Path("/my policy/fallback/wrist.safetensors")
    remedy = describe_encoder_remedy("/pes/wrist", is_unusable=True, recommended_encoder=path)
    assert shlex.split(remedy)[4:] == ["/pes/wrist/encoder", "checkpoint", str(path)]
