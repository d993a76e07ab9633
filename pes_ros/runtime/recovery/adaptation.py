"""Adaptation of a running slot: the capture of its frames, the training process and the swap."""

import shutil
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pes_ros.config.adaptation import AdaptationState, AdaptationStatus
from pes_ros.core.actions import SECOND_NS
from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.encoder_pipeline import EncoderOutput, EncoderPipeline
from pes_ros.runtime.monitor.scoring import DEBOUNCE_FRAMES
from pes_ros.runtime.policy_checkpoints import create_saved_encoder_path, get_frame_store_path
from pes_ros.runtime.recovery.adaptation_process import AdaptationProcess, AdaptationRequest
from pes_ros.runtime.recovery.fallbacks import accepts_images, is_latent_in_range
from pes_ros.runtime.text_encoder import Instruction

_MAX_FRAME_COUNT = 128
_PROGRESS_STEP_PERCENT = 25


class AdaptationRefusedError(PesError):
    """Adaptation cannot improve on the slot's encoders, for the frames that it was given."""


def require_frame_store(policy_directory: Path) -> None:
    """Raise `PesError` if the policy has no training frames to adapt from."""
    path = get_frame_store_path(policy_directory)
    if not path.exists():
        raise PesError(
            f"{path} does not exist. Train the policy again, or give its dataset to `pes adapt`."
        )


def require_matching_images(
    encoder: Encoder, images: Sequence[ImageArray], instruction: Instruction | None
) -> None:
    """Refuse an adapted `encoder` whose monitor or latent range rejects the latest `images`."""
    if not (
        accepts_images(encoder, images) and is_latent_in_range(encoder, images[-1], instruction)
    ):
        raise AdaptationRefusedError(
            f"{encoder.path} does not match the latest frames, so it is not used. If the fault "
            "changed during the training, adapt again"
        )


class FrameCapture:
    """Keeps an evenly spaced sample of a slot's images, since realignment last began or ended."""

    def __init__(self) -> None:
        self._images: list[ImageArray] = []
        self._layout: tuple[bool, tuple[int, ...]] | None = None
        self._image_count = 0
        self._stride = 1

    def add_output(self, output: EncoderOutput) -> None:
        """Add the image of the slot's next `output`."""
        image = output.image
        if image is None:
            return
        if (layout := (output.is_realigned, image.shape)) != self._layout:
            self._layout = layout
            self._images.clear()
            self._image_count = 0
            self._stride = 1
        if self._image_count % self._stride == 0:
            self._images.append(image.copy())
        self._image_count += 1
        if len(self._images) > _MAX_FRAME_COUNT:
            del self._images[1::2]
            self._stride *= 2

    def get_frames(self) -> ImageArray:
        """Return the images (n, height, width, channels). Raises `PesError` for too few."""
        if len(self._images) < DEBOUNCE_FRAMES:
            raise AdaptationRefusedError(
                f"only {len(self._images)} frames arrived; at least {DEBOUNCE_FRAMES} are needed"
            )
        return np.array(self._images)


@dataclass
class _Run:
    primary_encoder: Encoder
    capture: FrameCapture
    capture_end_ns: int
    steps: int
    python: str
    process: AdaptationProcess | None = None


class LiveAdaptation:
    """Adapts the encoder of `pipeline`, which serves `slot` of the policy in `policy_directory`.

    No method blocks. The pipeline's encoder changes only if the result passes every check.

    Attributes:
        status: The state or the outcome of the latest adaptation, if there was one.
    """

    def __init__(self, slot: str, pipeline: EncoderPipeline, policy_directory: Path) -> None:
        self._slot = slot
        self._pipeline = pipeline
        self._policy_directory = policy_directory
        self._run: _Run | None = None
        self._recent_images: deque[ImageArray] = deque(maxlen=DEBOUNCE_FRAMES)
        self.status: AdaptationStatus | None = None

    @property
    def is_running(self) -> bool:
        return self._run is not None

    def start(self, now_ns: int, *, duration_s: float, steps: int, python: str = "") -> None:
        """Begin to capture frames for `duration_s`, or raise `PesError` and change nothing.

        `python` is the interpreter that trains. By default, it is this process's.
        """
        if self._run:
            raise PesError(f"An adaptation is already in progress ({self.status}).")
        require_frame_store(self._policy_directory)
        if python and not shutil.which(python):
            raise PesError(f"`adaptation_python` must name an executable, got {python!r}.")
        self._recent_images.clear()
        self._run = _Run(
            primary_encoder=self._pipeline.monitor.primary_encoder,
            capture=FrameCapture(),
            capture_end_ns=now_ns + round(duration_s * SECOND_NS),
            steps=steps,
            python=python,
        )
        self.status = AdaptationStatus(AdaptationState.CAPTURING, f"{duration_s:g} s of frames")

    def add_output(self, output: EncoderOutput) -> None:
        """Record the image of the pipeline's latest `output`."""
        if self._run and output.image is not None:
            self._recent_images.append(output.image.copy())
            if not self._run.process:
                self._run.capture.add_output(output)

    def update(self, now_ns: int) -> None:
        """Advance the adaptation, which may swap the encoder. Call it even if no image arrives."""
        run = self._run
        if not run:
            return
        if self._pipeline.monitor.primary_encoder is not run.primary_encoder:
            self.cancel("the encoder was replaced meanwhile")
            return
        try:
            if not run.process and now_ns >= run.capture_end_ns:
                run.process = self._start_process(run)
            if run.process:
                self._poll_process(run.process)
        except (PesError, OSError) as error:
            self._finish(AdaptationState.FAILED, str(error).rstrip("."))

    def cancel(self, reason: str) -> None:
        """End an adaptation that is in progress, and its process."""
        if self._run:
            if self._run.process:
                self._run.process.kill()
            self._finish(AdaptationState.CANCELLED, reason)

    def _start_process(self, run: _Run) -> AdaptationProcess:
        frames = run.capture.get_frames()
        encoder = self._pipeline.encoder
        request = AdaptationRequest(
            policy_directory=str(self._policy_directory.absolute()),
            slot=self._slot,
            active_encoder=str(encoder.path.absolute()),
            out=str(create_saved_encoder_path(self._slot).absolute()),
            steps=run.steps,
            frames_shape=frames.shape,
        )
        return AdaptationProcess(request, frames, run.python, encoder.device)

    def _poll_process(self, process: AdaptationProcess) -> None:
        encoder = process.poll_encoder()
        if encoder is None:
            percent = int(100 * process.progress) // _PROGRESS_STEP_PERCENT * _PROGRESS_STEP_PERCENT
            self.status = AdaptationStatus(AdaptationState.TRAINING, f"{percent}%")
            return
        require_matching_images(encoder, list(self._recent_images), self._pipeline.instruction)
        self._pipeline.swap_encoder(encoder)
        self._finish(AdaptationState.DONE, f"swapped in {encoder.path}")

    def _finish(self, state: AdaptationState, detail: str) -> None:
        self._run = None
        self.status = AdaptationStatus(state, detail)
