"""Conversion of robosuite demonstrations: poses, actions and images from their MuJoCo states."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from pes_ros.config.rig import load_sim_rig
from pes_ros.core.actions import Robot
from pes_ros.core.array_types import Array, ImageArray
from pes_ros.core.cartesian_space import POSITION
from pes_ros.data.episodes.bag_writer import FAILURE, KEPT, SUCCESS, EpisodeInfo
from pes_ros.errors import PesError, require_known
from pes_ros.formats import poses
from pes_ros.formats.hashing import compute_camera_hash, compute_content_hash
from pes_ros.formats.import_map import validate_rate
from pes_ros.formats.robomimic import libero
from pes_ros.formats.robomimic.hdf5 import DemonstrationFile, RobosuiteConfig
from pes_ros.formats.robomimic.osc import StoredOscConfig
from pes_ros.formats.source_episode import EpisodeMessage, SourceEpisode, encode_steps
from pes_ros.formats.tabular.table import EpisodeTable
from pes_ros.sim.rendering.offscreen_renderer import OffscreenRenderer
from pes_ros.sim.stored_model import StoredModel
from pes_ros.sim.tasks.registry import get_environment_instruction
from pes_ros.validation.parser import parse_value
from pes_ros.vision.preprocessing import Camera

_BASE_BODY = "robot0_base"
_MOUNT_SITE = "robot0_right_center"
_FINGER_JOINTS = {
    "panda_hand": {"finger_joint1": True, "finger_joint2": False},
    "rethink": {"l_finger_joint": True, "r_finger_joint": False},
    "robotiq": {"finger_joint": False},
}
"""For each gripper, its driven joints and whether each is open at its upper limit."""


def read_robosuite_episodes(
    file: DemonstrationFile, environment: RobosuiteConfig, cameras: Mapping[str, Camera]
) -> Iterator[SourceEpisode]:
    """Yield the demonstrations in `file`. Views that it has no images of are rendered."""
    for name in file.names:
        xml = file.read_model_xml(name)
        table = file.read_table(name)
        if not xml or not xml.lstrip().startswith("<"):
            detail = f", only the file name {xml[:80]!r}" if xml else ""
            raise PesError(
                f"{name} has no model XML{detail}. Without it, neither poses nor images can be "
                "computed from the stored states. Put the XML text in the demonstration's "
                "model_file attribute."
            )
        yield _convert_demonstration(table, xml, environment, cameras)


def _convert_demonstration(
    stored_table: EpisodeTable,
    xml: str,
    environment: RobosuiteConfig,
    cameras: Mapping[str, Camera],
) -> SourceEpisode:
    table = stored_table.align_rows()
    controller = StoredOscConfig.from_environment_settings(environment.settings)
    model = StoredModel(xml)
    times_s, qpos = _read_simulator_states(table, model)
    gripper, openings = _compute_gripper_openings(model, qpos)
    tool_poses, frame_poses = _compute_arm_poses(model, qpos, controller.uses_world_frame)
    states = np.column_stack([tool_poses, openings])
    stored_actions = table.columns["actions"].astype(float)
    actions = controller.compute_targets(stored_actions, states, frame_poses)
    info = EpisodeInfo(
        id=table.name,
        task_text=table.task or get_environment_instruction(environment.name),
        robot=_create_robot(environment, gripper),
        rate_hz=_read_rate(environment, times_s),
        views={slot: camera.view for slot, camera in cameras.items()},
    )

    def generate_messages() -> Iterator[EpisodeMessage]:
        with ExitStack() as stack:
            images_by_slot = {
                slot: images
                for slot, camera in cameras.items()
                if (images := _read_stored_images(table, camera.view))
            }
            rendered_slots = sorted(cameras.keys() - images_by_slot.keys())
            if rendered_slots:
                renderer = stack.enter_context(closing(model.create_renderer()))
                for slot in rendered_slots:
                    images_by_slot[slot] = _render_images(renderer, qpos, cameras[slot])
            yield from encode_steps(info, table.steps, states, actions, images_by_slot)

    stored_columns = stored_table.columns
    return SourceEpisode(
        info=info,
        outcome=_read_outcome(table, environment),
        content_hash=compute_content_hash(stored_columns["states"], stored_columns["actions"]),
        settings_hash=compute_camera_hash(cameras),
        messages=generate_messages(),
    )


def _read_simulator_states(table: EpisodeTable, model: StoredModel) -> tuple[Array, Array]:
    """Return the times (n,) and `qpos` (n, nq). A stored state is the time, `qpos` and `qvel`."""
    for column in ("states", "actions"):
        if column not in table.columns:
            raise PesError(f"{table.name} needs `states` and `actions` with a row for each step.")
        poses.require_finite(table.columns[column], f"{table.name}/{column}")
    states = table.columns["states"]
    expected_width = 1 + model.model.nq + model.model.nv
    if states.shape[1] != expected_width:
        raise PesError(
            f"{table.name} has states of {states.shape[1]} values, but its model needs "
            f"{expected_width}."
        )
    return states[:, 0], states[:, 1 : 1 + model.model.nq]


def _read_stored_images(table: EpisodeTable, view: str) -> Iterator[ImageArray] | None:
    """Return the file's own upright images of `view`, or None if it has none."""
    for column in (f"obs/{view}_image", libero.get_image_column(view)):
        if column in table.cameras:
            row_step = -1 if column in table.bottom_up else 1
            return (image[::row_step] for image in table.cameras[column]())
    return None


def _render_images(
    renderer: OffscreenRenderer, qpos: Array, camera: Camera
) -> Iterator[ImageArray]:
    return (renderer.render_qpos(row, camera.view, camera.image_size_px) for row in qpos)


def _compute_arm_poses(
    model: StoredModel, qpos: Array, uses_world_frame: bool
) -> tuple[Array, Array]:
    """Return the poses (n, 7) of the tool and of the actions' frame, both in the base frame."""
    site_names = model.list_names("site", model.model.nsite)
    sites = [name for name in site_names if name.endswith("_grip_site")]
    if len(sites) != 1:
        raise PesError(f"expected one arm with a gripper, but its model has {len(sites)}.")
    if not uses_world_frame:
        require_known("site", _MOUNT_SITE, site_names)
        sites.append(_MOUNT_SITE)
    require_known("body", _BASE_BODY, model.list_names("body", model.model.nbody))
    base_in_world, *sites_in_world = model.compute_poses(qpos, _BASE_BODY, sites)
    world_in_base = poses.invert_poses(base_in_world)
    sites_in_base = [
        poses.transform_poses(world_in_base, site[:, POSITION], poses.get_rotations(site))
        for site in sites_in_world
    ]
    return sites_in_base[0], world_in_base if uses_world_frame else sites_in_base[1]


def _compute_gripper_openings(model: StoredModel, qpos: Array) -> tuple[str, Array]:
    """Return the gripper's name and its openings (n,) from 0 to 1."""
    joints = {
        name.removeprefix("gripper0_").removeprefix("right_"): model.model.joint(name)
        for name in model.list_names("joint", model.model.njnt)
        if name.startswith("gripper0_")
    }
    for gripper, fingers in _FINGER_JOINTS.items():
        if fingers.keys() <= joints.keys():
            openings = []
            for name, is_open_at_upper_limit in fingers.items():
                positions = qpos[:, joints[name].qposadr[0]]
                limit_openings = (0, 1) if is_open_at_upper_limit else (1, 0)
                openings.append(np.interp(positions, joints[name].range, limit_openings))
            return gripper, np.mean(openings, axis=0)
    raise PesError(
        "expected a Panda, Rethink or two-finger Robotiq gripper; its gripper's joints are: "
        f"{', '.join(joints) or 'none'}."
    )


def _create_robot(environment: RobosuiteConfig, gripper: str) -> Robot:
    """Name the robot as the simulated rigs do, so that a policy trained on it can be evaluated."""
    arms = environment.settings.get("robots")
    if not arms:
        raise PesError("its environment's settings name no robot.")
    arm = str(np.ravel(arms)[0])
    robot = replace(load_sim_rig().robot, name=f"sim_{arm.lower()}", gripper=gripper)
    if [int(part) for part in re.findall(r"\d+", environment.version)] >= [1, 4]:
        return robot
    # The tool point of an earlier robosuite is not known to have the same axes.
    return replace(robot, tool_point=f"{robot.tool_point}_before_1_4")


def _read_rate(environment: RobosuiteConfig, times_s: Array) -> float:
    rate_hz = environment.settings.get("control_freq")
    if rate_hz:
        return validate_rate(parse_value(float, rate_hz, "control_freq"))
    period_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0.0
    if period_s <= 0:
        raise PesError("it states no control_freq, and the time in its states does not advance.")
    return validate_rate(round(1 / period_s, 2))


def _read_outcome(table: EpisodeTable, environment: RobosuiteConfig) -> str:
    """Only a sparse reward gives the outcome: it reaches `reward_scale` on success."""
    rewards = table.columns.get("rewards")
    if environment.is_libero and rewards is not None:
        # LIBERO overwrites the rewards with a 1 at the end of each successful demonstration.
        return SUCCESS if rewards.max() > 0 else FAILURE
    scale = parse_value(float, environment.settings.get("reward_scale", 1.0) or 0, "reward_scale")
    if rewards is not None and environment.settings.get("reward_shaping") is False and scale:
        return SUCCESS if rewards.max() > 0.99 * scale else FAILURE
    return KEPT
