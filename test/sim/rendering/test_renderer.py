import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_ros.errors import PesError
from pes_ros.sim.scene_cache import load_scene, render_snapshot
from pes_ros.vision.faults.camera_fault import CameraFault, FaultInjector
from pes_ros.vision.faults.viewpoint import move_view
from pes_ros.vision.preprocessing import Camera


@pytest.mark.parametrize("task", ["door", "can", "target_cup"])
def test_a_snapshot_renders_its_own_state_after_a_later_reset(task):
    environment, renderer = load_scene(task)
    environment.reset(4)
    environment.perturb_placements(4, 0.02, 0.1)
    snapshot = environment.get_snapshot()
    body_positions = environment.data.xpos.copy()
    environment.reset(5)
    renderer.render_image(snapshot, "agentview", 84)
    assert renderer._data.xpos == pytest.approx(body_positions, abs=1e-6)


@pytest.mark.parametrize("view", ["agentview", "sideview", "robot0_eye_in_hand"])
def test_a_cube_is_rendered_at_its_pinhole_projection(view):
    environment, _ = load_scene("stack")
    environment.reset(1)
    image = render_snapshot("stack", environment.get_snapshot(), Camera(view, 256)).astype(int)
    green_centroid = np.argwhere(image[..., 1] - image[..., 0] > 30).mean(0)
    camera = environment.data.camera(view)
    top_face = environment.data.body("cubeB_main").xpos + np.array([0, 0, 0.02])
    x, y, z = (top_face - camera.xpos) @ camera.xmat.reshape(3, 3)
    focal_px = 128 / np.tan(np.radians(environment.model.camera(view).fovy[0]) / 2)
    assert green_centroid == pytest.approx([128 + focal_px * y / z, 128 - focal_px * x / z], abs=6)


def find_green_centroid(image):
    """Return the (x, y) pixel position of the green cube."""
    return np.argwhere(image[..., 1].astype(int) - image[..., 0] > 30).mean(0)[::-1]


@pytest.mark.parametrize(
    ("offset", "field_of_view_deg"),
    [
        ((0.05, -0.03, 0.1, 0, 0, 0), None),
        ((0, 0, 0, 6, -8, 20), None),
        ((-0.05, 0.02, 0, -5, 7, 0), 70),
    ],
)
def test_an_offset_moves_the_camera_in_its_optical_frame(offset, field_of_view_deg):
    environment, renderer = load_scene("stack")
    environment.reset(1)
    snapshot = environment.get_snapshot()
    original = render_snapshot("stack", snapshot, Camera("agentview"))
    view = move_view("agentview", offset, field_of_view_deg)
    frame = renderer.render_frame(snapshot, Camera(view, 256, depth=True))
    rows, columns = np.nonzero(frame.color[..., 1].astype(int) - frame.color[..., 0] > 30)
    focal_px = 128 / np.tan(np.radians(field_of_view_deg or 45) / 2)
    rays = np.column_stack([columns - 127.5, rows - 127.5, np.full(len(rows), focal_px)]) / focal_px
    points = rays * frame.depth_m[rows, columns, None]
    points = Rotation.from_rotvec(offset[3:], degrees=True).apply(points) + offset[:3]
    mount = environment.data.camera("agentview")
    points = points * [1, -1, -1] @ mount.xmat.reshape(3, 3).T + mount.xpos
    # Every green pixel lies on the surface of the green cube.
    cube = environment.data.body("cubeB_main")
    distances_m = np.abs((points - cube.xpos) @ cube.xmat.reshape(3, 3)).max(1)
    assert len(distances_m) > 50 and distances_m == pytest.approx(0.025, abs=0.001)
    assert np.array_equal(render_snapshot("stack", snapshot, Camera("agentview")), original)


def test_a_rotation_of_the_image_agrees_with_a_rotation_of_the_simulated_camera():
    environment, renderer = load_scene("stack")
    environment.reset(1)
    fault = CameraFault(camera_offset=(0, 0, 0, 5, -7, 10))
    camera = Camera("agentview:fov70", 256)
    frame = renderer.render_frame(environment.get_snapshot(), camera)
    expected = renderer.render_frame(environment.get_snapshot(), fault.move_camera(camera))
    warped = FaultInjector(fault, is_rendered=False)(
        frame.color, frame.calibration.scale_matrix(256, 256)
    )
    assert find_green_centroid(warped) == pytest.approx(find_green_centroid(expected.color), abs=1)


def test_an_unknown_view_is_rejected_with_a_suggestion():
    environment, _ = load_scene("stack")
    with pytest.raises(PesError, match="Did you mean 'sideview'"):
        render_snapshot("stack", environment.get_snapshot(), Camera("side_view"))


def test_depth_is_the_distance_along_the_optical_axis():
    environment, renderer = load_scene("stack")
    environment.reset(1)
    frame = renderer.render_frame(environment.get_snapshot(), Camera("agentview", 85, depth=True))
    camera = environment.data.camera("agentview")
    focal_px = 42.5 / np.tan(np.radians(22.5))
    for row, column in ((75, 8), (60, 80)):
        ray = camera.xmat.reshape(3, 3) @ [(column - 42) / focal_px, (42 - row) / focal_px, -1]
        height_m = camera.xpos[2] + frame.depth_m[row, column] * ray[2]
        assert height_m == pytest.approx(0.8, abs=0.005)


def test_culling_hides_meshes_and_changes_no_pixel(monkeypatch):
    environment, renderer = load_scene("stack")
    environment.reset(3)
    snapshots = []
    for _ in range(40):
        environment.step(environment.compute_expert_action())
        snapshots.append(environment.get_snapshot())
    views = [*renderer.views, move_view("robot0_eye_in_hand", (0, 0, -0.1, 40, 0, 0), 140)]
    requests = [(snapshot, view, 84) for snapshot in snapshots[::8] for view in views]
    culled_images = []
    geom_counts = []
    for request in requests:
        culled_images.append(renderer.render_image(*request))
        geom_counts.append(renderer._scene.ngeom)
    monkeypatch.setattr(renderer._culler, "_has_square_frustum", np.zeros(len(renderer.views)))
    assert np.array_equal(culled_images, [renderer.render_image(*request) for request in requests])
    assert min(geom_counts) < renderer._scene.ngeom / 2
