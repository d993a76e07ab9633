"""The status topics of the `policy` node."""

from std_msgs.msg import String

from pes_ros.config.monitor import RecoveryStep
from pes_ros.core.actions import SECOND_NS
from pes_ros.messages import remedies, topics
from pes_ros.messages.status import RecoveryStatus
from pes_ros.ros.framework.node import LATCHED_QOS, PesNode, StatusPublisher
from pes_ros.runtime.policy_pipeline import PolicyPipeline

_LATENT_TIMEOUT_NS = SECOND_NS // 2
"""The pipeline's timeouts run on the other cameras' frames, so they miss the loss of the last."""


class PolicyReporter:
    """Publishes why a `PolicyPipeline` gives no actions, and each slot's step of recovery.

    Attributes:
        problem: The last published problem with its remedy, or an empty string.
        recovery: The last published steps.
    """

    def __init__(self, node: PesNode, pipeline: PolicyPipeline) -> None:
        self._node = node
        self._pipeline = pipeline
        self._problem_publisher = node.create_topic_publisher(topics.POLICY_STATUS, LATCHED_QOS)
        self._recovery_publisher = StatusPublisher(node, topics.POLICY_RECOVERY)
        self._arrival_times_ns = dict.fromkeys(pipeline.decoder.slot_specs, 0)
        self.problem = "starting"
        self.recovery = RecoveryStatus(dict.fromkeys(self._arrival_times_ns, RecoveryStep.HOLD))

    def record_latent(self, slot: str) -> None:
        self._arrival_times_ns[slot] = self._node.get_time_ns()

    def publish_changes(self) -> None:
        """Publish the problem and the steps of recovery if they have changed."""
        now_ns = self._node.get_time_ns()
        steps = {slot: self._get_step(slot, now_ns) for slot in self._arrival_times_ns}
        for slot, step in steps.items():
            if step == RecoveryStep.WITHOUT_CAMERA != self.recovery.steps[slot]:
                self._node.get_logger().warning(f"Running without the {slot} camera.")
        self.recovery = RecoveryStatus(steps, self._pipeline.camera_tracker.speed_fraction)
        has_changed = self._recovery_publisher.update(self.recovery)
        problem = self._pipeline.describe_problem(now_ns)
        if problem:
            problem = remedies.join_sentences(problem, *self._list_remedies())
        if problem != self.problem:
            self.problem = problem
            self._problem_publisher.publish(String(data=problem))
            has_changed = True
        if has_changed:
            self._node.publish_diagnostics()

    def _get_step(self, slot: str, now_ns: int) -> RecoveryStep:
        step = self._pipeline.camera_tracker.get_step(slot)
        has_timed_out = abs(now_ns - self._arrival_times_ns[slot]) > _LATENT_TIMEOUT_NS
        return RecoveryStep.HOLD if has_timed_out and step != RecoveryStep.WITHOUT_CAMERA else step

    def _list_remedies(self) -> list[str]:
        """Return what to do next, beyond the remedies that the encoders' faults contain."""
        pipeline = self._pipeline
        node_name = self._node.get_fully_qualified_name()
        if pipeline.decoder.text_encoder_id and not pipeline.instruction:
            return [f"Run: {remedies.format_parameter_command(node_name, 'instruction', 'TEXT')}"]
        held_slots = [
            slot for slot, step in self.recovery.steps.items() if step == RecoveryStep.HOLD
        ]
        if pipeline.last_rejection or not held_slots:
            return [remedies.RUN_DOCTOR]
        sentences = [
            remedies.describe_lost_camera_remedy(f"{self._node.get_namespace()}/{slot}")
            for slot in held_slots
            if not pipeline.camera_faults.get(slot)
        ]
        if pipeline.camera_tracker.is_permission_required():
            sentences.append(remedies.describe_missing_camera_permission(node_name))
        return sentences
