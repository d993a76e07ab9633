"""The stand-in's joint-space rig, with a decoder whose actions are known."""

from dataclasses import replace

import numpy as np

from pes_ros.config.rig import load_rig
from pes_ros.messages import codecs, topics
from pes_ros.ros.bringup.graph import NodeSpec, describe_graph
from pes_ros.system.paths import get_share_directory
from support.checkpoints import get_shipped_checkpoint
from support.rigs import STANDIN_NODE, write_constant_decoder

RIG_FILE = get_share_directory() / "config/standin_joints.yaml"
JOINT_STATES = topics.Topic("/standin/joint_states", codecs.JOINT_STATE_TYPE)
ARM_COMMANDS = topics.Topic("/standin/arm_controller/joint_trajectory", codecs.TRAJECTORY_TYPE)
HAND_COMMANDS = topics.Topic("/standin/hand_controller/commands", codecs.FLOAT_ARRAY_TYPE)
CLOSED = 0.8


def create_joint_rig(directory, **arm):
    """Return a rig whose policy closes the gripper and keeps turning `shoulder` and `wrist`."""
    rig = load_rig(RIG_FILE)
    models = {slot: str(get_shipped_checkpoint("base", slot)) for slot in rig.cameras}
    decoder = directory / "decoder.safetensors"
    models["decoder"] = write_constant_decoder(decoder, rig.robot, [0.1, 0, 0.1, 0, CLOSED])
    limits = dict(rig.arm.joint_limits)
    for name in ("shoulder", "wrist"):
        limits[name] = replace(limits[name], max_position=1000.0)
    arm = replace(rig.arm, joint_limits=limits, fade_in_s=0.2, **arm)
    return replace(rig, models=models, arm=arm)


def describe_with_standin(rig, *extras, config=RIG_FILE):
    """Return the rig's graph with the stand-in robot added and the overlay removed."""
    graph = describe_graph(rig, *extras)
    nodes = [node for node in graph.nodes if node.executable != "overlay"]
    parameters = {**graph.parameters, STANDIN_NODE: {"config": str(config)}}
    return replace(graph, nodes=[*nodes, NodeSpec("standin", "/standin")], parameters=parameters)


def get_positions(received, name, after_ns=0, before_ns=np.inf):
    """Return the positions of the joint `name` that were stamped within the interval."""
    states = map(codecs.decode_named_joint_positions, received[JOINT_STATES])
    return np.array(
        [
            joints[name]
            for header, joints in states
            if name in joints and after_ns < header.stamp_ns < before_ns
        ]
    )
