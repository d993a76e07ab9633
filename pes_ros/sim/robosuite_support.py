"""Creates robosuite environments, and rejects those that this simulator cannot control."""

import inspect
import zlib
from typing import Any

import mujoco
import numpy as np

from pes_ros.errors import PesError, require_known

GRIPPER_TYPE = "PandaGripper"
_GRIPPER_ACTUATOR_COUNT = 2


class OrderedChoiceGenerator(np.random.Generator):
    """A generator whose choice among names does not depend on their order.

    robosuite chooses an object from a set of names, whose order differs between processes.
    """

    def choice(self, candidates: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        is_unweighted = not args and not kwargs
        if is_unweighted and isinstance(candidates, list) and {*map(type, candidates)} == {str}:
            candidates = sorted(candidates)
        return super().choice(candidates, *args, **kwargs)


def create_robosuite_environment(name: str, **options: Any) -> Any:
    """Create the registered environment `name`, with `options` as its keyword arguments."""
    # The import is deferred, so that a process that only distributes episodes starts faster.
    from robosuite.environments.base import REGISTERED_ENVS
    from robosuite.environments.manipulation.two_arm_env import TwoArmEnv

    require_known("robosuite environment", name, REGISTERED_ENVS)
    environment_class = REGISTERED_ENVS[name]
    if issubclass(environment_class, TwoArmEnv):
        raise PesError(f"Cannot simulate {name}: it needs two arms, and a simulated rig has one.")
    signature = inspect.signature(environment_class.__init__)
    gripper = signature.parameters.get("gripper_types")
    if gripper and gripper.default not in ("default", GRIPPER_TYPE, gripper.empty):
        raise PesError(
            f"Cannot simulate {name}: it needs the tool {gripper.default}, and a simulated rig "
            f"has the two-finger {GRIPPER_TYPE}."
        )
    return environment_class(use_object_obs=False, **options)


def require_controllable(env: Any) -> None:
    """Raise `PesError` unless the joints and actuators are those that `OscController` indexes."""
    name = type(env).__name__
    if len(env.robots) != 1:
        raise PesError(f"Cannot simulate {name}: expected 1 robot, got {len(env.robots)}.")
    indices = list(env.robots[0].part_controllers["right"].qpos_index)
    if indices != list(range(len(indices))):
        raise PesError(
            f"Cannot simulate {name}: the arm's joints must be the model's first, got the "
            f"indices {indices}."
        )
    expected_count = len(indices) + _GRIPPER_ACTUATOR_COUNT
    if env.sim.model.nu != expected_count:
        raise PesError(
            f"Cannot simulate {name}: expected only the {expected_count} actuators of the arm and "
            f"its gripper, got {env.sim.model.nu}."
        )


def compute_asset_checksum(model: mujoco.MjModel) -> int:
    """Return a checksum of the element names, meshes and textures, which no snapshot stores."""
    checksum = zlib.crc32(model.names)
    for array in (model.geom_type, model.mesh_vert, model.tex_data):
        checksum = zlib.crc32(array, checksum)
    return checksum
