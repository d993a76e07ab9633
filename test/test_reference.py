from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

from pes_ros.validation.descriptions import describe_fields


@dataclass
class UndocumentedSettings:
    speed: float = 1.0


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    return import_module("generate_reference")


def test_reference_is_complete_and_current(script):
    for name, content in script.generate_pages().items():
        stored_content = (script.REFERENCE_DIRECTORY / name).read_text()
        assert stored_content == content, "Run scripts/generate_reference.py."


def test_setting_without_a_description_is_an_error(script):
    error_class = import_module("reference.markdown").MissingDescriptionError
    with pytest.raises(error_class, match="no description for speed"):
        script.SettingsFormatter().format_fields("", describe_fields(UndocumentedSettings), level=2)
