"""The stand-in's cameras. Its robot's faults are tested through the graph, in test/ros."""

from pes_ros.messages import images
from pes_ros.sim.standin.cameras import StandinCameras, read_frame_number
from pes_ros.sim.standin.settings import StandinSettings


def test_frame_numbers_survive_compression():
    cameras = StandinCameras(StandinSettings())
    cameras.frame_count = 40_000
    frame_numbers = [
        read_frame_number(
            images.decompress_image(images.compress_image(images.decode_image(raw)[1]))
        )
        for _ in range(2)
        for _, raw in cameras.capture_images("none", now_ns=1)
    ]
    assert frame_numbers == [40_001, 40_001, 40_002, 40_002]
