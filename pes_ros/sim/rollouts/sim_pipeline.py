"""The sim node's state: commands in; robot state, frames and episode events out."""

from collections.abc import Mapping

from pes_ros.config.rig import SimSettings
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array
from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.status import EpisodeOutcome, EpisodeStart
from pes_ros.messages.topics import Topic
from pes_ros.sim.rendering.camera_simulator import CameraSimulator
from pes_ros.sim.rollouts.collection import encode_state_messages
from pes_ros.sim.rollouts.realtime import RealtimeSimulation
from pes_ros.sim.scene_cache import load_scene
from pes_ros.sim.tasks.registry import format_scene_name
from pes_ros.vision.preprocessing import Camera

_AUTO_RESET_DELAY_STEPS = 15
"""The final state of an episode stays visible for this many steps."""


class SimPipeline:
    """A simulated robot and its cameras, behind the messages that a real driver uses.

    Call `reset` before the first `step`.
    """

    def __init__(self, settings: SimSettings, robot: Robot) -> None:
        self._robot = robot
        scene_name = format_scene_name(settings.task, settings.arm)
        self._environment, self._renderer = load_scene(scene_name)
        self._simulation = RealtimeSimulation(self._environment, robot, settings)
        self._auto_reset_step: int | None = None
        self.episode_count = 0
        self.success_count = 0

    @property
    def seed(self) -> int:
        """The seed of the current episode's initial state."""
        return self._simulation.seed

    @property
    def is_resetting(self) -> bool:
        """Whether state and frames must be withheld, so that the arm node drops its target."""
        return self._simulation.is_resetting

    @property
    def is_auto_reset_due(self) -> bool:
        reset_step = self._auto_reset_step
        return reset_step is not None and self._simulation.step_count >= reset_step

    def require_view(self, view: str) -> None:
        """Raise PesError unless the scene has a camera named `view`."""
        self._renderer.require_view(view)

    def process_command(self, topic: Topic, raw: bytes) -> None:
        """Apply a serialized command. `topic` is its standard topic, without `SIM_PREFIX`."""
        if topic == topics.JOINT_COMMANDS:
            self._simulation.set_target_pose(codecs.decode_float_array(raw))
        elif topic == topics.TARGET_POSE:
            self._simulation.set_target_pose(self._require_base_frame(*codecs.decode_pose(raw)))
        elif topic == topics.TWIST:
            self._simulation.set_twist(self._require_base_frame(*codecs.decode_twist(raw)))
        else:
            self._simulation.set_gripper_opening(codecs.decode_gripper_command(raw))

    def reset(self, settings: SimSettings) -> EpisodeStart:
        """Start an episode from the initial state `settings.seed`."""
        self._simulation.reset(settings)
        self._camera_simulator = CameraSimulator(self._renderer, settings, settings.seed)
        self._auto_reset_step = None
        return EpisodeStart(settings.seed)

    def step(self, max_steps: int) -> EpisodeOutcome | None:
        """Simulate one control period, and return the outcome if it ends the episode."""
        outcome = self._simulation.step(max_steps)
        if outcome:
            self.episode_count += 1
            self.success_count += outcome.success
            self._auto_reset_step = self._simulation.step_count + _AUTO_RESET_DELAY_STEPS
        return outcome

    def encode_state(self, stamp_ns: int) -> dict[Topic, bytes]:
        """Return the serialized robot state and scene snapshot, by topic."""
        state = self._simulation.robot.get_state()
        return encode_state_messages(self._environment, self._robot, state, stamp_ns)

    def render_frames(
        self, stamp_ns: int, cameras: Mapping[str, Camera]
    ) -> dict[str, CapturedFrame]:
        """Return the frames that are due, by slot. `camera_lag_s` delays them."""
        return self._camera_simulator(self._environment.get_snapshot(), stamp_ns, cameras)

    def _require_base_frame(self, header: MessageHeader, command: Array) -> Array:
        if header.frame_id != self._robot.base_frame:
            raise PesError(
                f"Dropped a command in the frame {header.frame_id!r}; "
                f"expected {self._robot.base_frame!r}."
            )
        return command
