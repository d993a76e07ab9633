"""Restrict a graph to loopback, and give it a ROS domain that no other graph is using."""

import os
import random
import socket
from contextlib import suppress

from pes_ros.config.rig import Rig
from pes_ros.errors import PesError
from pes_ros.ros.framework.dds_profile import (
    get_custom_profile,
    get_fast_dds_version,
    get_loopback_environment,
)
from pes_ros.system.progress import print_status

# These domains' ports are above Linux's ephemeral range, and labs usually choose low domain IDs.
_PRIVATE_DOMAIN_IDS = range(215, 233)
_domain_locks: list[socket.socket] = []


def claim_private_environment() -> dict[str, str]:
    """Lock an unused ROS domain, and return the variables that select it on loopback.

    The lock is held until this process exits or calls this function again.
    """
    domain_variables = {"ROS_DOMAIN_ID": _claim_domain_id(), "ROS_DISCOVERY_SERVER": ""}
    return get_loopback_environment() | domain_variables


def get_rig_environment(rig: Rig, playback: bool = False) -> dict[str, str]:
    """Return the loopback variables for a simulation, a playback or a `loopback_only` rig."""
    if not (rig.sim or playback or rig.loopback_only):
        return {}
    if rig.remote:
        slots = ", ".join(rig.remote)
        remedy = "Set loopback_only to false, or remove remote."
        if rig.sim or playback:
            remedy = "A simulation or a playback always does, so remove remote."
        raise PesError(
            f"remote puts the encoder of {slots} on another computer, but this graph listens on "
            f"loopback only. {remedy}"
        )
    if profile := get_custom_profile():
        print_status(
            f"This graph listens on loopback only, so it ignores the DDS profile {profile}."
        )
    if not get_fast_dds_version():
        print_status(
            "This middleware is not Fast DDS, so only discovery is restricted to this computer. "
            "Restrict its sockets to loopback in its own configuration."
        )
    return get_loopback_environment()


def _claim_domain_id() -> str:
    """Lock a domain by binding an abstract socket, which works across users and leaves no file."""
    while _domain_locks:
        _domain_locks.pop().close()
    lock_socket = socket.socket(socket.AF_UNIX)
    _domain_locks.append(lock_socket)
    for domain_id in map(str, random.sample(_PRIVATE_DOMAIN_IDS, len(_PRIVATE_DOMAIN_IDS))):
        if domain_id != os.environ.get("ROS_DOMAIN_ID"):
            with suppress(OSError):
                lock_socket.bind(f"\0pes_ros/domain/{domain_id}")
                return domain_id
    raise PesError("All private ROS domains on this computer are in use. Stop another simulation.")
