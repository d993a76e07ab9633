import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import psutil
import pytest

from pes_ros.cli.main import main
from pes_ros.data.episodes.summary import summarize_dataset

BASE_POLICY = "--policy models/stack/base"


@pytest.fixture
def pes(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(line, status=0):
        assert main([*shlex.split(line), "--json"]) == status
        return json.loads(capsys.readouterr().out.splitlines()[-1])

    return run_command


def test_collect_train_and_evaluate(pes):
    assert pes("collect --task lift --episodes 2 --out data --workers 2")["successes"] == 2
    added = pes("collect --task lift --episodes 3 --out data")
    assert (added["episodes"], added["already_there"]) == (1, 2)
    summary = pes("inspect data")
    assert summary["episodes"] == 3 and summary["frames"] > 60

    first = pes("train data --out first --steps 5")
    second = pes(
        "train data --out second --no-fallback --steps 5 --seed 1 "
        "--lens wrist=blur:2 --view scene=sideview"
    )
    assert first["anchor_set"] == second["anchor_set"] == pes("inspect data")["anchor_set"]
    encoder = pes("inspect second/wrist.safetensors")
    for package in ("mujoco", "robosuite"):
        assert encoder["provenance"]["versions"][package] == version(package)
        assert encoder["provenance"]["data_versions"][package] == [version(package)]
    camera = encoder["camera"]
    assert (camera["lens"], camera["lens_strength"]) == ("blur", 2)
    assert pes("check --policy first")["fits"]

    result = pes("eval --task lift --policy second --episodes 2 --max-steps 3 --lens wrist=none")
    assert (result["episodes"], result["successes"], result["ci95"][0]) == (2, 0, 0)
    cameras = result["cameras"]
    assert (cameras["wrist"]["lens"], cameras["scene"]["view"]) == ("none", "sideview")


@pytest.mark.parametrize(
    "signal_number",
    [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)],
    ids=["SIGINT", "SIGTERM"],
)
def test_interrupted_collection_leaves_only_complete_episodes_and_no_worker(
    tmp_path, signal_number
):
    line = f"-m pes_ros.cli collect --task lift --episodes 500 --workers 2 --out {tmp_path}"
    with psutil.Popen([sys.executable, *line.split()], stderr=subprocess.PIPE) as command:
        while command.poll() is None and not list(tmp_path.glob("lift-*")):
            time.sleep(0.05)
        workers = command.children()
        command.send_signal(signal_number)
        assert command.wait(60) == 130
        assert command.communicate(timeout=60)[1].endswith(b"pes: interrupted.\n")
    _, survivors = psutil.wait_procs(workers, 5)
    assert len(workers) >= 2 and all(
        worker.status() == psutil.STATUS_ZOMBIE for worker in survivors
    )
    assert len(list(tmp_path.iterdir())) == summarize_dataset(tmp_path)["episodes"] > 0


def test_dataset_keeps_the_anchor_set_of_its_first_training_run(pes, dataset, tmp_path):
    shutil.copytree(dataset, tmp_path / "data")
    selected = pes("anchors data --out a --count 20 --probes 5 --without-pictures")
    extended = pes("anchors a --out b --view scene=sideview")
    assert (extended["anchor_set"], extended["views"]) == (selected["anchor_set"], ["sideview"])
    pes("train data --out first --steps 2 --no-fallback --anchors a")
    assert (
        pes("train data --out second --steps 2 --no-fallback")["anchor_set"]
        == selected["anchor_set"]
    )


def test_unexpanded_tilde_is_the_home_directory(pes, dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(shutil.copytree(dataset, tmp_path / "home/mes données").parent))
    assert main(["anchors", "~/mes données", "--out=~/a", "--count=20"]) == 0
    assert (tmp_path / "home/a").exists()


def test_check_exits_nonzero_for_an_incompatible_encoder(pes, bad_encoders):
    assert pes(f"check {BASE_POLICY} --encoder wrist=models/stack/fisheye/wrist.safetensors")[
        "fits"
    ]
    slots = pes(f"check {BASE_POLICY} --encoder wrist={bad_encoders['probes']}", status=1)["slots"]
    assert slots["scene"]["fits"] and "probes disagree" in slots["wrist"]["reason"]


def test_eval_runs_an_incompatible_encoder_only_with_allow_misfit(pes):
    encoder = "models/lift/base/wrist.safetensors"
    line = f"eval --task stack {BASE_POLICY} --episodes 1 --encoder wrist={encoder}"
    assert main(shlex.split(line)) == 1
    assert pes(f"{line} --allow-misfit --max-steps 2")["episodes"] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evl", "Did you mean 'eval'"),
        ("collect --task stak --out d", "Did you mean 'stack'"),
        ("collect --task lift --out d --episodes 0", "--episodes must be positive, got 0"),
        ("collect --task lift --out d --view scene=nowhere --episodes 1", "sideview"),
        ("collect --task stack --out {dataset}", "has sim_task lift"),
        ("train nowhere --out p", "no such directory"),
        ("train . --out p", "holds no episodes"),
        ("train {dataset} --out p --method whitend", "Did you mean 'whitened'"),
        ("train {dataset} --out p --lens fisheye", "SLOT=VALUE"),
        ("train {dataset} --out p --lens hand=fisheye", "wrist, scene"),
        ("train {dataset} --out p --anchors models/stack/anchors.safetensors", "same task"),
        ("anchors {dataset} --out .", "--out must name a file"),
        ("anchors {dataset} --out existing.safetensors", "set --overwrite"),
        (f"eval --task lift {BASE_POLICY}", "learned to stack"),
        (f"eval --task stack {BASE_POLICY} --blind hand", "Unknown slot"),
        (f"check {BASE_POLICY} --encoder hand=x", "Unknown slot"),
        ("check --policy nowhere", "no such file"),
        ("inspect nothing", "no such file"),
        ("demo --task door", "lift, stack"),
        ("demo --video demo.txt", ".mp4"),
    ],
)
def test_invalid_input_yields_one_error_message(
    line, message, dataset, capsys, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing.safetensors").touch()
    assert main(line.format(dataset=dataset).split()) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_missing_opengl_is_reported_with_the_package_to_install(tmp_path):
    options = ["collect", "--task", "lift", "--episodes", "1", "--out", str(tmp_path)]
    result = subprocess.run(
        [sys.executable, "-m", "pes_ros.cli", *options],
        env={**os.environ, "MUJOCO_GL": "disable"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "apt-get install libegl1" in result.stderr and "Traceback" not in result.stderr


def test_help_and_inspect_import_neither_torch_nor_the_simulator(dataset):
    script = (
        "import sys; from pes_ros.cli.main import main;"
        "lines = ['--help'], ['inspect', 'models/stack/base'], ['inspect', sys.argv[1]];"
        "heavy = {'torch', 'robosuite', 'mujoco', 'sklearn'};"
        "sys.exit(any(map(main, lines)) or sorted(heavy & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script, dataset], capture_output=True, text=True)
    assert result.returncode == 0 and "4 episodes" in result.stdout, result.stderr
