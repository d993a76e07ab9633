"""The cameras of a simulated rig during one episode, with its lighting and their latency."""

from collections import deque
from collections.abc import Mapping

from pes_ros.config.rig import SimSettings
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import Array
from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.sim.environment import SIM_RATE_HZ
from pes_ros.sim.rendering.lighting import sample_lighting
from pes_ros.sim.rendering.renderer import SnapshotRenderer
from pes_ros.vision.preprocessing import Camera


class CameraSimulator:
    """Renders each snapshot `settings.camera_lag_s` after it is taken."""

    def __init__(self, renderer: SnapshotRenderer, settings: SimSettings | None, seed: int) -> None:
        settings = settings or SimSettings()
        self._renderer = renderer
        self._lag_steps = round(settings.camera_lag_s * SIM_RATE_HZ)
        self._lighting = sample_lighting(seed) if settings.vary_lighting else None
        self._pending: deque[tuple[Array, int]] = deque()

    @property
    def lag_ns(self) -> int:
        """The age of each frame when it arrives."""
        return round(self._lag_steps * SECOND_NS / SIM_RATE_HZ)

    def __call__(
        self, snapshot: Array, stamp_ns: int, cameras: Mapping[str, Camera]
    ) -> dict[str, CapturedFrame]:
        """Queue this control period's snapshot, and return the frames that arrive now, by slot."""
        self._pending.append((snapshot, stamp_ns))
        if len(self._pending) <= self._lag_steps:
            return {}
        snapshot, stamp_ns = self._pending.popleft()
        return {
            slot: self._renderer.render_frame(snapshot, camera, stamp_ns, self._lighting)
            for slot, camera in cameras.items()
        }
