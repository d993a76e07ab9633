"""Rig files in joint space, and which policies they accept."""

import re
from dataclasses import replace

import numpy as np
import pytest
from ruamel.yaml import YAML

from pes_ros.config.rig import load_rig
from pes_ros.core.actions import Robot
from pes_ros.core.joint_mapping import JointConversion
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.errors import PesError
from pes_ros.ros.bringup.graph import describe_graph, load_rig_policy
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.joint_adapter import JointAdapter
from pes_ros.system.paths import get_share_directory
from support.joint_rigs import RIG_FILE, create_joint_rig
from support.rigs import write_constant_decoder

RIG_TEXT = RIG_FILE.read_text()
ROBOT = load_rig(RIG_FILE).robot
DEGREE_CONVERSIONS = {name: JointConversion(scale=np.pi / 180) for name in ROBOT.joints}


def write_urdf(path, names, limit='lower="-1.8" upper="1.8"', joint_type="revolute"):
    joints = "".join(
        f'<joint name="{n}" type="{joint_type}"><limit {limit}/></joint>' for n in names
    )
    control = "".join(f'<joint name="{name}"/>' for name in names)
    path.write_text(f"<robot>{joints}<ros2_control>{control}</ros2_control></robot>")


def load_rig_text(directory, text):
    (directory / "rig.yaml").write_text(text)
    return load_rig(directory / "rig.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    roll: *joint\n", "", "joint_limits must be given for roll"),
        ("    roll: *joint", "    rol: *joint", "Did you mean 'roll'"),
        ("max_speed: 4, ", "", "knuckle: max_speed must be given"),
        ("min_position: 0, ", "", "min_position and max_position must be given"),
        ("min_position: 0, ", "min_position: 1, ", "must be below max_position"),
        ("[shoulder, elbow]}", "[shoulder]}", "must list each of"),
        ("[shoulder, elbow]}", "[shoulder, elbow, roll]}", "must list each of"),
        ("type: trajectory", "type: velocity", "forward, trajectory"),
        ("node: /standin/arm_controller", "node: arm_controller", "a full name"),
        ("elbow: 1.0, ", "", "joint_home must give exactly"),
        ("elbow: 1.0, ", "elbow: 57, ", "must be within arm.joint_limits"),
        ("grippers: [knuckle]", "grippers: [finger]", "joint in grippers"),
        ("grippers: [knuckle]", "gripper: knuckle", "under grippers"),
        ("grippers: [knuckle]", "grippers: [knuckle]\n  units: unstated", "joint_conversions"),
        ("driver:\n", "driver:\n  backend: twist\n", "driver.backend does not apply"),
        ("arm:\n", "joint_conversions: {elbow: {scale: 1}}\narm:\n", "joints shoulder, wrist"),
        ("arm:\n", "joint_conversions: {elbow: {offset: 1}}\narm:\n", "give either scale"),
    ],
)
def test_invalid_value_is_reported_with_its_key(tmp_path, old, new, message):
    assert old in RIG_TEXT
    with pytest.raises(PesError, match=r"rig\.yaml") as error:
        load_rig_text(tmp_path, RIG_TEXT.replace(old, new))
    assert message in str(error.value)


def test_urdf_position_limits_may_only_be_narrowed(tmp_path):
    write_urdf(tmp_path / "arm.urdf", ROBOT.joints[:4])
    text = RIG_TEXT.replace("arm:\n", "arm:\n  urdf: arm.urdf\n")
    with pytest.raises(PesError, match=r"shoulder\.m.._position is -?3, outside the URDF's"):
        load_rig_text(tmp_path, text)
    text = text.replace("min_position: -3, max_position: 3", "max_position: 1")
    text = text.replace("min_position: -2, max_position: 2, ", "")
    limits = load_rig_text(tmp_path, text).arm.joint_limits
    assert limits["shoulder"].get_range() == (-1.8, 1)
    assert limits["roll"].get_range() == (-1.8, 1.8)
    assert limits["knuckle"].get_range() == (0, 0.8)
    for arguments, message in (
        ({"joint_type": "continuous"}, "must be given"),
        ({"limit": 'lower="${-pi}" upper="${pi}"'}, "expand it with xacro"),
    ):
        write_urdf(tmp_path / "arm.urdf", ROBOT.joints, **arguments)
        with pytest.raises(PesError, match=message):
            load_rig_text(tmp_path, text)


@pytest.mark.parametrize("name", ["so101", "two_arms", "ur_joints"])
def test_shipped_rig_requires_position_limits_and_matches_its_controllers(tmp_path, name):
    path = get_share_directory() / f"config/{name}.yaml"
    with pytest.raises(PesError, match="min_position and max_position must be given"):
        load_rig(path)
    write_urdf(tmp_path / "so101.urdf", YAML().load(path)["robot"]["joints"])
    filled = re.sub(r"# (m.._position|urdf|joint_home): ", r"\1: ", path.read_text())
    rig = load_rig_text(tmp_path, filled)
    parameters_by_node = {}
    for file in (get_share_directory() / "config/controllers").glob("*.yaml"):
        parameters_by_node |= YAML(typ="safe").load(file)
    for controller in rig.driver.resolve_controllers(rig.robot):
        if controller.type == "forward":
            parameters = parameters_by_node[controller.node]["ros__parameters"]
            assert parameters["joints"] == controller.driver_joints
    graph = describe_graph(replace(rig, models={"decoder": "none"}))
    assert graph.parameters["/pes/arm"]["joint_limits"]


@pytest.fixture
def unstated_rig(tmp_path):
    """The rig, with a policy whose dataset had degrees and the reverse joint order."""
    rig = create_joint_rig(tmp_path)
    robot = replace(ROBOT, joints=ROBOT.joints[::-1], units="unstated")
    path = tmp_path / "decoder.safetensors"
    write_constant_decoder(path, robot, [45, 0, 0, 0, 9])
    file = read_checkpoint(path)
    ranges = dict.fromkeys(robot.joints, (0.0, 45.0))
    write_checkpoint(path, "decoder", file.header | {"joint_ranges": ranges}, file.tensors)
    return rig


def test_policy_in_unstated_units_is_rejected_with_a_conversion_template(unstated_rig):
    with pytest.raises(PesError, match="does not state its units") as error:
        describe_graph(unstated_rig)
    template = YAML(typ="safe").load(
        re.sub(r"\[, \]", "[0, 1]", str(error.value).split("\n", 1)[1])
    )
    assert list(template["joint_conversions"]) == list(ROBOT.joints)


def test_converted_actions_follow_the_rig_order_and_units(unstated_rig):
    decoder = load_rig_policy(replace(unstated_rig, joint_conversions=DEGREE_CONVERSIONS)).decoder
    latents = {
        slot: np.zeros(spec.interface.width, np.float32)
        for slot, spec in decoder.slot_specs.items()
    }
    chunk = decoder(Observation(0, latents, np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.0])))
    assert (chunk.axes, chunk.frame_id) == (ROBOT.joints, "")
    assert chunk.actions[0] == pytest.approx([0.1 + np.radians(9), 0.2, 0.3, 0.4, np.radians(45)])


def test_conversion_far_outside_the_joint_limits_is_rejected(unstated_rig):
    conversions = DEGREE_CONVERSIONS | {"elbow": JointConversion(scale=1.0)}
    with pytest.raises(PesError, match="moved elbow from 0 to 45"):
        load_rig_policy(replace(unstated_rig, joint_conversions=conversions))


def test_state_of_two_grippers_is_converted_and_reordered():
    rig = Robot("pair", joints=("left", "arm", "right"), grippers=("left", "right"))
    policy = Robot("pair", joints=("r", "a", "l"), grippers=("l", "r"), units="unstated")
    scales = {"left": 0.1, "arm": 1.0, "right": -0.5}
    conversions = {name: JointConversion(name[0], scale, 1.0) for name, scale in scales.items()}
    state = JointAdapter(policy, rig, conversions).to_policy_state(np.array([2, 3, 4, 0.5, 1]))
    assert state == pytest.approx([-6, 2, 10, -2, 5])


@pytest.mark.parametrize(
    "changes", [{"name": "other"}, {"grippers": ()}, {"joints": (*ROBOT.joints, "rail")}]
)
def test_policy_for_another_robot_is_rejected(tmp_path, changes):
    rig = create_joint_rig(tmp_path)
    robot = replace(ROBOT, **changes)
    write_constant_decoder(tmp_path / "decoder.safetensors", robot, [0] * len(robot.joints))
    with pytest.raises(PesError, match="was trained on"):
        load_rig_policy(rig)
