"""A real rig's graph with the stand-in robot and a constant decoder, and functions to drive it."""

import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from pes_ros.config.rig import load_rig
from pes_ros.control.arm.hold_reason import HoldReason
from pes_ros.core.actions import HOLD, TELEOP, ActionChunk
from pes_ros.core.cartesian_space import AXES
from pes_ros.messages import codecs, topics
from pes_ros.ros.bringup.graph import NodeSpec, describe_graph
from pes_ros.ros.framework.node import LATCHED_QOS, RECORDING_QOS
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.runtime.decoder import DecoderInfo, get_latent_input_name
from pes_ros.system.paths import get_share_directory
from support.checkpoints import get_shipped_checkpoint

STANDIN_RIG_PATH = get_share_directory() / "config/standin.yaml"
STANDIN_NODE = "/standin/standin"
STANDIN_POSE_TOPIC = topics.Topic("/standin/pose", codecs.POSE_TYPE)
FORWARD_CLOSED_ACTION = [0.04, 0, 0, 0, 0, 0, 0]


def write_constant_decoder(path, robot, relative_action):
    """Write Stack's decoder for `robot`, with a network that always outputs `relative_action`."""
    checkpoint = read_checkpoint(get_shipped_checkpoint("base", "decoder"))
    info = replace(checkpoint.parse_info(DecoderInfo), robot=robot)
    actions = np.tile(np.float32(relative_action), (1, info.chunk_length, 1))
    state_mean = np.zeros(robot.action_space.feature_width, np.float32)
    input_names = ["state", *map(get_latent_input_name, info.slots)]
    graph = helper.make_graph(
        [helper.make_node("Constant", [], ["actions"], value=numpy_helper.from_array(actions))],
        "forward",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None]) for name in input_names],
        [helper.make_tensor_value_info("actions", TensorProto.FLOAT, actions.shape)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    model_bytes = np.frombuffer(model.SerializeToString(), np.uint8)
    write_checkpoint(
        path,
        "decoder",
        info,
        {**checkpoint.tensors, "onnx": model_bytes, "weights/state_mean": state_mean},
    )
    return str(path)


def create_standin_rig(directory, controller="fzi", **arm_overrides):
    """Return the stand-in's rig, with a workspace so long in x that the robot can keep moving."""
    rig = load_rig(STANDIN_RIG_PATH)
    models = {slot: str(get_shipped_checkpoint("base", slot)) for slot in rig.cameras}
    models["decoder"] = write_constant_decoder(
        directory / "decoder.safetensors", rig.robot, FORWARD_CLOSED_ACTION
    )
    limits = replace(rig.arm.limits, workspace_max_m=(1000.0, 0.3, 0.5))
    driver = replace(rig.driver, backend="twist" if controller == "servo" else "pose")
    arm = replace(rig.arm, limits=limits, fade_in_s=0.2, **arm_overrides)
    return replace(rig, models=models, driver=driver, arm=arm)


def remove_policy(rig):
    """Return `rig` without a policy or camera devices."""
    return replace(rig, models={"decoder": "none"}, devices={})


def create_standin_graph(rig, controller="fzi", *options):
    """Describe the graph of `rig`, with the stand-in node and without the overlay."""
    graph = describe_graph(rig, *options)
    nodes = [node for node in graph.nodes if node.executable != "overlay"]
    parameters = {**graph.parameters, STANDIN_NODE: {"controller": controller}}
    return replace(graph, nodes=[*nodes, NodeSpec("standin", "/standin")], parameters=parameters)


def wait_until_ready(client):
    """Wait for diagnostics, newer than this call, in which no input of the arm has a fault."""
    client.diagnostics.pop(f"{client.get_namespace()}/arm", None)
    client.wait_until(lambda: client.get_diagnostic("arm", "inputs") == "ok", "the arm's inputs")


def wait_until_home(client, timeout_s=60):
    """Wait until a real arm has reached its home pose and disabled itself."""
    client.wait_until(
        lambda: client.arm_status.code is HoldReason.HOME_REACHED, "the home pose", timeout_s
    )
    assert not client.arm_status.enabled


def enable_and_assert_moving(client, enable=None, duration_s=0.6):
    """Enable the arm, and assert that it moves and is still enabled after `duration_s`.

    `enable` replaces the call to the arm's service, for example with a button press.
    """
    if enable:
        enable()
    else:
        client.enable_arm(True)
    client.wait_until_moving()
    client.spin_for(duration_s)
    assert client.get_arm_status().enabled, client.get_arm_status()


def start_motion(client):
    """Enable the arm once its inputs and the policy are ready, and let it reach full speed."""
    client.wait_for_policy()
    wait_until_ready(client)
    client.wait_for_policy()
    enable_and_assert_moving(client)


def start_teleop_stream(client, robot, x_m):
    """Keep publishing a teleop target at `x_m` while `client` spins, and enable the arm."""
    publisher = client.create_topic_publisher(topics.TELEOP_ACTIONS)
    actions = np.tile([x_m, 0, 0.2, 1, 0, 0, 0, 0], (4, 1))

    def publish_chunk():
        chunk = ActionChunk.from_rate(client.get_time_ns(), actions, 20, robot, TELEOP)
        publisher.publish(codecs.encode_chunk(chunk))

    client.create_steady_timer(0.03, publish_chunk)
    client.wait_until(
        lambda: publisher.get_subscription_count() and client.get_diagnostic(STANDIN_NODE),
        "the arm node and the stand-in",
    )
    wait_until_ready(client)
    enable_and_assert_moving(client, duration_s=0.7)


def find_first_hold_ns(received, after_ns, axes=AXES):
    """Return the time of the first hold command after `after_ns`."""
    commands = [codecs.decode_chunk(raw, axes=axes) for raw in received[topics.EXECUTED_ACTION]]
    hold_times_ns = [command.times_ns[0] for command in commands if command.source == HOLD]
    return min(time_ns for time_ns in hold_times_ns if time_ns > after_ns)


def compute_travel_m(received, after_ns=0):
    """Return the diagonal of the bounding box of the stand-in's positions since `after_ns`."""
    stamped_poses = map(codecs.decode_pose, received[STANDIN_POSE_TOPIC])
    positions = np.array(
        [pose[:3] for header, pose in stamped_poses if after_ns < header.stamp_ns < time.time_ns()]
    )
    return np.linalg.norm(np.ptp(positions, axis=0))


@contextmanager
def capture_messages(client, *captured_topics):
    """Yield a growing list of messages for each topic, once every list has one.

    The capture continues for 0.3 s after the block ends.
    """
    received = defaultdict(list)
    subscriptions = [
        client.subscribe(
            topic,
            received[topic].append,
            LATCHED_QOS if topic.type == topics.STRING_TYPE else RECORDING_QOS,
        )
        for topic in captured_topics
    ]
    client.wait_until(lambda: all(received.values()), "a message on every topic", 30)
    yield received
    client.spin_for(0.3)
    for subscription in subscriptions:
        client.destroy_subscription(subscription)
