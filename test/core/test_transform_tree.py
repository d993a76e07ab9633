import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pes_ros.core.transform_tree import LinkTransform, TransformTree


def create_link(parent, child, position, yaw_deg, stamp_ns):
    quaternion = Rotation.from_euler("z", yaw_deg, degrees=True).as_quat()
    return LinkTransform(parent, child, np.append(position, quaternion), stamp_ns)


def test_a_pose_is_chained_through_a_common_ancestor_and_has_the_oldest_dynamic_stamp():
    tree = TransformTree()
    tree.set_transform(create_link("base_link", "base", [0, 0, 0], 180, None))
    tree.set_transform(create_link("forearm", "tool", [1, 0, 0], 0, 7))
    assert tree.compute_pose("tool", "base") is None
    tree.set_transform(create_link("base_link", "forearm", [0, 0, 2], 90, 5))
    stamp_ns, pose = tree.compute_pose("tool", "base")
    assert stamp_ns == 5
    assert pose[:3] == pytest.approx([0, -1, 2])
    assert Rotation.from_quat(pose[3:]).as_euler("xyz", degrees=True) == pytest.approx([0, 0, -90])
