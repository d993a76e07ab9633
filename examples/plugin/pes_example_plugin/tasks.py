"""One task with a scripted expert, and one that can only be evaluated."""

import numpy as np
from numpy.typing import NDArray

from pes_ros.sim.task_api import CLOSED, TaskDefinition, TaskSpec, create_top_down_action

_APPROACH_SLOPE = 2.0


class TouchTask(TaskDefinition):
    """Touches the top of the cube in robosuite's Lift with closed fingers."""

    def is_success(self) -> bool:
        return bool(self.env.check_contact(self.env.robots[0].gripper["right"], self.env.cube))

    def compute_expert_action(self, state: NDArray[np.float64]) -> NDArray[np.float64]:
        offset = self.get_object_position(self.env.cube) - state[:3]
        # The tool descends only as it gets above the cube.
        offset[2] += _APPROACH_SLOPE * np.linalg.norm(offset[:2])
        return create_top_down_action(state, offset, yaw_rad=np.pi / 2, opening=CLOSED)


TOUCH = TaskSpec(
    environment="Lift",
    instruction="touch the cube",
    definition=TouchTask,
    # Resets are faster, and the cube keeps one size.
    hard_reset=False,
    max_steps=60,
)

UNLATCHED_DOOR = TaskSpec(
    environment="Door",
    instruction="open the unlatched door",
    environment_options={"use_latch": False},
)
