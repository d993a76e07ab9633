"""The simulator as a real-time robot, with episodes, their outcomes and a pause at each reset."""

import numpy as np

from pes_ros.config.rig import SimSettings
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import GRIPPER, POSE
from pes_ros.messages.status import EpisodeOutcome
from pes_ros.sim.environment import SimEnvironment
from pes_ros.sim.robots import create_sim_robot
from pes_ros.sim.rollouts.lockstep import reset_episode

_RESET_PAUSE_STEPS = 6
"""A reset teleports the arm. A state timeout before it makes the arm node discard its target."""


class RealtimeSimulation:
    """Follows the last target until another arrives, like a pose controller.

    Commands are ignored if they are invalid or arrive during a reset.
    """

    def __init__(self, environment: SimEnvironment, robot: Robot, settings: SimSettings) -> None:
        self._environment = environment
        self._space = robot.action_space
        self.robot = create_sim_robot(environment, robot)
        self.reset(settings)

    @property
    def is_resetting(self) -> bool:
        """Whether the reset's pause is in progress, during which no state may be published."""
        return self.step_count < 0

    def reset(self, settings: SimSettings) -> None:
        reset_episode(self._environment, settings, settings.seed)
        self.seed = settings.seed
        self.step_count = -_RESET_PAUSE_STEPS
        self._is_done = False
        self._target = self.robot.get_state()
        self._twist: Array | None = None

    def set_target_pose(self, pose: Array) -> None:
        is_valid = len(pose) == self._space.pose_width and self._space.is_valid(pose)
        if is_valid and not self.is_resetting:
            self._target[: len(pose)] = pose

    def set_twist(self, twist: Array) -> None:
        """Move at `twist` (6,) for one period. As with MoveIt Servo, the robot then stops."""
        if not self.is_resetting and np.isfinite(twist).all():
            self._twist = twist

    def set_gripper_opening(self, opening: float) -> None:
        if not self.is_resetting and np.isfinite(opening):
            self._target[GRIPPER] = np.clip(opening, 0, 1)

    def step(self, max_steps: int) -> EpisodeOutcome | None:
        """Advance one control period, and return the outcome in the step that ends the episode.

        The simulation continues after the end of an episode.
        """
        self.step_count += 1
        if self.step_count <= 0:
            return None
        if self._twist is not None:
            self._target[POSE] = self._environment.compute_twist_target(self._twist)
            self._twist = np.zeros(6) if self._twist.any() else None
        self.robot.step(self._target)
        if self._is_done:
            return None
        success = self._environment.is_success()
        self._is_done = success or self.step_count >= max_steps
        return EpisodeOutcome(self.seed, success, self.step_count) if self._is_done else None
