import json
import subprocess
import sys

import imageio_ffmpeg

RUN_WITHOUT_TRAINING_LIBRARIES = """
import sys
from pes_ros.cli.main import main
from pes_ros.ros.tools import demo_video
demo_video._SUPERSAMPLING_FACTOR = 1  # Antialiasing triples the rendering time.
sys.exit(main() or sorted({"torch", "onnx", "sklearn"} & set(sys.modules)) or 0)
"""


def test_the_demo_recovers_from_each_fault_without_importing_training_libraries(tmp_path):
    arguments = ["demo", "--episodes", "1", "--crack-seed", "3", "--json"]
    command = [sys.executable, "-c", RUN_WITHOUT_TRAINING_LIBRARIES, *arguments]
    output = subprocess.check_output(command, cwd=tmp_path)
    result = json.loads(output.splitlines()[-1])
    phases = {phase["name"]: phase for phase in result["phases"]}
    assert result["crack_seed"] == 3
    assert {name: phase["successes"] for name, phase in phases.items()} == {
        "clean": 1,
        "bumped": 1,
        "cracked": 1,
        "lost": 1,
        "damaged": 0,
        "stitched": 1,
    }
    assert phases["bumped"]["recovery_steps"]["scene"] == "realign"
    assert phases["lost"]["recovery_steps"]["scene"] == "without_camera"
    frame_count, _ = imageio_ffmpeg.count_frames_and_secs(tmp_path / "demo.mp4")
    assert frame_count > 100
