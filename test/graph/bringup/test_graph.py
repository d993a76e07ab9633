import warnings
from dataclasses import replace

import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.devices.cameras.camera_device import CameraDevice
from pes_ros.errors import PesError
from pes_ros.ros.bringup.graph import describe_graph
from pes_ros.ros.bringup.launcher import describe_launch_graph, load_launch_rig
from pes_ros.ros.framework.dds_profile import get_loopback_environment
from pes_ros.runtime.encoder import Encoder
from pes_ros.system.onnx_runtime import onnxruntime
from pes_ros.system.paths import get_share_directory
from support.checkpoints import get_shipped_checkpoint

REAL_RIG = replace(load_sim_rig(), sim=None)
BASE_MODELS = {"decoder": str(get_shipped_checkpoint("base", "decoder"))}
STANDIN_CONFIG = str(get_share_directory() / "config/standin.yaml")


def list_executables(graph):
    return sorted(node.executable for node in graph.nodes)


def test_the_default_graph_is_the_simulator_on_loopback():
    graph = describe_graph(load_launch_rig({"config": "", "decoder": ""}))
    assert "sim" in list_executables(graph)
    assert graph.environment == get_loopback_environment()
    assert graph.parameters["/pes/policy"]["checkpoint"] == BASE_MODELS["decoder"]


def test_a_real_rig_is_restricted_to_loopback_only_with_loopback_only():
    rig = replace(REAL_RIG, models={"decoder": "none"})
    assert describe_graph(replace(rig, loopback_only=False)).environment == {}
    restricted_graph = describe_graph(replace(rig, loopback_only=True))
    assert restricted_graph.environment == get_loopback_environment()


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        (replace(REAL_RIG, loopback_only=True), "Set loopback_only to false"),
        (load_sim_rig(), "simulation"),
    ],
)
def test_remote_encoders_are_rejected_on_loopback(rig, message):
    with pytest.raises(PesError, match=f"encoder of wrist on another computer.*{message}"):
        describe_graph(replace(rig, remote=("wrist",)))


@pytest.mark.parametrize("config", ["sim", "standin", "standin_joints"])
def test_every_node_and_parameter_is_in_the_namespace(config, tmp_path):
    arguments = {
        "config": str(get_share_directory() / f"config/{config}.yaml"),
        "namespace": "lab/left/",
        "decoder": "" if config == "sim" else "none",
        "record": str(tmp_path),
        "task_text": "stack",
    }
    graph = describe_launch_graph(arguments)
    node_names = {node.name for node in graph.nodes}
    assert {"/lab/left/arm", "/lab/left/recorder"} <= node_names <= graph.parameters.keys()
    assert all(name.startswith("/lab/left/") for name in graph.parameters)


@pytest.mark.parametrize("namespace", ["/", "left arm", "/2nd", "a//b", "~/left"])
def test_an_invalid_namespace_is_rejected(namespace):
    with pytest.raises(PesError, match="namespace must be"):
        describe_launch_graph({"namespace": namespace})


def test_a_namespace_in_which_a_camera_would_read_its_own_output_is_rejected():
    arguments = {"config": STANDIN_CONFIG, "decoder": "none", "namespace": "/standin"}
    with pytest.raises(PesError, match="reads /standin/wrist/image"):
        describe_launch_graph(arguments)


def test_encoders_bind_by_slot_and_default_to_the_decoders_directory():
    arguments = {
        "decoder": str(get_shipped_checkpoint("mask", "decoder")),
        "scene_encoder": str(get_shipped_checkpoint("moved", "scene")),
    }
    parameters = describe_graph(load_launch_rig(arguments)).parameters
    default_encoder = str(get_shipped_checkpoint("mask", "wrist"))
    assert parameters["/pes/scene/encoder"]["checkpoint"] == arguments["scene_encoder"]
    assert parameters["/pes/wrist/encoder"]["checkpoint"] == default_encoder


def test_a_real_rig_has_no_simulator_and_no_default_models():
    with pytest.raises(PesError, match="no default models"):
        describe_graph(REAL_RIG)
    graph = describe_graph(replace(REAL_RIG, models=BASE_MODELS))
    assert "sim" not in list_executables(graph)
    assert graph.parameters["/pes/arm"]["simulated"] is False


def test_a_decoder_trained_on_another_robot_is_rejected():
    rig = replace(REAL_RIG, robot=replace(REAL_RIG.robot, name="ur5e"), models=BASE_MODELS)
    with pytest.raises(PesError, match="was trained on"):
        describe_graph(rig)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"wirst_encoder": "x"}, "Did you mean 'wrist_encoder'"),
        ({"recrod": "data"}, "Did you mean 'record'"),
        ({"encoder_device": "gpu"}, "Unknown encoder_device 'gpu'"),
        ({"monitor": "stop"}, "Unknown monitor 'stop'"),
        (
            {"auto_swap": "true", "decoder": "models/stack/broken/decoder.safetensors"},
            "encoders must name a directory",
        ),
        ({"task": "juggle"}, "Unknown task"),
        ({"task": "door"}, "No policy is shipped for door"),
        ({"instruction": "stack"}, "takes no instruction"),
        ({"config": "nowhere.yaml"}, "nowhere.yaml"),
        ({"wrist_encoder": "models/lift/base/wrist.safetensors"}, "anchor set"),
    ],
)
def test_an_invalid_launch_argument_is_rejected_before_any_node_starts(arguments, message):
    with pytest.raises(PesError, match=message):
        describe_graph(load_launch_rig(arguments))


def test_cuda_is_passed_to_the_encoders_and_never_falls_back_to_the_cpu(monkeypatch):
    cpu_only = ["CPUExecutionProvider"]
    rig = load_launch_rig({"encoder_device": "cuda"})
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: cpu_only)
    with pytest.raises(PesError, match="onnxruntime-gpu"):
        describe_graph(rig)

    with_cuda = ["CUDAExecutionProvider", *cpu_only]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: with_cuda)
    assert describe_graph(rig).parameters["/pes/wrist/encoder"]["device"] == "cuda"

    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: cpu_only)
    with warnings.catch_warnings(), pytest.raises(PesError, match="cuda did not start"):
        warnings.simplefilter("ignore")
        Encoder(get_shipped_checkpoint("base", "wrist"), "cuda")


def test_a_video_file_as_a_camera_requires_a_dry_run():
    rig = replace(REAL_RIG, models=BASE_MODELS, devices={"wrist": CameraDevice(opencv="clip.avi")})
    with pytest.raises(PesError, match="dry_run"):
        describe_graph(rig)
    graph = describe_graph(replace(rig, arm=replace(rig.arm, dry_run=True)))
    assert graph.parameters["/pes/arm"]["dry_run"]


def test_decoder_none_starts_only_the_cameras_and_the_arm():
    graph = describe_graph(load_launch_rig({"config": STANDIN_CONFIG, "decoder": "none"}))
    assert list_executables(graph) == ["arm", "camera", "camera", "overlay"]
