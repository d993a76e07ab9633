"""Fast offscreen rendering of any robosuite model."""

from functools import cache

import fast_simplification
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.errors import require_known
from pes_ros.sim.rendering.culling import FrustumCuller
from pes_ros.sim.rendering.gl_context import create_gl_context
from pes_ros.sim.rendering.lighting import SceneLighting
from pes_ros.vision.faults.viewpoint import Viewpoint, compute_offset_rotation

VISUAL_GROUP = 1
FACE_FRACTION = 0.035
"""The fraction of a mesh's faces that decimation keeps."""
DETAILED_TESSELLATION = 16, 6
"""The slices and stacks of round primitives, in scenes that must match imported datasets."""
_ROBOT_ASSETS = "robots/panda", "robots/ur5e", "grippers/meshes/panda_gripper", "bases"
_MAX_SIZE_PX = 1024
_MIN_FACE_COUNT = 24
_MIN_GRIPPER_FACE_COUNT = 300
"""The gripper needs more faces, because it is close to the wrist camera."""
_OPTICAL_AXIS_SIGNS = 1, -1, -1
"""A MuJoCo camera has y up and faces -z. An optical frame has y down and faces z."""


class OffscreenRenderer:
    """Renders a model from any of its cameras. Use it only in the thread that created it."""

    def __init__(self, spec: mujoco.MjSpec) -> None:
        spec.visual.quality.offsamples = 0
        spec.visual.quality.shadowsize = 0
        spec.visual.quality.numquads = 1
        spec.visual.global_.offwidth = _MAX_SIZE_PX
        spec.visual.global_.offheight = _MAX_SIZE_PX
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self.views = [self._model.camera(index).name for index in range(self._model.ncam)]
        self._fields_of_view_deg = self._model.cam_fovy.copy()

        self._culler = FrustumCuller(self._model, VISUAL_GROUP)
        self._options = mujoco.MjvOption()
        self._options.geomgroup[:] = np.arange(mujoco.mjNGROUP) == VISUAL_GROUP
        self._options.sitegroup[:] = 0
        self._scene = mujoco.MjvScene(self._model, maxgeom=self._model.ngeom)
        flags = mujoco.mjtRndFlag
        for flag in (flags.mjRND_SHADOW, flags.mjRND_REFLECTION, flags.mjRND_SKYBOX):
            self._scene.flags[flag] = False
        self._camera = mujoco.MjvCamera()
        self._camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        self._gl_context = create_gl_context(_MAX_SIZE_PX)
        self._gl_context.make_current()
        self._context = mujoco.MjrContext(self._model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)

    def require_view(self, view: str) -> None:
        """Raise `PesError` unless `view` is a camera of the model, or a `move_view` of one."""
        require_known("simulator camera", Viewpoint.from_view(view).camera_name, self.views)

    def get_field_of_view_deg(self, view: str) -> float:
        """Return the vertical field of view of `view`."""
        viewpoint = Viewpoint.from_view(view)
        camera_id = self.views.index(viewpoint.camera_name)
        return viewpoint.field_of_view_deg or float(self._fields_of_view_deg[camera_id])

    def render_qpos(
        self, qpos: Array, view: str, size_px: int, lighting: SceneLighting | None = None
    ) -> ImageArray:
        """Return the RGB image (size_px, size_px, 3) of the model at the joint positions `qpos`."""
        self.require_view(view)
        model = self._model
        data = self._data
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        self._select_view(view)
        self._culler.cull_meshes(data, self._camera.fixedcamid)
        category = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, self._options, None, self._camera, category, self._scene
        )
        if lighting:
            self._apply_lighting(lighting)
        self._gl_context.make_current()
        viewport = mujoco.MjrRect(0, 0, size_px, size_px)
        mujoco.mjr_render(viewport, self._scene, self._context)
        bottom_up_image = np.empty((size_px, size_px, 3), np.uint8)
        mujoco.mjr_readPixels(bottom_up_image, None, viewport, self._context)
        return bottom_up_image[::-1].copy()

    def close(self) -> None:
        """Free the OpenGL resources."""
        self._gl_context.make_current()
        self._context.free()
        self._gl_context.free()

    def _select_view(self, view: str) -> None:
        """Place the camera of `view`. Call this after `mj_camlight`, which undoes the offset."""
        viewpoint = Viewpoint.from_view(view)
        camera_id = self.views.index(viewpoint.camera_name)
        self._camera.fixedcamid = camera_id
        self._model.cam_fovy[camera_id] = self.get_field_of_view_deg(view)
        if any(viewpoint.offset):
            axes = self._data.cam_xmat[camera_id].reshape(3, 3)
            optical_axes = axes * _OPTICAL_AXIS_SIGNS
            self._data.cam_xpos[camera_id] += optical_axes @ viewpoint.offset[:3]
            axes[:] = optical_axes @ compute_offset_rotation(viewpoint.offset) * _OPTICAL_AXIS_SIGNS

    def _apply_lighting(self, lighting: SceneLighting) -> None:
        for index in range(self._scene.nlight):
            light = self._scene.lights[index]
            light.diffuse *= lighting.color
            light.ambient *= lighting.color
            if not light.headlight:
                light.dir = lighting.direction

    def _read_depth_m(self, size_px: int) -> Array:
        """Return the last image's depth along the optical axis, with NaN for the background."""
        buffer = np.empty((size_px, size_px), np.float32)
        mujoco.mjr_readPixels(None, buffer, mujoco.MjrRect(0, 0, size_px, size_px), self._context)
        planes = self._model.vis.map
        near_m, far_m = self._model.stat.extent * np.array([planes.znear, planes.zfar])
        depth_m = near_m / (1 - buffer[::-1].astype(float) * (1 - near_m / far_m))
        return np.where(buffer[::-1] < 1, depth_m, np.nan).astype(np.float32)


def is_robot_mesh(mesh: mujoco.MjsMesh) -> bool:
    """Return whether `mesh` is part of a simulated arm, gripper or base, which are decimated."""
    _, _, asset = str(mesh.file).rpartition("robosuite/models/assets/")
    return asset.startswith(tuple(f"{directory}/" for directory in _ROBOT_ASSETS))


def decimate_mesh(model: mujoco.MjModel, name: str, face_fraction: float) -> tuple[Array, Array]:
    """Return the vertices (n, 3) and faces (m, 3) of a decimated copy of a mesh of `model`."""
    mesh = model.mesh(name)
    vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    # Undo the compiler's centering. Merge duplicate vertices, or decimation would open the seams.
    rotation = Rotation.from_quat(np.roll(model.mesh_quat[mesh.id], -1))
    vertices, merged_indices = np.unique(vertices, axis=0, return_inverse=True)
    vertices = rotation.apply(vertices) + model.mesh_pos[mesh.id]
    faces = merged_indices.reshape(-1)[faces]
    min_count = _MIN_GRIPPER_FACE_COUNT if name.startswith("gripper") else _MIN_FACE_COUNT
    target_count = max(min_count, int(len(faces) * face_fraction))
    if target_count < len(faces):
        vertices, faces = fast_simplification.simplify(vertices, faces, target_count=target_count)
    return vertices, faces


def decimate_mesh_file(mesh: mujoco.MjsMesh) -> tuple[Array, Array]:
    """Return the result of `decimate_mesh` for the file of `mesh`, independent of any model.

    Decimation amplifies rounding errors, so its result depends on how a model compiled the mesh.
    """
    return _decimate_mesh_file(mesh.name, mesh.file, tuple(mesh.scale))


@cache
def _decimate_mesh_file(name: str, file: str, scale: tuple[float, ...]) -> tuple[Array, Array]:
    """Cached because every demonstration has its own model, but all share the robot's meshes."""
    spec = mujoco.MjSpec()
    inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    spec.add_mesh(name=name, file=file, scale=scale, inertia=inertia)
    return decimate_mesh(spec.compile(), name, FACE_FRACTION)


def replace_mesh(mesh: mujoco.MjsMesh, vertices: Array, faces: Array) -> None:
    """Define `mesh` by `vertices` (n, 3) and `faces` (m, 3) instead of its file."""
    mesh.file = ""
    mesh.scale = np.ones(3)
    mesh.uservert = vertices.ravel()
    mesh.userface = faces.ravel()
    mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
