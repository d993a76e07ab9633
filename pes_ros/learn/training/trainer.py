"""The one training loop, for behavior cloning, pretraining and adaptation."""

import hashlib
import json
import math
import time
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from pes_ros.errors import PesError
from pes_ros.learn.training.loss_log import LossLog
from pes_ros.learn.training.optimizer import ScheduledOptimizer
from pes_ros.runtime.checkpoint import read_checkpoint, write_checkpoint
from pes_ros.system.progress import print_status

SAVE_INTERVAL_S = 20.0
_REPORT_INTERVAL = 25
"""The number of steps between reads of the loss, each of which synchronizes with the GPU."""
_STATE_KIND = "training state"


@dataclass(frozen=True)
class _TrainingStateInfo:
    run: str
    step: int


@dataclass(frozen=True)
class ResumableRun:
    """The identity and the files of a run that can be resumed."""

    id: str
    """The result of `compute_run_id`. Only a state with the same id is resumed."""
    state_path: Path
    logs_directory: Path
    """The parent of each run's TensorBoard directory."""
    overwrite: bool = False
    """Whether to discard the state of another run."""

    @property
    def log_directory(self) -> Path:
        return self.logs_directory / self.id[:12]


def compute_run_id(*data_and_settings: object) -> str:
    """Return a SHA-256 digest of the values that determine a run's result."""
    return hashlib.sha256(json.dumps(data_and_settings, default=asdict).encode()).hexdigest()


class Trainer(ABC):
    """Minimizes `compute_loss` over the parameters of `module`."""

    description = "Training"
    """The label of the progress display."""

    def __init__(self, module: nn.Module, learning_rate: float, step_count: int, seed: int) -> None:
        self.device = next(module.parameters()).device
        self._module = module
        self.step_count = step_count
        self.seed = seed
        self._optimizer = ScheduledOptimizer(module, learning_rate, step_count)

    @abstractmethod
    def compute_loss(self, step: int) -> Tensor:
        """Return a loss that depends only on `step` and the module, so that runs are resumable."""

    def fit(self, run: ResumableRun | None = None) -> None:
        """Run all steps. With a `run`, log them, save the state periodically and resume from it."""
        first_step = self._restore_state(run) if run and run.state_path.exists() else 0
        log_directory = run.log_directory if run else None
        gpus = [self.device] if self.device.type == "cuda" else []
        last_save_s = time.monotonic()
        losses = []
        self._module.train()
        # Each step seeds the global generator, which must not affect the code that follows.
        with (
            torch.random.fork_rng(gpus),
            LossLog(self.description, first_step, self.step_count, log_directory) as log,
        ):
            for step in range(first_step, self.step_count):
                losses.append(self.run_step(step))
                is_save_due = run and time.monotonic() - last_save_s >= SAVE_INTERVAL_S
                is_last_step = step + 1 == self.step_count
                if is_save_due or is_last_step or step % _REPORT_INTERVAL == 0:
                    _report_losses(losses, log)
                    losses.clear()
                if run and (is_save_due or is_last_step):
                    self._save_state(run.state_path, _TrainingStateInfo(run.id, step + 1))
                    last_save_s = time.monotonic()
        self._module.eval()

    def run_step(self, step: int) -> Tensor:
        """Update the parameters once, and return the loss."""
        generator = torch.cuda if self.device.type == "cuda" else torch.default_generator
        generator.manual_seed(hash((self.seed, step)))
        loss = self.compute_loss(step)
        self._optimizer.step(step, loss)
        return loss.detach()

    def _save_state(self, path: Path, info: _TrainingStateInfo) -> None:
        tensors = {f"model/{name}": value for name, value in self._module.state_dict().items()}
        for index, moments in self._optimizer.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_checkpoint(path, _STATE_KIND, info, arrays)

    def _restore_state(self, run: ResumableRun) -> int:
        checkpoint = read_checkpoint(run.state_path, _STATE_KIND)
        info = checkpoint.parse_info(_TrainingStateInfo)
        if info.run != run.id:
            if run.overwrite:
                return 0
            raise PesError(
                f"{run.state_path} is from an interrupted run with other data or settings. Repeat "
                "that run to finish it, choose another `out`, or set `overwrite`."
            )

        def load_tensors(prefix: str) -> dict[str, Tensor]:
            arrays = checkpoint.get_tensor_group(prefix)
            return {name: torch.tensor(array) for name, array in arrays.items()}

        self._module.load_state_dict(load_tensors("model"))
        state = self._optimizer.optimizer.state_dict()
        parameter_indices = state["param_groups"][0]["params"]
        state["state"] = {index: load_tensors(f"optimizer/{index}") for index in parameter_indices}
        self._optimizer.optimizer.load_state_dict(state)
        print_status(f"Resuming from step {info.step} of {self.step_count}.")
        return info.step


def _report_losses(losses: list[Tensor], log: LossLog) -> None:
    values = torch.stack(losses).tolist()
    for step, value in enumerate(values, log.next_step):
        if not math.isfinite(value):
            raise PesError(f"The loss is not finite at step {step}. Lower `learning_rate`.")
    log.add_losses(values)
