"""The program that `AdaptationProcess` runs."""

import json
import math
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np

from pes_ros.config.adaptation import LiveAdaptationSettings
from pes_ros.core.array_types import ImageArray
from pes_ros.errors import PesError
from pes_ros.runtime.encoder import Encoder
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints
from pes_ros.runtime.recovery.adaptation_process import MESSAGE_PREFIX, AdaptationRequest
from pes_ros.validation.parser import parse_value

_NICENESS = 10
"""The graph's nodes have deadlines, and this process has none."""


def main() -> int:
    """Serve the request on standard input, and return the exit status."""
    os.nice(_NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    request = parse_value(AdaptationRequest, json.loads(sys.stdin.buffer.readline()))
    pixels = bytearray(sys.stdin.buffer.read(math.prod(request.frames_shape)))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _adapt_encoder(request, np.frombuffer(pixels, np.uint8).reshape(request.frames_shape))
    except (PesError, OSError) as error:
        _send_message(error=str(error))
        return 1
    return 0


def _adapt_encoder(request: AdaptationRequest, frames: ImageArray) -> None:
    # PyTorch takes seconds to import, which must happen at the lower priority too.
    from pes_ros.learn.adaptation.frame_source import load_frame_store
    from pes_ros.learn.adaptation.live.pipeline import LiveAdapter

    policy = PolicyCheckpoints.from_directory(request.policy_directory)
    LiveAdapter(policy, load_frame_store(policy), request.slot).adapt(
        frames,
        Path(request.out),
        LiveAdaptationSettings(steps=request.steps),
        active_encoder=Encoder(Path(request.active_encoder)),
        on_progress=lambda fraction: _send_message(progress=fraction),
    )


def _send_message(**fields: object) -> None:
    print(MESSAGE_PREFIX + json.dumps(fields), flush=True)


def _exit_with_parent() -> None:
    """The input ends if the node is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    raise SystemExit(main())
