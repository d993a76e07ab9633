"""Joint-space tests that need their own graph, because they end a node or use another rig."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from sensor_msgs.msg import Joy

from pes_ros.config.rig import load_sim_rig
from pes_ros.control.settings.teleop import LeaderArmSettings, TeleopSettings
from pes_ros.core.joint_mapping import JointConversion
from pes_ros.data.anchors.selection import AnchorSettings, select_anchors
from pes_ros.data.episodes.discovery import list_episode_directories
from pes_ros.data.episodes.episode import read_episode
from pes_ros.data.samples.segments import extract_segments
from pes_ros.messages import codecs, topics
from pes_ros.messages.serialization import MessageHeader
from pes_ros.messages.topics import Topic
from pes_ros.ros.bringup.graph import GraphOptions, NodeSpec
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.sim.rollouts.collection import DemonstrationRecorder
from support.joint_rigs import (
    ARM_COMMANDS,
    CLOSED,
    HAND_COMMANDS,
    JOINT_STATES,
    create_joint_rig,
    describe_with_standin,
    get_positions,
)
from support.pes_commands import run_pes_process
from support.rigs import capture_messages, start_motion, wait_until_home, write_constant_decoder

DEADMAN_BUTTON = 10
HOME_BUTTON = 8


def start_joint_graph(rig, *options):
    return start_graph(describe_with_standin(rig, *options), separate_processes=True)


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_joints_stop_within_their_tracking_error_when_the_arm_node_exits(tmp_path, stop_signal):
    with start_joint_graph(create_joint_rig(tmp_path)) as graph:
        client = graph.client
        start_motion(client)
        with capture_messages(client, JOINT_STATES, HAND_COMMANDS) as received:
            client.spin_for(0.3)
            os.kill(graph.process_ids[NodeSpec("arm", "/pes")], stop_signal)
            signal_ns = client.get_time_ns()
            client.spin_for(0.8)
    for joint in ("shoulder", "wrist"):
        assert np.ptp(get_positions(received, joint)) > 0.1
        assert np.ptp(get_positions(received, joint, signal_ns)) <= 0.08
    assert get_positions(received, "knuckle")[-1] == pytest.approx(CLOSED)
    previous_command, last_command = map(codecs.decode_float_array, received[HAND_COMMANDS][-2:])
    has_sent_stop = last_command[0] < previous_command[0]
    assert has_sent_stop == (stop_signal == signal.SIGINT)


def test_no_commands_are_sent_if_a_forward_controller_has_another_joint_order(tmp_path):
    rig = create_joint_rig(tmp_path)
    hand = replace(rig.driver.controllers["hand"], joints=("roll", "wrist", "knuckle"))
    driver = replace(rig.driver, controllers=rig.driver.controllers | {"hand": hand})
    expected_reason = "expects the joints ['wrist', 'roll', 'knuckle']"
    commands = []
    with start_joint_graph(replace(rig, driver=driver)) as graph:
        client = graph.client
        for topic in (ARM_COMMANDS, HAND_COMMANDS):
            client.subscribe(topic, commands.append)
        client.wait_for_policy()
        client.wait_until(
            lambda: expected_reason in client.get_diagnostic("arm", "inputs"), "the mismatch", 20
        )
        client.enable_arm(True)
        client.spin_for(0.7)
        assert expected_reason in client.arm_status.hold
    assert commands == []


def test_dry_run_converts_the_policys_units_and_sends_no_commands(tmp_path):
    rig = create_joint_rig(tmp_path, dry_run=True)
    policy_robot = replace(rig.robot, joints=rig.robot.joints[::-1], units="unstated")
    write_constant_decoder(tmp_path / "decoder.safetensors", policy_robot, [45, 0, 0, 0, 3])
    conversions = dict.fromkeys(policy_robot.joints, JointConversion(scale=np.pi / 180))
    with start_joint_graph(replace(rig, joint_conversions=conversions)) as graph:
        client = graph.client
        start_motion(client)
        with capture_messages(client, JOINT_STATES, topics.EXECUTED_ACTION) as received:
            client.spin_for(0.3)
        assert client.count_publishers(ARM_COMMANDS.name) == 0
        assert client.count_publishers(HAND_COMMANDS.name) == 0
    command = codecs.decode_chunk(received[topics.EXECUTED_ACTION][-1], axes=rig.robot.joints)
    assert command.actions[0] == pytest.approx([np.radians(3), 1, -0.5, 0.2, np.pi / 4], abs=1e-4)
    assert np.ptp(get_positions(received, "shoulder")) == 0


def test_leader_arm_takes_over_from_the_policy_without_a_jump_and_is_recorded(tmp_path):
    # The watchdogs have their own tests. Here, a loaded machine must not trigger them.
    rig = create_joint_rig(tmp_path, action_timeout_s=0.4, state_timeout_s=0.4, stall_timeout_s=0.4)
    joints = rig.robot.joints
    conversions = {name: JointConversion(f"lead_{name}", scale=-1.0) for name in joints}
    teleop = TeleopSettings(leaders={"arm": LeaderArmSettings("/leader", conversions)})
    options = GraphOptions(teleop=True, record_directory=tmp_path / "data")
    leader_positions = np.array([0.0, 1.2, -0.4, 0.2, 0.0])
    buttons = [0] * 15
    with start_joint_graph(replace(rig, teleop=teleop), options) as graph:
        client = graph.client
        leader_publisher = client.create_topic_publisher(Topic("/leader", codecs.JOINT_STATE_TYPE))
        joy_publisher = client.create_topic_publisher(Topic("/joy", codecs.JOY_TYPE))

        def publish_inputs():
            names = [f"lead_{name}" for name in joints]
            header = MessageHeader(0, "")
            leader_publisher.publish(codecs.encode_joint_state(header, names, -leader_positions))
            joy_publisher.publish(Joy(buttons=buttons))

        client.create_steady_timer(0.02, publish_inputs)
        client.wait_until(lambda: client.get_diagnostic("teleop") == "ok", "the teleop node")
        client.wait_for_recorder()
        start_motion(client)
        client.call_trigger(topics.RECORDER_SERVICES["start"])
        with capture_messages(client, JOINT_STATES) as received:
            client.spin_for(0.2)
            buttons[DEADMAN_BUTTON] = 1
            client.wait_until(
                lambda: abs(get_positions(received, "shoulder")[-1]) < 1e-3, "convergence", 30
            )
            client.call_trigger(topics.RECORDER_SERVICES["success"])
            buttons[DEADMAN_BUTTON] = 0
            client.spin_for(0.2)
            leader_positions[0] = 0.5
            client.spin_for(0.5)
        final_positions = [get_positions(received, name)[-1] for name in joints]
        assert final_positions == pytest.approx([0, 1.2, -0.4, 0.2, CLOSED], abs=0.01)
        with capture_messages(client, JOINT_STATES) as received:
            buttons[HOME_BUTTON] = 1
            wait_until_home(client)
        assert get_positions(received, "elbow")[-1] == pytest.approx(1.0, abs=2e-3)

    episode = read_episode(list_episode_directories(tmp_path / "data")[0])
    (segment,) = extract_segments(episode, 1)
    assert episode.info.robot == rig.robot
    assert {"policy", "teleop"} <= set(episode.sources)
    assert set(episode.sources[segment.frame_indices]) == {"teleop"}
    times_s = episode.stamps_ns[segment.frame_indices] / 1e9
    speeds = np.diff(segment.action_chunks[::10, 0, 0]) / np.diff(times_s[::10])
    # In the first interval, the target also drops the lead that it had under the policy.
    assert abs(speeds[0]) <= rig.arm.joint_limits["shoulder"].max_speed
    assert np.abs(speeds[1:]).max() < 0.25


@pytest.mark.slow
def test_simulated_replay_and_trial_run_in_joint_space(tmp_path):
    rig = load_sim_rig(joints=True)
    assert all(map(DemonstrationRecorder("lift", rig, tmp_path / "data"), (1, 2)))
    select_anchors(tmp_path / "data", AnchorSettings(24, 12), 84).save(tmp_path / "anchors")
    replay = "replay data --anchors anchors --out replayed --view scene=sideview --episodes 2"
    counts = run_pes_process(f"{replay} --unattended", tmp_path)
    assert counts["anchors"] > counts["rejected"]

    models = create_joint_rig(tmp_path).models
    write_constant_decoder(tmp_path / "decoder.safetensors", rig.robot, [0.02] + [0] * 7)
    for slot in rig.cameras:
        (tmp_path / f"{slot}.safetensors").symlink_to(models[slot])
    trial = "trial --policy . --rounds 1 --timeout-s 1 --unattended --out log.json --record runs"
    assert run_pes_process(trial, tmp_path)["conditions"]["base"]["episodes"] == 1
    episode = read_episode(list_episode_directories(tmp_path / "runs")[0])
    assert "policy" in episode.sources
    assert np.ptp(episode.states[:, 0]) > 0.02
