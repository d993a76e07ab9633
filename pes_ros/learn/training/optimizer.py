"""The optimizer and its learning-rate schedule."""

import torch
from torch import Tensor, nn

from pes_ros.learn.training import precision
from pes_ros.system.malloc import retain_freed_memory

_WARMUP_FRACTION = 0.05
_WEIGHT_DECAY = 0.05


class ScheduledOptimizer:
    """AdamW with a linear warmup to `learning_rate`, and a linear decay to zero at `step_count`.

    In float16, the loss is scaled so that small gradients do not underflow.
    """

    def __init__(self, module: nn.Module, learning_rate: float, step_count: int) -> None:
        retain_freed_memory()
        torch.backends.cudnn.benchmark = True
        device = next(module.parameters()).device
        is_float16 = precision.get_autocast_dtype(device) == torch.float16
        self.optimizer = torch.optim.AdamW(
            module.parameters(), weight_decay=_WEIGHT_DECAY, fused=True
        )
        self._scaler = torch.amp.GradScaler(device.type, enabled=is_float16)
        self._peak_learning_rate = learning_rate
        self._step_count = step_count

    def step(self, step: int, loss: Tensor) -> None:
        """Backpropagate `loss`, and update the parameters with the learning rate of `step`."""
        progress = (step + 0.5) / self._step_count
        factor = min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))
        self.optimizer.param_groups[0]["lr"] = self._peak_learning_rate * factor
        self.optimizer.zero_grad()
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        self._scaler.step(self.optimizer)
        self._scaler.update()
