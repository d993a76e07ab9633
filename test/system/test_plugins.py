import json
import math

import pytest

from pes_ros.errors import PesError
from pes_ros.system.plugins import Registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs a distribution with entry points in the test's group."""
    monkeypatch.syspath_prepend(tmp_path)

    def install_distribution(name, *entries):
        directory = tmp_path / f"{name}-1.0.dist-info"
        directory.mkdir()
        (directory / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (directory / "entry_points.txt").write_text("\n".join(["[test.codecs]", *entries]))

    return install_distribution


@pytest.fixture
def registry():
    return Registry("codec", "test.codecs", {"floor": math.floor, "load": "json:loads"})


def test_plugins_follow_the_builtins_and_cannot_replace_them(install, registry):
    install("extra", "dump = json:dumps", "floor = math:ceil")
    assert list(registry.items()) == [
        ("floor", math.floor),
        ("load", json.loads),
        ("dump", json.dumps),
    ]


def test_unknown_name_is_reported_with_the_choices(install, registry):
    install("extra", "dump = json:dumps")
    with pytest.raises(PesError, match=r"Unknown codec 'dumb'\. Did you mean 'dump'"):
        registry["dumb"]
    assert "dumb" not in registry
    assert registry.get("dumb") is None


def test_broken_plugin_fails_only_when_it_is_looked_up(install, registry):
    install("extra", "broken = no_such_module:codec")
    assert len(registry) == 3
    with pytest.raises(PesError, match="Cannot load the codec 'broken' from no_such_module:codec"):
        registry["broken"]


def test_name_that_two_packages_register_is_ambiguous(install, registry):
    install("first", "round = math:ceil")
    install("second", "round = math:trunc")
    with pytest.raises(PesError, match="math:ceil, math:trunc"):
        registry["round"]
