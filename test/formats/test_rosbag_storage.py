import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mcap.writer import CompressionType, IndexType
from mcap.writer import Writer as McapWriter
from rosbags.rosbag2 import CompressionMode, StoragePlugin

from support.reference import decode_episode_numbers
from support.robot_bags import MS, START_NS, TOPIC_MAP, create_messages, write_bag, write_messages

MESSAGES = create_messages()


def write_mcap(path, messages, encoding="cdr", schema_encoding="ros2msg", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    channel_ids = {}
    with Path(path).open("wb") as file:
        writer = McapWriter(file, chunk_size=20_000, **options)
        writer.start()
        for topic, message_type, arrival_ns, serialized in messages:
            if topic not in channel_ids:
                schema_id = writer.register_schema(message_type, schema_encoding, b"")
                channel_ids[topic] = writer.register_channel(topic, encoding, schema_id)
            writer.add_message(channel_ids[topic], arrival_ns, serialized, arrival_ns)
        writer.finish()


def select_messages(start_ms, stop_ms):
    selected_ns = range(START_NS + start_ms * MS, START_NS + stop_ms * MS)
    return [message for message in MESSAGES if message.arrival_ns in selected_ns]


def import_complete_episode(pes, path="bag"):
    """Assert that `path` gives one episode with every frame, and return it."""
    (episode,) = pes.import_episodes(f"{path} {pes.write_map(TOPIC_MAP)}")
    assert decode_episode_numbers(episode, "wrist") == list(range(13))
    return episode


@pytest.mark.parametrize(
    "options",
    [
        {"schema_encoding": "unknown"},
        {"use_chunking": False},
        {"compression": CompressionType.LZ4, "use_statistics": False},
        {"index_types": IndexType.NONE, "repeat_channels": False, "repeat_schemas": False},
    ],
    ids=str,
)
def test_any_valid_mcap_layout_is_imported(pes, options):
    write_mcap("bag/bag_0.mcap", MESSAGES, **options)
    import_complete_episode(pes)


@pytest.mark.parametrize(
    ("storage", "mode", "has_metadata"),
    [
        (StoragePlugin.MCAP, CompressionMode.FILE, True),
        (StoragePlugin.SQLITE3, CompressionMode.FILE, False),
        (StoragePlugin.SQLITE3, CompressionMode.MESSAGE, False),
    ],
)
def test_compressed_bag_is_imported(pes, storage, mode, has_metadata):
    write_messages(MESSAGES, storage=storage, compression=mode)
    if not has_metadata:
        Path("bag/metadata.yaml").unlink()
    import_complete_episode(pes)


def test_bag_of_a_killed_recorder_is_imported_up_to_its_last_record(pes):
    path = Path("bags/day/bag/bag_0.mcap")
    write_mcap(path, MESSAGES, use_chunking=False)
    content = path.read_bytes()
    path.write_bytes(content[: content.index(select_messages(410, 420)[0].serialized) + 5])
    path.with_name("metadata.yaml").touch()
    result = pes(f"import bags {pes.write_map(TOPIC_MAP)} --out data")
    assert result["frames"] == 9
    assert "killed recorder" in str(result["warnings"])


def test_messages_in_the_journal_of_a_killed_sqlite_recorder_are_imported(pes):
    write_bag("source", StoragePlugin.SQLITE3)
    # The name has characters that are special in a URI.
    directory = Path("bag #1?")
    with closing(sqlite3.connect("source/source.db3", isolation_level=None)) as database:
        late_messages = f"FROM messages WHERE timestamp > {START_NS + 200 * MS}"
        database.executescript(
            f"CREATE TABLE late AS SELECT * {late_messages}; DELETE {late_messages};"
            "PRAGMA journal_mode = WAL; INSERT INTO messages SELECT * FROM late;"
        )
        shutil.copytree("source", directory, ignore=shutil.ignore_patterns("*.yaml"))
    contents_before = {path: path.read_bytes() for path in directory.iterdir()}
    import_complete_episode(pes, f"'{directory}'")
    assert {path: path.read_bytes() for path in directory.iterdir()} == contents_before


@pytest.mark.parametrize("pattern", ["run_{}.mcap", "{}_run_2026_05_01-10_00_00.mcap"])
def test_split_bag_without_metadata_is_one_episode(pes, pattern):
    for index in range(13):
        write_mcap(f"bag/{pattern.format(index)}", select_messages(50 * index, 50 * index + 50))
    Path("bag", pattern.format(13)).touch()
    assert import_complete_episode(pes).info.id.startswith("run-")


def test_split_bag_is_rejected_if_a_part_was_imported(pes):
    write_mcap("bag/run_0.mcap", select_messages(0, 400))
    write_mcap("bag/run_1.mcap", select_messages(400, 700))
    pes.import_episodes(f"bag/run_0.mcap {pes.write_map(TOPIC_MAP)}")
    assert "parts of the split bag" in pes.get_import_error("bag --map map.yaml")


def test_numbered_recordings_remain_separate_episodes(pes):
    later_messages = [
        message._replace(arrival_ns=message.arrival_ns + 9000 * MS) for message in MESSAGES
    ]
    write_mcap("bags/demo_0.mcap", MESSAGES)
    write_mcap("bags/demo_1.mcap", later_messages)
    assert len(pes.import_episodes(f"bags {pes.write_map(TOPIC_MAP, {'stamps': 'arrival'})}")) == 2


def test_gripper_without_commands_keeps_its_opening(pes):
    write_bag(storage=StoragePlugin.SQLITE3)
    with closing(sqlite3.connect("bag/bag.db3", isolation_level=None)) as database:
        query = "DELETE FROM messages WHERE topic_id = (SELECT id FROM topics WHERE name = ?)"
        database.execute(query, ["/gripper/commands"])
        assert import_complete_episode(pes).actions[:, 7] == pytest.approx(0.75)
        database.execute(query, ["/target"])
    assert "nothing was published" in pes.get_import_error("bag --map map.yaml", "other")


def write_corrupt_chunk():
    write_mcap("input.mcap", MESSAGES, compression=CompressionType.NONE)
    content = bytearray(Path("input.mcap").read_bytes())
    content[content.index(select_messages(300, 310)[0].serialized)] ^= 1
    Path("input.mcap").write_bytes(content)


def write_unrelated_database():
    with closing(sqlite3.connect("input.db3")) as database:
        database.execute("CREATE TABLE contacts (name)")


@pytest.mark.parametrize(
    ("write_input", "expected_message"),
    [
        (write_corrupt_chunk, "input.mcap is damaged (crc"),
        (write_unrelated_database, "not a bag. Its tables: contacts"),
        (lambda: write_mcap("input.mcap", MESSAGES, "json", "jsonschema"), "encoded as json"),
        (lambda: write_mcap("input.mcap", MESSAGES, "ros1", "ros1msg"), "encoded as ros1"),
        (lambda: Path("input.bag").write_text("#ROSBAG V2.0\n"), "rosbags-convert"),
        (lambda: Path("input.mcap").write_text("#ROSBAG V2.0\n"), "is a ROS 1 bag"),
        (lambda: Path("input.db3").write_text("version https://git-lfs.github"), "git lfs pull"),
        (lambda: Path("input.hdf5").write_text("version https://git-lfs.github"), "git lfs pull"),
        (lambda: Path("input.ini").write_text("# a rig\n[robot]\nname=a\n"), "is an INI file"),
    ],
)
def test_error_names_the_actual_cause(pes, write_input, expected_message):
    write_input()
    message = pes.get_import_error(f"{next(Path().glob('input.*'))} {pes.write_map(TOPIC_MAP)}")
    assert expected_message in message
    assert ("damaged" in message) == ("damaged" in expected_message)


def test_other_commands_and_options_name_an_unexpected_file_type(pes):
    write_bag()
    Path("map.ini").write_text("[robot]\nname = arm\n")
    Path("act").mkdir()
    for name in ("config.json", "model.safetensors"):
        Path("act", name).touch()
    assert "is an INI file, not YAML" in pes.get_import_error("bag --map map.ini")
    assert "is a LeRobot policy" in pes.get_import_error("act")
    file_types = {
        "act": "a LeRobot policy",
        "lerobot": "a LeRobot dataset",
        "bag": "a rosbag2 bag",
        "robomimic.hdf5": "an HDF5 file",
    }
    for path, file_type in file_types.items():
        assert f"{path} is {file_type}" in pes.get_error(f"inspect {path}")
