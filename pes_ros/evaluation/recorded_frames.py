"""The raw frames of a recorded episode, with simulated faults."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from pes_ros.core.array_types import ImageArray
from pes_ros.data.episodes.bag_reader import open_bag
from pes_ros.data.episodes.episode import Episode
from pes_ros.data.samples.views import RenderFunction, find_recorded_slot, iterate_camera_frames
from pes_ros.devices.cameras.calibration import CameraCalibration
from pes_ros.errors import PesError
from pes_ros.messages import images, topics
from pes_ros.vision.faults.camera_fault import CameraFault, FaultInjector
from pes_ros.vision.preprocessing import Camera


def iterate_faulty_frames(
    episode: Episode,
    cameras: Mapping[str, Camera],
    faults: Mapping[str, CameraFault],
    onset_index: int,
    render: RenderFunction | None,
) -> Iterator[dict[str, ImageArray]]:
    """Yield each frame by slot, with `faults` from `onset_index` on. A disconnected slot is absent.

    A moved camera's frames are recorded ones if the episode has that view. Otherwise they are
    rendered from its snapshots or, for a pure rotation, warped.
    """
    can_render = bool(render and episode.info.sim_task and episode.snapshots is not None)
    faulty_cameras = {}
    injectors = {}
    calibrations = {}
    for slot, camera in cameras.items():
        fault = faults.get(slot, CameraFault())
        if fault.disconnect:
            continue
        moved_camera = fault.move_camera(camera)
        has_view = can_render or find_recorded_slot(episode.info, moved_camera) is not None
        faulty_cameras[slot] = moved_camera if has_view else camera
        try:
            injectors[slot] = FaultInjector(fault, is_rendered=has_view)
        except PesError as error:
            raise PesError(f"Episode {episode.info.id}, slot {slot}: {error}") from error
        if not has_view and (recorded_slot := find_recorded_slot(episode.info, camera)):
            calibrations[slot] = _read_calibration(episode.directory, recorded_slot)

    yield from iterate_camera_frames(episode, range(onset_index), cameras, render)
    faulty_indices = range(onset_index, len(episode))
    for frames in iterate_camera_frames(episode, faulty_indices, faulty_cameras, render):
        for slot, frame in frames.items():
            calibration = calibrations.get(slot)
            camera_matrix = calibration.scale_matrix(*frame.shape[:2]) if calibration else None
            frames[slot] = injectors[slot](frame, camera_matrix)
        yield frames


def _read_calibration(directory: Path, slot: str) -> CameraCalibration | None:
    info_topic = topics.CAMERA_INFO.with_prefix(slot)
    with open_bag(directory) as bag:
        raw = next((raw for topic, _, raw in bag if topic == info_topic), None)
        return images.decode_calibration(raw) if raw else None
