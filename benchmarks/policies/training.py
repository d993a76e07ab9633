"""Time and memory of `pes train` with its defaults, from Stack episodes on disk to checkpoints."""

import json
import resource
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path
from shutil import rmtree

from benchmarks.commands import run_pes
from benchmarks.result_files import save_results
from pes_ros.learn.checkpoints.restore import read_training_config
from pes_ros.runtime.policy_checkpoints import PolicyCheckpoints

DATASET = Path("runs/data/stack-base")
POLICY_DIRECTORY = Path("runs/benchmark-policy")
TRAIN_COMMAND = (
    f"train {DATASET} --out {POLICY_DIRECTORY} --anchors models/stack/anchors.safetensors "
    "--seed 1 --json"
)


def main() -> None:
    run_pes(f"collect --task stack --episodes 400 --seed 0 --out {DATASET}")
    rmtree(POLICY_DIRECTORY, ignore_errors=True)
    command = [sys.executable, "-m", "pes_ros.cli", *TRAIN_COMMAND.split()]
    start_s = time.perf_counter()
    summary = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    duration_s = time.perf_counter() - start_s
    peak_memory_bytes = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    provenance = PolicyCheckpoints.from_directory(POLICY_DIRECTORY).decoder.info.provenance
    results = {
        "minutes": round(duration_s / 60, 2),
        "peak_memory_gb": round(peak_memory_bytes / 1e9, 2),
        **{key: summary[key] for key in ("episodes", "frames", "device")},
        "recipe": asdict(read_training_config(provenance)),
        "versions": summary["versions"],
    }
    save_results("training" if summary["device"] == "cpu" else "training-gpu", results)
    print(results)


if __name__ == "__main__":
    main()
