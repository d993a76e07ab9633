"""The robosuite environment of a `DomainSpec`."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pes_ros.sim.domains import DomainSpec, ObjectSpec
from pes_ros.sim.host_state import preserve_host_state

with preserve_host_state():
    from robosuite.environments.manipulation.manipulation_env import ManipulationEnv
    from robosuite.models.arenas import TableArena
    from robosuite.models.objects import BoxObject, CylinderObject
    from robosuite.models.tasks import ManipulationTask

_TABLE_SIZE_M = 0.8, 0.8, 0.05
_CAMERA_TARGET_M = np.array([-0.02, 0.02, 0.03])


class TabletopEnv(ManipulationEnv):  # type: ignore[misc]
    """A table with objects and a flat container without collisions. `PlaceTask` positions them."""

    table_offset = np.array([0, 0, 0.8])

    def __init__(self, domain: DomainSpec, **options: Any) -> None:
        self.domain = domain
        super().__init__(**options)

    def reward(self, action: Any = None) -> float:
        return 0.0

    def _load_model(self) -> None:
        super()._load_model()
        domain = self.domain
        robot = self.robots[0].robot_model
        robot.set_base_xpos(robot.base_xpos_offset["table"](_TABLE_SIZE_M[0]))
        factors = {"frictionloss": domain.friction_factor, "damping": domain.damping_factor}
        for joint in robot._elements["joints"]:
            for attribute, factor in factors.items():
                joint.set(attribute, str(factor * float(joint.get(attribute))))
        self.objects = {name: _create_object(name, spec) for name, spec in domain.objects.items()}
        self.container = _create_object(
            "container", domain.container, joints=None, obj_type="visual"
        )
        objects = [*self.objects.values(), self.container]
        self.model = ManipulationTask(self._create_arena(), [robot], objects)
        headlight = {"diffuse": _format_numbers([domain.headlight_intensity] * 3)}
        visual = self.model.create_default_element("visual")
        visual.append(visual.makeelement("headlight", headlight))

    def _create_arena(self) -> Any:
        domain = self.domain
        arena = TableArena(_TABLE_SIZE_M, table_offset=self.table_offset)
        for texture in arena.asset.findall("texture[@file]"):
            is_table = texture.get("name") == "tex-ceramic"
            stem = domain.table_texture if is_table else domain.room_texture
            texture.set("file", str(Path(texture.get("file")).with_stem(stem)))
        light = arena.worldbody.find("light")
        light.set("diffuse", _format_numbers(domain.light_color))
        light.set("dir", _format_numbers(domain.light_direction))
        x, y, z = domain.camera_position_m - _CAMERA_TARGET_M
        euler_angles = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) + np.pi / 2
        arena.set_camera(
            "agentview",
            self.table_offset + domain.camera_position_m,
            np.roll(Rotation.from_euler("xz", euler_angles).as_quat(), 1),
            {"fovy": str(domain.field_of_view_deg)},
        )
        return arena


def _create_object(name: str, spec: ObjectSpec, **options: Any) -> Any:
    object_class = BoxObject if len(spec.half_size_m) == 3 else CylinderObject
    return object_class(name, list(spec.half_size_m), rgba=[*spec.color, 1], **options)


def _format_numbers(numbers: Any) -> str:
    return " ".join(map(str, numbers))
