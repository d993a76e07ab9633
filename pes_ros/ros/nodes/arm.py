"""The `arm` node, which applies every limit and is the only publisher of robot commands."""

import time
from dataclasses import replace
from functools import partial

from std_msgs.msg import String
from std_srvs.srv import SetBool

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.arm.pipeline import ArmPipeline
from pes_ros.control.settings.driver import ARRAY_INTERFACE
from pes_ros.core.actions import POLICY, REPLAY, SECOND_NS, TELEOP
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.remedies import describe_arm_remedy, join_sentences
from pes_ros.messages.status import ArmStatus
from pes_ros.ros.framework.dds_profile import DdsProfile
from pes_ros.ros.framework.node import (
    LATCHED_QOS,
    RECORDING_QOS,
    NodeDiagnostics,
    PesNode,
    StatusPublisher,
    run_node,
)
from pes_ros.ros.framework.node_settings import ArmModeSettings, ArmNodeSettings
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings, get_override_keys
from pes_ros.ros.io.arm_driver import ArmDriverConnection

MUTABLE_FIELDS = "limits", "joint_limits"
_SOURCE_TOPICS = {
    POLICY: topics.POLICY_ACTIONS,
    REPLAY: topics.REPLAY_ACTIONS,
    TELEOP: topics.TELEOP_ACTIONS,
}
_CONNECTION_CHECK_PERIOD_S = 0.05
_IDLE_PERIOD_S = 0.2
"""The period of both timers while the arm is disabled and is sent nothing."""


class ArmNode(PesNode):
    """Connects an `ArmPipeline` to the action topics, the services and the robot's driver."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("arm", namespace)
        simulated = declare_settings(self, ArmModeSettings).simulated
        settings = self._declare_arm_settings(simulated)
        self._axes = settings.robot.action_space.axes
        self._pipeline = ArmPipeline(
            settings,
            settings.robot,
            simulated=simulated,
            uses_twist=settings.driver.backend == "twist",
        )
        MutableSettings(
            self,
            settings,
            lambda new_settings, _: self._pipeline.create_controller(new_settings),
            self._pipeline.replace_controller,
        )
        self._action_publisher = self.create_topic_publisher(topics.EXECUTED_ACTION, RECORDING_QOS)
        self._status_publisher = StatusPublisher(self, topics.ARM_STATUS)
        # The executor serves subscriptions in creation order, so the state precedes the chunks.
        self._driver = ArmDriverConnection(
            self, self._pipeline, settings, simulated, list(_SOURCE_TOPICS.values())
        )
        for source, topic in _SOURCE_TOPICS.items():
            self.subscribe(topic, partial(self._on_chunk, source))
        self.subscribe(topics.POLICY_STATUS, self._on_policy_status, LATCHED_QOS)
        self.create_service(SetBool, topics.ARM_ENABLE, self._on_enable_request)
        self.create_trigger_service(topics.ARM_HOME, self._on_home_request)
        check_timer = self.create_steady_timer(_CONNECTION_CHECK_PERIOD_S, self._check_connection)
        self._cycle_timer = self.create_steady_timer(1 / settings.command_rate_hz, self._run_cycle)
        self._active_periods_ns = {
            timer: timer.timer_period_ns for timer in (check_timer, self._cycle_timer)
        }
        self._are_timers_idle = False

    def collect_diagnostics(self) -> NodeDiagnostics:
        input_fault = self._pipeline.find_input_fault(self.get_time_ns())
        hold_message = self._describe_hold()
        values = {
            "enabled": self._pipeline.is_enabled,
            "inputs": input_fault.message if input_fault else "ok",
            "dry_run": self._driver.is_dry_run,
            "latency_ms": round(self._pipeline.latency_ns / 1e6, 1),
        }
        return NodeDiagnostics(f"hold: {hold_message}" if hold_message else None, values)

    def on_shutdown(self) -> None:
        self._pipeline.shut_down()
        self._run_cycle()
        self._driver.flush()

    def _declare_arm_settings(self, simulated: bool) -> ArmNodeSettings:
        defaults = None
        if simulated and "joints" not in get_override_keys(self, "robot"):
            # Joint names differ between simulated arms, and defaults would add to those given.
            defaults = replace(ArmNodeSettings.from_rig(load_sim_rig()), joint_bounds={})
        settings = declare_settings(self, ArmNodeSettings, MUTABLE_FIELDS, defaults)
        driver = settings.driver
        if simulated and (driver.controllers or driver.gripper.interface != ARRAY_INTERFACE):
            raise PesError(
                "A simulated arm must have no driver.controllers, and its "
                f"driver.gripper.interface must be {ARRAY_INTERFACE}."
            )
        settings.robot.validate_required_fields()
        return settings

    def _on_chunk(self, source: str, raw: bytes) -> None:
        now_ns = self.get_time_ns()
        try:
            chunk = codecs.decode_chunk(raw, source, self._axes)
        except PesError as error:
            self._pipeline.process_malformed_chunk(str(error), source, now_ns)
        else:
            self._pipeline.process_chunk(chunk, now_ns)
        # Waiting for the timer would add up to one period of latency.
        self._run_cycle()
        self._cycle_timer.reset()

    def _on_policy_status(self, message: String) -> None:
        self._pipeline.process_policy_status(message.data)

    def _on_enable_request(
        self, request: SetBool.Request, response: SetBool.Response
    ) -> SetBool.Response:
        if request.data:
            self._check_connection()
            self._pipeline.enable(self.get_time_ns())
        else:
            self._pipeline.disable()
        self._run_cycle()
        response.success = self._pipeline.is_enabled == request.data
        response.message = "enabled" if self._pipeline.is_enabled else self._describe_hold()
        return response

    def _on_home_request(self) -> str:
        self._check_connection()
        self._pipeline.start_homing(self.get_time_ns())
        self._update_timer_periods()
        return "going home"

    def _check_connection(self) -> None:
        self._pipeline.process_connection_state(self._driver.inspect_connection())

    def _run_cycle(self) -> None:
        pipeline = self._pipeline
        now_ns = self.get_time_ns()
        command = pipeline.run_cycle(now_ns, time.monotonic_ns())
        if command:
            self._driver.send_command(command, now_ns)
            executed_chunk = pipeline.create_executed_chunk(command, now_ns)
            self._action_publisher.publish(codecs.encode_chunk(executed_chunk))
            self.count_cycle()
        self._update_timer_periods()
        status = ArmStatus(pipeline.is_enabled, self._describe_hold(), pipeline.hold_reason)
        if self._status_publisher.update(status):
            self.publish_diagnostics()

    def _describe_hold(self) -> str | None:
        """Return why the arm holds and what to do next, or None while it moves."""
        pipeline = self._pipeline
        description = pipeline.describe_hold(self._driver.find_stale_joints)
        if not (description and pipeline.hold):
            return None
        remedy = describe_arm_remedy(
            self.get_namespace(),
            pipeline.hold,
            is_enabled=pipeline.is_enabled,
            has_policy_problem=bool(pipeline.policy_problem),
        )
        return join_sentences(description, remedy)

    def _update_timer_periods(self) -> None:
        is_idle = self._pipeline.is_idle
        if is_idle == self._are_timers_idle:
            return
        self._are_timers_idle = is_idle
        for timer, active_period_ns in self._active_periods_ns.items():
            timer.timer_period_ns = _IDLE_PERIOD_S * SECOND_NS if is_idle else active_period_ns
            timer.reset()


NODE = ArmNode


def main() -> int:
    return run_node(NODE, DdsProfile.ARM)


if __name__ == "__main__":
    raise SystemExit(main())
