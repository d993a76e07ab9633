"""Load a robomimic checkpoint, configured for its fastest inference on a CPU."""

from collections.abc import Callable
from typing import Any

import torch
from robomimic.utils.file_utils import policy_from_checkpoint


def load_policy(
    checkpoint: str, thread_count: int
) -> tuple[Callable[[dict[str, Any]], Any], Callable[[], None]]:
    """Return a function that predicts an observation's action, and one that starts an episode."""
    torch.set_num_threads(thread_count)
    # oneDNN would repack the LSTM's weights at every call, and so double the time.
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    policy, _ = policy_from_checkpoint(ckpt_path=checkpoint, device=torch.device("cpu"))
    policy.policy.nets.to(memory_format=torch.channels_last)
    policy.start_episode()
    return torch.inference_mode()(policy.__call__), policy.start_episode
