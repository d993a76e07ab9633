"""The log messages and the error through which `Policy` reports a camera fault."""

import logging
from collections.abc import Mapping

from pes_ros.config.monitor import RecoveryStep
from pes_ros.runtime.monitor.camera_monitor import CameraFaultError
from pes_ros.runtime.recovery.camera_tracker import CameraTracker
from pes_ros.runtime.recovery.status import MonitorStatus

_logger = logging.getLogger("pes_ros.runtime.policy")


def log_status_changes(
    previous: Mapping[str, MonitorStatus], current: Mapping[str, MonitorStatus]
) -> None:
    """Log each slot's new fault or step, except for a hold, which is an error."""
    for slot, status in current.items():
        last_status = previous[slot]
        has_new_step = status.step != last_status.step
        if status.encoder != last_status.encoder:
            _logger.warning("%s camera: swapped in %s.", slot, status.encoder)
        elif has_new_step and status.step == RecoveryStep.WITHOUT_CAMERA:
            _logger.warning("%s camera: %s. Running without it.", slot, status.fault)
        elif has_new_step and status.step == RecoveryStep.REALIGN:
            _logger.warning("%s camera: %s.", slot, status.alarm)
        elif status.fault and not (last_status.fault or status.is_holding):
            _logger.warning("%s camera: %s.", slot, status.fault)


def create_fault_error(
    camera_status: Mapping[str, MonitorStatus], tracker: CameraTracker
) -> CameraFaultError:
    """Return an error that names each camera that blocks the actions, and what to do next."""
    sentences = []
    for slot, status in camera_status.items():
        if not status.is_holding:
            continue
        sentences.append(f"{slot} camera: {status.fault}.")
        if tracker.is_recovering(slot):
            sentences.append("Recovery is in progress, so keep passing new frames.")
        elif tracker.is_absent(slot) or tracker.is_frozen(slot):
            sentences.append("Check its cable and its driver.")
        elif path := status.recommended_encoder:
            sentences.append(f"A fallback matches: call `swap_encoder({slot!r}, {str(path)!r})`.")
        else:
            sentences.append(
                "Clean it or move it back, or call `adapt_encoder` and `swap_encoder`."
            )
    if tracker.is_permission_required():
        sentences.append("To run without it, load the policy with `allow_missing_camera`.")
    return CameraFaultError(" ".join(sentences))
