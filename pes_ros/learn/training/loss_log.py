"""The training loss, shown on standard error and logged for TensorBoard."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter

from pes_ros.system.progress import print_status

LOSS_TAG = "train/loss"
_LINE_INTERVAL_S = 15.0


class LossLog:
    """A context that reports the losses of the steps from `first_step` to `step_count`.

    A terminal gets a progress bar, and any other stream gets a line at intervals. With a
    `log_directory`, the loss of every step is also written there as a TensorBoard event.
    """

    def __init__(
        self, description: str, first_step: int, step_count: int, log_directory: Path | None
    ) -> None:
        # Importing rich draws from Python's global generator, which only an API call restores.
        from rich.console import Console
        from rich.progress import Progress, TextColumn

        self.next_step = first_step
        self._description = description
        self._step_count = step_count
        self._log_directory = log_directory
        self._writer: SummaryWriter | None = None
        self._last_line_s = time.monotonic()
        self._exit_stack = ExitStack()
        console = Console(stderr=True)
        self._progress = Progress(
            *Progress.get_default_columns(),
            TextColumn("{task.fields[status]}"),
            console=console,
            refresh_per_second=2,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._task = self._progress.add_task(
            description, total=step_count, completed=first_step, status=""
        )

    def __enter__(self) -> "LossLog":
        if self._log_directory:
            # TensorBoard discards what an interrupted run logged after its last saved state.
            self._writer = SummaryWriter(self._log_directory, purge_step=self.next_step)
            self._exit_stack.callback(self._writer.close)
        self._exit_stack.enter_context(self._progress)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def add_losses(self, losses: Sequence[float]) -> None:
        """Report the losses of consecutive steps, beginning with `next_step`."""
        if self._writer:
            for step, loss in enumerate(losses, self.next_step):
                self._writer.add_scalar(LOSS_TAG, loss, step)
            self._writer.flush()
        self.next_step += len(losses)
        status = f"step {self.next_step}/{self._step_count}, loss {fmean(losses):.4g}"
        self._progress.update(self._task, completed=self.next_step, status=status)
        is_line_due = time.monotonic() - self._last_line_s >= _LINE_INTERVAL_S
        if self._progress.disable and (is_line_due or self.next_step == self._step_count):
            print_status(f"{self._description}: {status}")
            self._last_line_s = time.monotonic()
