"""The monitor of an adapted encoder, for which the camera's present damage is normal."""

from collections.abc import Sequence

import numpy as np

from pes_ros.core.array_types import ImageArray
from pes_ros.runtime.monitor.anomaly_model import calibrate_anomaly_model
from pes_ros.runtime.monitor.harm_model import HarmModel
from pes_ros.runtime.monitor.harm_recalibration import fit_scene
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES, MonitorModel

_MAX_LIVE_FRAME_COUNT = 40


def calibrate_monitor(
    previous: MonitorModel | None, synthetic_runs: Sequence[ImageArray], live_frames: ImageArray
) -> MonitorModel:
    """Return a model of the kind of `previous` that accepts both kinds of faulty images.

    `synthetic_runs` are training frames under the estimated fault, and cover the whole task.
    """
    images = np.concatenate(synthetic_runs)
    live_frames = live_frames[-_MAX_LIVE_FRAME_COUNT:]
    live_frames = np.concatenate([live_frames[:1].repeat(DEBOUNCE_FRAMES, 0), live_frames])
    if isinstance(previous, HarmModel):
        return fit_scene(previous, images).extend_threshold([*synthetic_runs, live_frames])
    run_indices = np.repeat(np.arange(len(synthetic_runs)), list(map(len, synthetic_runs)))
    return calibrate_anomaly_model(images, run_indices).extend_thresholds(live_frames)
