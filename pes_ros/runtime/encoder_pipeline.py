"""The path of one slot from image to latent, shared by the encoder node and in-process use."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from pes_ros.config.monitor import MONITOR_OFF, RecoveryStep, SlotMonitorSettings
from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.compatibility import SlotContext, require_compatibility
from pes_ros.runtime.encoder import Encoder, LabeledLatent
from pes_ros.runtime.monitor.camera_monitor import CameraMonitor
from pes_ros.runtime.monitor.recalibration import Recalibration
from pes_ros.runtime.recovery.camera_tracker import EncoderCondition
from pes_ros.runtime.recovery.fallbacks import FallbackEncoders
from pes_ros.runtime.recovery.status import MonitorStatus
from pes_ros.runtime.signatures import SlotSpec
from pes_ros.runtime.text_encoder import Instruction
from pes_ros.vision.alignment.realigner import Realigner
from pes_ros.vision.alignment.warp import CameraWarp
from pes_ros.vision.preprocessing import Camera


@dataclass(frozen=True)
class EncoderOutput:
    """The result of processing one image."""

    latent: LabeledLatent | None
    """None while the monitor holds."""
    monitor_status: MonitorStatus
    has_swapped: bool
    """Whether an automatic swap or a finished recalibration replaced the encoder."""
    image: ImageArray | None
    """The input of the monitor and the encoder, after any realignment."""
    is_realigned: bool = False


class EncoderPipeline:
    """Realigns, monitors and encodes a slot's images, and applies swaps and recalibrations.

    Attributes:
        instruction: The policy's instruction, which a language-conditioned encoder requires.
        recalibration_status: The state or the outcome of the latest recalibration, for display.
    """

    def __init__(
        self,
        slot: str,
        encoder: Encoder,
        settings: SlotMonitorSettings,
        *,
        fallbacks: FallbackEncoders | None = None,
        slot_specs: Mapping[str, SlotSpec] | None = None,
        fixed_crop: bool = False,
    ) -> None:
        self.monitor = CameraMonitor(encoder, settings)
        self.monitor.fallbacks = fallbacks or FallbackEncoders()
        self._initial_label = encoder.label
        self._realigner: Realigner | None = None
        self._adopt_alignment_reference(encoder)
        self.instruction: Instruction | None = None
        self.recalibration_status = ""
        self._slot = SlotContext(name=slot, slot_specs=slot_specs or {}, fixed_crop=fixed_crop)
        self._image_shape: tuple[int, ...] | None = None
        self._recalibration: Recalibration | None = None

    @property
    def encoder(self) -> Encoder:
        return self.monitor.encoder

    @property
    def camera(self) -> Camera | None:
        return self._slot.camera

    @property
    def is_recalibrating(self) -> bool:
        return self._recalibration is not None

    @property
    def warp(self) -> CameraWarp | None:
        """The correction of a bump that is applied to the images, if there is one."""
        return self._realigner.warp if self._realigner else None

    @property
    def step(self) -> RecoveryStep:
        """The last step of recovery that is in effect, of those that need no other slot."""
        if self.monitor.is_holding:
            return RecoveryStep.HOLD
        if self.encoder.label != self._initial_label or self.monitor.swap_cause:
            return RecoveryStep.SWAP
        return RecoveryStep.REALIGN if self.warp else RecoveryStep.NONE

    def get_status(self) -> MonitorStatus:
        """Return a snapshot of the current state."""
        monitor = self.monitor
        recommended = monitor.recommended_encoder
        return MonitorStatus(
            step=self.step,
            fault=monitor.fault,
            alarm=self.describe_alarm(),
            anomaly_score=monitor.anomaly_score,
            encoder=self.encoder.path,
            recommended_encoder=recommended.path if recommended else None,
        )

    def describe_alarm(self) -> str | None:
        """Return the camera's fault, even if an automatic step has recovered from it, or None."""
        alarm = self.monitor.describe_fault() or self.monitor.swap_cause
        if warp := self.warp:
            bump = f"the camera was bumped ({warp}), and its images are realigned"
            return f"{alarm}; {bump}" if alarm else bump
        return alarm

    def get_condition(self) -> EncoderCondition:
        """Return what the policy needs to decide whether to run without this camera."""
        monitor = self.monitor
        mode = monitor.settings.monitor if monitor.is_enabled else MONITOR_OFF
        return EncoderCondition(self.step, mode, monitor.is_unusable)

    def reset(self) -> None:
        """Discard all state that earlier frames left. The active encoder stays."""
        self.monitor.reset()
        if self._realigner:
            self._realigner.reset()

    def set_slot_specs(self, slot_specs: Mapping[str, SlotSpec]) -> None:
        """Set the decoder's specifications, against which every later swap is checked."""
        self._slot = replace(self._slot, slot_specs=slot_specs)

    def set_camera(self, camera: Camera) -> None:
        """Set the settings of a camera that adopts each encoder's crop and aspect ratio."""
        # A camera's image size is constant, and the launch has compared it with the encoder's.
        image_size_px = self.encoder.info.camera.image_size_px
        previous = self._slot.camera
        self._slot = replace(self._slot, camera=replace(camera, image_size_px=image_size_px))
        if self._realigner and previous and previous.crop != camera.crop:
            self._realigner.reset()

    def process_image(
        self,
        image: ImageArray,
        now_ns: int | None = None,
        on_latent: Callable[[LabeledLatent], None] | None = None,
    ) -> EncoderOutput:
        """Realign, monitor and encode one preprocessed image.

        Args:
            image: A uint8 image of the shape `encoder.info.camera.shape`.
            now_ns: The time that paces a recalibration. By default, the monotonic clock's.
            on_latent: Called with the output's latent as soon as it exists. That is before the
                monitor runs, unless this image could trigger a hold or a swap.
        """
        encoder = self.encoder
        self._image_shape = image.shape
        encoder.require_image_shape(image.shape)
        image = self._realign_image(image)
        latent = self._encode_image(image, on_latent) if self.monitor.is_settled else None
        is_realigning = self._realigner is not None and self._realigner.is_estimating
        self.monitor.process_image(image, self._slot, self.instruction, is_realigning)
        if self.encoder is not encoder:
            self._cancel_recalibration()
        if latent is None and not self.monitor.is_holding:
            latent = self._encode_image(image, on_latent)
        if self._recalibration:
            now_ns = time.monotonic_ns() if now_ns is None else now_ns
            self._update_recalibration(self._recalibration, image, now_ns)
        return EncoderOutput(
            latent=latent,
            monitor_status=self.get_status(),
            has_swapped=self.encoder is not encoder,
            image=image,
            is_realigned=self.warp is not None,
        )

    def swap_encoder(
        self,
        encoder: Encoder,
        camera: Camera | None = None,
        policy_fallbacks: Sequence[Encoder] | None = None,
    ) -> None:
        """Make `encoder` the primary one, or raise `PesError` and change nothing.

        A `camera` or `policy_fallbacks` that is given replaces the current one.
        """
        slot = replace(self._slot, camera=camera) if camera else self._slot
        if encoder.label != self.encoder.label:
            if not slot.slot_specs:
                raise PesError(
                    "No policy has announced its interface, so compatibility cannot be checked."
                )
            require_compatibility(encoder, slot)
            if self._image_shape and not slot.camera:
                encoder.require_image_shape(self._image_shape)
        self._slot = slot
        self._adopt_alignment_reference(encoder)
        self.monitor.set_primary_encoder(encoder)
        if policy_fallbacks is not None:
            self.monitor.fallbacks = replace(self.monitor.fallbacks, from_policy=policy_fallbacks)
        self._cancel_recalibration()

    def start_recalibration(self, duration_s: float) -> None:
        """Start to sample images. The current anomaly model applies until a new one is accepted."""
        self._recalibration = Recalibration(self.encoder, duration_s)
        self.recalibration_status = "running"

    def _adopt_alignment_reference(self, encoder: Encoder) -> None:
        """Keep the estimate of a bump only if `encoder` expects the same view as before."""
        reference = encoder.alignment_reference
        fallback_labels = [fallback.label for fallback in self.monitor.fallbacks.from_policy]
        if self._realigner and (
            reference == self._realigner.reference or encoder.label in fallback_labels
        ):
            return
        self._realigner = Realigner(reference) if reference else None

    def _realign_image(self, image: ImageArray) -> ImageArray:
        realigner = self._realigner
        if not realigner:
            return image
        settings = self.monitor.settings
        if not settings.realign or settings.monitor == MONITOR_OFF:
            realigner.reset()
            return image
        previous_warp = realigner.warp
        was_estimating = realigner.is_estimating
        corrected = realigner.process_image(image)
        if was_estimating and realigner.warp is not previous_warp:
            self.monitor.reset_backoff()
        return corrected

    def _encode_image(
        self, image: ImageArray, on_latent: Callable[[LabeledLatent], None] | None
    ) -> LabeledLatent:
        vector = self.encoder(image, self.instruction)
        latent = self.encoder.label_latent(vector, self.instruction)
        if on_latent:
            on_latent(latent)
        return latent

    def _cancel_recalibration(self) -> None:
        if self._recalibration:
            self._end_recalibration("cancelled by a swap")

    def _update_recalibration(
        self, recalibration: Recalibration, image: ImageArray, now_ns: int
    ) -> None:
        try:
            result = recalibration.add_image(image, now_ns)
        except (PesError, OSError) as error:
            self._end_recalibration(f"refused: {error}")
            return
        if result:
            self.monitor.set_primary_encoder(result.encoder)
            self._end_recalibration(
                f"done: {result.outlier_count} of {result.frame_count} frames were outliers"
            )

    def _end_recalibration(self, status: str) -> None:
        self._recalibration = None
        self.recalibration_status = status
