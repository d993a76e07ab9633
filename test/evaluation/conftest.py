import pytest

from support.recovery import write_recovery_policy


@pytest.fixture
def recovery_policy(tmp_path):
    """The shipped Lift policy, with fallbacks for the lens `broken`. It can spare either camera."""
    return write_recovery_policy(tmp_path / "policy")
