"""Fast rendering of simulator snapshots, from a copy of the model with decimated meshes."""

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.core.array_types import Array, ImageArray
from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.sim.environment import SimEnvironment
from pes_ros.sim.rendering.lighting import SceneLighting
from pes_ros.sim.rendering.offscreen_renderer import (
    DETAILED_TESSELLATION,
    FACE_FRACTION,
    OffscreenRenderer,
    decimate_mesh,
    decimate_mesh_file,
    is_robot_mesh,
    replace_mesh,
)
from pes_ros.vision.preprocessing import Camera


class SnapshotRenderer(OffscreenRenderer):
    """Renders the results of `SimEnvironment.get_snapshot` from any camera of the scene."""

    def __init__(self, environment: SimEnvironment, face_fraction: float = FACE_FRACTION) -> None:
        spec = mujoco.MjSpec.from_string(environment.env.model.get_xml())
        _add_cameras(spec)
        decimates_objects = environment.task.decimates_objects
        for mesh in spec.meshes:
            # Without an expert, a task's demonstrations are imported, with exactly these meshes.
            if is_robot_mesh(mesh) and not environment.task.has_expert():
                replace_mesh(mesh, *decimate_mesh_file(mesh))
            # Decimation discards texture coordinates, which the can's label needs.
            elif is_robot_mesh(mesh) or (decimates_objects and not mesh.name.startswith("Can_")):
                replace_mesh(mesh, *decimate_mesh(environment.model, mesh.name, face_fraction))
        tessellation = DETAILED_TESSELLATION
        if decimates_objects:
            # With one stack, a cylinder has no end caps, which the domains' objects need.
            tessellation = (16, 2) if environment.task_spec.object_name else (10, 1)
        spec.visual.quality.numslices, spec.visual.quality.numstacks = tessellation
        super().__init__(spec)
        self._task = environment.task

    def render_frame(
        self,
        snapshot: Array,
        camera: Camera,
        stamp_ns: int = 0,
        lighting: SceneLighting | None = None,
    ) -> CapturedFrame:
        """Return the image with its calibration, and with its depth if `camera.depth` is set."""
        size_px = camera.image_size_px
        image = self.render_image(snapshot, camera.view, size_px, lighting)
        depth_m = self._read_depth_m(size_px) if camera.depth else None
        field_of_view_rad = np.radians(self.get_field_of_view_deg(camera.view))
        focal_px = size_px / 2 / np.tan(field_of_view_rad / 2)
        center_px = (size_px - 1) / 2
        calibration = CameraCalibration.from_pinhole(
            (size_px, size_px), (focal_px, focal_px), (center_px, center_px)
        )
        return CapturedFrame(stamp_ns, image, depth_m, calibration)

    def render_image(
        self, snapshot: Array, view: str, size_px: int, lighting: SceneLighting | None = None
    ) -> ImageArray:
        """Return the RGB image (size_px, size_px, 3) of `snapshot` from the camera `view`."""
        qpos_width = self._model.nq
        self._task.apply_model_parameters(self._model, snapshot[qpos_width:])
        return self.render_qpos(snapshot[:qpos_width], view, size_px, lighting)


def _add_cameras(spec: mujoco.MjSpec) -> None:
    """Add `spectator` for videos, and `wrist_moved`: the wrist camera shifted 4.5 cm and turned."""
    spectator_rotation = Rotation.from_euler("xz", [65, 125], degrees=True)
    spec.worldbody.add_camera(
        name="spectator",
        pos=[0.53, 0.39, 1.22],
        quat=np.roll(spectator_rotation.as_quat(), 1),
        fovy=36,
    )
    wrist = spec.camera("robot0_eye_in_hand")
    wrist_rotation = Rotation.from_quat(np.roll(wrist.quat, -1))
    moved_rotation = wrist_rotation * Rotation.from_euler("xz", [-15, 15], degrees=True)
    wrist.parent.add_camera(
        name="wrist_moved",
        pos=wrist.pos + np.array([0.04, 0.02, 0.0]),
        quat=np.roll(moved_rotation.as_quat(), 1),
        fovy=wrist.fovy,
    )
