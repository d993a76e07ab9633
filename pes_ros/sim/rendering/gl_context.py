"""The OpenGL context for offscreen rendering."""

import os
from typing import Any

import mujoco

from pes_ros.errors import PesError
from pes_ros.sim.host_state import preserve_host_state


def create_gl_context(max_size_px: int) -> Any:
    """Return a MuJoCo `GLContext` that uses EGL, unless `MUJOCO_GL` selects another back end."""
    try:
        with preserve_host_state():
            # Mesa reads this when it creates the display. Its threads slow down small images.
            os.environ.setdefault("LP_NUM_THREADS", "0")
            if (os.environ.get("MUJOCO_GL") or "egl").strip().lower() != "egl":
                return mujoco.GLContext(max_size_px, max_size_px)
            # Without `MUJOCO_GL`, `mujoco.GLContext` is GLFW's, which needs a display.
            from mujoco.egl import GLContext

            return GLContext(max_size_px, max_size_px)
    except (AttributeError, ImportError, OSError, RuntimeError) as error:
        raise PesError(
            f"Cannot start OpenGL ({error}). Install Mesa's EGL: "
            "`apt-get install libegl1 libegl-mesa0 libgl1-mesa-dri`."
        ) from error
