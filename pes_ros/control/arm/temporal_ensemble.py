"""Temporal ensembling: the weighted mean of overlapping action chunks."""

from bisect import bisect_left
from collections import deque

import numpy as np

from pes_ros.core.action_space import ActionSpace
from pes_ros.core.actions import POLICY, ActionChunk
from pes_ros.core.array_types import Array

_POLICY_WEIGHTS = (1.0,) * 16
"""The weights of a policy's chunks, newest first. A person grasps after a pause of varying length,
so a policy that imitates one predicts the grasp for the end of each chunk. If the newest chunk
dominated, that moment would never arrive."""
_OPERATOR_WEIGHTS = 1.0, 0.5, 0.25
"""Those of any other source's chunks, which must be followed with little delay."""


class TemporalEnsemble:
    """Indexes actions by time, so that late ones are skipped."""

    def __init__(self, space: ActionSpace) -> None:
        self._space = space
        self._chunks: deque[tuple[ActionChunk, list[int]]] = deque(maxlen=len(_POLICY_WEIGHTS))
        """Each chunk with its times as a list, which is faster to search than an array."""

    @property
    def newest_chunk(self) -> ActionChunk:
        return self._chunks[0][0]

    def add_chunk(self, chunk: ActionChunk) -> bool:
        """Add `chunk` if it is the newest, and return whether it is. Sources are never mixed."""
        if self._chunks and chunk.source != self.newest_chunk.source:
            self.clear()
        if self._chunks and chunk.stamp_ns <= self.newest_chunk.stamp_ns:
            return False
        self._chunks.appendleft((chunk, chunk.times_ns.tolist()))
        return True

    def clear(self) -> None:
        self._chunks.clear()

    def compute_action(self, now_ns: int, overrun_ns: int = 0) -> Array | None:
        """Return the action (axes,) for `now_ns`, or None if every chunk has ended.

        The newest chunk's last action is repeated for up to `overrun_ns`.
        """
        actions = []
        weights = []
        is_policy = self._chunks and self.newest_chunk.source == POLICY
        chunk_weights = _POLICY_WEIGHTS if is_policy else _OPERATOR_WEIGHTS
        for (chunk, times_ns), weight in zip(self._chunks, chunk_weights, strict=False):
            if now_ns <= times_ns[0]:
                actions.append(chunk.actions[:1])
                weights.append(weight)
            elif now_ns <= times_ns[-1]:
                index = bisect_left(times_ns, now_ns)
                fraction = (times_ns[index] - now_ns) / (times_ns[index] - times_ns[index - 1])
                actions.append(chunk.actions[index - 1 : index + 1])
                weights += [weight * fraction, weight * (1 - fraction)]
        if actions:
            return self._space.average(np.concatenate(actions), np.array(weights))
        if self._chunks and now_ns <= self.newest_chunk.times_ns[-1] + overrun_ns:
            return np.asarray(self.newest_chunk.actions[-1])
        return None
