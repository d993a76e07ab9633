"""What the policy knows about each of its cameras, and which of them it runs without."""

from dataclasses import dataclass

import numpy as np

from pes_ros.config.monitor import (
    MONITOR_HOLD,
    MONITOR_OFF,
    MissingCameraSettings,
    MonitorMode,
    RecoveryStep,
)
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.encoder import LabeledLatent
from pes_ros.runtime.monitor.freeze_detector import FreezeDetector
from pes_ros.runtime.recovery.camera_selector import CameraSelector


@dataclass(frozen=True)
class EncoderCondition:
    """What a slot's encoder pipeline reports to the policy."""

    step: RecoveryStep = RecoveryStep.NONE
    monitor: MonitorMode = MONITOR_OFF
    """The mode that is in effect. It also applies to a frozen camera."""
    is_unusable: bool = False
    """Whether neither realignment nor a permitted swap has cleared the camera's fault."""


class CameraTracker:
    """Combines the encoders' reports, the timeouts and the detection of frozen frames.

    Attributes:
        missing_slots: The slots whose latents the decoder replaces with its `missing_latents`.
    """

    def __init__(self, decoder: Decoder, settings: MissingCameraSettings) -> None:
        slots = list(decoder.slot_specs)
        self._selector = CameraSelector(slots)
        self._conditions = dict.fromkeys(slots, EncoderCondition())
        self._freeze_detectors = {slot: FreezeDetector(decoder) for slot in slots}
        self._frozen_vectors: dict[str, Array] = {}
        self.missing_slots: frozenset[str] = frozenset()
        self.configure(decoder, settings)

    @property
    def speed_fraction(self) -> float:
        """The factor on the arm's speed limits."""
        return self.settings.reduced_speed_fraction if self.missing_slots else 1.0

    def configure(self, decoder: Decoder, settings: MissingCameraSettings) -> None:
        """Adopt `settings`, and the slots that `decoder` can spare."""
        self.settings = settings
        self._optional_slots = set(decoder.missing_latents)
        self._update_missing_slots()

    def set_condition(self, slot: str, condition: EncoderCondition) -> None:
        if condition != self._conditions[slot]:
            self._conditions[slot] = condition
            if condition.monitor == MONITOR_OFF:
                self._frozen_vectors.pop(slot, None)
            self._update_selector(slot)

    def record_latent(self, slot: str, stamp_ns: int, vector: Array) -> None:
        if slot in self._frozen_vectors and not np.array_equal(vector, self._frozen_vectors[slot]):
            del self._frozen_vectors[slot]
            self._update_selector(slot)
        self._selector.record_latent(slot, stamp_ns)
        self._update_missing_slots()

    def record_absence(self, slot: str) -> None:
        """Treat `slot` as dead until its next latent, without waiting for its timeout."""
        self._selector.record_absence(slot)
        self._update_missing_slots()

    def detect_frozen_cameras(self, observation: Observation[LabeledLatent]) -> None:
        """Compare each monitored slot's latent with its earlier ones."""
        for slot, latent in observation.views.items():
            if self._conditions[slot].monitor != MONITOR_OFF and not self.is_frozen(slot):
                detector = self._freeze_detectors[slot]
                if detector.update(latent.vector, observation.state, observation.stamp_ns):
                    self._frozen_vectors[slot] = latent.vector
                    self._update_selector(slot)

    def is_frozen(self, slot: str) -> bool:
        return slot in self._frozen_vectors

    def is_absent(self, slot: str) -> bool:
        """Return whether `slot` sends no latents, although its monitor does not hold."""
        return self._selector.is_absent(slot) and self._conditions[slot].step != RecoveryStep.HOLD

    def is_recovering(self, slot: str) -> bool:
        """Return whether `slot` holds only until realignment or a swap has been tried."""
        condition = self._conditions[slot]
        return condition.step == RecoveryStep.HOLD and not condition.is_unusable

    def is_withheld(self, slot: str) -> bool:
        """Return whether the latents that `slot` sends must not be decoded."""
        return slot in self.missing_slots or self._is_frozen_hold(slot)

    def get_step(self, slot: str) -> RecoveryStep:
        """Return the last step of recovery that is in effect for `slot`."""
        if slot in self.missing_slots:
            return RecoveryStep.WITHOUT_CAMERA
        if self.is_absent(slot) or self.is_withheld(slot):
            return RecoveryStep.HOLD
        return self._conditions[slot].step

    def is_permission_required(self) -> bool:
        """Return whether only `allow_missing_camera` keeps the policy from running."""
        return not self.settings.allow_missing_camera and self._selector.can_replace_failed_slots(
            self._optional_slots
        )

    def _is_frozen_hold(self, slot: str) -> bool:
        return self.is_frozen(slot) and self._conditions[slot].monitor == MONITOR_HOLD

    def _update_selector(self, slot: str) -> None:
        condition = self._conditions[slot]
        self._selector.set_condition(
            slot,
            is_unusable=condition.is_unusable or self.is_frozen(slot),
            is_holding=condition.step == RecoveryStep.HOLD or self._is_frozen_hold(slot),
        )
        self._update_missing_slots()

    def _update_missing_slots(self) -> None:
        self.missing_slots = frozenset()
        if self.settings.allow_missing_camera:
            self.missing_slots = self._selector.select_missing_slots(self._optional_slots)
