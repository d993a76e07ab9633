import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest

from pes_ros.devices.cameras import capture
from pes_ros.devices.cameras.camera_device import CameraDevice
from pes_ros.devices.cameras.capture import open_source
from pes_ros.errors import PesError

MILLISECOND_NS = 1_000_000


@pytest.fixture
def video_path(tmp_path):
    writer = cv2.VideoWriter(
        str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 50, (64, 48)
    )
    for blue in range(0, 50, 10):
        writer.write(np.full((48, 64, 3), (blue, 0, 255), np.uint8))
    writer.release()
    return tmp_path / "clip.avi"


def test_video_file_plays_once_in_rgb_at_its_frame_rate(video_path):
    with closing(open_source(CameraDevice(opencv=str(video_path)), False)) as source:
        frames = [source.read() for _ in range(5)]
        with pytest.raises(PesError, match="no more frames"):
            source.read()
    assert frames[0].color[0, 0].astype(int) == pytest.approx([255, 0, 0], abs=4)
    assert frames[-1].stamp_ns - frames[0].stamp_ns > 40 * MILLISECOND_NS
    with pytest.raises(PesError, match="cannot set its exposure"):
        open_source(CameraDevice(opencv=str(video_path), exposure=5.0), False)


def test_stream_is_read_from_its_url():
    jpeg = cv2.imencode(".jpg", np.full((48, 64, 3), (0, 0, 255), np.uint8))[1].tobytes()

    class MjpegHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            self.wfile.write((b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n") * 40)

    with HTTPServer(("127.0.0.1", 0), MjpegHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        device = CameraDevice(opencv=f"http://127.0.0.1:{server.server_port}/video")
        with closing(open_source(device, False)) as source:
            assert source.read().color[0, 0].astype(int) == pytest.approx([255, 0, 0], abs=4)
    assert not device.playback_field


def test_missing_camera_is_retried_with_backoff_until_it_returns(video_path):
    path = video_path.with_name("camera.avi")
    retry_delays_s = []
    frames = []
    errors = []

    class RecordingEvent(threading.Event):
        def wait(self, seconds):
            retry_delays_s.append(seconds)
            if len(retry_delays_s) == 6:
                video_path.rename(path)
            elif len(retry_delays_s) == 7:
                self.set()

    capture.capture_frames(
        lambda: open_source(CameraDevice(opencv=str(path)), False),
        frames.append,
        errors.append,
        RecordingEvent(),
    )
    assert retry_delays_s == [0.25, 0.5, 1, 2, 4, 4, 0.25]
    assert len(frames) == 5 and "cannot open" in errors[0]
