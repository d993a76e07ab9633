"""The `sim` node, which replaces the robot's driver and the cameras with robosuite."""

import time
from dataclasses import replace
from functools import partial

from rclpy.parameter import Parameter

from pes_ros.config.rig import load_sim_rig
from pes_ros.core.actions import Robot
from pes_ros.messages import topics
from pes_ros.ros.framework.node import (
    COMMAND_QOS,
    NodeDiagnostics,
    PesNode,
    StatusPublisher,
    run_node,
)
from pes_ros.ros.framework.node_settings import SimNodeSettings
from pes_ros.ros.framework.parameters import MutableSettings, declare_settings
from pes_ros.ros.framework.robot_detection import DISCOVERY_DELAY_S, require_no_robot
from pes_ros.ros.io.camera_publisher import VirtualCameraNode
from pes_ros.sim.environment import SIM_RATE_HZ
from pes_ros.sim.robots import GRIPPER_JOINT
from pes_ros.sim.rollouts.sim_pipeline import SimPipeline

MUTABLE_FIELDS = "seed", "max_steps", "auto_reset", "placement_error_m", "placement_error_rad"


class SimNode(PesNode):
    """Steps a `SimPipeline` in real time, and hosts the camera node of each slot."""

    def __init__(self, namespace: str | None = None) -> None:
        super().__init__("sim", namespace)
        discovery_deadline_s = time.monotonic() + DISCOVERY_DELAY_S
        rig = load_sim_rig()
        settings = declare_settings(
            self, SimNodeSettings, MUTABLE_FIELDS, defaults=SimNodeSettings.from_rig(rig)
        )
        robot = replace(rig.robot, base_frame=settings.base_frame)
        if settings.joints:
            robot = Robot(rig.robot.name, joints=settings.joints, grippers=(GRIPPER_JOINT,))
        self._pipeline = SimPipeline(settings, robot)
        time.sleep(max(0.0, discovery_deadline_s - time.monotonic()))
        require_no_robot(self, ())
        self._settings = MutableSettings(self, settings, lambda new_settings, _: new_settings)
        graph_namespace = self.get_namespace().rstrip("/")
        self._camera_nodes = {
            slot: VirtualCameraNode(
                f"{graph_namespace}/{slot}",
                self._pipeline.require_view,
                rig.cameras.get(slot),
                is_rendered=True,
            )
            for slot in settings.slots
        }
        self.colocated_nodes += self._camera_nodes.values()
        self._state_publishers = {
            topic: self.create_topic_publisher(topic) for topic in self._pipeline.encode_state(0)
        }
        self._start_publisher = StatusPublisher(self, topics.SIM_START)
        self._outcome_publisher = StatusPublisher(self, topics.SIM_OUTCOME)
        self._subscribe_to_commands(is_joint_space=bool(settings.joints))
        self.create_trigger_service(topics.SIM_RESET, self._reset_episode)
        self._reset_episode()
        self.create_steady_timer(1 / SIM_RATE_HZ, self._run_step)

    def collect_diagnostics(self) -> NodeDiagnostics:
        values = {
            "seed": self._pipeline.seed,
            "episodes": self._pipeline.episode_count,
            "successes": self._pipeline.success_count,
        }
        return NodeDiagnostics(values=values)

    def _subscribe_to_commands(self, is_joint_space: bool) -> None:
        if is_joint_space:
            on_command = partial(self._pipeline.process_command, topics.JOINT_COMMANDS)
            self.subscribe(topics.JOINT_COMMANDS, on_command, COMMAND_QOS)
            return
        for topic in (topics.TARGET_POSE, topics.TWIST, topics.GRIPPER_COMMAND):
            on_command = partial(self._pipeline.process_command, topic)
            self.subscribe(topic, on_command, COMMAND_QOS)
            self.subscribe(topic.with_prefix(topics.SIM_PREFIX), on_command, COMMAND_QOS)

    def _reset_episode(self) -> str:
        start = self._pipeline.reset(self._settings.current)
        self._start_publisher.publish(start)
        self.set_parameters([Parameter("seed", value=start.seed + 1)])
        return f"Reset the scene with seed {start.seed}."

    def _run_step(self) -> None:
        settings = self._settings.current
        outcome = self._pipeline.step(settings.max_steps)
        # Discovery may outlast the wait at startup, and a robot may be started later.
        require_no_robot(self, self._state_publishers)
        if not self._pipeline.is_resetting:
            self._publish_observation(self.get_time_ns())
        if outcome:
            self._outcome_publisher.publish(outcome)
            result = "succeeded" if outcome.success else "failed"
            self.get_logger().info(
                f"The episode with seed {outcome.seed} {result} after {outcome.steps} steps."
            )
        if settings.auto_reset and self._pipeline.is_auto_reset_due:
            self._reset_episode()

    def _publish_observation(self, stamp_ns: int) -> None:
        for topic, raw in self._pipeline.encode_state(stamp_ns).items():
            self._state_publishers[topic].publish(raw)
        cameras = {
            slot: node.fault.move_camera(node.camera)
            for slot, node in self._camera_nodes.items()
            if not node.fault.disconnect
        }
        for slot, frame in self._pipeline.render_frames(stamp_ns, cameras).items():
            self._camera_nodes[slot].publish_frame(frame)
        self.count_cycle()


NODE = SimNode


def main() -> int:
    return run_node(NODE)


if __name__ == "__main__":
    raise SystemExit(main())
