"""Guide an operator in returning a displaced camera to the pose that it has in a dataset."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from pes_ros.core.actions import SI_UNITS, Robot
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.data.episodes.episode import CompressedFrame
from pes_ros.errors import PesError, require_known
from pes_ros.messages.state_codec import StateCodec
from pes_ros.messages.topics import NAMESPACE
from pes_ros.ros.client.graph_client import GraphClient
from pes_ros.ros.client.graph_listener import CONNECTION_TIMEOUT_S, connect_to_graph
from pes_ros.ros.framework.node import DRIVER_STATE_QOS
from pes_ros.ros.tools.reference_overlay import ReferenceOverlay
from pes_ros.system.outputs import reserve_output_file
from pes_ros.system.progress import print_status
from pes_ros.vision.alignment.calibration import compute_alignment_reference
from pes_ros.vision.alignment.estimator import BumpEstimator
from pes_ros.vision.alignment.warp import ImageOffset

_MIN_EPISODE_COUNT = 3
_MAX_EPISODE_COUNT = 15
_MIN_ALIGNED_DURATION_S = 1.0
_MEASUREMENT_PERIOD_S = 0.2
_STATUS_PERIOD_S = 1.0
_POSITION_TOLERANCE_M = 0.05
_ANGLE_TOLERANCE_RAD = 0.25


@dataclass(frozen=True)
class AlignmentResult:
    """The state of the camera when `align_camera` returned."""

    is_aligned: bool
    offset: ImageOffset | None
    """The last measurement. None if the live image was frozen or could not be registered."""


@dataclass(frozen=True)
class _AlignmentTarget:
    slot: str
    median_image: ImageArray
    estimator: BumpEstimator | None
    """None if nothing in the view is fixed."""
    robot: Robot
    initial_state: Array
    """The mean robot state in the frames from which `median_image` was computed."""


def align_camera(
    data: Path,
    slot: str,
    *,
    timeout_s: float,
    ghost: Path | None = None,
    overwrite: bool = False,
    namespace: str = NAMESPACE,
) -> AlignmentResult:
    """Report the camera's offset until it stays aligned for a second, or until `timeout_s`.

    Args:
        data: A dataset that was recorded before the camera moved.
        slot: The camera's slot, in both the dataset and the running graph.
        timeout_s: The time after which the camera is reported as not aligned.
        ghost: A PNG file to which the reference overlay is written about once a second.
        overwrite: Allow `ghost` to exist.
        namespace: The running graph's namespace.
    """
    with ExitStack() as stack:
        if ghost:
            ghost = stack.enter_context(
                reserve_output_file(
                    ghost, overwrite=overwrite, suffixes=[".png"], parameter="ghost"
                )
            )
        target = _load_target(data, slot)
        client = stack.enter_context(connect_to_graph(namespace))
        return _AlignmentGuide(client, target, ghost).run(timeout_s)


def _load_target(data: Path, slot: str) -> _AlignmentTarget:
    episodes = list(islice(iterate_usable_episodes(data, quiet=True), _MAX_EPISODE_COUNT))
    if len(episodes) < _MIN_EPISODE_COUNT:
        raise PesError(
            f"{data} must have at least {_MIN_EPISODE_COUNT} episodes, to separate the background "
            f"from the objects; got {len(episodes)}."
        )
    require_known("slot", slot, episodes[0].info.views)
    first_images = [
        next(episode.read_compressed_frames())[slot].decode_color() for episode in episodes
    ]
    first_states = np.array([episode.states[0] for episode in episodes])
    reference = compute_alignment_reference(first_images)
    return _AlignmentTarget(
        slot=slot,
        median_image=np.median(np.array(first_images), axis=0).astype(np.uint8),
        estimator=BumpEstimator(reference) if reference else None,
        robot=episodes[0].info.robot,
        initial_state=episodes[0].action_space.average(first_states, np.ones(len(episodes))),
    )


class _AlignmentGuide:
    def __init__(
        self, client: GraphClient, target: _AlignmentTarget, overlay_path: Path | None
    ) -> None:
        self._client = client
        self._target = target
        self._overlay = ReferenceOverlay(client, [target.slot], overlay_path)
        self._state_codec = StateCodec(target.robot)
        self._raw_pose = b""
        self._previous_image = b""
        client.subscribe(self._state_codec.pose_topic, self._on_pose, DRIVER_STATE_QOS)

    def run(self, timeout_s: float) -> AlignmentResult:
        self._client.wait_until(
            lambda: self._overlay.latest_images and self._raw_pose,
            "an image and the robot state (is the launch file running?)",
            CONNECTION_TIMEOUT_S,
        )
        last_misaligned_s = time.monotonic()
        deadline_s = last_misaligned_s + timeout_s
        last_status_s = -math.inf
        offset = None
        while (now_s := time.monotonic()) < deadline_s:
            offset, guidance = self._measure_offset()
            is_aligned = bool(offset and offset.is_aligned)
            references = {self._target.slot: self._target.median_image}
            self._overlay.show(references, guidance, is_ok=is_aligned)
            if not is_aligned:
                last_misaligned_s = now_s
            elif now_s - last_misaligned_s >= _MIN_ALIGNED_DURATION_S:
                return AlignmentResult(is_aligned=True, offset=offset)
            if now_s - last_status_s >= _STATUS_PERIOD_S:
                last_status_s = now_s
                print_status(guidance)
            self._client.spin_for(_MEASUREMENT_PERIOD_S)
        return AlignmentResult(is_aligned=False, offset=offset)

    def _on_pose(self, raw: bytes) -> None:
        self._raw_pose = raw

    def _measure_offset(self) -> tuple[ImageOffset | None, str]:
        """Return the latest image's offset, and the guidance to show the operator."""
        raw_image = self._overlay.latest_images[self._target.slot]
        if raw_image == self._previous_image:
            return None, "No new frames"
        self._previous_image = raw_image
        if not self._target.estimator:
            return None, "Nothing in the view is fixed across the episodes: use the overlay"
        offset = self._target.estimator.estimate_offset(CompressedFrame(raw_image).decode_color())
        if offset and offset.is_aligned:
            return offset, "The camera is aligned. Hold it still"
        if self._is_arm_displaced():
            return offset, "Move the arm home: it is not at the episodes' initial pose"
        if offset:
            return offset, f"Image offset: {offset}"
        return None, "The offset is too large to measure: use the overlay"

    def _is_arm_displaced(self) -> bool:
        robot = self._target.robot
        # Positions in unstated units cannot be compared with a rig's.
        if robot.units != SI_UNITS:
            return False
        pose = self._state_codec.decode_pose(self._raw_pose)[1]
        mismatch = robot.action_space.compute_pose_mismatch(
            pose, self._target.initial_state, _POSITION_TOLERANCE_M, _ANGLE_TOLERANCE_RAD
        )
        return bool(mismatch > 1)
