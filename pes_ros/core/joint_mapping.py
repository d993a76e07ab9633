"""Linear conversion between a robot's joints and another system's names and units.

The other system is a dataset, a policy trained on one, or a leader arm.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pes_ros.core.array_types import Array
from pes_ros.errors import PesError, require_known


@dataclass(frozen=True)
class JointConversion:
    """`joint = scale * source + offset`, given directly or by two corresponding points."""

    source: str = ""
    """The other system's name for the joint. By default, the robot's."""
    scale: float | None = None
    """The factor from the source's units to the joint's."""
    offset: float = 0.0
    """The joint's position when the source is zero."""
    source_range: tuple[float, float] | None = None
    """Two source values, which correspond to those of `joint_range`."""
    joint_range: tuple[float, float] | None = None
    """The joint's positions at the two values of `source_range`."""

    def __post_init__(self) -> None:
        ranges = [pair for pair in (self.source_range, self.joint_range) if pair]
        if len(ranges) != (2 if self.scale is None else 0) or (ranges and self.offset):
            raise PesError(
                "give either scale with an optional offset, or source_range and joint_range."
            )
        if self.scale == 0 or any(first == second for first, second in ranges):
            raise PesError("scale must not be 0, and the two values of a range must differ.")

    def compute_coefficients(self) -> tuple[float, float]:
        """Return the scale and the offset."""
        if self.scale is not None:
            return self.scale, self.offset
        assert self.source_range and self.joint_range
        scale = float(np.diff(self.joint_range)[0] / np.diff(self.source_range)[0])
        return scale, self.joint_range[0] - scale * self.source_range[0]


class JointMapping:
    """Converts vectors in the order of `joints`. Every joint needs an entry in `conversions`."""

    def __init__(self, joints: Sequence[str], conversions: Mapping[str, JointConversion]) -> None:
        for name in conversions:
            require_known("joint", name, joints)
        missing = [name for name in joints if name not in conversions]
        if missing:
            raise PesError(f"no conversion is given for the joints {', '.join(missing)}.")
        self.source_names = [conversions[name].source or name for name in joints]
        coefficients = [conversions[name].compute_coefficients() for name in joints]
        self.scale, self.offset = np.array(coefficients).T

    @classmethod
    def from_names(cls, joints: Sequence[str]) -> "JointMapping":
        """Return the mapping that changes neither names nor units."""
        return cls(joints, dict.fromkeys(joints, JointConversion(scale=1.0)))

    def find_source_indices(self, available: Sequence[str]) -> list[int]:
        """Return the index in `available` of each joint's source."""
        for name in self.source_names:
            require_known("source joint", name, available)
        return [available.index(name) for name in self.source_names]

    def to_robot(self, values: Array) -> Array:
        """Convert `values` (..., joints) from the source's units to the robot's."""
        return np.asarray(values * self.scale + self.offset)

    def to_source(self, positions: Array) -> Array:
        """Convert `positions` (..., joints) from the robot's units to the source's."""
        return np.asarray((positions - self.offset) / self.scale)
