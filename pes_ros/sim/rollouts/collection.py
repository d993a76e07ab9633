"""Scripted demonstrations, written in the same bag format as the recorder node's episodes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pes_ros.config.rig import Rig
from pes_ros.core.actions import ActionChunk, Robot
from pes_ros.core.array_types import Array
from pes_ros.data.episodes.bag_writer import FAILURE, SUCCESS, BagWriter, EpisodeInfo
from pes_ros.devices.cameras.camera_device import CapturedFrame
from pes_ros.messages import codecs, images, topics
from pes_ros.messages.serialization import MessageHeader, serialize_message
from pes_ros.messages.state_codec import StateCodec
from pes_ros.sim.environment import SIM_RATE_HZ, SimEnvironment
from pes_ros.sim.rendering.camera_simulator import CameraSimulator
from pes_ros.sim.rollouts.action_noise import ExpertActionNoise
from pes_ros.sim.rollouts.lockstep import LockstepSimulation
from pes_ros.sim.scene_cache import load_scene
from pes_ros.sim.tasks.registry import get_stored_scene_name, get_task_spec, parse_scene_name
from pes_ros.system.atomic_io import write_atomically

_STEPS_AFTER_SUCCESS = 3


def encode_state_messages(
    environment: SimEnvironment, robot: Robot, state: Array, stamp_ns: int
) -> dict[topics.Topic, bytes]:
    """Return the serialized non-image messages of one control period, live or for a bag."""
    header = MessageHeader(stamp_ns, robot.action_frame)
    joints = environment.get_joint_positions()
    angles = np.array(list(joints.values()))
    return {
        **StateCodec(robot).encode_state(stamp_ns, state),
        topics.JOINT_STATES: codecs.encode_joint_state(header, list(joints), angles),
        topics.SIM_SNAPSHOT: codecs.encode_joint_state(header, [], environment.get_snapshot()),
    }


@dataclass(frozen=True)
class DemonstrationRecorder:
    """A picklable job that records the expert's episode for one seed into `dataset`."""

    scene: str
    rig: Rig
    dataset: Path
    action_noise: bool = True
    temporary_directory: Path | None = None
    """The directory for incomplete episodes, for a caller that may kill this process."""

    def get_episode_directory(self, seed: int) -> Path:
        return self.dataset / f"{self.scene}-{seed:07d}"

    def create_episode_info(self, seed: int) -> EpisodeInfo:
        task, _ = parse_scene_name(self.scene)
        info = EpisodeInfo(
            id=self.get_episode_directory(seed).name,
            task_text=get_task_spec(task).instruction,
            robot=self.rig.robot,
            rate_hz=SIM_RATE_HZ,
            views={},
            sim_task=get_stored_scene_name(self.scene),
            seed=seed,
        )
        return info.replace_cameras(self.rig.cameras)

    def __call__(self, seed: int) -> bool:
        """Record the episode of `seed`, and return whether the expert succeeded."""
        directory = self.get_episode_directory(seed)
        with write_atomically(directory, self.temporary_directory) as temporary_path:
            bag = BagWriter(temporary_path, self.create_episode_info(seed))
            success = self._run_episode(bag, seed)
            bag.finish(SUCCESS if success else FAILURE)
        return success

    def _run_episode(self, bag: BagWriter, seed: int) -> bool:
        environment, renderer = load_scene(self.scene)
        simulation = LockstepSimulation(environment, self.rig, seed)
        add_noise = ExpertActionNoise(environment, seed)
        capture_frames = CameraSimulator(renderer, self.rig.sim, seed)
        steps_left = environment.task_spec.max_steps
        success = False
        while steps_left:
            now_ns = simulation.now_ns
            messages = encode_state_messages(environment, self.rig.robot, simulation.state, now_ns)
            frames = capture_frames(environment.get_snapshot(), now_ns, self.rig.cameras)
            messages |= self._encode_frames(frames)

            expert_action = environment.compute_expert_action()
            stage = environment.task.stage
            label = simulation.robot.convert_tool_action(expert_action)
            command = label
            if self.action_noise:
                command = simulation.robot.convert_tool_action(add_noise(expert_action))
            executed = simulation.step(self._create_chunk(now_ns, command))

            messages[topics.EXPERT_STAGE] = serialize_message(topics.STRING_TYPE, stage)
            for topic, action in (
                (topics.EXPERT_ACTIONS, label),
                (topics.EXECUTED_ACTION, executed),
            ):
                messages[topic] = codecs.encode_chunk(self._create_chunk(now_ns, action))
            for topic, raw in messages.items():
                bag.write(topic, now_ns, raw)
            steps_left -= 1
            if not success and environment.is_success():
                steps_left = _STEPS_AFTER_SUCCESS
                success = True
        return success

    def _encode_frames(self, frames: dict[str, CapturedFrame]) -> dict[topics.Topic, bytes]:
        messages = {}
        for slot, frame in frames.items():
            header = MessageHeader(frame.stamp_ns, self.rig.cameras[slot].view)
            image_topic = topics.IMAGE_COMPRESSED.with_prefix(slot)
            messages[image_topic] = images.encode_compressed_image(header, frame.color)
            if frame.depth_m is not None:
                depth_topic = topics.DEPTH_COMPRESSED.with_prefix(slot)
                messages[depth_topic] = images.encode_compressed_depth(header, frame.depth_m)
        return messages

    def _create_chunk(self, stamp_ns: int, action: Array) -> ActionChunk:
        return ActionChunk.from_rate(stamp_ns, action[None], SIM_RATE_HZ, self.rig.robot, "expert")
