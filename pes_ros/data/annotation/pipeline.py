"""The workflow that writes a language label for every frame of a dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from pes_ros.data.annotation.hindsight import (
    AmbiguousEpisodeError,
    DetectFunction,
    infer_frame_labels,
)
from pes_ros.data.annotation.labels import EXPERT_LABEL_SOURCE, LABELS_FILE_NAME, EpisodeLabels
from pes_ros.data.annotation.templates import LabelTemplates, load_templates
from pes_ros.data.episodes.dataset import iterate_usable_episodes
from pes_ros.data.episodes.discovery import require_dataset_directory
from pes_ros.data.episodes.episode import Episode
from pes_ros.errors import PesError, require_known
from pes_ros.system.outputs import reserve_output_directory
from pes_ros.system.paths import expand_user

DEFAULT_DETECTOR = "google/owlvit-base-patch32"


@dataclass
class LabelingResult:
    """The number of episodes that were labeled in each way, and those that could not be."""

    expert_count: int = 0
    hindsight_count: int = 0
    already_labeled_count: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """The reason why each episode was not labeled, by id."""


def label_dataset(
    data: str | Path,
    *,
    load_detector: Callable[[str], DetectFunction],
    templates: Path | None = None,
    objects: Sequence[str] = (),
    container: str = "",
    hindsight: bool = False,
    slot: str = "",
    detector: str = DEFAULT_DETECTOR,
    overwrite: bool = False,
) -> LabelingResult:
    """Label each usable episode of `data` that has no labels, or all of them with `overwrite`.

    An episode with the scripted expert's stages is labeled from those, unless `hindsight` is set.
    Any other is labeled with `load_detector(detector)`, which is called at most once.
    """
    labeler = _EpisodeLabeler(
        templates=load_templates(templates),
        objects=objects,
        container=container,
        hindsight=hindsight,
        slot=slot,
        detector=detector,
        get_detector=cache(partial(load_detector, detector)),
    )
    dataset = expand_user(data)
    require_dataset_directory(dataset)
    # The lock keeps an episode from being removed between its reading and its labeling.
    with reserve_output_directory(dataset, wait=True, parameter="data"):
        return _label_episodes(dataset, labeler, overwrite)


def _label_episodes(dataset: Path, labeler: "_EpisodeLabeler", overwrite: bool) -> LabelingResult:
    result = LabelingResult()
    for episode in iterate_usable_episodes(dataset):
        if (episode.directory / LABELS_FILE_NAME).exists() and not overwrite:
            result.already_labeled_count += 1
            continue
        try:
            labels = labeler.compute_labels(episode)
        except AmbiguousEpisodeError as error:
            result.failures[episode.info.id] = str(error)
            continue
        labels.save(episode)
        if labels.source == EXPERT_LABEL_SOURCE:
            result.expert_count += 1
        else:
            result.hindsight_count += 1
    return result


@dataclass(frozen=True)
class _EpisodeLabeler:
    templates: LabelTemplates
    objects: Sequence[str]
    container: str
    hindsight: bool
    slot: str
    detector: str
    get_detector: Callable[[], DetectFunction]

    def compute_labels(self, episode: Episode) -> EpisodeLabels:
        task = self.templates.get_task_templates(episode.info.task_text)
        task = replace(task, container=self.container or task.container)
        objects = list(dict.fromkeys(filter(None, self.objects or [task.object])))
        if not objects:
            raise PesError(
                f"No object is known for the task {episode.info.task_text!r}. Set `object` and "
                "`container`, or add the task to `templates`."
            )
        if episode.stages is not None and not self.hindsight:
            if len(objects) == 1:
                task = replace(task, object=objects[0])
            stages = episode.stages.tolist()
            frame_labels = [(stage, task.format_sentence(stage)) for stage in stages]
            return EpisodeLabels.from_frame_labels(episode, frame_labels)
        slots = list(episode.info.views)
        slot = self.slot or (slots[0] if len(slots) == 1 else "scene")
        require_known("`slot` for the detector:", slot, slots)
        frame_labels = infer_frame_labels(episode, slot, task, objects, self.get_detector())
        return EpisodeLabels.from_frame_labels(episode, frame_labels, self.detector)
