"""The simulator behind the arm node's own pipeline, in simulated time."""

from pes_ros.config.rig import Rig, SimSettings
from pes_ros.control.arm.controller import ArmCommand
from pes_ros.control.arm.pipeline import ArmPipeline
from pes_ros.core.actions import SECOND_NS, ActionChunk
from pes_ros.core.array_types import Array
from pes_ros.sim.environment import SIM_RATE_HZ, SimEnvironment
from pes_ros.sim.robots import create_sim_robot

_PERIOD_NS = round(SECOND_NS / SIM_RATE_HZ)


def reset_episode(environment: SimEnvironment, settings: SimSettings, seed: int) -> None:
    """Reset to the initial state of `seed`, and apply the placement errors of `settings`."""
    environment.reset(seed)
    distance_m = settings.placement_error_m
    angle_rad = settings.placement_error_rad
    if distance_m or angle_rad:
        environment.perturb_placements(seed, distance_m, angle_rad)


class LockstepSimulation:
    """One episode from the initial state of `seed`, advanced one control period at a time."""

    def __init__(self, environment: SimEnvironment, rig: Rig, seed: int) -> None:
        self._environment = environment
        self._frame = rig.robot.action_frame
        self._space = rig.robot.action_space
        self.robot = create_sim_robot(environment, rig.robot)
        self._uses_twist = rig.driver.backend == "twist"
        self._arm = ArmPipeline(rig.arm, rig.robot, simulated=True, uses_twist=self._uses_twist)
        self._commands_per_step = max(1, round(rig.arm.command_rate_hz / SIM_RATE_HZ))
        reset_episode(environment, rig.sim or SimSettings(), seed)
        self.now_ns = SECOND_NS
        self._last_command: ArmCommand | None = None
        self._commanded_opening: float | None = None
        self.state = self.robot.get_state()

    def step(self, chunk: ActionChunk | None) -> Array:
        """Submit `chunk`, simulate one control period, and return the executed action (axes,)."""
        pose, opening = self._space.split_action(self.state)
        self._arm.process_pose(pose, self._frame, self.now_ns)
        self._arm.process_joint_positions(self._environment.get_joint_positions(), self.now_ns)
        if chunk:
            self._arm.process_chunk(chunk, self.now_ns)
        for count in range(1, self._commands_per_step + 1):
            cycle_ns = self.now_ns + _PERIOD_NS * count // self._commands_per_step
            command = self._arm.run_cycle(cycle_ns, steady_ns=cycle_ns)
        # Like a real controller, the robot keeps its last target while it receives none.
        command = command or self._last_command
        assert command is not None
        self._last_command = command
        if command.gripper is not None:
            self._commanded_opening = command.gripper
        if self._commanded_opening is not None:
            opening = self._commanded_opening
        action = self._space.join_action(command.pose, opening)
        if self._uses_twist:
            target = self._environment.compute_twist_target(command.twist)
            self.robot.step(self._space.join_action(target, opening))
        else:
            self.robot.step(action)
        self.now_ns += _PERIOD_NS
        self.state = self.robot.get_state()
        return action
