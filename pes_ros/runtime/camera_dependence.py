"""How much of a decoder's use of vision rests on each camera, estimated from its probes alone."""

from collections.abc import Callable, Mapping

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.runtime.signatures import SlotSpec

_PROBE_COUNT = 16
_MIN_ERROR = 1e-9


def estimate_dependences(
    slot_specs: Mapping[str, SlotSpec], predict_actions: Callable[[Mapping[str, Array]], Array]
) -> dict[str, float]:
    """Return each slot's action error without its camera, divided by that without any camera.

    `predict_actions` maps a latent for each slot to a relative chunk. A camera is removed by
    replacing its latents with their mean.
    """
    if len(slot_specs) == 1:
        return dict.fromkeys(slot_specs, 1.0)
    latents = {}
    for slot, spec in slot_specs.items():
        features = spec.probe_features[:: max(1, len(spec.probe_features) // _PROBE_COUNT)]
        pseudoinverse = np.linalg.pinv(spec.projection.astype(np.float32))
        latents[slot] = (features @ pseudoinverse).astype(np.float32)
    means = {slot: values.mean(0) for slot, values in latents.items()}
    probes = [
        dict(zip(latents, rows, strict=True)) for rows in zip(*latents.values(), strict=False)
    ]
    expected_actions = np.array([predict_actions(probe) for probe in probes])
    axis_scales = expected_actions.std((0, 1)) + _MIN_ERROR

    def compute_error(substitutes: Mapping[str, Array]) -> float:
        actions = np.array([predict_actions({**probe, **substitutes}) for probe in probes])
        return float((np.abs(actions - expected_actions) / axis_scales).mean())

    blind_error = max(compute_error(means), _MIN_ERROR)
    return {
        slot: float(np.fmin(compute_error({slot: mean}) / blind_error, 1))
        for slot, mean in means.items()
    }
