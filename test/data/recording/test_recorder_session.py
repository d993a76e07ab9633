"""The recorder's state machine, on a controlled clock."""

import errno
import logging
from dataclasses import replace

import pytest

from pes_ros.data.episodes.bag_writer import SUCCESS, BagWriter
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.recording.recorder_session import RecorderSession
from pes_ros.errors import PesError
from pes_ros.messages.status import ArmStatus, EpisodeOutcome, EpisodeStart, format_camera_settings
from pes_ros.ros.framework.node_settings import RecorderNodeSettings
from pes_ros.vision.preprocessing import Camera
from support.episodes import PERIOD_NS, ROBOT, START_NS, encode_step_messages, make_episode_info


class RecorderSessionDriver:
    """Feeds a session the messages of a robot with one camera."""

    def __init__(self, dataset, **overrides):
        self.dataset = dataset
        self.now_ns = START_NS
        self.statuses = []
        self.session = RecorderSession(
            RecorderNodeSettings(out=str(dataset), robot=ROBOT, slots=("wrist",), **overrides),
            get_time_ns=lambda: self.now_ns,
            logger=logging.getLogger(__name__),
            on_status_change=lambda: self.statuses.append(self.session.status),
        )
        self.session.process_node_settings("wrist/camera", format_camera_settings(Camera("hand")))
        self.run_steps(1, source="hold")

    def run_steps(self, step_count, source="teleop"):
        for _ in range(step_count):
            self.now_ns += PERIOD_NS
            for topic, raw in encode_step_messages(make_episode_info(""), self.now_ns, 0.0, source):
                self.session.process_message(topic, raw)

    def read_episodes(self):
        return list(map(read_episode, list_episode_directories(self.dataset)))


def test_episode_is_saved_discarded_and_restored(tmp_path):
    driver = RecorderSessionDriver(tmp_path)
    session = driver.session
    session.start_episode()
    with pytest.raises(PesError, match="Already recording"):
        session.start_episode()
    driver.run_steps(10)
    session.finish_episode(SUCCESS)
    (episode,) = driver.read_episodes()
    assert (episode.outcome, len(episode), episode.info.views) == (SUCCESS, 10, {"wrist": "hand"})
    assert [status.recording for status in driver.statuses] == [episode.info.id, ""]

    session.discard_episode()
    assert (session.saved_count, driver.read_episodes()) == (0, [])
    with pytest.raises(PesError, match="no episode to discard"):
        session.discard_episode()
    session.undo_discard()
    assert (session.saved_count, len(driver.read_episodes())) == (1, 1)


def test_stale_inputs_are_named_and_prevent_a_start(tmp_path):
    driver = RecorderSessionDriver(tmp_path)
    driver.now_ns += 100 * PERIOD_NS
    with pytest.raises(PesError, match=r"Cannot start: no messages on .*wrist/image_raw"):
        driver.session.start_episode()
    assert driver.session.check_health() is None
    assert "no messages on" in driver.session.status.problem


def test_input_problem_during_an_episode_is_returned_once(tmp_path):
    driver = RecorderSessionDriver(tmp_path)
    driver.session.start_episode()
    driver.now_ns += 100 * PERIOD_NS
    assert "no messages on" in driver.session.check_health()
    assert driver.session.check_health() is None
    driver.session.close()


def test_automatic_episodes_follow_the_simulator_and_the_arm(tmp_path):
    driver = RecorderSessionDriver(tmp_path, automatic=True)
    session = driver.session
    session.process_episode_start(EpisodeStart(seed=7))
    driver.run_steps(4, source="policy")
    assert not session.recorder, "Actions within 0.2 s of a reset may predate it."
    driver.run_steps(5, source="policy")
    session.process_episode_outcome(EpisodeOutcome(seed=7, success=False, steps=9))
    driver.run_steps(10, source="policy")
    assert not session.recorder, "After an outcome, only a reset starts the next episode."

    session.process_episode_start(EpisodeStart(seed=8))
    driver.run_steps(10, source="policy")
    session.process_arm_status(ArmStatus(enabled=False))
    driver.run_steps(10, source="hold")
    assert not session.recorder
    seeds_and_outcomes = [(saved.info.seed, saved.outcome) for saved in driver.read_episodes()]
    assert seeds_and_outcomes == [(7, "failure"), (8, "kept")]


@pytest.mark.parametrize(
    ("task_text", "expected_texts"), [("", ["lift", "push"]), ("stack", ["stack"])]
)
def test_new_instruction_starts_an_episode_unless_the_task_text_is_set(
    tmp_path, task_text, expected_texts
):
    driver = RecorderSessionDriver(tmp_path)
    session = driver.session
    session.settings = replace(session.settings, task_text=task_text)
    session.process_instruction("lift")
    session.start_episode()
    driver.run_steps(3)
    session.process_instruction("push")
    driver.run_steps(3)
    session.close()
    episodes = driver.read_episodes()
    assert [episode.info.task_text for episode in episodes] == expected_texts
    assert episodes[-1].outcome == "interrupted"


def test_failed_save_is_reported_until_the_next_episode_starts(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    driver = RecorderSessionDriver(tmp_path)
    session = driver.session
    session.start_episode()
    driver.run_steps(3)
    with monkeypatch.context() as patch:
        patch.setattr(BagWriter, "finish", raise_disk_full)
        with pytest.raises(PesError, match="NOT saved"):
            session.finish_episode(SUCCESS)
    session.check_health()
    assert "NOT saved" in session.status.problem
    assert session.saved_count == 0

    session.start_episode()
    assert session.status.problem == ""
    assert [episode.outcome for episode in driver.read_episodes()] == ["interrupted"]
    session.close()
