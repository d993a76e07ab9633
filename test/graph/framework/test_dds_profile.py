import os
import runpy

import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.ros.framework import dds_profile
from pes_ros.ros.framework.dds_profile import (
    DdsProfile,
    get_loopback_environment,
    select_dds_profile,
)
from pes_ros.ros.framework.domain_isolation import get_rig_environment
from pes_ros.system.paths import get_share_directory

PROFILE_DIRECTORY = get_share_directory() / "config/dds"
V2_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
V3_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"


@pytest.fixture
def select_version(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return lambda version: monkeypatch.setattr(dds_profile, "get_fast_dds_version", lambda: version)


def read_profiles(directory):
    return {path.relative_to(directory): path.read_text() for path in directory.rglob("*.xml")}


def test_the_committed_profiles_match_the_generator(tmp_path):
    generator = runpy.run_path(str(get_share_directory() / "scripts/generate_dds_profiles.py"))
    generator["write_profiles"](tmp_path)
    assert read_profiles(tmp_path) == read_profiles(PROFILE_DIRECTORY)


@pytest.mark.parametrize(
    ("version", "variable", "element"),
    [(2, V2_VARIABLE, "<heartbeatPeriod>"), (3, V3_VARIABLE, "<heartbeat_period>")],
)
def test_each_version_gets_its_own_variable_and_syntax(select_version, version, variable, element):
    select_version(version)
    os.environ[V2_VARIABLE] = str(PROFILE_DIRECTORY / "camera.xml")
    select_dds_profile(DdsProfile.CONTROL)
    assert [name for name, value in os.environ.items() if "xml" in value] == [variable]
    assert os.environ[variable].endswith("/control.xml")
    assert element in (PROFILE_DIRECTORY / os.environ[variable]).read_text()


@pytest.mark.parametrize(("version", "variable"), [(2, V2_VARIABLE), (3, V3_VARIABLE)])
def test_a_custom_profile_is_kept_except_on_loopback(select_version, version, variable):
    select_version(version)
    os.environ.update({variable: "/lab/dds.xml", "ROS_LOCALHOST_ONLY": "1"})
    select_dds_profile(DdsProfile.CAMERA)
    assert os.environ[variable] == "/lab/dds.xml"
    os.environ.update(get_rig_environment(load_sim_rig()))
    select_dds_profile(DdsProfile.ARM)
    assert os.environ[variable].endswith("/arm_loopback.xml")
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "SYSTEM_DEFAULT"
    assert not os.environ["ROS_LOCALHOST_ONLY"]


def test_discovery_is_restricted_under_another_middleware(select_version):
    select_version(None)
    os.environ["ROS_DISTRO"] = "humble"
    environment = get_loopback_environment()
    assert environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    assert environment["ROS_LOCALHOST_ONLY"] == "1"


def test_a_temporary_profile_restores_changed_and_added_variables(select_version):
    select_version(3)
    os.environ[V2_VARIABLE] = str(PROFILE_DIRECTORY / "camera.xml")
    original = dict(os.environ)
    with dds_profile.use_dds_profile(DdsProfile.CONTROL):
        assert os.environ[V3_VARIABLE].endswith("/control.xml")
        assert not os.environ[V2_VARIABLE]
    assert os.environ == original
