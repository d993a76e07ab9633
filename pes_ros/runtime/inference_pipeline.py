"""The pipelines of the encoder nodes and the policy node, connected in one process."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pes_ros.config.monitor import MONITOR_OFF, MonitorSettings, RecoveryStep
from pes_ros.core.actions import ActionChunk
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.encoder_pipeline import EncoderOutput, EncoderPipeline
from pes_ros.runtime.monitor.freeze_detector import FROZEN_DESCRIPTION
from pes_ros.runtime.policy_pipeline import PolicyPipeline
from pes_ros.runtime.recovery.camera_tracker import CameraTracker
from pes_ros.runtime.recovery.fallbacks import FallbackEncoders, load_policy_fallbacks
from pes_ros.runtime.recovery.status import MonitorStatus
from pes_ros.runtime.text_encoder import Instruction
from pes_ros.vision.preprocessing import Camera, ImagePreprocessor

_NO_FRAMES = "no frames"
_ON_PROBATION = "it failed recently, and is not used until it is stable"


@dataclass(frozen=True)
class InferenceOutput:
    """The result of processing one image of each slot."""

    chunk: ActionChunk | None
    """None if the observation is incomplete, as it is while a monitor holds."""
    encoder_outputs: dict[str, EncoderOutput]
    """By slot, except for the slots that had no image."""
    camera_status: dict[str, MonitorStatus]
    """By slot, for every slot."""


class InferencePipeline:
    """Runs a policy as the live graph does, without ROS.

    Args:
        decoder: The decoder, whose history is cleared.
        encoders: The initial encoder of each slot.
        cameras: The camera of each slot, which defines its preprocessing.
        monitoring: The response to a camera fault.
        fallback_encoders: The encoders that the monitors may recommend or swap in, besides the
            policy's own fallbacks, which the pipeline loads.
        blind_slots: Slots that need no image: each is unmonitored, and sends its mean latent.
        allow_incompatible: Decode the latents of incompatible encoders too, as a baseline.

    Attributes:
        cameras: The cameras by slot. An entry may be replaced between two frames.
    """

    def __init__(
        self,
        decoder: Decoder,
        encoders: Mapping[str, Encoder],
        cameras: Mapping[str, Camera],
        monitoring: MonitorSettings,
        *,
        fallback_encoders: Sequence[Encoder] = (),
        blind_slots: Collection[str] = (),
        allow_incompatible: bool = False,
    ) -> None:
        self._decoder = decoder
        self._monitoring = monitoring
        self._blind_slots = blind_slots
        self._allow_incompatible = allow_incompatible
        self.cameras = dict(cameras)
        self.encoder_pipelines = {
            slot: EncoderPipeline(
                slot,
                encoder,
                replace(monitoring, monitor=MONITOR_OFF) if slot in blind_slots else monitoring,
                fallbacks=FallbackEncoders(self._load_fallbacks(slot, encoder), fallback_encoders),
                slot_specs=decoder.slot_specs,
            )
            for slot, encoder in encoders.items()
        }
        self.instruction: Instruction | None = None
        self.reset()

    @property
    def camera_tracker(self) -> CameraTracker:
        return self._policy_pipeline.camera_tracker

    def reset(self) -> None:
        """Discard all state that earlier frames left. The encoders and the instruction stay."""
        self._preprocessors: dict[str, ImagePreprocessor] = {}
        self._absent_slots: Collection[str] = ()
        self._decoder.clear_history()
        self._policy_pipeline = PolicyPipeline(
            self._decoder, self._monitoring, allow_incompatible=self._allow_incompatible
        )
        for slot, pipeline in self.encoder_pipelines.items():
            pipeline.reset()
            self._register_encoder(slot)

    def swap_encoder(self, slot: str, encoder: Encoder, camera: Camera) -> None:
        """Give `slot` an encoder and a camera, or raise `PesError` and change nothing."""
        fallbacks = self._load_fallbacks(slot, encoder)
        self.encoder_pipelines[slot].swap_encoder(encoder, camera, fallbacks)
        self.cameras[slot] = camera
        self._register_encoder(slot)

    def preprocess_frames(self, frames: Mapping[str, ImageArray]) -> dict[str, ImageArray]:
        """Convert each slot's raw frame to its encoder's input, as the camera node does."""
        for slot in frames:
            preprocessor = self._preprocessors.get(slot)
            if not preprocessor or preprocessor.camera != self.cameras[slot]:
                self._preprocessors[slot] = ImagePreprocessor(self.cameras[slot])
        return {slot: self._preprocessors[slot](frame) for slot, frame in frames.items()}

    def add_state(self, stamp_ns: int, state: Array) -> None:
        """Add a measurement (axes,) of the robot's state, for `process_images`."""
        pose, opening = self._decoder.robot.action_space.split_action(state)
        self._policy_pipeline.synchronizer.add_pose(stamp_ns, pose)
        if opening is not None:
            self._policy_pipeline.synchronizer.add_gripper(stamp_ns, opening)

    def process_images(self, images: Mapping[str, ImageArray], stamp_ns: int) -> InferenceOutput:
        """Encode `images`, captured at `stamp_ns`, and synchronize them with the added states.

        A slot that `images` lacks counts as dead after its timeout, as in the live graph.
        """
        outputs = self._encode_images(images)
        for slot, output in outputs.items():
            if output.latent:
                self._policy_pipeline.add_latent(slot, stamp_ns, output.latent)
        chunk = self._policy_pipeline.predict_chunk()
        return self._create_output(chunk, outputs)

    def process_observation(self, observation: Observation[ImageArray]) -> InferenceOutput:
        """Encode and decode images and a state (state_width,) that are already synchronized.

        A slot that the observation lacks counts as dead at once.
        """
        outputs = self._encode_images(observation.views)
        latents = {slot: output.latent for slot, output in outputs.items() if output.latent}
        for slot in self._absent_slots:
            self.camera_tracker.record_absence(slot)
        for slot, latent in latents.items():
            self.camera_tracker.record_latent(slot, observation.stamp_ns, latent.vector)
        encoded = Observation(observation.stamp_ns, latents, observation.state)
        chunk = self._policy_pipeline.decode_observation(encoded)
        return self._create_output(chunk, outputs)

    def get_camera_status(self) -> dict[str, MonitorStatus]:
        """Return the status of each slot's encoder pipeline, with what the policy knows added."""
        return {slot: self._get_slot_status(slot) for slot in self.encoder_pipelines}

    def _create_output(
        self, chunk: ActionChunk | None, outputs: dict[str, EncoderOutput]
    ) -> InferenceOutput:
        camera_status = {
            slot: self._get_slot_status(slot, outputs.get(slot)) for slot in self.encoder_pipelines
        }
        return InferenceOutput(chunk, outputs, camera_status)

    def _get_slot_status(self, slot: str, output: EncoderOutput | None = None) -> MonitorStatus:
        status = output.monitor_status if output else self.encoder_pipelines[slot].get_status()
        tracker = self.camera_tracker
        is_missing = slot in tracker.missing_slots
        step = RecoveryStep.WITHOUT_CAMERA if is_missing else status.step
        if slot in self._absent_slots:
            fault = _NO_FRAMES
            step = step if is_missing else RecoveryStep.HOLD
        elif tracker.is_frozen(slot):
            fault = FROZEN_DESCRIPTION
            step = tracker.get_step(slot)
        elif is_missing:
            fault = status.fault or _ON_PROBATION
        else:
            return status
        return replace(status, step=step, fault=fault, alarm=fault)

    def _encode_images(self, images: Mapping[str, ImageArray]) -> dict[str, EncoderOutput]:
        self._policy_pipeline.instruction = self.instruction
        outputs = {}
        for slot, pipeline in self.encoder_pipelines.items():
            if slot in self._blind_slots:
                encoder = pipeline.encoder
                latent = encoder.label_latent(encoder.compute_mean_latent(), self.instruction)
                outputs[slot] = EncoderOutput(latent, pipeline.get_status(), False, None)
            elif slot in images:
                outputs[slot] = self._encode_image(slot, images[slot])
        self._absent_slots = self.encoder_pipelines.keys() - outputs.keys()
        return outputs

    def _encode_image(self, slot: str, image: ImageArray) -> EncoderOutput:
        pipeline = self.encoder_pipelines[slot]
        pipeline.instruction = self.instruction
        output = pipeline.process_image(image)
        self.camera_tracker.set_condition(slot, pipeline.get_condition())
        if output.has_swapped:
            self._register_encoder(slot)
            # A fallback encoder has the same crop, but its aspect ratio may differ slightly.
            aspect_ratio = pipeline.encoder.info.camera.aspect_ratio
            self.cameras[slot] = replace(self.cameras[slot], aspect_ratio=aspect_ratio)
        return output

    def _load_fallbacks(self, slot: str, encoder: Encoder) -> list[Encoder]:
        if self._monitoring.monitor == MONITOR_OFF:
            return []
        return load_policy_fallbacks(slot, encoder, self._decoder.path.parent)

    def _register_encoder(self, slot: str) -> None:
        encoder = self.encoder_pipelines[slot].encoder
        self._policy_pipeline.register_encoders(slot, {encoder.label: encoder.signature})
