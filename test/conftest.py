import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from pes_ros.ros.framework.domain_isolation import claim_private_environment

# Before anything starts ROS: keep DDS on this host, and make rclpy check every field's type.
os.environ.update(claim_private_environment(), ROS_PYTHON_CHECK_FIELDS="1")
# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """A dataset of four Lift demonstrations, which tests must not modify."""
    from pes_ros.config.rig import load_sim_rig
    from pes_ros.sim.rollouts.collection import DemonstrationRecorder

    directory = tmp_path_factory.mktemp("dataset")
    assert all(map(DemonstrationRecorder("lift", load_sim_rig(), directory), range(1, 5)))
    return directory


@pytest.fixture(scope="session")
def anchors(dataset):
    from pes_ros.data.anchors.selection import AnchorSettings, select_anchors

    return select_anchors(dataset, AnchorSettings(count=48, probes=16), 84)


@pytest.fixture(scope="session")
def bad_encoders(tmp_path_factory):
    from support.checkpoints import write_invalid_encoders

    return write_invalid_encoders(tmp_path_factory.mktemp("bad"))


@pytest.fixture
def external_data():
    if "PES_TEST_DATA" not in os.environ:
        pytest.skip("PES_TEST_DATA does not name a directory of other tools' files")
    return Path(os.environ["PES_TEST_DATA"])
