"""Adaptation to the faults of an evaluation, before its episodes run."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path

from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.core.array_types import ImageArray
from pes_ros.data.samples.frame_store import FrameStore
from pes_ros.evaluation.fault_plan import EpisodeFaults
from pes_ros.evaluation.results import AdaptationOutcome
from pes_ros.runtime.compatibility import assess_encoder
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.inference_pipeline import InferenceOutput
from pes_ros.runtime.policy_checkpoints import (
    DECODER,
    PolicyCheckpoints,
    get_checkpoint_path,
)
from pes_ros.runtime.recovery.adaptation import (
    AdaptationRefusedError,
    FrameCapture,
    require_frame_store,
    require_matching_images,
)
from pes_ros.runtime.signatures import BAD
from pes_ros.system.parallel import parallel_map
from pes_ros.system.progress import track_progress

CaptureFunction = Callable[[EpisodeFaults], Iterator[InferenceOutput]]
"""Yields the policy's outputs under some faults, whose frames are then adapted to."""


@contextmanager
def adapt_to_faults(
    policy: PolicyCheckpoints,
    faults: Sequence[EpisodeFaults],
    captures: Sequence[CaptureFunction],
    settings: LiveAdaptationSettings | None,
    workers: int | None,
) -> Iterator[tuple[list[EpisodeFaults], tuple[AdaptationOutcome, ...]]]:
    """Yield each episode's `faults` with their adapted encoders, and each adaptation's outcome.

    Equal faults are adapted to once, with the first of their episodes' `captures`. The encoders
    are deleted after the block. Without `settings`, nothing is adapted.
    """
    if settings is None:
        yield list(faults), ()
        return
    require_frame_store(policy.decoder.path.parent)
    first_indices = [faults.index(item) for item in faults]
    distinct_indices = sorted(set(first_indices))
    with tempfile.TemporaryDirectory(prefix="pes-adapted-") as directory:
        jobs = [
            partial(
                _adapt_slots,
                policy.files,
                faults[index],
                captures[index],
                settings,
                Path(directory, str(index)),
            )
            for index in distinct_indices
        ]
        outputs = parallel_map(methodcaller("__call__"), jobs, workers, min_items_per_worker=2)
        results = dict(
            zip(distinct_indices, track_progress(outputs, "Adapting", len(jobs)), strict=True)
        )
        outcomes = tuple(outcome for _, items in results.values() for outcome in items)
        yield [results[index][0] for index in first_indices], outcomes


def _adapt_slots(
    files: Mapping[str, Path],
    faults: EpisodeFaults,
    capture: CaptureFunction,
    settings: LiveAdaptationSettings,
    output_directory: Path,
) -> tuple[EpisodeFaults, list[AdaptationOutcome]]:
    # PyTorch is an optional dependency.
    from pes_ros.learn.adaptation.live.pipeline import LiveAdapter
    from pes_ros.learn.host_state import preserve_host_state

    outputs = list(capture(replace(faults, start_s=0)))
    policy = PolicyCheckpoints({DECODER: files[DECODER]})
    store = FrameStore.load(policy)
    encoders = {}
    outcomes = []
    for slot in faults.damaged_slots:
        frame_capture = FrameCapture()
        for output in outputs:
            frame_capture.add_output(output.encoder_outputs[slot])
        path = get_checkpoint_path(output_directory, slot)
        refusal = None
        try:
            frames = frame_capture.get_frames()
            with preserve_host_state():
                adapter = LiveAdapter(policy, store, slot)
                adapter.adapt(frames, path, settings, active_encoder=Encoder(files[slot]))
            _require_swappable(Encoder(path), policy, slot, frames)
            encoders[slot] = path
        except AdaptationRefusedError as error:
            refusal = str(error)
        description = faults.describe_slots()[slot]
        outcomes.append(AdaptationOutcome(slot=slot, applied_fault=description, refusal=refusal))
    return replace(faults, adapted_encoders=encoders), outcomes


def _require_swappable(
    encoder: Encoder, policy: PolicyCheckpoints, slot: str, frames: ImageArray
) -> None:
    """Apply the checks with which the encoder node would refuse the adapted `encoder`."""
    decoder = policy.decoder
    instruction = decoder.resolve_instruction(next(iter(decoder.info.instructions), ""))
    require_matching_images(encoder, list(frames), instruction)
    verdict, reason = assess_encoder(encoder, policy.get_slot_context(slot))
    if verdict == BAD:
        raise AdaptationRefusedError(f"the adapted encoder is incompatible: {reason}")
