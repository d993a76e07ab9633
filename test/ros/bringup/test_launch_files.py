"""The launch files under launch_pytest. `make ros-test` runs this on a ROS 2 installation."""

from pathlib import Path

import pytest

# Importing `launch` would always succeed, because the checkout has a directory of that name.
pytest.importorskip("launch_ros", reason="launch_ros is available only in a ROS 2 installation")

import launch_pytest
import rclpy
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.errors import PesError
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.client.virtual_gamepad import VirtualGamepad


def include_launch_file(name="stitched_policy", **arguments):
    path = Path(get_package_share_directory("pes_ros")) / f"launch/{name}.launch.py"
    source = PythonLaunchDescriptionSource(str(path))
    return LaunchDescription([IncludeLaunchDescription(source, launch_arguments=arguments.items())])


@launch_pytest.fixture
def default_launch():
    return include_launch_file()


@launch_pytest.fixture
def lift_launch():
    encoder = "models/lift/fisheye/scene.safetensors"
    return include_launch_file(task="lift", scene_encoder=encoder, monitor="warn")


@launch_pytest.fixture
def teleop_launch(tmp_path):
    return include_launch_file("teleop_record", task="lift", out=str(tmp_path), window="false")


@pytest.fixture
def client():
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    yield GraphClient(SingleThreadedExecutor())
    rclpy.shutdown()


@pytest.mark.launch(fixture=default_launch)
def test_the_default_launch_completes_the_task_and_accepts_an_encoder_swap(client):
    def swap_wrist_encoder(policy):
        checkpoint = f"models/{policy}/wrist.safetensors"
        client.set_remote_parameter("wrist/encoder", "checkpoint", checkpoint)

    client.wait_until(lambda: any(outcome.success for outcome in client.outcomes), "a success", 120)
    with pytest.raises(PesError, match="anchor set"):
        swap_wrist_encoder("lift/fisheye")

    seeds = range(900_000, 900_003)
    client.set_remote_parameter("sim", "max_steps", 120)
    client.set_remote_parameter("wrist/camera", "lens", "broken")
    assert not any(map(client.run_episode, seeds))
    swap_wrist_encoder("stack/broken")
    assert any(map(client.run_episode, seeds))


@pytest.mark.launch(fixture=lift_launch)
def test_launch_arguments_select_the_task_and_an_encoder(client):
    client.wait_until_moving()
    client.wait_until(
        lambda: all(map(client.get_diagnostic, ("scene/encoder", "policy"))), "diagnostics"
    )
    assert "lift/fisheye/scene" in client.get_diagnostic("scene/encoder", "checkpoint")
    assert "lift/base/decoder" in client.get_diagnostic("policy", "checkpoint")


@pytest.mark.launch(fixture=teleop_launch)
def test_a_gamepad_moves_the_arm_and_saves_an_episode(client, tmp_path):
    gamepad = VirtualGamepad(client)
    client.wait_until(
        lambda: client.get_diagnostic("recorder") == "ok" and client.get_diagnostic("teleop"),
        "the recorder and teleop nodes",
        120,
    )
    client.spin_for(1)
    gamepad.press_button("start")
    client.wait_until(lambda: client.get_diagnostic("recorder", "recording"), "an episode", 10)
    gamepad.pressed_buttons.add("deadman")
    gamepad.set_axes(z=-1)
    client.spin_for(1.5)
    gamepad.pressed_buttons.clear()
    gamepad.press_button("keep")
    client.wait_until(lambda: list_episode_directories(tmp_path), "the saved episode", 10)
    heights_m = read_episode(list_episode_directories(tmp_path)[0]).states[:, 2]
    assert heights_m[0] - heights_m[-1] > 0.03
