"""One environment and one renderer for each scene in each process."""

import atexit
from dataclasses import replace
from functools import cache

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.sim.environment import SimEnvironment
from pes_ros.sim.rendering.renderer import SnapshotRenderer
from pes_ros.system.malloc import retain_freed_memory
from pes_ros.vision.faults.viewpoint import ZERO_OFFSET, OffsetArgument, move_view
from pes_ros.vision.preprocessing import Camera


@cache
def load_scene(scene: str) -> tuple[SimEnvironment, SnapshotRenderer]:
    """Return this process's environment and renderer for `scene`, and build them on first use."""
    retain_freed_memory()
    environment = SimEnvironment(scene)
    renderer = SnapshotRenderer(environment)
    # The context must be freed before MuJoCo terminates the EGL display, which it does at exit.
    atexit.register(renderer.close)
    return environment, renderer


def render_snapshot(
    scene: str,
    snapshot: Array,
    camera: Camera,
    offset: OffsetArgument = ZERO_OFFSET,
    field_of_view_deg: float | None = None,
) -> ImageArray:
    """Return a camera's image before its crop and lens, with a fourth channel if it has depth.

    `offset` and `field_of_view_deg` change the camera as in `move_view`.
    """
    _, renderer = load_scene(scene)
    camera = replace(camera, view=move_view(camera.view, offset, field_of_view_deg))
    return renderer.render_frame(snapshot, camera).to_image()
