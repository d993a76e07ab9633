"""One rclpy node that runs robomimic's BC-RNN. Arguments: the checkpoint and the thread count."""

import gc
import sys
from functools import partial

import cv2
import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from robomimic_policy import load_policy
from sensor_msgs.msg import Image, JointState
from trajectory_msgs.msg import JointTrajectory

SLOTS = "wrist", "scene"

_POSITION_SCALE_M = 0.05


class RobomimicController:
    """Publishes one pose command for each set of images that have the same stamp."""

    def __init__(self, checkpoint: str, thread_count: int) -> None:
        node = rclpy.create_node("robomimic")
        self.node = node
        self._predict_action, _ = load_policy(checkpoint, thread_count)
        self._images: dict[str, object] = {}
        self._stamp_by_slot: dict[str, object] = {}
        self._pose = PoseStamped()
        self._joints = JointState(position=[1.0])
        self._command_publisher = node.create_publisher(PoseStamped, "/bench/command", 1)
        self._executed_publisher = node.create_publisher(JointTrajectory, "/pes/arm/action", 100)
        state_qos = qos_profile_sensor_data
        node.create_subscription(PoseStamped, "/bench/pose", self._on_pose, state_qos)
        node.create_subscription(JointState, "/bench/joints", self._on_joints, state_qos)
        for slot in SLOTS:
            node.create_subscription(
                Image, f"/bench/{slot}/image", partial(self._on_image, slot), 1
            )

    def _on_pose(self, message: PoseStamped) -> None:
        self._pose = message

    def _on_joints(self, message: JointState) -> None:
        self._joints = message

    def _on_image(self, slot: str, image: Image) -> None:
        frame = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
        margin_px = (image.width - image.height) // 2
        # Bilinear interpolation aliases, but it is the fastest.
        self._images[f"{slot}_image"] = cv2.resize(frame[:, margin_px:-margin_px], (84, 84))
        self._stamp_by_slot[slot] = image.header.stamp
        if any(self._stamp_by_slot.get(name) != image.header.stamp for name in SLOTS):
            return
        position = self._pose.pose.position
        rotation = self._pose.pose.orientation
        state = {
            "robot0_eef_pos": np.array([position.x, position.y, position.z]),
            "robot0_eef_quat": np.array([rotation.x, rotation.y, rotation.z, rotation.w]),
            "robot0_gripper_opening": np.array(self._joints.position),
        }
        displacement_m = _POSITION_SCALE_M * self._predict_action(self._images | state)[:3]
        position.x, position.y, position.z = (state["robot0_eef_pos"] + displacement_m).tolist()
        header = image.header
        self._command_publisher.publish(PoseStamped(header=header, pose=self._pose.pose))
        self._executed_publisher.publish(JointTrajectory(header=header, joint_names=["policy"]))


if __name__ == "__main__":
    cv2.setNumThreads(0)
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    controller = RobomimicController(sys.argv[1], int(sys.argv[2]))
    gc.collect()
    gc.freeze()
    rclpy.spin(controller.node)
