import errno
import multiprocessing
import os
import random
import resource
import sys
import threading
import time

import pytest
from rosbags.highlevel import AnyReader

from pes_ros.data.episodes.bag_writer import INTERRUPTED, KEPT, MCAP_NAME, SUCCESS, BagWriter
from pes_ros.data.episodes.discovery import (
    UNFINISHED_DIRECTORY,
    find_dataset_episodes,
    list_episode_directories,
)
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.recording import episode_recorder
from pes_ros.data.recording.episode_recorder import (
    EpisodeRecorder,
    create_episode_id,
    discard_episode,
    restore_last_discarded,
)
from pes_ros.data.recording.recovery import recover_episodes
from pes_ros.errors import PesError
from pes_ros.messages import topics
from support.episodes import STEP_COUNT, feed_recorder, make_episode_info, record_until_killed

FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["pes_ros.data.recording.episode_recorder", "pytest"])
STEPS_PER_SECOND = 20


def start_recording(dataset, step_count=STEP_COUNT):
    recorder = EpisodeRecorder(dataset, make_episode_info(create_episode_id()))
    feed_recorder(recorder, range(step_count))
    return recorder


def wait_until_written(recorder):
    while recorder._written_bytes < recorder._added_bytes:
        time.sleep(0.01)


def assert_readable_by_rosbags(directory):
    with AnyReader([directory]) as reader:
        messages = [
            reader.deserialize(raw, connection.msgtype) for connection, _, raw in reader.messages()
        ]
        assert len(messages) == reader.message_count > 0


def test_50_kills_lose_no_saved_episode_and_at_most_one_second_of_the_others(tmp_path):
    rng = random.Random(0)
    dataset = tmp_path / "data"
    last_log_entries = {}
    for batch_index in range(5):
        log_paths = [tmp_path / f"{batch_index}-{index}" for index in range(10)]
        processes = [
            FORK_SERVER.Process(target=record_until_killed, args=(dataset, path))
            for path in log_paths
        ]
        for process in processes:
            process.start()
        while not all(path.exists() for path in log_paths):
            assert all(process.is_alive() for process in processes)
            time.sleep(0.01)
        for process in processes:
            time.sleep(rng.uniform(0, 0.5))
            process.kill()
            process.join()
        for path in log_paths:
            last_log_entries |= dict(line.split() for line in path.read_text().splitlines())
        recover_episodes(dataset)

    episodes = {path.name: read_episode(path) for path in find_dataset_episodes(dataset)}
    for name, entry in last_log_entries.items():
        if entry == "saved":
            assert (episodes[name].outcome, len(episodes[name])) == (SUCCESS, STEP_COUNT)
        elif int(entry) > STEPS_PER_SECOND:
            assert len(episodes[name]) >= int(entry) - STEPS_PER_SECOND
    for episode in episodes.values():
        assert episode.outcome == INTERRUPTED or len(episode) == STEP_COUNT
        assert_readable_by_rosbags(episode.directory)
    outcomes = [episode.outcome for episode in episodes.values()]
    assert min(outcomes.count(SUCCESS), outcomes.count(INTERRUPTED)) >= 10
    assert not any((dataset / UNFINISHED_DIRECTORY).iterdir())


def test_recovery_skips_an_episode_that_is_being_recorded(tmp_path):
    recorder = start_recording(tmp_path)
    time.sleep(0.6)
    assert recover_episodes(tmp_path) == []
    assert len(read_episode(recorder.finish(KEPT))) == STEP_COUNT


def test_full_disk_fails_the_save_and_later_episodes_still_record(tmp_path, monkeypatch):
    first_directory = start_recording(tmp_path).finish(SUCCESS)
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    recorder = start_recording(tmp_path)
    (bag_path,) = (tmp_path / UNFINISHED_DIRECTORY).rglob(MCAP_NAME)
    wait_until_written(recorder)
    sync_event = threading.Event()
    original_sync = BagWriter.sync
    monkeypatch.setattr(BagWriter, "sync", lambda bag: (original_sync(bag), sync_event.set()))
    assert sync_event.wait(60)
    resource.setrlimit(resource.RLIMIT_FSIZE, (bag_path.stat().st_size + 500, original_limits[1]))
    try:
        feed_recorder(recorder, range(STEP_COUNT, 200))
        with pytest.raises(OSError, match="too large"):
            recorder.finish(SUCCESS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert list_episode_directories(tmp_path) == [first_directory]
    start_recording(tmp_path).finish(SUCCESS)
    recover_episodes(tmp_path)
    episodes = map(read_episode, find_dataset_episodes(tmp_path))
    assert [(episode.outcome, len(episode)) for episode in episodes] == [
        (SUCCESS, STEP_COUNT),
        (INTERRUPTED, STEP_COUNT),
        (SUCCESS, STEP_COUNT),
    ]


def test_failed_sync_fails_the_save(tmp_path, monkeypatch):
    def raise_io_error(descriptor):
        raise OSError(errno.EIO, "Input/output error")

    recorder = start_recording(tmp_path)
    monkeypatch.setattr(os, "fsync", raise_io_error)
    with pytest.raises(OSError, match="Input/output"):
        recorder.finish(SUCCESS)
    assert not list_episode_directories(tmp_path)


def test_stalled_disk_causes_counted_gaps_and_never_blocks_the_caller(tmp_path, monkeypatch):
    resume_event = threading.Event()
    original_write = BagWriter.write
    monkeypatch.setattr(
        BagWriter, "write", lambda *arguments: resume_event.wait() and original_write(*arguments)
    )
    monkeypatch.setattr(episode_recorder, "_MAX_QUEUED_BYTES", 20_000)
    recorder = start_recording(tmp_path, 100)
    resume_event.set()
    wait_until_written(recorder)
    feed_recorder(recorder, range(100, 105))
    topic_name = topics.IMAGE_COMPRESSED.with_prefix("wrist").name
    stream = read_episode(recorder.finish(KEPT)).streams[topic_name]
    assert recorder.stream_tracker.count_gaps()[topic_name] == stream.gaps == 1
    assert stream.lost + stream.messages == 105


def test_discarded_episode_can_be_restored(tmp_path):
    directories = [start_recording(tmp_path).finish(KEPT) for _ in range(2)]
    discard_episode(directories[1])
    assert list_episode_directories(tmp_path) == directories[:1]
    assert len(read_episode(restore_last_discarded(tmp_path))) == STEP_COUNT
    assert list_episode_directories(tmp_path) == directories
    with pytest.raises(PesError, match="no discarded"):
        restore_last_discarded(tmp_path)


def test_saving_an_episode_neither_lists_nor_opens_earlier_ones(tmp_path):
    earlier_directory = start_recording(tmp_path).finish(KEPT)
    accesses = []
    is_auditing = True

    def record_access(event, arguments):
        if is_auditing and event in ("open", "os.scandir", "os.listdir"):
            accesses.append((event, str(arguments[0])))

    sys.addaudithook(record_access)
    directory = start_recording(tmp_path).finish(KEPT)
    # An audit hook cannot be removed.
    is_auditing = False
    assert any(directory.name in path for _, path in accesses)
    assert not [path for _, path in accesses if earlier_directory.name in path]
    assert {event for event, path in accesses if path == str(tmp_path)} <= {"open"}
