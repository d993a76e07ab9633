"""The conversion of launch configurations to a rig, tested without the `launch` package."""

import subprocess
import sys
from dataclasses import replace

import pytest

from pes_ros.config.rig import load_sim_rig
from pes_ros.errors import PesError
from pes_ros.ros.bringup.launch_arguments import ARGUMENTS, create_command_line, parse_command_line
from pes_ros.ros.bringup.launcher import load_launch_rig
from pes_ros.system.paths import get_share_directory


def load_rig_from_arguments(configurations):
    """Pass `configurations` through the command line, as the launch file does."""
    command_line = create_command_line(dict.fromkeys(ARGUMENTS, "") | configurations)
    arguments, _ = parse_command_line([*command_line, "--ros-args"])
    return load_launch_rig(arguments)


def test_an_including_launch_files_own_arguments_are_ignored():
    names = "out use_sim_time robot_ip config_file ros_namespace use_namespace launch_rviz dryer"
    other_arguments = dict.fromkeys([*names.split(), "wheel_encoder", "video_encoder"], "true")
    assert (
        load_rig_from_arguments({**other_arguments, "global_params": [("use_sim_time", True)]})
        == load_sim_rig()
    )


def test_a_similar_name_is_accepted_if_its_value_is_forwarded():
    assert load_rig_from_arguments({"dryrun": "true", "dry_run": "true"}).arm.dry_run


def test_recover_enables_every_step_unless_another_argument_disables_one():
    default = load_rig_from_arguments({}).monitoring
    assert (default.realign, default.auto_swap, default.allow_missing_camera) == (
        True,
        False,
        False,
    )
    recovering = load_rig_from_arguments({"recover": "true"}).monitoring
    assert recovering == replace(default, auto_swap=True, allow_missing_camera=True)
    arguments = {"recover": "true", "allow_missing_camera": "false", "realign": "false"}
    expected = replace(default, auto_swap=True, realign=False)
    assert load_rig_from_arguments(arguments).monitoring == expected


def test_a_value_may_contain_spaces_commas_and_equals_signs():
    assert load_rig_from_arguments({"task_text": "a = b, c"}).recorder.task_text == "a = b, c"


@pytest.mark.parametrize(
    ("configurations", "message"),
    [
        ({"dryrun": "true"}, "Did you mean 'dry_run'"),
        ({"dryrun": "true", "dry_run": "false"}, "Did you mean 'dry_run'"),
        ({"DRY-RUN": "true"}, "Unknown launch argument 'DRY-RUN'"),
        ({"dry": "true"}, "Unknown launch argument 'dry'"),
        ({"use_dry_run": "true"}, "Unknown launch argument 'use_dry_run'"),
        ({"dry_run": "yes"}, "Unknown value for dry_run"),
        ({"cofnig": "rig.yaml"}, "Did you mean 'config'"),
        ({"namspace": "left"}, "Did you mean 'namespace'"),
        ({"wrist_encodr": "a.safetensors"}, "Did you mean 'wrist_encoder'"),
        ({"side_encoder": "a.safetensors"}, "Unknown launch argument 'side_encoder'"),
    ],
)
def test_a_misspelled_argument_is_rejected(configurations, message):
    with pytest.raises(PesError, match=message):
        load_rig_from_arguments(configurations)


def test_every_slot_has_an_encoder_argument(tmp_path):
    config = tmp_path / "rig.yaml"
    config.write_text(
        (get_share_directory() / "config/standin.yaml").read_text().replace("scene:", "top:")
    )
    rig = load_rig_from_arguments({"config": str(config), "top_encoder": "/a.safetensors"})
    assert rig.models == {"top": "/a.safetensors"}
    with pytest.raises(PesError, match="top_encoder must be the path of a checkpoint"):
        load_rig_from_arguments({"config": str(config), "top_encoder": "a"})


def test_an_argument_without_a_value_is_rejected():
    with pytest.raises(PesError, match="NAME=VALUE, got 'dry_run'"):
        parse_command_line(["dry_run"])


@pytest.mark.parametrize(
    ("namespace", "pushed_namespace", "expected"),
    [("", "/left", "/left"), ("pes", "/left", "/left/pes"), ("/a", "/left", "/a"), ("", "/", "")],
)
def test_a_pushed_namespace_becomes_the_namespace_argument(namespace, pushed_namespace, expected):
    command_line = [
        f"namespace={namespace}",
        "--ros-args",
        "-r",
        f"__ns:={pushed_namespace}",
        "-r",
        "a:=b",
    ]
    assert parse_command_line(command_line) == (
        {"namespace": expected},
        ["--ros-args", "-r", "a:=b"],
    )


def test_the_launch_files_need_only_the_standard_library():
    command = [sys.executable, "-S", "-c", "import pes_ros.ros.bringup.launch_arguments"]
    assert subprocess.run(command, cwd=get_share_directory()).returncode == 0
