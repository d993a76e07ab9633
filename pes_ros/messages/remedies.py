"""The part of a hold's message that says what to do next, with commands for the running graph."""

import shlex
from pathlib import Path

from pes_ros.control.arm.hold_reason import Hold, HoldReason
from pes_ros.messages import topics

RUN_DOCTOR = "Run `pes doctor` with the rig file"
_CHECK_SOURCE = "Check that the policy or teleop node runs"
_CHECK_MOTION = "Check the payload and the controller's frame"
_ARM_REMEDIES = {
    HoldReason.DISABLED: "",
    HoldReason.HOME_REACHED: "",
    HoldReason.FAULT_TIMEOUT: "",
    HoldReason.SHUTDOWN: "Launch the graph again",
    HoldReason.CLOCK_JUMP: "Check the clock, and `use_sim_time`",
    HoldReason.ACTIONS_MISSING: _CHECK_SOURCE,
    HoldReason.ACTIONS_STALE: _CHECK_SOURCE,
    HoldReason.ACTIONS_INVALID: RUN_DOCTOR,
    HoldReason.STATE_MISSING: "Check the robot's driver",
    HoldReason.STATE_STALE: "Check the robot's driver",
    HoldReason.STATE_INVALID: RUN_DOCTOR,
    HoldReason.STATE_TOO_SLOW: RUN_DOCTOR,
    HoldReason.WRENCH_STALE: "Check the force sensor's driver",
    HoldReason.WRENCH_LIMIT: "Free the tool from contact",
    HoldReason.WRENCH_OFFSET: "Free the tool from contact, and zero the force sensor",
    HoldReason.STALLED: "Free the arm, and clear any protective stop",
    HoldReason.TRACKING_ERROR: _CHECK_MOTION,
    HoldReason.OUT_OF_BOUNDS: _CHECK_MOTION,
    HoldReason.JOINT_LIMIT: "Move the arm away from the joint's limit",
    HoldReason.GRIPPER_FAILURE: "Check the gripper's driver",
    HoldReason.CONTROLLER_UNAVAILABLE: "Activate the controller",
    HoldReason.CONTROLLER_MISMATCH: RUN_DOCTOR,
    HoldReason.DUPLICATE_PUBLISHER: "Stop the other publisher",
    HoldReason.NOT_SIMULATOR: "Wait for the simulator, and stop any other publisher",
}
"""Empty where the arm only has to be enabled."""
_ACTION_REASONS = HoldReason.ACTIONS_MISSING, HoldReason.ACTIONS_STALE


def join_sentences(*sentences: str) -> str:
    """Join the non-empty `sentences`. The last gets no period, because it may be a command."""
    return ". ".join(sentence.removesuffix(".") for sentence in sentences if sentence)


def format_parameter_command(node_name: str, parameter: str, value: object) -> str:
    """Return the shell command that sets a parameter of the fully qualified `node_name`."""
    return shlex.join(["ros2", "param", "set", node_name, parameter, str(value)])


def describe_arm_remedy(
    namespace: str, hold: Hold, *, is_enabled: bool, has_policy_problem: bool
) -> str:
    """Return what ends `hold`, beyond any remedy in the policy's problem that it quotes."""
    reason = hold.cause or hold.reason
    remedy = "" if has_policy_problem and reason in _ACTION_REASONS else _ARM_REMEDIES[reason]
    if is_enabled or reason == HoldReason.SHUTDOWN:
        return remedy
    command = (
        f"ros2 service call {namespace}/{topics.ARM_ENABLE} std_srvs/srv/SetBool '{{data: true}}'"
    )
    return join_sentences(remedy, f"To enable the arm, run: {command}")


def describe_encoder_remedy(
    slot_namespace: str,
    *,
    is_unusable: bool,
    recommended_encoder: Path | None,
    is_adapting: bool = False,
) -> str:
    """Return what to do about a fault in the frames of the slot with `slot_namespace`."""
    if is_adapting:
        return "Wait: the encoder is being adapted"
    if recommended_encoder:
        node_name = f"{slot_namespace}/encoder"
        return f"Run: {format_parameter_command(node_name, 'checkpoint', recommended_encoder)}"
    if not is_unusable:
        return "Wait: recovery is in progress"
    return (
        "Clean the lens or move the camera back, or run `pes adapt` for another view. If the "
        f"change is harmless, call {slot_namespace}/{topics.RECALIBRATE}. To adapt to the damage, "
        f"run: ros2 service call {slot_namespace}/{topics.ADAPT} std_srvs/srv/Trigger"
    )


def describe_lost_camera_remedy(slot_namespace: str) -> str:
    """Return what to do about a slot that sends no latents, or only those of one frame."""
    return f"Check the camera's cable, and the diagnostics of {slot_namespace}"


def describe_missing_camera_permission(policy_node_name: str) -> str:
    """Return how to let the policy run without the cameras that have failed."""
    command = format_parameter_command(policy_node_name, "allow_missing_camera", "true")
    return f"To run without it at reduced speed, run: {command}"
