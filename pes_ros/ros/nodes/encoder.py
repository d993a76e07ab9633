"""The node `<slot>/encoder`: images in, latents out. Setting `checkpoint` swaps the encoder."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from rclpy.parameter import Parameter
from std_msgs.msg import String

from pes_ros.core.actions import SECOND_NS
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.status import RecordedSettings, parse_camera_settings
from pes_ros.ros.framework.node import LATCHED_QOS, NodeDiagnostics, PesNode, run_node
from pes_ros.ros.framework.node_settings import EncoderNodeSettings
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings
from pes_ros.ros.io.encoder_reporter import EncoderReporter
from pes_ros.runtime.compatibility import CropConstraint
from pes_ros.runtime.encoder import Encoder, LabeledLatent
from pes_ros.runtime.encoder_pipeline import EncoderPipeline
from pes_ros.runtime.recovery.adaptation import LiveAdaptation
from pes_ros.runtime.recovery.fallbacks import (
    FallbackEncoders,
    load_fallback_encoders,
    load_policy_fallbacks,
)
from pes_ros.runtime.signatures import SlotSpec, parse_signatures
from pes_ros.runtime.text_encoder import parse_instruction
from pes_ros.system.paths import resolve_path

MUTABLE_FIELDS = (
    "checkpoint",
    "monitor",
    "encoders",
    "auto_swap",
    "realign",
    "recalibration_s",
    "adaptation_s",
    "adaptation_steps",
)
"""`adaptation_python` is not among them, or any node on the network could run any program."""
_ADAPTATION_POLL_PERIOD_S = 0.2
_IMAGE_TIMEOUT_NS = SECOND_NS // 2


@dataclass(frozen=True)
class _LoadedEncoders:
    """The result of the slow part of a parameter change. None keeps the current value."""

    settings: EncoderNodeSettings
    encoder: Encoder | None = None
    policy_fallbacks: list[Encoder] | None = None
    directory_fallbacks: list[Encoder] | None = None


class EncoderNode(PesNode):
    """Connects an `EncoderPipeline` to its topics, parameters and services."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("encoder", namespace)
        graph_namespace, _, self._slot = self.get_namespace().rpartition("/")
        settings = declare_settings(self, EncoderNodeSettings, MUTABLE_FIELDS)
        encoder = _load_encoder(settings)
        self._policy_directory = resolve_path(settings.policy_directory or encoder.path.parent)
        self._pipeline = EncoderPipeline(
            self._slot,
            encoder,
            settings,
            fallbacks=FallbackEncoders(
                from_policy=load_policy_fallbacks(self._slot, encoder, self._policy_directory),
                from_directory=_load_directory_fallbacks(settings),
            ),
            fixed_crop=declare_settings(self, CropConstraint).fixed_crop,
        )
        self._adaptation = LiveAdaptation(self._slot, self._pipeline, self._policy_directory)
        self._last_rejection_reason: str | None = None
        self._last_image_ns = 0
        self._latency_ns = 0
        self._is_updating_checkpoint = False
        self._latent_publisher = self.create_topic_publisher(topics.LATENT)
        self._reporter = EncoderReporter(self, self._pipeline, self._adaptation)
        self._reporter.publish_encoder()
        self._settings = MutableSettings(self, settings, self._load_settings, self._apply_settings)
        interface_topic = topics.POLICY_INTERFACE.with_prefix(graph_namespace)
        instruction_topic = topics.INSTRUCTION.with_prefix(graph_namespace)
        camera_topic = topics.NODE_SETTINGS.with_prefix("camera")
        self.subscribe(interface_topic, self._on_interface, LATCHED_QOS)
        self.subscribe(instruction_topic, self._on_instruction, LATCHED_QOS)
        self.subscribe_status(camera_topic, RecordedSettings, self._on_camera_settings)
        self._image_subscription = self.subscribe(topics.IMAGE, self._on_image)
        self.create_trigger_service(topics.RECALIBRATE, self._start_recalibration)
        self.create_trigger_service(topics.ADAPT, self._start_adaptation)
        self.create_steady_timer(_ADAPTATION_POLL_PERIOD_S, self._on_adaptation_timer)

    def on_shutdown(self) -> None:
        if self._adaptation.is_running:
            self._adaptation.cancel("the node shut down")
            self._reporter.publish_changes()

    def on_input_rejected(self, reason: str) -> None:
        self._last_rejection_reason = reason
        super().on_input_rejected(reason)

    def collect_diagnostics(self) -> NodeDiagnostics:
        encoder = self._pipeline.encoder
        monitor = self._pipeline.monitor
        mode = monitor.settings.monitor if encoder.anomaly_model else "not calibrated"
        settings = {
            "checkpoint": encoder.path,
            "encoder": encoder.label,
            "recovery": self._pipeline.step.value,
        }
        values = {
            "latency_ms": round(self._latency_ns / 1e6, 1),
            "monitor": "recalibrating" if self._pipeline.is_recalibrating else mode,
            "anomaly_score": round(monitor.anomaly_score or 0.0, 2),
            "alarm": self._pipeline.describe_alarm() or "",
            "recalibration": self._pipeline.recalibration_status,
            "adaptation": self._adaptation.status or "",
        }
        problem = self._last_rejection_reason or self._reporter.describe_problem()
        if self.get_time_ns() - self._last_image_ns > _IMAGE_TIMEOUT_NS:
            problem = f"no images on {self._image_subscription.topic_name}"
        return NodeDiagnostics(problem, values, settings)

    def _on_image(self, payload: bytes) -> None:
        self._last_image_ns = self.get_time_ns()
        header, image = images.decode_image(payload)
        on_latent = partial(self._publish_latent, header)
        output = self._pipeline.process_image(image, self._last_image_ns, on_latent)
        self._adaptation.add_output(output)
        self._update_checkpoint_parameter()
        self._reporter.publish_changes()

    def _on_adaptation_timer(self) -> None:
        if self._adaptation.is_running:
            self._adaptation.update(self.get_time_ns())
            self._update_checkpoint_parameter()
            self._reporter.publish_changes()

    def _on_interface(self, message: String) -> None:
        self._pipeline.set_slot_specs(parse_signatures(SlotSpec, message.data))

    def _on_instruction(self, message: String) -> None:
        self._pipeline.instruction = parse_instruction(message.data)

    def _on_camera_settings(self, settings: RecordedSettings) -> None:
        self._pipeline.set_camera(parse_camera_settings(settings.values))

    def _start_recalibration(self) -> str:
        duration_s = self._settings.current.recalibration_s
        self._pipeline.start_recalibration(duration_s)
        return (
            f"Calibrating on the next {duration_s:g} s of frames. Perform the task meanwhile, by "
            "teleoperation if the monitor holds the policy."
        )

    def _start_adaptation(self) -> str:
        settings = self._settings.current
        self._adaptation.start(
            self.get_time_ns(),
            duration_s=settings.adaptation_s,
            steps=settings.adaptation_steps,
            python=settings.adaptation_python,
        )
        return (
            f"Adapting to the next {settings.adaptation_s:g} s of frames. The outcome will be on "
            f"{self.get_namespace()}/{topics.ENCODER_ADAPTATION.name}."
        )

    def _publish_latent(self, header: MessageHeader, latent: LabeledLatent) -> None:
        self._latent_publisher.publish(codecs.encode_latent(header, latent.label, latent.vector))
        self._last_rejection_reason = None
        self._latency_ns = self.get_time_ns() - header.stamp_ns
        self.count_cycle()

    def _update_checkpoint_parameter(self) -> None:
        """If the pipeline replaced its encoder, publish the new one and set `checkpoint` to it."""
        encoder = self._pipeline.encoder
        if encoder is not self._reporter.published_encoder:
            self._reporter.publish_encoder()
            self._is_updating_checkpoint = True
            self.set_parameters([Parameter("checkpoint", value=str(encoder.path))])
            self._is_updating_checkpoint = False
            # A restarted node must be able to return from a fallback, so it loads the primary.
            primary_path = self._pipeline.monitor.primary_encoder.path
            self._settings.save_values({"checkpoint": str(primary_path)})

    def _load_settings(
        self, settings: EncoderNodeSettings, changed_names: Collection[str]
    ) -> _LoadedEncoders:
        """Setting `checkpoint` or `encoders` reads its files, even if the path is unchanged."""
        loaded = _LoadedEncoders(settings)
        if "checkpoint" in changed_names and not self._is_updating_checkpoint:
            encoder = _load_encoder(settings)
            fallbacks = load_policy_fallbacks(self._slot, encoder, self._policy_directory)
            loaded = replace(loaded, encoder=encoder, policy_fallbacks=fallbacks)
        if "encoders" in changed_names:
            loaded = replace(loaded, directory_fallbacks=_load_directory_fallbacks(settings))
        return loaded

    def _apply_settings(self, loaded: _LoadedEncoders) -> None:
        monitor = self._pipeline.monitor
        if loaded.encoder:
            self._pipeline.swap_encoder(loaded.encoder, policy_fallbacks=loaded.policy_fallbacks)
            self._reporter.publish_encoder()
        monitor.settings = loaded.settings
        if loaded.directory_fallbacks is not None:
            monitor.fallbacks = replace(
                monitor.fallbacks, from_directory=loaded.directory_fallbacks
            )


def _load_encoder(settings: EncoderNodeSettings) -> Encoder:
    return Encoder(resolve_path(settings.checkpoint), settings.device)


def _load_directory_fallbacks(settings: EncoderNodeSettings) -> list[Encoder]:
    if not settings.encoders:
        return []
    return load_fallback_encoders(resolve_path(settings.encoders), settings.device)


NODE = EncoderNode


def main() -> int:
    return run_node(NODE)


if __name__ == "__main__":
    raise SystemExit(main())
