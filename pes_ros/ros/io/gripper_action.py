"""The client for a gripper that is commanded through a control_msgs action."""

from functools import partial
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient

from pes_ros.control.arm.hold_reason import Hold
from pes_ros.control.gripper_goals import GripperGoalResult, GripperGoalTracker
from pes_ros.control.settings.driver import GripperSettings
from pes_ros.ros.framework.node import PesNode, import_interface_class


class GripperActionClient:
    """Sends position goals, one at a time, and reports their failures."""

    def __init__(self, node: PesNode, gripper: GripperSettings) -> None:
        self._node = node
        self._gripper = gripper
        self._action_class = import_interface_class(f"control_msgs/action/{gripper.interface}")
        self.client = ActionClient(
            node, self._action_class, gripper.command, callback_group=node.data_callback_group
        )
        self._tracker = GripperGoalTracker(gripper)
        self._goal_handle: Any = None
        self._goal_count = 0
        """The index of the goal in flight. The result of an earlier, timed-out goal is ignored."""

    def request_position(self, position: float, now_ns: int) -> None:
        """Send a goal for `position`, in the driver's units, or cancel an outdated goal."""
        if self._tracker.start_goal(position, now_ns):
            self._goal_handle = None
            self._goal_count += 1
            future = self.client.send_goal_async(self._create_goal(position))
            future.add_done_callback(partial(self._on_goal_response, self._goal_count))
        elif self._goal_handle and self._tracker.start_cancel(position):
            self._goal_handle.cancel_goal_async()

    def pop_failure(self, is_enabled: bool, now_ns: int) -> Hold | None:
        """Return and clear the last goal's failure.

        Call this periodically: it also wakes the executor to fetch the action's responses.
        """
        if self._tracker.is_in_flight:
            self._node.executor.wake()
        if not is_enabled:
            self._tracker.clear_last_goal()
        return self._tracker.pop_failure(now_ns)

    def _on_goal_response(self, goal_index: int, future: Any) -> None:
        if goal_index != self._goal_count:
            return
        goal_handle = future.result()
        if not goal_handle.accepted:
            self._tracker.finish_goal(GripperGoalResult.REJECTED)
            return
        self._goal_handle = goal_handle
        goal_handle.get_result_async().add_done_callback(partial(self._on_result, goal_index))

    def _on_result(self, goal_index: int, future: Any) -> None:
        if goal_index != self._goal_count:
            return
        response = future.result()
        results_by_status = {
            GoalStatus.STATUS_SUCCEEDED: GripperGoalResult.SUCCEEDED,
            GoalStatus.STATUS_CANCELED: GripperGoalResult.CANCELED,
        }
        failure = (
            GripperGoalResult.STALLED if response.result.stalled else GripperGoalResult.ABORTED
        )
        self._tracker.finish_goal(results_by_status.get(response.status, failure))

    def _create_goal(self, position: float) -> Any:
        goal = self._action_class.Goal()
        gripper = self._gripper
        if gripper.interface == "GripperCommand":
            goal.command.position = position
            goal.command.max_effort = gripper.max_effort
        else:
            goal.command.name = [gripper.joint]
            goal.command.position = [position]
            goal.command.effort = [gripper.max_effort] if gripper.max_effort else []
        return goal
