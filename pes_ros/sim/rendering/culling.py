"""Frustum culling of meshes, whose vertices MuJoCo would otherwise all send to OpenGL."""

import mujoco
import numpy as np

_HIDDEN_GROUP = mujoco.mjNGROUP - 1
_FRUSTUM_SIDES = (1, 0), (-1, 0), (0, 1), (0, -1), (0, 0)


class FrustumCuller:
    """Moves mesh geoms between the visible `group` and a hidden one. It changes no pixel."""

    def __init__(self, model: mujoco.MjModel, group: int) -> None:
        self._model = model
        self._group = group
        is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
        self._geom_ids = np.flatnonzero(is_mesh & (model.geom_group == group))
        self._centers, self._half_sizes = np.hsplit(model.geom_aabb[self._geom_ids, :, None], 2)
        is_perspective = model.cam_projection == mujoco.mjtProjection.mjPROJ_PERSPECTIVE
        self._has_square_frustum = is_perspective & ~model.cam_sensorsize.any(1)

    def cull_meshes(self, data: mujoco.MjData, camera_id: int) -> None:
        """Hide the meshes whose bounding boxes are outside the camera's frustum."""
        # The outward normals of the frustum in the camera's own frame, which faces -z.
        slope = np.tan(np.radians(self._model.cam_fovy[camera_id]) / 2)
        normals = np.array([(*side, slope) for side in _FRUSTUM_SIDES])
        normals *= self._has_square_frustum[camera_id]
        normals = normals @ data.cam_xmat[camera_id].reshape(3, 3).T
        local_normals = normals @ data.geom_xmat[self._geom_ids].reshape(-1, 3, 3)
        origin_distances = (data.geom_xpos[self._geom_ids] - data.cam_xpos[camera_id]) @ normals.T
        corner_offsets = local_normals @ self._centers - np.abs(local_normals) @ self._half_sizes
        is_outside = (origin_distances + corner_offsets[..., 0] > 0).any(1)
        self._model.geom_group[self._geom_ids] = np.where(is_outside, _HIDDEN_GROUP, self._group)
