"""Input size limits, far above real use, that are checked before memory is allocated."""

from pes_ros.errors import PesError

MAX_FRAME_PIXELS = 8192 * 8192
MAX_CAMERA_COUNT = 4
MAX_JOINT_COUNT = 128
MAX_ANCHOR_TIMESTEP_COUNT = 20_000
"""The limit on an anchor set's anchors and probes together."""
MAX_EPISODE_DURATION_S = 4 * 3600
MAX_CHECKPOINT_BYTES = 2 * 10**9
MAX_YAML_BYTES = 10**6


def require_within_limit(description: str, value: float, limit: int, remedy: str = "") -> None:
    """Raise `PesError` if `value` exceeds `limit` or is NaN. `remedy` ends the message."""
    if not value <= limit:
        raise PesError(f"{description}: the limit is {limit:,}, got {value:,.0f}. {remedy}".strip())
