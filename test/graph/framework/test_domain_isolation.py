import subprocess
import sys

from pes_ros.ros.framework.domain_isolation import claim_private_environment

CLAIM_DOMAINS_SCRIPT = """
from pes_ros.ros.framework.domain_isolation import claim_private_environment
print(*(claim_private_environment()["ROS_DOMAIN_ID"] for _ in range(200)))
"""


def test_a_private_domain_is_never_the_default_or_the_current_domain(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "220")
    domain_ids = {claim_private_environment()["ROS_DOMAIN_ID"] for _ in range(200)}
    assert domain_ids.isdisjoint({"0", "220"})


def test_another_process_cannot_claim_a_locked_domain():
    locked_id = claim_private_environment()["ROS_DOMAIN_ID"]
    output = subprocess.check_output([sys.executable, "-c", CLAIM_DOMAINS_SCRIPT], text=True)
    other_ids = set(output.split())
    assert len(other_ids) > 1
    assert locked_id not in other_ids
