import json
import os
import subprocess
import sys

SCRIPT = """
import importlib, json, logging, os, pkgutil, warnings
from pathlib import Path

# These libraries register filters for their own warning classes, and OpenCV sets variables.
import cv2, numpy, ruamel.yaml, scipy.linalg, scipy.spatial.transform


def get_state():
    filters = logging.getLogger("robosuite_logs").filters
    return [dict(os.environ), list(map(repr, warnings.filters)), list(map(repr, filters))]


before = get_state()
import pes_ros.sim
from pes_ros.sim.scene_cache import load_scene

environment, renderer = load_scene("robosuite:Lift")
for module in pkgutil.walk_packages(pes_ros.sim.__path__, "pes_ros.sim."):
    importlib.import_module(module.name)
image = renderer.render_image(environment.get_snapshot(), "agentview", 84)
threads = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
print(json.dumps({"before": before, "after": get_state(), "std": image.std(), "threads": threads}))
"""


def test_the_simulator_leaves_no_variable_filter_log_line_or_mesa_thread_in_its_host():
    variables = "MUJOCO_GL", "PYOPENGL_PLATFORM", "LP_NUM_THREADS"
    environment = {name: value for name, value in os.environ.items() if name not in variables}
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["after"] == result["before"]
    assert "[robosuite" not in process.stderr
    assert result["std"] > 10
    assert not any("llvmpipe" in name for name in result["threads"])
