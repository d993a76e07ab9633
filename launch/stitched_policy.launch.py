"""Run a policy on a rig, with one process per node. By default, run Stack in the simulator."""

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.events.process import ProcessExited
from launch_ros.actions import Node

from pes_ros.ros.bringup.launch_arguments import ARGUMENTS, create_command_line


def create_graph_actions(context: LaunchContext) -> list[Action]:
    """Start the `graph` executable, which checks the rig and checkpoints and forks the nodes."""
    return [
        Node(
            package="pes_ros",
            executable="graph",
            arguments=create_command_line(context.launch_configurations),
            output="screen",
            on_exit=on_graph_exit,
        )
    ]


def on_graph_exit(event: ProcessExited, context: LaunchContext) -> None:
    if event.returncode and not context.is_shutdown:
        raise RuntimeError("pes_ros exited with an error. See the message above.")


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, description in ARGUMENTS.items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=create_graph_actions)])
