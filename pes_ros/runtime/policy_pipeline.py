"""The path from latents and state to actions, shared by the policy node and in-process use."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pes_ros.config.monitor import MissingCameraSettings
from pes_ros.core.actions import SECOND_NS, ActionChunk
from pes_ros.core.synchronization.synchronizer import Observation, ObservationSynchronizer
from pes_ros.core.synchronization.timing import ChunkTimingMonitor
from pes_ros.errors import PesError
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import LabeledLatent
from pes_ros.runtime.monitor.freeze_detector import FROZEN_DESCRIPTION
from pes_ros.runtime.recovery.camera_tracker import CameraTracker
from pes_ros.runtime.signatures import EncoderSignature, find_incompatibility
from pes_ros.runtime.text_encoder import Instruction

_MAX_REGISTERED_ENCODERS = 8
_IDLE_TIMEOUT_PERIODS = 1.5
_MIN_IDLE_TIMEOUT_S = 0.075


class PolicyPipeline:
    """Synchronizes latents with the robot's state, and decodes those of compatible encoders.

    Args:
        decoder: The initial decoder.
        settings: Whether, and how fast, to run without a failed camera.
        clock: Returns the time in nanoseconds. By default, each chunk has zero latency.
        check_timing: Refuse chunks that are too short for the measured latency and frame rate.
        allow_incompatible: Decode the latents of incompatible encoders too, as a baseline.

    Attributes:
        synchronizer: Takes the robot's state.
        camera_tracker: Takes each encoder's condition.
        encoder_labels: By slot, the label of the encoder that contributed to the last chunk.
        camera_faults: By slot, the fault for which its monitor holds, or an empty string.
        last_rejection: Why input was rejected since the last chunk, if it was.
        latency_ns: The age of the last chunk's observation when that chunk was ready.
    """

    def __init__(
        self,
        decoder: Decoder,
        settings: MissingCameraSettings | None = None,
        *,
        clock: Callable[[], int] | None = None,
        check_timing: bool = False,
        allow_incompatible: bool = False,
    ) -> None:
        self.decoder = decoder
        self.instruction: Instruction | None = None
        self.synchronizer: ObservationSynchronizer[LabeledLatent] = ObservationSynchronizer(
            list(decoder.slot_specs), decoder.robot.action_space
        )
        self.camera_tracker = CameraTracker(decoder, settings or MissingCameraSettings())
        self.is_arm_disabled = False
        self.encoder_labels: dict[str, str] = {}
        self.camera_faults: dict[str, str] = {}
        self.last_rejection: str | None = None
        self.latency_ns = 0
        self._clock = clock
        self._timing_monitor = ChunkTimingMonitor() if check_timing else None
        self._allow_incompatible = allow_incompatible
        self._signatures: dict[str, dict[str, EncoderSignature]] = {
            slot: {} for slot in decoder.slot_specs
        }
        self._incompatibilities: dict[tuple[str, str], str | None] = {}
        self._pending_observation: Observation[LabeledLatent] | None = None
        self._excluded_slots: frozenset[str] = frozenset()
        self._last_chunk_ns = 0

    def register_encoders(self, slot: str, signatures: Mapping[str, EncoderSignature]) -> None:
        """Check `signatures`, by label, against the decoder. The last is the active encoder's."""
        registered = self._signatures[slot]
        slot_spec = self.decoder.slot_specs[slot]
        for label, signature in signatures.items():
            registered.pop(label, None)
            registered[label] = signature
            self._incompatibilities[slot, label] = find_incompatibility(signature, slot_spec)
        for label in list(registered)[:-_MAX_REGISTERED_ENCODERS]:
            del registered[label]
            del self._incompatibilities[slot, label]

    def swap_decoder(self, decoder: Decoder) -> None:
        """Switch to `decoder`, or raise `PesError` and change nothing.

        It may be incompatible with the active encoders only while the arm is disabled.
        """
        decoder.require_rig(self.decoder.robot, list(self.decoder.slot_specs))
        if decoder.slot_specs.keys() != self.decoder.slot_specs.keys():
            raise PesError(f"{decoder.path} lacks a slot of the running policy. Launch it again.")
        incompatibilities = {
            (slot, label): find_incompatibility(signature, decoder.slot_specs[slot])
            for slot, signatures in self._signatures.items()
            for label, signature in signatures.items()
        }
        for slot, signatures in self._signatures.items():
            reason = incompatibilities[slot, list(signatures)[-1]] if signatures else None
            if reason and not self.is_arm_disabled:
                raise PesError(
                    f"The running {slot} encoder is incompatible with {decoder.path}: {reason}. To "
                    "change the whole policy, disable the arm, then set the decoder, then the "
                    "encoders."
                )
        self.decoder = decoder
        self._incompatibilities = incompatibilities
        self.camera_tracker.configure(decoder, self.camera_tracker.settings)

    def add_latent(self, slot: str, stamp_ns: int, latent: LabeledLatent) -> None:
        """Add the latent of a frame that was captured at `stamp_ns`."""
        self.synchronizer.add_view(slot, stamp_ns, latent)
        self.camera_tracker.record_latent(slot, stamp_ns, latent.vector)

    def process_latent(self, slot: str, stamp_ns: int, latent: LabeledLatent) -> ActionChunk | None:
        """Call `add_latent`, and then `predict_chunk`."""
        self.add_latent(slot, stamp_ns, latent)
        return self.predict_chunk()

    def predict_chunk(self) -> ActionChunk | None:
        """Decode the synchronizer's newest complete observation, or return None if it has none."""
        if self._excluded_slots != self.camera_tracker.missing_slots:
            self._excluded_slots = self.camera_tracker.missing_slots
            self.synchronizer.set_excluded_slots(self._excluded_slots)
        observation = self.synchronizer.pop_observation() or self._pending_observation
        self._pending_observation = None
        return self.decode_observation(observation) if observation else None

    def decode_observation(self, observation: Observation[LabeledLatent]) -> ActionChunk | None:
        """Return the chunk for `observation`, or None if a camera that is required has failed.

        Raises `PesError` if the chunk must not be executed for another reason.
        """
        tracker = self.camera_tracker
        tracker.detect_frozen_cameras(observation)
        latents = {
            slot: latent
            for slot, latent in observation.views.items()
            if not tracker.is_withheld(slot)
        }
        if len(latents) + len(tracker.missing_slots) < len(self.decoder.slot_specs):
            return None
        for slot, latent in latents.items():
            if (slot, latent.encoder_label) not in self._incompatibilities:
                # A new encoder's first latent can arrive before its signature.
                self._pending_observation = observation
                raise PesError(
                    f"the signature of the {slot} encoder {latent.encoder_label} has not arrived"
                )
            self._validate_latent(slot, latent)
        self.encoder_labels = {slot: latent.encoder_label for slot, latent in latents.items()}
        vectors = {slot: latent.vector for slot, latent in latents.items()}
        vectors |= {slot: self.decoder.missing_latents[slot] for slot in tracker.missing_slots}
        chunk = self.decoder(Observation(observation.stamp_ns, vectors, observation.state))
        if tracker.missing_slots:
            chunk = replace(chunk, speed_fraction=tracker.speed_fraction)
        now_ns = self._clock() if self._clock else chunk.stamp_ns
        if self._timing_monitor:
            rate_hz = self.decoder.info.rate_hz
            self._timing_monitor.update(chunk, rate_hz, now_ns, self.is_arm_disabled)
            if self._timing_monitor.problem:
                raise PesError(self._timing_monitor.problem)
        self._last_chunk_ns = now_ns
        self.latency_ns = now_ns - chunk.stamp_ns
        self.last_rejection = None
        return chunk

    def describe_problem(self, now_ns: int) -> str:
        """Return why there is no recent chunk at `now_ns`, or an empty string if there is one."""
        timeout_s = max(_MIN_IDLE_TIMEOUT_S, _IDLE_TIMEOUT_PERIODS / self.decoder.info.rate_hz)
        if abs(now_ns - self._last_chunk_ns) <= timeout_s * SECOND_NS:
            return ""
        if self.decoder.text_encoder_id and not self.instruction:
            return "no instruction is set"
        faults = [f"{slot} camera: {fault}" for slot, fault in self.find_camera_faults().items()]
        return self.last_rejection or "; ".join(faults) or self.synchronizer.blocking_reason

    def find_camera_faults(self) -> dict[str, str]:
        """Return, by slot, each fault in a camera's frames that blocks the actions."""
        tracker = self.camera_tracker
        faults = {
            slot: FROZEN_DESCRIPTION if tracker.is_withheld(slot) else self.camera_faults.get(slot)
            for slot in self.decoder.slot_specs
            if slot not in tracker.missing_slots
        }
        return {slot: fault for slot, fault in faults.items() if fault}

    def _validate_latent(self, slot: str, latent: LabeledLatent) -> None:
        reason = self._incompatibilities[slot, latent.encoder_label]
        if reason and not self._allow_incompatible:
            raise PesError(f"the {slot} encoder is incompatible: {reason}")
        width = self.decoder.slot_specs[slot].interface.width
        if len(latent.vector) != width:
            raise PesError(
                f"the {slot} latent has the wrong length: expected {width}, "
                f"got {len(latent.vector)}"
            )
        has_instruction = self.instruction and latent.label.endswith(self.instruction.tag)
        if self.decoder.text_encoder_id and not has_instruction:
            raise PesError(f"the {slot} encoder still follows another instruction")
