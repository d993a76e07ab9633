"""The recorder node's state machine, which decides when episodes start and end, without ROS."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from pes_ros.core.actions import POLICY, SECOND_NS, TELEOP, Robot
from pes_ros.core.size_limits import MAX_EPISODE_DURATION_S
from pes_ros.data.episodes.bag_writer import FAILURE, INTERRUPTED, KEPT, SUCCESS, EpisodeInfo
from pes_ros.data.episodes.setup_check import require_matching_dataset
from pes_ros.data.recording.episode_recorder import (
    EpisodeRecorder,
    create_episode_id,
    discard_episode,
    restore_last_discarded,
)
from pes_ros.data.recording.input_monitor import RecorderInputMonitor
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.errors import PesError
from pes_ros.messages import codecs, topics
from pes_ros.messages.status import ArmStatus, EpisodeOutcome, EpisodeStart, RecorderStatus
from pes_ros.messages.topics import Topic
from pes_ros.system.paths import expand_user
from pes_ros.vision.preprocessing import Camera

MAX_RECORDING_DURATION_S: float = MAX_EPISODE_DURATION_S / 2
"""A longer recording continues in a new episode, well below the length that readers refuse."""
_STALE_ACTION_WINDOW_NS = SECOND_NS // 5
"""For this long after a reset, actions may still come from observations before it."""


class RecorderSessionSettings(Protocol):
    """The part of the recorder node's settings that the session reads."""

    @property
    def out(self) -> str: ...
    @property
    def robot(self) -> Robot: ...
    @property
    def slots(self) -> tuple[str, ...]: ...
    @property
    def automatic(self) -> bool: ...
    @property
    def task_text(self) -> str: ...
    def create_episode_info(
        self, name: str, cameras: Mapping[str, Camera], seed: int | None, /
    ) -> EpisodeInfo: ...


class SessionLogger(Protocol):
    """The methods that `logging.Logger` and a ROS logger have in common."""

    def info(self, message: str, /) -> object: ...
    def warning(self, message: str, /) -> object: ...
    def error(self, message: str, /) -> object: ...


class RecorderSession:
    """Records episodes into one dataset, on request or automatically.

    Each request returns its response text or raises PesError. `on_status_change` is called as soon
    as `status` may have changed. Construction recovers any episode that a crash left unfinished.
    """

    def __init__(
        self,
        settings: RecorderSessionSettings,
        *,
        get_time_ns: Callable[[], int],
        logger: SessionLogger,
        on_status_change: Callable[[], None],
    ) -> None:
        self.settings = settings
        """The caller may replace this. A new task text applies from the next episode."""
        self.dataset_directory = expand_user(settings.out)
        self.recorder: EpisodeRecorder | None = None
        """The episode in progress."""
        self.saved_count = 0
        self._get_time_ns = get_time_ns
        self._logger = logger
        self._on_status_change = on_status_change
        self._inputs = RecorderInputMonitor(settings.robot, settings.slots)
        self._last_saved_directory: Path | None = None
        self._episode_start_s = 0.0
        self._instruction = ""
        self._seed: int | None = None
        self._input_problem = "starting"
        self._write_failure = ""
        self._armed_since_ns: int | None = 0
        """In automatic mode, a policy or teleop action stamped after this starts an episode."""
        self._recover_episodes()

    @property
    def status(self) -> RecorderStatus:
        episode_id = self.recorder.info.id if self.recorder else ""
        return RecorderStatus(episode_id, self._write_failure or self._input_problem)

    def process_message(self, topic: Topic, raw: bytes) -> None:
        """Record a serialized message. In automatic mode, an action may start an episode."""
        now_ns = self._get_time_ns()
        self._inputs.record_arrival(topic, now_ns)
        if topic == topics.EXECUTED_ACTION and self._is_start_trigger(raw):
            self._logger.info(self.start_episode())
        if self.recorder:
            self.recorder.add(topic, now_ns, raw)

    def process_calibration(self, topic: Topic, raw: bytes) -> None:
        """Keep a serialized CameraInfo, to record it once at the start of each episode."""
        self._inputs.calibrations[topic] = raw

    def process_node_settings(self, node_name: str, values: dict[str, str]) -> None:
        """Keep a node's settings, such as its checkpoint or crop, and record any change."""
        if self._inputs.update_settings(node_name, values):
            self._record_metadata(topics.RECORDER_SETTINGS, self._inputs.encode_settings())

    def process_instruction(self, instruction: str) -> None:
        """Use `instruction` as the default task text. A change starts a new episode."""
        has_changed = instruction != self._instruction
        self._instruction = instruction
        if self.recorder and has_changed and not self.settings.task_text:
            self._continue_in_new_episode()

    def process_episode_start(self, start: EpisodeStart) -> None:
        """End any episode as interrupted, because the simulator was reset."""
        self._finish_if_recording(INTERRUPTED)
        self._seed = start.seed
        self._armed_since_ns = self._get_time_ns()

    def process_episode_outcome(self, outcome: EpisodeOutcome) -> None:
        """In automatic mode, end the episode with the simulator's outcome."""
        if self.settings.automatic:
            self._finish_if_recording(SUCCESS if outcome.success else FAILURE)
            self._armed_since_ns = None

    def process_arm_status(self, status: ArmStatus) -> None:
        """In automatic mode, end the episode when the arm is disabled."""
        if self.settings.automatic and not status.enabled:
            self._finish_if_recording(KEPT)
            self._armed_since_ns = self._get_time_ns()

    def start_episode(self) -> str:
        """Start an episode. Every required input must be fresh, and the dataset must match."""
        if self.recorder:
            raise PesError(f"Already recording {self.recorder.info.id}.")
        try:
            self._inputs.require_fresh_inputs(self._get_time_ns())
        except PesError as error:
            raise PesError(f"Cannot start: {error}.") from error
        info = self._create_episode_info()
        self._armed_since_ns = None
        self._recover_episodes()
        try:
            require_matching_dataset(info, self.dataset_directory)
            self.recorder = EpisodeRecorder(self.dataset_directory, info)
        except (OSError, PesError) as error:
            self._write_failure = f"Cannot record into {self.dataset_directory}: {error}"
            raise PesError(self._write_failure) from error
        self._write_failure = ""
        self._last_saved_directory = None
        self._episode_start_s = time.monotonic()
        for topic, raw in self._inputs.calibrations.items():
            self._record_metadata(topic, raw)
        self._record_metadata(topics.RECORDER_SETTINGS, self._inputs.encode_settings())
        self._on_status_change()
        return f"Recording {info.id}."

    def finish_episode(self, outcome: str) -> str:
        """Save the episode with `outcome`, and return only once it is on the disk."""
        recorder = self.recorder
        if not recorder:
            raise PesError(self._write_failure or "No episode is being recorded.")
        self.recorder = None
        self._input_problem = ""
        try:
            self._last_saved_directory = recorder.finish(outcome)
            self.saved_count += 1
        except OSError as error:
            self._write_failure = f"Episode {recorder.info.id} is NOT saved: {error}."
            self._recover_episodes()
            raise PesError(self._write_failure) from error
        finally:
            self._on_status_change()
        return f"Saved {self._last_saved_directory} ({outcome}). {recorder.describe_frames()}"

    def discard_episode(self) -> str:
        """Discard the episode in progress, or else the one that was just saved."""
        if self.recorder:
            self.finish_episode(KEPT)
        directory = self._last_saved_directory
        if not directory:
            raise PesError("There is no episode to discard.")
        discard_episode(directory)
        self._last_saved_directory = None
        self.saved_count -= 1
        return f"Discarded {directory.name}. Undo restores it."

    def undo_discard(self) -> str:
        """Restore the newest discarded episode."""
        directory = restore_last_discarded(self.dataset_directory)
        self.saved_count += 1
        return f"Restored {directory}."

    def check_health(self) -> str | None:
        """Handle write errors and overlong episodes, and check the inputs. Call this periodically.

        Return a problem that has just appeared during an episode, or None.
        """
        if self.recorder and self.recorder.error:
            self._finish_if_recording(INTERRUPTED)
        if self.recorder and time.monotonic() - self._episode_start_s > MAX_RECORDING_DURATION_S:
            self._continue_in_new_episode()
        try:
            self._inputs.require_fresh_inputs(self._get_time_ns())
            problem = self.recorder.describe_problems() if self.recorder else ""
        except PesError as error:
            problem = str(error)
        if problem == self._input_problem:
            return None
        self._input_problem = problem
        self._on_status_change()
        return problem if problem and self.recorder else None

    def close(self) -> None:
        """Save any episode in progress as interrupted."""
        self._finish_if_recording(INTERRUPTED)

    def _is_start_trigger(self, raw_action: bytes) -> bool:
        if self.recorder or not self.settings.automatic or self._armed_since_ns is None:
            return False
        action = codecs.decode_chunk(raw_action, axes=self.settings.robot.action_space.axes)
        is_current = action.stamp_ns > self._armed_since_ns + _STALE_ACTION_WINDOW_NS
        return action.source in (POLICY, TELEOP) and is_current

    def _create_episode_info(self) -> EpisodeInfo:
        cameras = self._inputs.get_cameras()
        info = self.settings.create_episode_info(create_episode_id(), cameras, self._seed)
        return replace(info, task_text=info.task_text or self._instruction)

    def _record_metadata(self, topic: Topic, raw: bytes) -> None:
        if self.recorder:
            self.recorder.add(topic, self._get_time_ns(), raw)

    def _finish_if_recording(self, outcome: str) -> None:
        """Finish an episode that no service call waits for, and log the result."""
        if not self.recorder:
            return
        try:
            self._logger.info(self.finish_episode(outcome))
        except PesError as error:
            self._logger.error(str(error))

    def _continue_in_new_episode(self) -> None:
        self._finish_if_recording(KEPT)
        try:
            self._logger.info(self.start_episode())
        except PesError as error:
            self._logger.error(str(error))

    def _recover_episodes(self) -> None:
        recover_episodes(self.dataset_directory, self._log_recovery)

    def _log_recovery(self, message: str) -> None:
        self._logger.warning(message)
