"""The faults that each episode of an evaluation gets."""

import numpy as np
import pytest

from pes_ros.errors import PesError
from pes_ros.evaluation.fault_plan import FaultPlan
from pes_ros.vision.lenses.effects import Lens

SLOTS = "wrist", "scene"


def test_a_random_lens_depends_on_the_episode_and_the_slot_and_stays_in_its_million():
    plan = FaultPlan.from_arguments(SLOTS, lens=dict.fromkeys(SLOTS, "broken:0.5:random"))
    for first_seed, block in ((999_990, 0), (1_000_000, 1)):
        episodes = [plan.sample_faults(seed) for seed in range(first_seed, first_seed + 10)]
        lenses = {lens for faults in episodes for lens in faults.lenses.values()}
        assert len(lenses) == 20
        assert {(lens.name, lens.strength, lens.seed // 10**6) for lens in lenses} == {
            ("broken", 0.5, block)
        }
        assert plan.sample_faults(first_seed) == episodes[0]
    assert plan.describe_slots()["wrist"] == "lens broken:0.5:random"


def test_a_numeric_lens_seed_is_the_same_in_every_episode():
    plan = FaultPlan.from_arguments(SLOTS, lens={"wrist": "broken:1:7"})
    assert plan.sample_faults(1).lenses == plan.sample_faults(2).lenses
    assert plan.sample_faults(1).lenses == {"wrist": Lens("broken", 1, 7)}


def test_a_random_offset_has_exactly_its_sizes_and_a_function_gets_the_seed():
    offsets = {"scene": "random:0.05:10", "wrist": lambda seed: [0, 0, 0, seed, 0, 0]}
    plan = FaultPlan.from_arguments(SLOTS, camera_offset=offsets, field_of_view_deg={"wrist": 60})
    first, second = (plan.sample_faults(seed).camera_faults for seed in (3, 4))
    sizes = np.linalg.norm(np.reshape(first["scene"].camera_offset, (2, 3)), axis=1)
    assert sizes == pytest.approx([0.05, 10])
    assert first["scene"] != second["scene"]
    assert str(second["wrist"]) == "offset 0,0,0,4,0,0, field of view 60"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lens": {"wrist": "broken:random"}}, "NAME"),
        ({"overlay": {"hand": "crack.png"}}, "Unknown slot 'hand'"),
        ({"overlay": {"wrist": "absent.png"}}, "No such file"),
        ({"overlay": {"wrist": np.zeros((2, 2, 4))}}, "expected the path of an image"),
        ({"camera_offset": {"wrist": "random:1"}}, "random:METERS:DEGREES"),
        ({"field_of_view_deg": {"wrist": 0}}, r"must be in \[5, 170\]"),
        ({"disconnect": "hand"}, "Unknown slot 'hand'"),
        ({"fault_start_s": -1}, "`fault_start_s` must be non-negative"),
    ],
)
def test_an_invalid_fault_is_refused(arguments, message):
    with pytest.raises(PesError, match=message):
        FaultPlan.from_arguments(SLOTS, **arguments)
