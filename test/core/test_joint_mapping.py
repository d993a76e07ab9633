import numpy as np
import pytest

from pes_ros.core.joint_mapping import JointConversion, JointMapping


def test_a_conversion_by_two_points_equals_one_by_scale_and_offset():
    by_points = JointConversion(source_range=(-100, 100), joint_range=(2.0, -1.0))
    by_scale = JointConversion(source="b", scale=-0.015, offset=0.5)
    mapping = JointMapping(["a", "b"], {"a": by_points, "b": by_scale})
    assert mapping.to_robot(np.array([20.0, 20.0])) == pytest.approx([0.2, 0.2])
    assert mapping.to_source(np.array([2.0, 2.0])) == pytest.approx([-100, -100])
