"""The Python API for running a trained policy on raw camera frames, without ROS or PyTorch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from numpy.typing import ArrayLike

from pes_ros.config.monitor import MONITOR_OFF, MONITOR_WARN, MonitorMode, MonitorSettings
from pes_ros.core.actions import SECOND_NS, Robot
from pes_ros.core.array_types import Array
from pes_ros.core.synchronization.state_history import MissingInput, StateHistory
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.errors import PesError, require_known
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.inference_pipeline import InferencePipeline
from pes_ros.runtime.input_validation import parse_frames, parse_state
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.recovery.fallbacks import load_fallback_encoders
from pes_ros.runtime.recovery.reporting import create_fault_error, log_status_changes
from pes_ros.runtime.recovery.status import MonitorStatus
from pes_ros.system.paths import resolve_path
from pes_ros.validation.field_types import Interval
from pes_ros.validation.parser import validate_argument
from pes_ros.vision.camera_overrides import override_cameras
from pes_ros.vision.lenses.effects import Lens

_Timestamp = Annotated[float, Interval(ge=0, lt=9_000_000_000)]
"""In seconds, and small enough for 64-bit nanoseconds."""


class Policy:
    """A trained policy: an encoder for each camera slot, and a decoder.

    Create it with `Policy.load`. It runs the same preprocessing, monitors and networks as the ROS
    graph, but applies none of the arm node's speed and workspace limits. It keeps state between
    calls, so call `reset` before each episode, and use it from one thread at a time.
    """

    def __init__(
        self, checkpoints: PolicyCheckpoints, monitoring: MonitorSettings, device: str
    ) -> None:
        checkpoints.require_compatible_encoders()
        self._decoder = checkpoints.decoder
        self._device = device
        fallback_encoders = []
        if monitoring.encoders:
            fallback_encoders = load_fallback_encoders(resolve_path(monitoring.encoders), device)
        # A lens in a checkpoint imitated damage in training. Real frames already show the damage.
        cameras = {
            slot: encoder.info.camera.with_lens(Lens())
            for slot, encoder in checkpoints.encoders.items()
        }
        self._pipeline = InferencePipeline(
            self._decoder,
            checkpoints.encoders,
            cameras,
            monitoring,
            fallback_encoders=fallback_encoders,
        )
        self.reset()

    @classmethod
    def load(
        cls,
        directory: str | Path,
        *,
        encoder: Mapping[str, str | Path] | None = None,
        instruction: str = "",
        monitor: MonitorMode = MONITOR_WARN,
        fallback_directory: str | Path | None = None,
        auto_swap: bool = False,
        realign: bool = True,
        allow_missing_camera: bool = False,
        recover: bool = False,
        device: str = "cpu",
    ) -> "Policy":
        """Load a policy that `pes train` or `train_policy` wrote.

        Args:
            directory: The policy directory. "models/stack/base" names a shipped policy.
            encoder: By slot, a checkpoint that replaces the policy's own encoder.
            instruction: The task of a language-conditioned policy. See `set_instruction`.
            monitor: The response to a camera fault. "warn" logs it, "hold" makes `predict_actions`
                raise `CameraFaultError`, and "off" checks nothing. Use "hold" on a real robot.
            fallback_directory: A directory in which the monitor searches for an encoder that
                matches a faulty camera's frames, besides the policy's own fallback encoders.
            auto_swap: Swap in that encoder automatically, and swap back when the fault clears.
            realign: Warp a bumped camera's images back to the view that it was trained on.
            allow_missing_camera: Run without a dead or unusable camera of `optional_slots`,
                while another camera works. See `speed_fraction`.
            recover: Turn on `realign`, `auto_swap` and `allow_missing_camera`.
            device: Where the encoders run: "cpu" or "cuda".

        Returns:
            The policy, ready for the first frames of an episode.

        Raises:
            PesError: A checkpoint is missing or invalid, or an encoder is incompatible.
        """
        validate_argument("recover", recover, bool)
        if recover and monitor == MONITOR_OFF:
            raise PesError('`recover` requires a `monitor` of "warn" or "hold".')
        monitoring = MonitorSettings(
            monitor=monitor,
            encoders=str(fallback_directory or ""),
            auto_swap=auto_swap,
            realign=realign,
            allow_missing_camera=allow_missing_camera,
        )
        checkpoints = PolicyCheckpoints.from_directory(directory, encoder, device)
        if auto_swap and not (fallback_directory or checkpoints.has_fallbacks):
            raise PesError(
                "`auto_swap` requires `fallback_directory`, because this policy has no fallback "
                "encoders of its own."
            )
        policy = cls(checkpoints, monitoring.with_recovery() if recover else monitoring, device)
        policy.set_instruction(instruction)
        return policy

    def __repr__(self) -> str:
        directory = str(self._decoder.path.parent)
        return (
            f"Policy({directory!r}, slots={self.slots}, axes={self.axes}, rate_hz={self.rate_hz})"
        )

    @property
    def slots(self) -> tuple[str, ...]:
        """The names of the cameras that the policy needs a frame from."""
        return tuple(self._decoder.slot_specs)

    @property
    def optional_slots(self) -> tuple[str, ...]:
        """The slots that the policy was trained to run without. See `allow_missing_camera`."""
        return tuple(self._decoder.missing_latents)

    @property
    def depth_slots(self) -> tuple[str, ...]:
        """The slots whose current encoders also need a depth image."""
        return tuple(slot for slot, camera in self._pipeline.cameras.items() if camera.depth)

    @property
    def axes(self) -> tuple[str, ...]:
        """The name of each value of a state or an action, in order."""
        return self.robot.action_space.axes

    @property
    def robot(self) -> Robot:
        """The robot of the training data: its name, and its frames or its joints and units."""
        return self._decoder.robot

    @property
    def rate_hz(self) -> float:
        """The control rate. Consecutive actions of a chunk are `1 / rate_hz` seconds apart."""
        return self._decoder.info.rate_hz

    @property
    def chunk_length(self) -> int:
        """The number of actions that `predict_actions` returns."""
        return self._decoder.info.chunk_length

    @property
    def history_length(self) -> int:
        """The number of consecutive observations that the decoder takes."""
        return self._decoder.info.history_length

    @property
    def training_instructions(self) -> tuple[str, ...]:
        """The instructions of the training data. Empty if the policy takes no instruction."""
        return self._decoder.info.instructions

    @property
    def instruction(self) -> str | None:
        """The current instruction, if one is set."""
        return self._pipeline.instruction.text if self._pipeline.instruction else None

    @property
    def encoder_paths(self) -> dict[str, Path]:
        """The checkpoint of each slot's current encoder."""
        pipelines = self._pipeline.encoder_pipelines
        return {slot: pipeline.encoder.path for slot, pipeline in pipelines.items()}

    @property
    def monitor_status(self) -> dict[str, MonitorStatus]:
        """Each camera's fault and its step of recovery, after the latest frames."""
        return self._pipeline.get_camera_status()

    @property
    def speed_fraction(self) -> float:
        """The factor to apply to the robot's speed limits: 0.5 without a camera, else 1."""
        return self._pipeline.camera_tracker.speed_fraction

    def predict_actions(
        self,
        frames: Mapping[str, ArrayLike | None],
        state: ArrayLike,
        *,
        depths: Mapping[str, ArrayLike | None] | None = None,
        timestamp_s: float | None = None,
    ) -> Array:
        """Predict the next actions from one frame of each camera and the robot's state.

        Args:
            frames: By slot, a uint8 RGB array (height, width, 3) of any size. It is cropped and
                resized as in training. None means that the camera has delivered no frame.
            state: The measured value of each of `axes`. For a Cartesian arm, that is the position
                in meters, the quaternion (x, y, z, w) and the opening from 0 (closed) to 1 (open).
                For a joint-space policy, it is the joint positions in the training data's units.
            depths: For each of `depth_slots`, a floating-point array (height, width) in meters
                that is aligned to the frame. 0 and NaN mean no measurement.
            timestamp_s: The capture time, on any clock. By default, one control period after the
                previous call's. Pass it if you call at another rate, because the policy also
                observes how fast the gripper moves.

        Returns:
            The absolute actions, a float64 array (`chunk_length`, axes). Action i is the target
            for i + 1 control periods after the capture.

        Raises:
            CameraFaultError: A frame is None, or the monitor's mode is "hold" and a camera has a
                fault, and no permitted step has recovered from that yet. Hold the robot, and keep
                calling with new frames.
            PesError: An argument is invalid, or a required instruction is not set. The policy's
                state is then unchanged.
        """
        pixels = parse_frames(
            frames, {} if depths is None else depths, self.slots, self.depth_slots
        )
        measured_state = parse_state(state, self.robot.action_space)
        stamp_ns = self._resolve_stamp(timestamp_s)
        if self.training_instructions and not self.instruction:
            raise PesError(
                "This policy needs an instruction. Call `set_instruction` with one of: "
                f"{'; '.join(self.training_instructions)}."
            )
        images = self._pipeline.preprocess_frames(pixels)
        observation = Observation(stamp_ns, images, self._add_state(stamp_ns, measured_state))
        previous_status = self.monitor_status
        output = self._pipeline.process_observation(observation)
        log_status_changes(previous_status, output.camera_status)
        if output.chunk is None:
            raise create_fault_error(output.camera_status, self._pipeline.camera_tracker)
        return output.chunk.actions

    def swap_encoder(self, slot: str, checkpoint: str | Path) -> None:
        """Replace a slot's encoder. The slot adopts that checkpoint's crop and its need for depth.

        Args:
            slot: One of `slots`.
            checkpoint: An encoder file from `pes train` or `pes adapt`.

        Raises:
            PesError: The slot is unknown, or the encoder is invalid or incompatible. The policy
                is then unchanged.
        """
        require_known("slot", slot, self.slots)
        encoder = Encoder(resolve_path(checkpoint), self._device)
        camera = encoder.info.camera.with_lens(self._pipeline.cameras[slot].get_lens())
        self._pipeline.swap_encoder(slot, encoder, camera)

    def set_instruction(self, text: str) -> None:
        """Set the task of a language-conditioned policy.

        Args:
            text: One of `training_instructions`, or a paraphrase of one. An empty string selects
                the training instruction if there is only one, and otherwise clears it.

        Raises:
            PesError: The policy takes no instruction, or `text` is not close to exactly one of
                its tasks. The instruction is then unchanged.
        """
        validate_argument("instruction", text, str)
        self._pipeline.instruction = self._decoder.resolve_instruction(text)

    def set_lens(self, slot: str, lens: str) -> None:
        """Simulate a camera fault on a slot's frames. Initially, no slot has one.

        Args:
            slot: One of `slots`.
            lens: A lens effect as `NAME[:STRENGTH[:SEED]]`, such as "broken". "none" removes it.

        Raises:
            PesError: The slot or the lens is unknown.
        """
        self._pipeline.cameras |= override_cameras(self._pipeline.cameras, lens={slot: lens})

    def reset(self) -> None:
        """Start a new episode: clear the observation history, the clock and any camera fault.

        A bump is estimated again. The encoders, the lenses and the instruction stay as they are.
        """
        self._pipeline.reset()
        self._state_history = StateHistory(self.robot.action_space, SECOND_NS)
        self._last_stamp_ns: int | None = None

    def _resolve_stamp(self, timestamp_s: float | None) -> int:
        last_stamp_ns = self._last_stamp_ns
        if timestamp_s is None:
            return 0 if last_stamp_ns is None else last_stamp_ns + round(SECOND_NS / self.rate_hz)
        validate_argument("timestamp_s", timestamp_s, _Timestamp)
        stamp_ns = round(float(timestamp_s) * SECOND_NS)
        if last_stamp_ns is not None and stamp_ns <= last_stamp_ns:
            raise PesError(
                f"`timestamp_s` must be later than the previous {last_stamp_ns / SECOND_NS}, got "
                f"{timestamp_s}. Call `reset` before a new episode."
            )
        return stamp_ns

    def _add_state(self, stamp_ns: int, measured_state: Array) -> Array:
        """Record a measurement, and return it extended by each gripper's recent change."""
        pose, opening = self.robot.action_space.split_action(measured_state)
        self._state_history.poses.append(stamp_ns, pose)
        if opening is not None:
            self._state_history.openings.append(stamp_ns, opening)
        self._last_stamp_ns = stamp_ns
        state = self._state_history.compute_state(stamp_ns)
        if isinstance(state, MissingInput):
            raise PesError(state.reason)
        return state
