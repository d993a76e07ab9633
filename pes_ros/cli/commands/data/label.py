"""`pes label`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional, UseAppendAction

from pes_ros.cli.options import CommandResult, OutputOptions
from pes_ros.data.annotation.hindsight import DetectFunction
from pes_ros.data.annotation.labels import EXPERT_LABEL_SOURCE, MODEL_LABEL_SOURCE
from pes_ros.data.annotation.pipeline import DEFAULT_DETECTOR, label_dataset

EXAMPLES = (
    "pes label data/stack",
    "pes label data/real --object 'red cube' --container plate",
)


@dataclass(frozen=True, kw_only=True)
class LabelCommand(OutputOptions):
    data: Positional[Path]
    """The dataset to label."""
    templates: Path | None = None
    """A YAML file with additional sentence templates and tasks."""
    object: Annotated[UseAppendAction[list[str]], tyro.conf.arg(metavar="NAME")] = field(
        default_factory=list
    )
    """The object that is picked up. Of several, the detector selects one. Default: the task's."""
    container: str = ""
    """The container that the object is placed in. Default: the task's."""
    hindsight: bool = False
    """Use the detector even for episodes that have the scripted expert's stages."""
    slot: str = ""
    """The slot whose images the detector receives. Default: scene, or the only slot."""
    detector: str = DEFAULT_DETECTOR
    """The object detector's name on Hugging Face, or its directory."""
    overwrite: bool = False
    """Replace existing labels."""

    def run(self) -> CommandResult:
        result = label_dataset(
            self.data,
            load_detector=_load_detector,
            templates=self.templates,
            objects=self.object,
            container=self.container,
            hindsight=self.hindsight,
            slot=self.slot,
            detector=self.detector,
            overwrite=self.overwrite,
        )
        lines = [
            f"Labeled {result.expert_count} episodes from the expert's stages, and "
            f"{result.hindsight_count} in hindsight ({MODEL_LABEL_SOURCE}). "
            f"{result.already_labeled_count} already had labels.",
            *(f"Not labeled: {name}, where {reason}." for name, reason in result.failures.items()),
        ]
        data = {
            EXPERT_LABEL_SOURCE: result.expert_count,
            MODEL_LABEL_SOURCE: result.hindsight_count,
            "kept": result.already_labeled_count,
            "not_described": result.failures,
        }
        return CommandResult(data, "\n".join(lines), ok=not result.failures)


def _load_detector(name: str) -> DetectFunction:
    from pes_ros.learn.language.detector import OpenVocabularyDetector

    return OpenVocabularyDetector(name)
