"""Respond to each pickled observation with a checkpoint's action. None starts a new episode."""

import os
import pickle
import sys

if __name__ == "__main__":
    # robomimic prints to standard output, so that is redirected and a duplicate carries responses.
    response_stream = os.fdopen(os.dup(1), "wb", 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    from robomimic_policy import load_policy

    predict_action, start_episode = load_policy(sys.argv[1], thread_count=1)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        if (observation := pickle.load(sys.stdin.buffer)) is None:
            start_episode()
        else:
            pickle.dump(predict_action(observation).tolist(), response_stream)
