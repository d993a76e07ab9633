import re

import pytest

from pes_ros.config.rig import load_rig, load_sim_rig
from pes_ros.errors import PesError
from pes_ros.system.paths import get_share_directory
from pes_ros.validation.yaml_file import read_yaml

SIM_RIG_TEXT = (get_share_directory() / "config/sim.yaml").read_text()


@pytest.mark.parametrize(
    "content",
    [
        SIM_RIG_TEXT.replace("\n", "\r\n").encode(),
        SIM_RIG_TEXT.encode("utf-8-sig"),
        SIM_RIG_TEXT.encode("utf-16"),
        SIM_RIG_TEXT.replace("8.0", "8").encode(),
        SIM_RIG_TEXT.replace("0.07", "7e-2").encode(),
    ],
    ids=["crlf", "bom", "utf16", "integer", "exponent"],
)
def test_encoding_and_number_syntax_do_not_change_the_rig(tmp_path, content):
    (tmp_path / "rig.yaml").write_bytes(content)
    assert load_rig(tmp_path / "rig.yaml") == load_sim_rig()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_lead_m:", "max_led_m:", "arm.limits: 'max_led_m'. Did you mean 'max_lead_m'"),
        ("    max_lead_m: 0.07\n", "", "max_lead_m must be given"),
        ("0.07", "0,07", "max_lead_m: expected a number, got '0,07'"),
        ("0.07", ".inf", "expected a number"),
        ("0.07", "-1", "must be positive"),
        ("0.07\n", "0.07\n    max_lead_m: 7\n", "duplicate key"),
        ("[0.30, -0.40, -0.105]", "[0.3, 0.1]", "a list of 3 values"),
        ("[0.30, -0.40, -0.105]", "[0.9, -0.3, 0]", "must be below"),
        ("view: agentview", "view: 0123", "Put it in quotes"),
        ("  scene:", "  my-cam:", "cannot name a slot"),
        ("name: sim_panda", "name:\xa0sim_panda", "no-break space"),
        ("name: sim_panda", "name: 2024-13-45", "month must be"),
        ("task: stack", "task: !!python/name:os.getcwd", "constructor"),
    ],
)
def test_invalid_value_is_reported_with_file_and_key(tmp_path, old, new, message):
    (tmp_path / "rig.yaml").write_text(SIM_RIG_TEXT.replace(old, new))
    with pytest.raises(PesError, match=r"rig\.yaml") as error:
        load_rig(tmp_path / "rig.yaml")
    assert message in str(error.value)


def test_windows_code_page_is_rejected(tmp_path):
    (tmp_path / "rig.yaml").write_text(f"# Caméra\n{SIM_RIG_TEXT}", "cp1252")
    with pytest.raises(PesError, match="Save the file as UTF-8"):
        load_rig(tmp_path / "rig.yaml")


def test_paths_resolve_against_the_rig_file_or_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    models = "models: {decoder: mes modèles/d, wrist: ~/w, scene: ~no-one/s}"
    directory = tmp_path / "rigs"
    directory.mkdir()
    (directory / "rig.yaml").write_text(SIM_RIG_TEXT + models, "utf-8")
    assert load_rig("~/rigs/rig.yaml").models == {
        "decoder": f"{directory}/mes modèles/d",
        "wrist": f"{tmp_path}/w",
        "scene": f"{directory}/~no-one/s",
    }


STANDIN_RIG_TEXT = (get_share_directory() / "config/standin.yaml").read_text()
SCENE_DEVICE = "{topic: /standin/scene/image}"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (SCENE_DEVICE, "{realsense: 012345}", "cameras.scene.device.realsense: expected a string"),
        (SCENE_DEVICE, "{realsense: gone.bag}", "cameras.scene.device.realsense: there is no file"),
        (SCENE_DEVICE, "{opencv: /dev/video0}", "/dev/v4l/by-id"),
        (SCENE_DEVICE, "{topic: a, opencv: b}", "exactly one"),
        (SCENE_DEVICE, "{topik: a}", "Did you mean 'topic'"),
        (SCENE_DEVICE, "{topic: a, calibration: gone.yaml}", "calibration: there is no file"),
        (SCENE_DEVICE, "{topic: a, calibration: rig.yaml}", "distortion_coefficients"),
        (SCENE_DEVICE, SCENE_DEVICE + "\n    depth: true", "needs a RealSense or a depth_topic"),
        ("    device: " + SCENE_DEVICE, "", "cameras.scene.device must be given"),
        ("backend: pose", "backend: velocity", "pose, twist"),
        ("  max_force_n: 40\n", "", "must be set together"),
        ("[0.4, 0.05,", "[4, 0.05,", "home"),
        ("robot:\n", "sim: {}\nrobot:\n", "Remove the `sim` section"),
    ],
)
def test_invalid_real_rig_is_rejected(tmp_path, old, new, message):
    (tmp_path / "rig.yaml").write_text(STANDIN_RIG_TEXT.replace(old, new))
    with pytest.raises(PesError, match=r"rig\.yaml") as error:
        load_rig(tmp_path / "rig.yaml")
    assert message in str(error.value)


@pytest.mark.parametrize("name", ["ur_fzi", "ur_servo", "franka_crisp"])
def test_shipped_rig_is_rejected_until_its_workspace_is_set(tmp_path, name):
    path = get_share_directory() / f"config/{name}.yaml"
    with pytest.raises(PesError, match="workspace_min_m, workspace_max_m must be given"):
        load_rig(path)
    filled = re.sub(r"# (workspace_m\w+|home): ", r"\1: ", path.read_text())
    (tmp_path / "rig.yaml").write_text(filled)
    rig = load_rig(tmp_path / "rig.yaml")
    assert rig.sim is None and not rig.models and rig.arm.home
    assert rig.loopback_only and len(rig.arm.joint_bounds) >= 6
    assert rig.driver.joint_states_topic.startswith("/")
    # FZI's current_pose is its next command, not a measurement.
    assert "cartesian_motion_controller" not in rig.driver.pose_topic


def test_shipped_servo_config_disables_smoothing():
    parameters = read_yaml(get_share_directory() / "config/controllers/ur_servo.yaml")
    assert parameters["/servo_node"]["ros__parameters"]["moveit_servo"]["use_smoothing"] is False
