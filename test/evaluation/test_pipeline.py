"""`evaluate_policy`, its videos, and `check_compatibility`."""

import json
import subprocess

import imageio_ffmpeg
import numpy as np
import pytest

from pes_ros import PesError, check_compatibility, evaluate_policy

POLICY = "models/lift/base"
SEED = 900_002
MAX_STEPS = 26


def evaluate_lift(**arguments):
    """The step limit lies between the two episodes' lengths, so only the second one fails."""
    return evaluate_policy(
        POLICY, task="lift", seed=SEED, episodes=2, max_steps=MAX_STEPS, workers=1, **arguments
    )


def read_frames(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


def is_marked_as_success(frames):
    """Return for each frame whether its outcome caption is green rather than red."""
    captions = frames[:, -110:-88].mean(axis=(1, 2))
    return (captions[:, 1] > captions[:, 0]).tolist()


def test_a_video_shows_failures_first_and_does_not_change_the_results(tmp_path, capsys):
    path = tmp_path / "it's new" / "lift.mp4"
    result = evaluate_lift(video=path)
    assert result.episode_results == evaluate_lift().episode_results
    assert (result.success_rate, result.failed_seeds, result.videos) == (0.5, [SEED + 1], (path,))
    assert json.loads(json.dumps(result.to_dict()))["videos"] == [str(path)]
    assert capsys.readouterr().out == ""
    assert list(path.parent.iterdir()) == [path]

    success_length, failure_length = (item.step_count + 10 for item in result.episode_results)
    frames = read_frames(path)
    assert is_marked_as_success(frames) == [False] * failure_length + [True] * success_length
    assert np.abs(frames[0, 22:274].astype(int) - frames[MAX_STEPS, 22:274]).mean() > 5
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-i", path, "-f", "ffmetadata", "-"]
    metadata = subprocess.check_output(command, text=True).splitlines()
    titles = [line.removeprefix("title=") for line in metadata if line.startswith("title=")]
    assert titles == [f"seed {SEED + 1}: FAILURE", f"seed {SEED}: SUCCESS"]
    with pytest.raises(PesError, match=r"exists.* `overwrite`"):
        evaluate_lift(video=path)


def test_a_video_directory_has_one_clip_for_each_episode_of_the_last_run(tmp_path):
    for name in ("success_seed_0000005.mp4", "notes.txt"):
        (tmp_path / name).touch()
    arguments = {"task": "lift", "seed": 5, "episodes": 1, "max_steps": 2, "video": tmp_path}
    with pytest.raises(PesError, match=r"success_seed_0000005\.mp4"):
        evaluate_policy(POLICY, **arguments)
    result = evaluate_policy(POLICY, **arguments, overwrite=True)
    assert result.videos == (tmp_path / "failure_seed_0000005.mp4",)
    assert set(tmp_path.iterdir()) == {*result.videos, tmp_path / "notes.txt"}
    assert is_marked_as_success(read_frames(result.videos[0])) == [False] * 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": 0}, "`episodes` must be positive"),
        ({"seed": -1}, "`seed` must be non-negative"),
        ({"monitor": "stop"}, "Unknown `monitor` 'stop'"),
        ({"lens": "broken"}, "`lens`"),
        ({"lens": {"hand": "broken"}}, "Unknown slot 'hand'"),
        ({"recover": True, "monitor": "off"}, "`recover` needs the monitors"),
        ({"blind": "hand"}, "Unknown slot 'hand'"),
        ({"video": "lift.gif"}, "Unknown file type '.gif'"),
        ({"plot": "lift.png"}, "`plot` applies only with `dataset`"),
        ({"task": "robosuite:Nope"}, "Unknown robosuite environment 'Nope'"),
        ({"task": "stack"}, "learned to lift the cube"),
    ],
)
def test_invalid_arguments_are_refused_by_parameter_name(arguments, message):
    with pytest.raises(PesError, match=message):
        evaluate_policy(POLICY, **{"task": "lift"} | arguments)


def test_check_compatibility_reports_an_incompatible_encoder_without_raising():
    result = check_compatibility(POLICY, encoder={"wrist": "models/stack/base/wrist.safetensors"})
    wrist = result.slots["wrist"]
    scene = result.slots["scene"]
    assert (result.verdict, result.is_compatible) == ("bad", False)
    assert wrist.probe_error is None
    assert "anchor set" in wrist.reason
    assert scene.verdict == "good"
    assert scene.probe_error < 0.01
