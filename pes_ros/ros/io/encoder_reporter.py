"""The status topics of a `<slot>/encoder` node."""

from std_msgs.msg import String

from pes_ros.messages import topics
from pes_ros.messages.remedies import describe_encoder_remedy, join_sentences
from pes_ros.messages.status import EncoderFraming, EncoderStatus, EncoderWarp
from pes_ros.ros.framework.node import LATCHED_QOS, PesNode, StatusPublisher
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.encoder_pipeline import EncoderPipeline
from pes_ros.runtime.recovery.adaptation import LiveAdaptation
from pes_ros.runtime.signatures import serialize_signatures


class EncoderReporter:
    """Publishes the changes of an `EncoderPipeline` for the policy, the camera and the user.

    Attributes:
        published_encoder: The encoder whose signature and framing were last published.
    """

    def __init__(
        self, node: PesNode, pipeline: EncoderPipeline, adaptation: LiveAdaptation
    ) -> None:
        self._node = node
        self._pipeline = pipeline
        self._adaptation = adaptation
        self._adaptation_publisher = StatusPublisher(node, topics.ENCODER_ADAPTATION)
        self._signature_publisher = node.create_topic_publisher(
            topics.ENCODER_SIGNATURES, LATCHED_QOS
        )
        self._framing_publisher = StatusPublisher(node, topics.ENCODER_FRAMING)
        self._status_publisher = StatusPublisher(node, topics.ENCODER_STATUS)
        self._warp_publisher = StatusPublisher(node, topics.ENCODER_WARP)
        self._hold_publisher = node.create_topic_publisher(topics.ENCODER_HOLD, LATCHED_QOS)
        self._published_hold: str | None = None
        self._published_recalibration_status = ""
        self.published_encoder: Encoder | None = None

    def describe_problem(self) -> str | None:
        """Return the camera's current fault and what to do about it, or None."""
        monitor = self._pipeline.monitor
        fault = monitor.describe_fault()
        if not fault:
            return None
        recommended = monitor.recommended_encoder
        remedy = describe_encoder_remedy(
            self._node.get_namespace(),
            is_unusable=monitor.is_unusable,
            recommended_encoder=recommended.path if recommended else None,
            is_adapting=self._adaptation.is_running,
        )
        return join_sentences(fault, remedy)

    def publish_encoder(self) -> None:
        """Publish the encoder's signature for the policy node, and its framing for the camera."""
        encoder = self._pipeline.encoder
        self.published_encoder = encoder
        signatures = serialize_signatures({encoder.label: encoder.signature})
        self._signature_publisher.publish(String(data=signatures))
        camera = self._pipeline.camera
        framing = EncoderFraming(encoder.info.camera.crop, encoder.info.camera.aspect_ratio)
        if camera and camera.crop != framing.crop:
            self._framing_publisher.publish(framing)
        else:
            self._framing_publisher.update(framing)
        self._node.get_logger().info(f"Encoding with {encoder.path}")

    def publish_changes(self) -> None:
        """Publish any change of the fault, the recovery, a recalibration or an adaptation."""
        pipeline = self._pipeline
        logger = self._node.get_logger()
        warp = pipeline.warp
        homography = warp.matrix.tolist() if warp else None
        self._warp_publisher.update(EncoderWarp(pipeline.encoder.info.camera.shape[:2], homography))
        problem = self.describe_problem()
        hold = problem if problem and pipeline.monitor.is_holding else ""
        if hold != self._published_hold:
            self._published_hold = hold
            self._hold_publisher.publish(String(data=hold))
        condition = pipeline.get_condition()
        status = EncoderStatus(
            step=condition.step,
            monitor=condition.monitor,
            is_unusable=condition.is_unusable,
            alarm=problem or pipeline.describe_alarm(),
        )
        has_changed = self._status_publisher.update(status)
        if has_changed and status.alarm:
            logger.warning(status.alarm, throttle_duration_sec=1.0)
        if self._published_recalibration_status != pipeline.recalibration_status:
            self._published_recalibration_status = pipeline.recalibration_status
            logger.warning(f"Recalibration {pipeline.recalibration_status}.")
            has_changed = True
        adaptation_status = self._adaptation.status
        if adaptation_status and self._adaptation_publisher.update(adaptation_status):
            logger.warning(f"Adaptation {adaptation_status}.")
            has_changed = True
        if has_changed:
            self._node.publish_diagnostics()
