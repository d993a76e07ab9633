"""Create a dry-run rig with a recorded episode's robot and cameras, to play that episode on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pes_ros.config.rig import Rig, load_sim_rig
from pes_ros.control.limits.joint_limits import JointLimit
from pes_ros.control.settings.arm import ArmSettings
from pes_ros.control.settings.driver import DriverSettings
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.cartesian_space import POSITION, QUATERNION
from pes_ros.core.synchronization.timing import MIN_TIMEOUT_S
from pes_ros.data.episodes.bag_writer import MCAP_NAME
from pes_ros.data.episodes.episode import Episode, read_episode
from pes_ros.errors import PesError

_TIMEOUT_FRAME_INTERVALS = 2.5


def create_playback_rig(directory: Path, rig: Rig | None = None) -> Rig:
    """Return a rig for the episode in `directory`, with the limits and models of `rig` if given."""
    if not (directory / MCAP_NAME).is_file():
        raise PesError(
            f"episode must be one episode's directory, which contains {MCAP_NAME}, got {directory}."
        )
    episode = read_episode(directory)
    if len(episode) < 2:
        raise PesError(f"{directory} must have at least 2 frames to play, got {len(episode)}.")
    robot = episode.info.robot
    cameras = episode.info.get_cameras()
    if rig is None:
        rig = Rig(robot, cameras, _create_arm_settings(episode))
    elif rig.robot != robot:
        raise PesError(
            f"{directory} was recorded on {robot}, but this rig has {rig.robot}. Omit config to "
            "play the episode with its recorded robot."
        )
    # Playback publishes no wrench and no driver joint states, so limits on them are disabled.
    arm = replace(rig.arm, dry_run=True, max_force_n=None, max_torque_nm=None, joint_bounds={})
    return replace(
        rig, cameras=cameras, arm=arm, driver=DriverSettings(), devices={}, sim=None, remote=()
    )


def _create_arm_settings(episode: Episode) -> ArmSettings:
    """Return limits far wider than the episode's motion. They apply only in a dry run."""
    frame_interval_s = float(np.median(np.diff(episode.stamps_ns))) / SECOND_NS
    timeout_s = max(MIN_TIMEOUT_S, _TIMEOUT_FRAME_INTERVALS * frame_interval_s)
    settings = ArmSettings(action_timeout_s=timeout_s, state_timeout_s=timeout_s, fade_in_s=0.0)
    if joints := episode.info.robot.joints:
        bound = 10 * (float(np.abs(episode.states).max()) + 1)
        joint_limit = JointLimit(
            min_position=-bound,
            max_position=bound,
            max_speed=bound,
            max_acceleration=100 * bound,
            max_tracking_error=bound,
        )
        return replace(settings, joint_limits=dict.fromkeys(joints, joint_limit))
    positions = episode.states[:, POSITION]
    limits = replace(
        load_sim_rig().arm.get_cartesian_limits(),
        workspace_min_m=tuple((positions.min(0) - 1).tolist()),
        workspace_max_m=tuple((positions.max(0) + 1).tolist()),
        orientation_xyzw=tuple(episode.states[0, QUATERNION].tolist()),
        max_rotation_rad=np.pi,
    )
    return replace(settings, limits=limits)
