"""The node `policy`: latents and robot state in, actions out. `checkpoint` swaps the decoder."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from std_msgs.msg import String

from pes_ros.config.monitor import MissingCameraSettings
from pes_ros.core.actions import ActionChunk
from pes_ros.messages import codecs, topics
from pes_ros.messages.state_codec import StateCodec
from pes_ros.messages.status import ArmStatus, EncoderStatus
from pes_ros.ros.framework.node import (
    DRIVER_STATE_QOS,
    LATCHED_QOS,
    NodeDiagnostics,
    PesNode,
    run_node,
)
from pes_ros.ros.framework.node_settings import PolicyNodeSettings
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings
from pes_ros.ros.io.policy_reporter import PolicyReporter
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import LabeledLatent
from pes_ros.runtime.policy_pipeline import PolicyPipeline
from pes_ros.runtime.recovery.camera_tracker import EncoderCondition
from pes_ros.runtime.signatures import EncoderSignature, parse_signatures, serialize_signatures
from pes_ros.runtime.text_encoder import Instruction, serialize_instruction
from pes_ros.system.paths import resolve_path

MUTABLE_FIELDS = "checkpoint", "instruction", "allow_missing_camera", "reduced_speed_fraction"
_STATUS_PERIOD_S = 0.04


@dataclass(frozen=True)
class _LoadedDecoder:
    """The result of the slow part of a parameter change, which runs on a worker thread."""

    decoder: Decoder
    serialized_slot_specs: str
    instruction: Instruction | None
    settings: MissingCameraSettings


class PolicyNode(PesNode):
    """Connects a `PolicyPipeline` to its topics and parameters."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("policy", namespace)
        settings = declare_settings(self, PolicyNodeSettings, MUTABLE_FIELDS)
        loaded = _load_decoder(settings)
        self._pipeline = PolicyPipeline(
            loaded.decoder, settings, clock=self.get_time_ns, check_timing=settings.check_timing
        )
        self._reporter = PolicyReporter(self, self._pipeline)
        self._action_publisher = self.create_topic_publisher(topics.POLICY_ACTIONS)
        self._interface_publisher = self.create_topic_publisher(
            topics.POLICY_INTERFACE, LATCHED_QOS
        )
        self._instruction_publisher = self.create_topic_publisher(topics.INSTRUCTION, LATCHED_QOS)
        self.create_steady_timer(_STATUS_PERIOD_S, self._reporter.publish_changes)
        self._apply_settings(loaded)
        self._settings = MutableSettings(self, settings, self._load_settings, self._apply_settings)
        self.subscribe_status(topics.ARM_STATUS, ArmStatus, self._on_arm_status)
        # The executor serves subscriptions in this order, so a state is added before its latents.
        self._codec = StateCodec(loaded.decoder.robot)
        for topic in reversed(self._codec.topics):
            self.subscribe(topic, partial(self._on_state, topic), DRIVER_STATE_QOS)
        for slot in loaded.decoder.slot_specs:
            signature_topic = topics.ENCODER_SIGNATURES.with_prefix(slot)
            hold_topic = topics.ENCODER_HOLD.with_prefix(slot)
            self.subscribe(signature_topic, partial(self._on_signatures, slot), LATCHED_QOS)
            self.subscribe(hold_topic, partial(self._on_hold, slot), LATCHED_QOS)
            self.subscribe_status(
                topics.ENCODER_STATUS.with_prefix(slot),
                EncoderStatus,
                partial(self._on_encoder_status, slot),
            )
            self.subscribe(topics.LATENT.with_prefix(slot), partial(self._on_latent, slot))

    def on_input_rejected(self, reason: str) -> None:
        self._pipeline.last_rejection = reason

    def collect_diagnostics(self) -> NodeDiagnostics:
        pipeline = self._pipeline
        settings: dict[str, object] = {"checkpoint": pipeline.decoder.path}
        if pipeline.instruction:
            settings["instruction"] = pipeline.instruction.text
        recovery = self._reporter.recovery
        settings |= {f"recovery/{slot}": step.value for slot, step in recovery.steps.items()}
        settings["speed_fraction"] = recovery.speed_fraction
        values = {
            "arm_disabled": pipeline.is_arm_disabled,
            "latency_ms": round(pipeline.latency_ns / 1e6, 1),
            **{f"encoder/{slot}": label for slot, label in pipeline.encoder_labels.items()},
        }
        for slot, counts in pipeline.synchronizer.drop_counts.items():
            values |= {f"unused/{slot}/{cause}": count for cause, count in counts.items() if count}
        return NodeDiagnostics(self._reporter.problem or None, values, settings)

    def _on_state(self, topic: topics.Topic, payload: bytes) -> None:
        self._codec.update_synchronizer(self._pipeline.synchronizer, topic, payload)
        if topic == self._codec.pose_topic:
            self._publish_chunk(self._pipeline.predict_chunk())

    def _on_latent(self, slot: str, payload: bytes) -> None:
        header, label, vector = codecs.decode_latent(payload)
        latent = LabeledLatent(label, vector)
        self._reporter.record_latent(slot)
        self._publish_chunk(self._pipeline.process_latent(slot, header.stamp_ns, latent))

    def _on_signatures(self, slot: str, message: String) -> None:
        self._pipeline.register_encoders(slot, parse_signatures(EncoderSignature, message.data))
        self._publish_chunk(self._pipeline.predict_chunk())

    def _on_hold(self, slot: str, message: String) -> None:
        self._pipeline.camera_faults[slot] = message.data

    def _on_encoder_status(self, slot: str, status: EncoderStatus) -> None:
        condition = EncoderCondition(status.step, status.monitor, status.is_unusable)
        self._pipeline.camera_tracker.set_condition(slot, condition)
        self._publish_chunk(self._pipeline.predict_chunk())

    def _on_arm_status(self, status: ArmStatus) -> None:
        self._pipeline.is_arm_disabled = not status.enabled
        self.publish_diagnostics()

    def _publish_chunk(self, chunk: ActionChunk | None) -> None:
        if chunk:
            self._action_publisher.publish(codecs.encode_chunk(chunk))
            self.count_cycle()

    def _load_settings(
        self, settings: PolicyNodeSettings, changed_names: Collection[str]
    ) -> _LoadedDecoder:
        is_swap = "checkpoint" in changed_names
        return _load_decoder(settings, None if is_swap else self._pipeline.decoder)

    def _apply_settings(self, loaded: _LoadedDecoder) -> None:
        if loaded.decoder is not self._pipeline.decoder:
            self._pipeline.swap_decoder(loaded.decoder)
        self._pipeline.camera_tracker.configure(loaded.decoder, loaded.settings)
        self._pipeline.instruction = loaded.instruction
        self._instruction_publisher.publish(String(data=serialize_instruction(loaded.instruction)))
        self._interface_publisher.publish(String(data=loaded.serialized_slot_specs))
        self.get_logger().info(f"Decoding with {loaded.decoder.path}")
        if loaded.settings.allow_missing_camera and not loaded.decoder.missing_latents:
            self.get_logger().warning(
                "allow_missing_camera has no effect: this decoder can spare no camera."
            )


def _load_decoder(settings: PolicyNodeSettings, decoder: Decoder | None = None) -> _LoadedDecoder:
    """Load the checkpoint unless `decoder` is given, and embed the instruction."""
    if decoder is None:
        decoder = Decoder(resolve_path(settings.checkpoint))
        if settings.robot:
            decoder.bind_rig(settings.robot, settings.joint_conversions, settings.joint_limits)
    return _LoadedDecoder(
        decoder=decoder,
        serialized_slot_specs=serialize_signatures(decoder.slot_specs),
        instruction=decoder.resolve_instruction(settings.instruction),
        settings=settings,
    )


NODE = PolicyNode


def main() -> int:
    return run_node(NODE)


if __name__ == "__main__":
    raise SystemExit(main())
