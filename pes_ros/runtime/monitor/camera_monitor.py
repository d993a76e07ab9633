"""Fault detection on one slot's images, the swap to a fallback encoder, and the swap back."""

from collections import deque

from pes_ros.config.monitor import MONITOR_HOLD, MONITOR_OFF, SlotMonitorSettings
from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.compatibility import SlotContext
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.monitor.fault_causes import CAUSE_DESCRIPTIONS, FaultCause
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES
from pes_ros.runtime.recovery.fallbacks import FallbackEncoders, is_latent_in_range
from pes_ros.runtime.recovery.score_history import ScoreHistory
from pes_ros.runtime.text_encoder import Instruction

_RECENT_FRAME_COUNT = 2 * DEBOUNCE_FRAMES
MAX_RECOVERY_FRAMES = 6
"""The longest wait for realignment or a swap, from the start of a fault. At 10 Hz, the next step
then begins before the arm has held for half a second."""


class CameraFaultError(PesError):
    """A camera has a fault that no permitted step has recovered from, so there are no actions."""


class CameraMonitor:
    """Scores each image for the active encoder, debounces the result, and selects the encoder.

    Attributes:
        primary_encoder: The encoder that the user chose, which is active unless a fallback is.
        fault: The description of the active encoder's fault. It persists across a manual swap,
            until the images are normal for the new encoder.
        is_unusable: Whether neither realignment nor a permitted swap has cleared `fault`.
        swap_cause: While a fallback is active, the fault for which it was swapped in.
        recommended_encoder: During a fault, the encoder that matches the images.
    """

    def __init__(self, encoder: Encoder, settings: SlotMonitorSettings) -> None:
        self.settings = settings
        self.fallbacks = FallbackEncoders()
        self._recent_images: deque[ImageArray] = deque(maxlen=_RECENT_FRAME_COUNT)
        self._frame_count = 0
        self._fault_start_frame = 0
        self.primary_encoder = encoder
        self.fault: str | None = None
        self.is_unusable = False
        self.swap_cause: str | None = None
        self.recommended_encoder: Encoder | None = None
        self._active = ScoreHistory(encoder)
        self._histories = {encoder: self._active}

    @property
    def encoder(self) -> Encoder:
        """The active encoder. With `settings.auto_swap`, `process_image` may replace it."""
        return self._active.encoder

    @property
    def is_enabled(self) -> bool:
        return self.settings.monitor != MONITOR_OFF and self.encoder.anomaly_model is not None

    @property
    def anomaly_score(self) -> float | None:
        """The score of the last image, if it was scored. Above 1 is anomalous."""
        return self._active.score.value if self._active.score else None

    @property
    def is_holding(self) -> bool:
        """Whether latents must be withheld, which makes the arm hold its position."""
        return self.fault is not None and self.settings.monitor == MONITOR_HOLD

    @property
    def is_settled(self) -> bool:
        """Whether the active encoder will encode the next image, whatever its anomaly score."""
        if self.settings.monitor != MONITOR_HOLD and not self.settings.auto_swap:
            return True
        return (
            not self.fault
            and self._active.anomalous_count + 1 < DEBOUNCE_FRAMES
            and self.encoder is self.primary_encoder
        )

    def set_primary_encoder(self, encoder: Encoder) -> None:
        """Make `encoder` the active one, to which the monitor returns after any later swap."""
        self.primary_encoder = encoder
        self.swap_cause = None
        self._discard_scores(encoder)

    def reset(self) -> None:
        """Discard the fault and the recent images. The active encoder stays."""
        self._clear_fault()
        self._discard_scores(self.encoder)

    def reset_backoff(self) -> None:
        """Forget earlier relapses of the active encoder, because their cause was corrected."""
        self._active.backoff.factor = 1

    def describe_fault(self) -> str | None:
        """Return the current fault with the result of the fallback search, or None."""
        if self.fault and self.recommended_encoder:
            return f"{self.fault}; {self.recommended_encoder.path} matches"
        if self.is_unusable and self.fallbacks:
            return f"{self.fault}; no fallback encoder matches"
        return self.fault

    def process_image(
        self,
        image: ImageArray,
        slot: SlotContext | None = None,
        instruction: Instruction | None = None,
        is_realigning: bool = False,
    ) -> None:
        """Update `fault` and, if `slot` is given, search for a fallback encoder for that slot.

        While `is_realigning`, the search is deferred for up to `MAX_RECOVERY_FRAMES`, except for
        a crack.
        """
        if not self.is_enabled:
            if self._recent_images or self.fault:
                self.reset()
            return
        self._recent_images.append(image)
        self._frame_count += 1
        self._active.update(self._recent_images, self._frame_count)
        self._update_fault()
        if self.fault:
            self._respond_to_fault(slot, instruction, is_realigning)
        elif self.settings.auto_swap and self.encoder is not self.primary_encoder:
            primary = self._update_history(self.primary_encoder)
            if primary.allows_return:
                self._activate_encoder(primary)

    def _update_fault(self) -> None:
        active = self._active
        if self.fault and active.accepts_frames:
            self._activate_encoder(active)
        elif not self.fault and active.score and active.anomalous_count >= DEBOUNCE_FRAMES:
            self.fault = active.score.description
            self._fault_start_frame = self._frame_count
            active.backoff.record_failure(self._frame_count)

    def _respond_to_fault(
        self, slot: SlotContext | None, instruction: Instruction | None, is_realigning: bool
    ) -> None:
        is_overdue = self._frame_count - self._fault_start_frame >= MAX_RECOVERY_FRAMES
        is_clearing = 0 < self._active.normal_count < DEBOUNCE_FRAMES
        # The lines of a crack start a search for a bump, which then almost never finds one.
        may_be_bump = is_realigning and self.fault != CAUSE_DESCRIPTIONS[FaultCause.CRACK]
        if not is_overdue and (may_be_bump or is_clearing):
            return
        candidates = self._update_candidates(slot) if slot else []
        match = self._select_match(candidates, instruction)
        self.recommended_encoder = match.encoder if match else None
        if match and self.settings.auto_swap:
            self._activate_encoder(match)
            return
        is_swap_pending = self.settings.auto_swap and any(
            candidate.normal_count and not candidate.accepts_frames for candidate in candidates
        )
        self.is_unusable |= is_overdue or not is_swap_pending

    def _update_candidates(self, slot: SlotContext) -> list[ScoreHistory]:
        """Score the recent images for every other encoder that may serve `slot`."""
        if slot.name not in slot.slot_specs:
            return []
        shape = self._recent_images[-1].shape
        encoders = self.fallbacks.find_candidates(self.primary_encoder, slot, shape)
        return [
            self._update_history(encoder) for encoder in encoders if encoder is not self.encoder
        ]

    def _select_match(
        self, candidates: list[ScoreHistory], instruction: Instruction | None
    ) -> ScoreHistory | None:
        """Return the primary encoder if it matches, or else the match with the lowest scores."""
        matches = [candidate for candidate in candidates if candidate.accepts_frames]
        for match in matches:
            if match.encoder is self.primary_encoder:
                return match
        for match in sorted(matches, key=ScoreHistory.compute_mean_score):
            if is_latent_in_range(match.encoder, self._recent_images[-1], instruction):
                return match
        return None

    def _update_history(self, encoder: Encoder) -> ScoreHistory:
        if encoder not in self._histories:
            self._histories[encoder] = ScoreHistory(encoder)
        history = self._histories[encoder]
        history.update(self._recent_images, self._frame_count)
        return history

    def _activate_encoder(self, history: ScoreHistory) -> None:
        is_primary = history.encoder is self.primary_encoder
        self.swap_cause = None if is_primary else self.swap_cause or self.fault
        self._active = history
        history.backoff.record_recovery(self._frame_count)
        self._clear_fault()

    def _discard_scores(self, active_encoder: Encoder) -> None:
        self._active = ScoreHistory(active_encoder)
        self._histories = {active_encoder: self._active}
        self._recent_images.clear()
        self._fault_start_frame = self._frame_count
        self.recommended_encoder = None

    def _clear_fault(self) -> None:
        self.fault = None
        self.is_unusable = False
        self.recommended_encoder = None
