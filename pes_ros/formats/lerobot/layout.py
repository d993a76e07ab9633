"""File paths and column names of a LeRobot dataset."""

INFO_PATH = "meta/info.json"
STATISTICS_PATH = "meta/stats.json"
EMBEDDED_MAP_PATH = "meta/pes_ros.json"
"""The import map that `pes export` adds. LeRobot ignores it."""

STATE_COLUMN = "observation.state"
ACTION_COLUMN = "action"
INDEX_COLUMNS = "timestamp", "frame_index", "episode_index", "index", "task_index"
