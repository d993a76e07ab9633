import json
import shutil

import pytest

from pes_ros.cli.main import main
from pes_ros.data.inspection.comparison import compare_artifacts, format_comparison
from pes_ros.errors import PesError
from pes_ros.system.paths import get_shipped_policy_path
from support.episodes import make_linear_steps, write_episode

BASE = get_shipped_policy_path("stack", "base")
BROKEN = get_shipped_policy_path("stack", "broken")
LIFT = get_shipped_policy_path("lift", "base")


def test_runs_are_compared_by_section_and_their_encoders_in_both_directions(capfd):
    assert main(["inspect", str(BASE), str(BROKEN), "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    differences = result["differences"]
    assert differences["settings"]["config.faults"] == ["mild", "severe"]
    assert differences["settings"]["config.seed"][0] == 1
    assert not {"config.batch_size", "cameras.wrist.crop", "rate_hz"} & set(differences["settings"])
    assert differences["data"]["episodes"][0] == 396
    assert list(differences["results"]) == ["held_out_error"]
    assert {(swap["encoder"], swap["replaces"]) for swap in result["swaps"]} == {
        (str(donor / f"{slot}.safetensors"), str(receiver))
        for donor, receiver in ((BASE, BROKEN), (BROKEN, BASE))
        for slot in ("wrist", "scene")
    }
    assert result["interchangeable"] is True


def test_runs_with_different_anchor_sets_are_not_interchangeable():
    comparison = compare_artifacts(BASE, LIFT)
    assert comparison.interchangeable is False
    lines = format_comparison(comparison).splitlines()
    hashes = comparison.differences["settings"]["slots.wrist.anchor_set"]
    assert ["slots.wrist.anchor_set", *(value[:12] for value in hashes)] in map(str.split, lines)
    assert lines[-5].startswith("B's wrist encoder in A: bad, because it has the anchor set")
    assert lines[-1] == "The encoders are not interchangeable."


def test_replaced_encoder_is_the_only_difference_from_a_copy(tmp_path):
    copy = shutil.copytree(BASE, tmp_path / "copy")
    assert not any(compare_artifacts(BASE, copy).differences.values())
    shutil.copy(BROKEN / "wrist.safetensors", copy)
    differences = compare_artifacts(BASE, copy).differences
    assert "encoders.wrist.data_sha256" in differences["data"]
    assert all(".wrist." in key for section in differences.values() for key in section)


@pytest.mark.parametrize(
    ("first", "second", "swap_count", "is_interchangeable"),
    [
        (BASE, BROKEN / "wrist.safetensors", 2, True),
        (BASE / "decoder.safetensors", BROKEN, 2, True),
        (BASE / "wrist.safetensors", LIFT / "wrist.safetensors", 2, False),
        (BASE / "wrist.safetensors", BASE / "scene.safetensors", 2, False),
        (BASE / "decoder.safetensors", BROKEN / "decoder.safetensors", 0, None),
    ],
)
def test_single_checkpoints_are_compared(first, second, swap_count, is_interchangeable):
    comparison = compare_artifacts(first, second)
    assert (len(comparison.swaps), comparison.interchangeable) == (swap_count, is_interchangeable)


def test_encoders_without_a_decoder_are_compared_by_interface_only(tmp_path):
    base, broken, lift = (
        shutil.copy(policy / "wrist.safetensors", tmp_path / f"{index}.safetensors")
        for index, policy in enumerate((BASE, BROKEN, LIFT))
    )
    assert compare_artifacts(base, broken).interchangeable is None
    assert compare_artifacts(base, lift).interchangeable is False


def test_datasets_are_compared_with_each_other_but_not_with_a_policy(tmp_path):
    write_episode(tmp_path / "first/a", make_linear_steps(5))
    write_episode(tmp_path / "second/a", make_linear_steps(5), rate_hz=10.0)
    write_episode(tmp_path / "second/b", make_linear_steps(3), "failure", rate_hz=10.0)
    comparison = compare_artifacts(tmp_path / "first", tmp_path / "second")
    assert comparison.differences["settings"] == {"rate_hz": (20, 10)}
    assert comparison.differences["data"]["frames"] == (5, 8)
    assert comparison.interchangeable is None
    assert "1 (0 only here)  2 (1 only here)" in format_comparison(comparison)
    with pytest.raises(PesError, match=r"Cannot compare.*\(dataset\).*\(policy\)"):
        compare_artifacts(tmp_path / "first", BASE)
