import av
import numpy as np
import pytest

from pes_ros.errors import PesError, WriteError
from pes_ros.vision.video_writer import VideoWriter, write_video


def make_frames(count, height=32, width=48):
    return [np.full((height, width, 3), (200, 20 * index, 0), np.uint8) for index in range(count)]


def read_frames(path):
    with av.open(str(path)) as container:
        return list(container.decode(video=0))


@pytest.mark.parametrize("name", ["video.mp4", "-a:b.mkv", "video.mov"])
def test_playback_video_has_every_frame_and_pads_odd_sides(tmp_path, name):
    write_video(iter(make_frames(6, height=31)), tmp_path / name, rate_hz=12.5)
    frames = read_frames(tmp_path / name)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(6) / 12.5)
    images = np.array([frame.to_ndarray(format="rgb24") for frame in frames])
    assert images.shape == (6, 32, 48, 3)
    assert np.abs(images[:, 8, 8] - np.array(make_frames(6), int)[:, 8, 8]).max() <= 5


def test_random_access_video_keeps_odd_sides_and_has_frequent_key_frames(tmp_path):
    with VideoWriter(tmp_path / "new/video.mp4", 20, 31, 47, random_access=True) as writer:
        for frame in make_frames(6, height=31, width=47):
            writer.write(frame)
    frames = read_frames(writer.path)
    assert (writer.frame_count, writer.duration_s) == (6, 0.3)
    assert {(frame.height, frame.width) for frame in frames} == {(31, 47)}
    assert all(frame.key_frame for frame in frames[::2])


@pytest.mark.parametrize(
    ("frames", "name", "message"),
    [
        ([], "video.mp4", "no frames"),
        (make_frames(2) + make_frames(1, height=16), "video.mp4", r"Frame 2 .*\(16, 48, 3\)"),
        ([np.zeros((32, 48, 3))], "video.mp4", "got float64"),
        (make_frames(1), "video.gif", "Unknown video format"),
    ],
)
def test_invalid_input_leaves_no_file(tmp_path, frames, name, message):
    with pytest.raises(PesError, match=message):
        write_video(frames, tmp_path / name, rate_hz=20)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("frame_count", [1, 200])
def test_encoder_failure_is_reported_and_keeps_the_previous_file(tmp_path, frame_count):
    path = tmp_path / "video.mp4"
    path.write_text("previous")
    with pytest.raises(WriteError, match="FFmpeg exited"):
        write_video(make_frames(1) * frame_count, path, rate_hz=-1)
    assert path.read_text() == "previous"
