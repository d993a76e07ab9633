"""Rendering of simulator snapshots for workflows that usually need no simulator."""

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.vision.preprocessing import Camera


def render_on_demand(task: str, snapshot: Array, camera: Camera) -> ImageArray:
    """Render `snapshot` of `task` through `camera`. The simulator is imported on the first call."""
    from pes_ros.sim.scene_cache import render_snapshot

    return render_snapshot(task, snapshot, camera)
