"""Running without a camera in running nodes, with frames sent in lockstep."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.config.monitor import MonitorSettings
from pes_ros.core.synchronization.synchronizer import Observation
from pes_ros.messages import topics
from pes_ros.messages.status import RecordedSettings
from pes_ros.runtime.inference_pipeline import InferencePipeline
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from support.recovery import write_recovery_policy
from support.streams import RIG, create_random_image, stream_frames

MONITORING = MonitorSettings("off", allow_missing_camera=True)


def test_the_nodes_and_the_inference_pipeline_give_the_same_actions_without_a_camera(tmp_path):
    policy = PolicyCheckpoints.from_directory(write_recovery_policy(tmp_path, "stack"))
    rig = replace(RIG, monitoring=MONITORING, models={"decoder": str(policy.decoder.path)})
    with stream_frames(rig) as stream:
        settings = []
        settings_topic = topics.NODE_SETTINGS.with_prefix("policy")
        stream.client.subscribe_status(settings_topic, RecordedSettings, settings.append)

        def wait_for_step(step):
            stream.client.wait_until(
                lambda: settings and settings[-1].values["recovery/wrist"] == step, step, 30
            )

        wrist_publisher = stream.image_publishers.pop(0)
        stream.waits_for_actions = False
        wait_for_step("without_camera")
        stream.waits_for_actions = True
        stream.wait_for_frames(3)
        assert settings[-1].values["speed_fraction"] == "0.5"
        stamp_ns, actions = list(stream.actions_by_stamp.items())[-1]
        stream.image_publishers.append(wrist_publisher)
        wait_for_step("none")

    pipeline = InferencePipeline(policy.decoder, policy.encoders, RIG.cameras, MONITORING)
    state = np.array([*RIG.arm.home, 1.0, 0.0])
    observation = Observation(stamp_ns, {"scene": create_random_image(stamp_ns)}, state)
    assert actions == pytest.approx(pipeline.process_observation(observation).chunk.actions)
