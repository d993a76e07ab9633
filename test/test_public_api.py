import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pes_ros

PACKAGE_DIRECTORY = Path(pes_ros.__file__).parent
IMPORT_SCRIPT = """
import json, logging, os, signal, sys
import pes_ros
lazy_modules = sorted({"numpy", "cv2", "onnxruntime"} & set(sys.modules))

# opencv-python's own loader sets LD_LIBRARY_PATH and two variables for Qt.
import cv2

def get_state():
    return {
        "environment": dict(os.environ),
        "signal_handlers": [repr(signal.getsignal(number)) for number in (1, 2, 15)],
        "log_handlers": repr(logging.root.handlers),
        "import_path": list(sys.path),
    }

before = get_state()
from pes_ros import Dataset, EpisodeWriter, Policy, check_compatibility, evaluate_policy
heavy_modules = sorted({"torch", "mujoco", "robosuite", "rclpy"} & set(sys.modules))
from pes_ros import *
Policy.load("models/stack/base")
print(json.dumps([lazy_modules + heavy_modules, before, get_state()]))
"""


@pytest.fixture(scope="module")
def import_report(tmp_path_factory):
    """Import the whole API in a process that has a new home directory and few variables."""
    home = tmp_path_factory.mktemp("home")
    names = "PATH", "PYTHONPATH", "LD_LIBRARY_PATH"
    environment = {name: os.environ[name] for name in names if name in os.environ}
    process = subprocess.run(
        [sys.executable, "-c", IMPORT_SCRIPT],
        env=environment | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return home, *json.loads(process.stdout)


def test_import_leaves_the_host_process_unchanged(import_report):
    _, _, before, after = import_report
    assert after == before
    assert not [name for name in before["environment"] if name.startswith(("ORT_", "OPENCV_"))]


def test_import_defers_heavy_libraries(import_report):
    assert import_report[1] == []


def test_onnx_runtime_stores_no_telemetry(import_report):
    # With telemetry enabled, it writes a device id and an event queue under ~/.cache.
    assert list(import_report[0].iterdir()) == []


def test_onnx_runtime_and_image_decoding_are_reached_only_through_their_guards():
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        source = path.read_text()
        if re.search(r"(?m)^ *(import|from) onnxruntime", source):
            assert "pes_ros.system.onnx_runtime" in source or path.name == "onnx_runtime.py", path
        if re.search(r"cv2\.im(decode|read)\(", source):
            assert "require_decodable_size(" in source, path


def test_type_checkers_see_the_same_names_as_the_interpreter():
    tree = ast.parse((PACKAGE_DIRECTORY / "__init__.py").read_text())
    module_by_name = {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for name in pes_ros.__all__:
        assert getattr(pes_ros, name).__module__ == module_by_name[name]
    assert set(pes_ros.__all__) <= set(dir(pes_ros))
    assert (PACKAGE_DIRECTORY / "py.typed").exists()
    with pytest.raises(AttributeError, match="has no attribute 'Polcy'"):
        pes_ros.Polcy  # noqa: B018
