"""The two tabletop domains of Lang4Sim2Real: a source, and a target that represents reality.

Published results depend on the target's exact values. To try other values, add a domain.
"""

from collections.abc import Mapping
from dataclasses import dataclass

Vector3 = tuple[float, float, float]


@dataclass(frozen=True)
class ObjectSpec:
    """The shape and RGB color of an object."""

    half_size_m: tuple[float, ...]
    """Three half extents for a box, or the radius and the half height for an upright cylinder."""
    color: Vector3


@dataclass(frozen=True)
class DomainSpec:
    """The objects, appearance, scene camera and joint dynamics of a tabletop."""

    objects: Mapping[str, ObjectSpec]
    container: ObjectSpec
    table_texture: str
    """The name of a robosuite texture, as is `room_texture`."""
    room_texture: str
    light_color: Vector3
    light_direction: Vector3
    headlight_intensity: float
    camera_position_m: Vector3
    """The position of `agentview` relative to the center of the table top, which it faces."""
    field_of_view_deg: float
    friction_factor: float = 1.0
    """A factor on the friction of the arm's joints. `damping_factor` scales their damping."""
    damping_factor: float = 1.0


DOMAINS = {
    "source": DomainSpec(
        objects={
            "can": ObjectSpec((0.021, 0.028), (0.8, 0.08, 0.08)),
            "block": ObjectSpec((0.02, 0.02, 0.02), (0.1, 0.65, 0.15)),
            "box": ObjectSpec((0.024, 0.017, 0.026), (0.1, 0.25, 0.85)),
        },
        container=ObjectSpec((0.055, 0.055, 0.002), (0.15, 0.15, 0.17)),
        table_texture="ceramic",
        room_texture="light-gray-plaster",
        light_color=(0.7, 0.7, 0.7),
        light_direction=(-0.2, -0.2, -1.0),
        headlight_intensity=0.4,
        camera_position_m=(0.56, -0.17, 0.4),
        field_of_view_deg=40,
    ),
    "target": DomainSpec(
        objects={
            "sponge": ObjectSpec((0.03, 0.02, 0.017), (0.95, 0.85, 0.1)),
            "cup": ObjectSpec((0.023, 0.025), (0.55, 0.15, 0.75)),
        },
        container=ObjectSpec((0.06, 0.002), (0.95, 0.95, 0.95)),
        table_texture="dark-wood",
        room_texture="white-bricks",
        light_color=(0.85, 0.72, 0.55),
        light_direction=(-0.3, -0.7, -1.0),
        headlight_intensity=0.25,
        camera_position_m=(0.46, 0.36, 0.33),
        field_of_view_deg=39,
        friction_factor=5,
        damping_factor=50,
    ),
}
