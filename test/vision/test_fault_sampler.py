"""The random faults of training."""

from dataclasses import replace

import numpy as np
import pytest

from pes_ros.vision.lenses.effects import Lens
from pes_ros.vision.lenses.families import FAULT_FAMILIES
from pes_ros.vision.lenses.sampler import MILD_FAULTS, SEVERE_FAULTS, FaultSampler

IMAGE = np.random.default_rng(0).integers(0, 256, (36, 48, 4), np.uint8)


def sample_faults(distribution, count):
    sampler = FaultSampler(36, 48, distribution)
    return [sampler.sample_fault(np.random.default_rng(seed)) for seed in range(count)]


def test_a_fault_depends_only_on_the_generator_and_leaves_its_input_unchanged():
    image = IMAGE.copy()
    first, second = ([fault(image) for fault in sample_faults(SEVERE_FAULTS, 20)] for _ in range(2))
    assert np.array_equal(first, second)
    assert np.array_equal(image, IMAGE)
    assert len({result.tobytes() for result in first}) > 15


def test_only_a_bump_changes_the_depth_channel():
    for fault in sample_faults(SEVERE_FAULTS, 30):
        assert np.array_equal(fault(IMAGE)[..., 3], IMAGE[..., 3]) == (fault.bump is None)


def test_each_part_of_a_fault_has_its_probability():
    faults = sample_faults(MILD_FAULTS, 400)
    for part in ("bump", "damage", "color"):
        fraction = np.mean([getattr(fault, part) is not None for fault in faults])
        assert fraction == pytest.approx(getattr(MILD_FAULTS, f"{part}_probability"), abs=0.07)


def test_an_excluded_family_is_never_drawn():
    distribution = replace(SEVERE_FAULTS, excluded_families=frozenset({"crack", "mud"}))
    families = {fault.damage.family for fault in sample_faults(distribution, 80) if fault.damage}
    assert "tape" in families
    assert not families & {"crack", "mud"}


@pytest.mark.parametrize("name", sorted(FAULT_FAMILIES.keys() - {"grayscale"}))
def test_a_family_has_other_faults_for_other_seeds(name):
    effects = [Lens(name, seed=seed).create_effect(36, 48) for seed in range(8)]
    assert len({effect(IMAGE[..., :3].copy()).tobytes() for effect in effects}) > 2
