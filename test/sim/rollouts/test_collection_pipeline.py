import pytest

from pes_ros.cli.main import parse_command
from pes_ros.data.episodes.episode import read_episode
from pes_ros.errors import PesError
from pes_ros.sim.rollouts.collection_pipeline import collect_demonstrations
from pes_ros.sim.scene_cache import render_snapshot
from pes_ros.vision.preprocessing import Camera


def test_a_second_call_records_only_the_missing_episodes(tmp_path, capsys):
    options = {"view": {"scene": "sideview"}, "undisturbed": True}
    collect_demonstrations("reach", str(tmp_path), episodes=1, seed=1, **options)
    result = collect_demonstrations("reach", tmp_path, episodes=2, **options)
    assert (result.recorded_count, result.success_count, result.existing_count) == (1, 1, 1)
    assert read_episode(tmp_path / "reach-0000000").info.views["scene"] == "sideview"
    assert not capsys.readouterr().out


def test_a_moved_camera_is_recorded_as_a_view_of_its_own(tmp_path):
    options = "--camera-offset scene=-0.05,0,0,0,10,0 --field-of-view-deg scene=60"
    arguments = f"--task reach --episodes 1 --out {tmp_path} {options}"
    parse_command("collect", arguments.split()).run()
    episode = read_episode(tmp_path / "reach-0000000")
    assert episode.info.views["scene"] == "agentview:-0.05,0,0,0,10,0:fov60"
    offset = -0.05, 0, 0, 0, 10, 0
    expected = render_snapshot("reach", episode.snapshots[0], Camera("agentview"), offset, 60)
    assert (next(episode.read_compressed_frames())["scene"].decode_color() == expected).all()
    with pytest.raises(PesError, match="cannot mix setups"):
        collect_demonstrations("reach", tmp_path, episodes=2)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("robosuite:Lift", {}, "has no scripted expert, so it can be evaluated but not collected"),
        ("robosuite:TwoArmLift", {}, "needs two arms"),
        ("lift", {"episodes": 0}, "`episodes` must be positive"),
        ("lift", {"view": {"wirst": "sideview"}}, "Did you mean 'wrist'"),
        ("lift", {"camera_offset": {"scene": "0,0,10"}}, "expected an offset as X,Y,Z,RX,RY,RZ"),
        ("lift", {"field_of_view_deg": {"scene": 180}}, r"must be in \[5, 170\]"),
    ],
)
def test_an_invalid_request_is_rejected_before_anything_is_written(
    tmp_path, task, options, message
):
    with pytest.raises(PesError, match=message):
        collect_demonstrations(task, tmp_path / "data", **options)
    assert not list(tmp_path.iterdir())
