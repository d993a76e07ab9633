"""Time the first and later embeddings of an instruction, in a new process.

Arguments: a policy directory and the instruction.
"""

import json
import statistics
import sys
import time
import timeit
from pathlib import Path

from pes_ros.runtime.decoder import Decoder
from pes_ros.runtime.policy_checkpoints import DECODER, get_checkpoint_path


def main(policy_directory: str, instruction: str) -> None:
    decoder = Decoder(get_checkpoint_path(Path(policy_directory), DECODER))
    decoder.resolve_instruction(instruction)
    first_result_time_s = time.time()
    times_s = timeit.repeat(lambda: decoder.resolve_instruction(instruction), number=1, repeat=15)
    result = {"first_result_time_s": first_result_time_s, "median_s": statistics.median(times_s)}
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
