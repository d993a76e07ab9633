"""A minimal TF buffer that chains the latest transform of each link."""

from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.core.cartesian_space import POSITION, QUATERNION, is_valid_pose
from pes_ros.core.rotations import compose_quaternions, invert_quaternion, to_rotation_matrix


@dataclass(frozen=True)
class LinkTransform:
    """One TF transform, from the frame `parent` to the frame `child`."""

    parent: str
    child: str
    pose: Array
    """The child's position and quaternion (7,) in the parent frame."""
    stamp_ns: int | None
    """None for a static transform."""


class TransformTree:
    """Stores the latest transform of each child frame, and computes poses between frames."""

    def __init__(self) -> None:
        self._links: dict[str, LinkTransform] = {}

    def set_transform(self, link: LinkTransform) -> None:
        self._links[link.child] = link

    def compute_pose(self, frame: str, base: str) -> tuple[int, Array] | None:
        """Return the oldest stamp on the chain, and the pose (7,) of `frame` in `base`.

        The result is None if the frames are not connected or all links between them are static.
        The pose is NaN if any link is invalid.
        """
        frame_chain = self._find_chain_to_root(frame)
        base_chain = self._find_chain_to_root(base)
        frame_root = frame_chain[-1].parent if frame_chain else frame
        base_root = base_chain[-1].parent if base_chain else base
        if frame_root != base_root:
            return None
        while frame_chain and base_chain and frame_chain[-1] is base_chain[-1]:
            frame_chain.pop()
            base_chain.pop()

        links = frame_chain + base_chain
        stamps_ns = [link.stamp_ns for link in links if link.stamp_ns is not None]
        if not stamps_ns:
            return None
        if not is_valid_pose(np.array([link.pose for link in links])):
            return min(stamps_ns), np.full(7, np.nan)
        frame_position, frame_quaternion = _compose_chain(frame_chain)
        base_position, base_quaternion = _compose_chain(base_chain)
        position = (frame_position - base_position) @ to_rotation_matrix(base_quaternion)
        quaternion = compose_quaternions(invert_quaternion(base_quaternion), frame_quaternion)
        return min(stamps_ns), np.concatenate([position, quaternion])

    def _find_chain_to_root(self, frame: str) -> list[LinkTransform]:
        chain: list[LinkTransform] = []
        # The length bound ends the search if the tree has a cycle.
        while frame in self._links and len(chain) <= len(self._links):
            chain.append(self._links[frame])
            frame = chain[-1].parent
        return chain


def _compose_chain(chain: list[LinkTransform]) -> tuple[Array, Array]:
    position = np.zeros(3)
    quaternion = np.array([0.0, 0, 0, 1])
    for link in chain:
        link_quaternion = link.pose[QUATERNION]
        position = to_rotation_matrix(link_quaternion) @ position + link.pose[POSITION]
        quaternion = compose_quaternions(link_quaternion, quaternion)
    return position, quaternion
