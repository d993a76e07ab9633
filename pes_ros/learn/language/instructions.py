"""The instruction embeddings for training and exporting a language-conditioned policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pes_ros.core.array_types import Array
from pes_ros.data.anchors.anchor_set import AnchorSet
from pes_ros.data.samples.training_set import DomainTask
from pes_ros.errors import PesError

_SOURCE_DOMAIN_PREFIX = "in simulation, "
"""The prefix of source-domain instructions, which conditions FiLM on the domain too."""


@dataclass(frozen=True)
class InstructionEmbeddings:
    """The embedded instructions of a training set's tasks and of an anchor set."""

    text_encoder_id: str
    """The id of the text encoder."""
    texts: tuple[str, ...]
    """The target domain's instructions, which the policy will accept."""
    task_embeddings: Tensor
    """(tasks, width), with the target domain's tasks first."""
    anchor_embeddings: Tensor
    """(anchors + probes, width): the instruction under which each was recorded."""

    @classmethod
    def from_tasks(
        cls,
        text_encoder_id: str,
        embed_text: Callable[[str], Array],
        tasks: Sequence[DomainTask],
        anchors: AnchorSet,
    ) -> "InstructionEmbeddings":
        """Embed the texts of `tasks` and `anchors` with `embed_text`."""
        if not all(task.text.strip() for task in tasks):
            raise PesError(
                "Some episodes have no task text to use as their instruction. Record with "
                "task_text:=TEXT, and move these episodes out of the dataset."
            )

        def embed_texts(texts: Sequence[str]) -> Tensor:
            return torch.from_numpy(np.array(list(map(cache(embed_text), texts))))

        target_texts = tuple(task.text for task in tasks if not task.is_source_domain)
        task_texts = [
            _SOURCE_DOMAIN_PREFIX + task.text if task.is_source_domain else task.text
            for task in tasks
        ]
        anchor_texts = anchors.info.task_texts or target_texts[:1] * len(anchors.stamps_ns)
        return cls(
            text_encoder_id=text_encoder_id,
            texts=target_texts,
            task_embeddings=embed_texts(task_texts),
            anchor_embeddings=embed_texts(anchor_texts),
        )
