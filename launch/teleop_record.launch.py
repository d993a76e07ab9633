"""Teleoperate a rig and record episodes. This runs stitched_policy.launch.py without a policy."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration


def generate_launch_description() -> LaunchDescription:
    path = Path(__file__).with_name("stitched_policy.launch.py")
    source = PythonLaunchDescriptionSource(str(path))
    arguments = {"decoder": "none", "record": LaunchConfiguration("out")}
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "out", description="The dataset directory to which episodes are added."
            ),
            IncludeLaunchDescription(source, launch_arguments=arguments.items()),
        ]
    )
