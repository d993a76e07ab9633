"""The sentence templates that describe each stage of a task."""

from dataclasses import dataclass, field
from pathlib import Path
from string import Template

from pes_ros.data.annotation.stages import STAGES
from pes_ros.errors import PesError, require_known
from pes_ros.system.paths import get_share_directory
from pes_ros.validation.parser import parse_value
from pes_ros.validation.yaml_file import read_yaml

_PLACEHOLDERS = "object", "container"


@dataclass(frozen=True)
class TaskTemplates:
    """The sentence templates of one task, and the names that fill their placeholders."""

    object: str = ""
    container: str = ""
    stages: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate_sentences(self.stages)

    def format_sentence(self, stage: str) -> str:
        """Return the sentence for `stage`, with the placeholders substituted."""
        require_known("stage", stage, self.stages)
        names = {key: name for key in _PLACEHOLDERS if (name := getattr(self, key))}
        try:
            return Template(self.stages[stage]).substitute(names)
        except KeyError as error:
            placeholder = error.args[0]
            raise PesError(
                f"The sentence for {stage} needs the name of the {placeholder}. Set "
                f"`{placeholder}`, or name it in `templates`."
            ) from error


@dataclass(frozen=True)
class LabelTemplates:
    """The content of a template file: a default sentence per stage, and overrides by task text."""

    stages: dict[str, str] = field(default_factory=dict)
    tasks: dict[str, TaskTemplates] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _validate_sentences(self.stages)

    def get_task_templates(self, task_text: str) -> TaskTemplates:
        """Return the templates of a task, with the default sentences for its other stages."""
        task = self.tasks.get(task_text, TaskTemplates())
        return TaskTemplates(task.object, task.container, self.stages | task.stages)


def load_templates(extension: Path | None = None) -> LabelTemplates:
    """Load the shipped templates, overridden by those in the file `extension`."""
    defaults = _read_templates(get_share_directory() / "config/descriptions.yaml")
    overrides = _read_templates(extension) if extension else LabelTemplates()
    return LabelTemplates(defaults.stages | overrides.stages, defaults.tasks | overrides.tasks)


def _read_templates(path: Path) -> LabelTemplates:
    try:
        return parse_value(LabelTemplates, read_yaml(path))
    except PesError as error:
        raise PesError(f"Templates {path}: {error}") from error


def _validate_sentences(sentences: dict[str, str]) -> None:
    for stage, sentence in sentences.items():
        require_known("stage", stage, STAGES)
        try:
            is_valid = bool(Template(sentence).substitute(object="o", container="c").strip())
        except (KeyError, ValueError):
            is_valid = False
        if not is_valid:
            raise PesError(
                f"stages.{stage}: expected a sentence in which $ begins $object, $container or "
                f"$$, got {sentence!r}."
            )
        if any(f"{{{name}}}" in sentence.replace("${", "") for name in _PLACEHOLDERS):
            raise PesError(f"stages.{stage}: write $object and $container, got {sentence!r}.")
