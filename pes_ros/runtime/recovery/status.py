"""The state of a camera slot's monitor and of its recovery."""

from dataclasses import dataclass
from pathlib import Path

from pes_ros.config.monitor import RecoveryStep


@dataclass(frozen=True, kw_only=True)
class MonitorStatus:
    """The state of one slot's camera after its latest frame."""

    step: RecoveryStep
    """The last step of recovery that is in effect."""
    fault: str | None
    """The description of the camera's fault, or None if its encoder can use its frames."""
    alarm: str | None
    """Like `fault`, but it also describes a fault that an automatic step has recovered from."""
    anomaly_score: float | None
    """The frame's score, above 1 if it is anomalous. None if no frame is being scored."""
    encoder: Path
    """The checkpoint of the active encoder."""
    recommended_encoder: Path | None
    """During a fault, the fallback encoder that matches the frames, if there is one."""

    @property
    def is_holding(self) -> bool:
        """Whether the fault blocks the policy's actions."""
        return self.step == RecoveryStep.HOLD
