from dataclasses import asdict

import pytest
from rcl_interfaces.srv import DescribeParameters

from pes_ros.config.rig import load_rig
from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph
from pes_ros.ros.framework.node_settings import ArmNodeSettings, EncoderNodeSettings
from pes_ros.ros.framework.parameter_descriptions import describe_settings
from pes_ros.ros.framework.parameters import declare_settings
from pes_ros.system.paths import get_share_directory
from pes_ros.vision.lenses.effects import LENSES
from pes_ros.vision.preprocessing import Camera


def get_constraints(settings):
    return {entry.name: entry.constraints for entry in describe_settings(settings)}


def list_parameter_names(values, prefix=""):
    for name, value in values.items():
        if isinstance(value, dict):
            yield from list_parameter_names(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name


@pytest.mark.parametrize("rig", ["standin", "standin_joints"])
def test_every_parameter_of_the_arm_has_a_type_and_a_description(rig):
    settings = ArmNodeSettings.from_rig(load_rig(get_share_directory() / f"config/{rig}.yaml"))
    constraints = get_constraints(settings)
    assert set(list_parameter_names(asdict(settings))) <= constraints.keys()
    assert constraints["driver.backend"] == "Type: string. Choices: pose, twist."
    assert constraints["max_force_n"] == "Type: double. Must be positive."
    assert [entry.name for entry in describe_settings(settings) if not entry.text] == []


def test_choices_and_array_lengths_follow_from_the_settings():
    constraints = get_constraints(Camera("front"))
    assert constraints["lens"] == f"Type: string. Choices: {', '.join(LENSES)}."
    assert constraints["view"] == "Type: string."
    assert constraints["crop"] == "Type: double array of length 4."


def test_a_node_serves_descriptions_choices_and_read_only_flags():
    with start_graph(GraphDescription([], {}, {}), separate_processes=False) as graph:
        node = graph.client
        declare_settings(
            node,
            EncoderNodeSettings,
            mutable_fields=["monitor"],
            defaults=EncoderNodeSettings(checkpoint="a"),
        )
        client = node.create_client(DescribeParameters, "operator/describe_parameters")
        node.wait_until(client.service_is_ready, "the service")
        future = client.call_async(DescribeParameters.Request(names=["monitor", "device"]))
        node.wait_until(future.done, "the descriptors")
    monitor, device = future.result().descriptors
    assert "encoder" in monitor.description
    assert monitor.additional_constraints == "Type: string. Choices: hold, warn, off."
    assert not monitor.read_only and device.read_only
