"""An episode's language labels, which are stored in a JSON file beside its bag."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from pes_ros.data.episodes.discovery import open_episode_file
from pes_ros.data.episodes.episode import Episode
from pes_ros.errors import PesError, require_known
from pes_ros.system.atomic_io import write_atomically
from pes_ros.validation.parser import parse_value

LABELS_FILE_NAME = "labels.json"
FORMAT_VERSION = 1
EXPERT_LABEL_SOURCE = "expert"
MODEL_LABEL_SOURCE = "model-labelled"


@dataclass(frozen=True)
class LabelSpan:
    """The label of consecutive frames, from `from_ns` until the next span starts."""

    from_ns: int
    """The stamp of the span's first frame."""
    stage: str
    text: str


@dataclass(frozen=True)
class EpisodeLabels:
    """The content of an episode's label file."""

    episode: str
    """The episode's id."""
    source: str
    detector: str | None
    """The name of the object detector, for hindsight labels."""
    spans: tuple[LabelSpan, ...]

    def __post_init__(self) -> None:
        require_known("source", self.source, (EXPERT_LABEL_SOURCE, MODEL_LABEL_SOURCE))
        if not self.spans or (np.diff([span.from_ns for span in self.spans]) <= 0).any():
            raise PesError("spans must not be empty, and their from_ns must increase.")

    @classmethod
    def from_frame_labels(
        cls, episode: Episode, frame_labels: Sequence[tuple[str, str]], detector: str | None = None
    ) -> "EpisodeLabels":
        """Merge each frame's stage and text in `frame_labels` into spans."""
        spans: list[LabelSpan] = []
        for stamp_ns, (stage, text) in zip(episode.stamps_ns.tolist(), frame_labels, strict=True):
            if not spans or (spans[-1].stage, spans[-1].text) != (stage, text):
                spans.append(LabelSpan(stamp_ns, stage, text))
        return cls(
            episode=episode.info.id,
            source=MODEL_LABEL_SOURCE if detector else EXPERT_LABEL_SOURCE,
            detector=detector,
            spans=tuple(spans),
        )

    def get_frame_spans(self, episode: Episode) -> list[LabelSpan]:
        """Return the span of each frame of `episode`."""
        boundaries_ns = [span.from_ns for span in self.spans[1:]]
        span_indices = np.searchsorted(boundaries_ns, episode.stamps_ns, "right")
        return [self.spans[index] for index in span_indices]

    def save(self, episode: Episode) -> None:
        text = json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=1, ensure_ascii=False)
        with write_atomically(episode.directory / LABELS_FILE_NAME) as temporary_path:
            temporary_path.write_text(text + "\n", "utf-8")


def read_labels(episode: Episode) -> EpisodeLabels:
    """Read and validate the label file of `episode`."""
    path = episode.directory / LABELS_FILE_NAME
    try:
        with open_episode_file(episode.directory, LABELS_FILE_NAME) as file:
            content = parse_value(dict[str, object], json.load(file))
        version = content.pop("format", None)
        if version != FORMAT_VERSION:
            raise PesError(f"it has format {version}, and this release reads {FORMAT_VERSION}.")
        labels = parse_value(EpisodeLabels, content)
        if labels.episode != episode.info.id:
            raise PesError(f"it describes the episode {labels.episode}.")
    except FileNotFoundError:
        raise PesError(
            f"{episode.directory} has no labels. Run `pes label` on its dataset."
        ) from None
    except (ValueError, PesError) as error:
        raise PesError(f"{path} cannot be used: {error}") from error
    return labels
