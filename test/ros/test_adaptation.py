"""The service `encoder/adapt` in the simulated graph, with a real training process."""

from dataclasses import replace

import pytest

from pes_ros.config.rig import SimSettings, load_sim_rig
from pes_ros.errors import PesError
from pes_ros.messages import topics
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.graph_runner import start_graph
from support.checkpoints import get_shipped_checkpoint

NODE = "scene/encoder"
SERVICE = f"scene/{topics.ADAPT}"
SEED = 900_002


def test_one_call_ends_a_hold_and_the_task_succeeds(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    rig = replace(
        load_sim_rig(),
        sim=SimSettings("lift").to_manual_reset(),
        models={"decoder": str(get_shipped_checkpoint("base", "decoder", "lift"))},
    )
    with start_graph(describe_graph(rig), separate_processes=True) as graph:
        client = graph.client
        client.wait_until_moving()
        client.enable_arm(False)
        client.start_episode(SEED + 1)
        client.set_remote_parameter("scene/camera", "lens_strength", 3.0)
        client.set_remote_parameter("scene/camera", "lens", "mask")
        client.wait_until(lambda: SERVICE in client.get_diagnostic(NODE), "the hold's advice")
        client.set_remote_parameter(NODE, "adaptation_s", 1.0)
        client.set_remote_parameter(NODE, "adaptation_steps", 150)
        client.call_trigger(SERVICE)
        with pytest.raises(PesError, match="already in progress"):
            client.call_trigger(SERVICE)
        client.wait_until(
            lambda: client.get_diagnostic(NODE, "adaptation").startswith(("done", "failed")),
            "the adaptation",
            600,
        )
        assert client.get_diagnostic(NODE, "adaptation").startswith("done")
        (saved_path,) = (tmp_path / "pes_ros").iterdir()
        client.wait_until(lambda: client.get_diagnostic(NODE) == "ok", "the end of the hold")
        assert client.get_diagnostic(NODE, "checkpoint") == str(saved_path)
        client.enable_arm(True)
        client.start_episode(SEED)
        assert client.wait_for_outcome(SEED)
