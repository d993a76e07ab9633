"""The executables' module paths, and their errors at startup."""

import subprocess
import sys


def run_module(module_name, *arguments):
    command = [sys.executable, "-m", module_name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_launcher_exits_with_an_error_message_for_an_invalid_argument():
    result = run_module("pes_ros.ros.bringup.launcher", "task=juggle")
    assert result.returncode == 1
    assert result.stderr.startswith("pes: Unknown task")


def test_a_real_arm_does_not_start_without_limits():
    arguments = ["--ros-args", "-r", "__ns:=/pes"]
    for parameter in ("name:=ur5e", "base_frame:=base_link", "tool_point:=tool0"):
        arguments += ["-p", f"robot.{parameter}"]
    result = run_module("pes_ros.ros.nodes.arm", *arguments)
    assert result.returncode == 1
    assert "limits must be given; there is no default" in result.stderr
