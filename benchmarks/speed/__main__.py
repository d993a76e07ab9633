"""Run the stages that the command line names, or all. Each replaces its rows in the results."""

import sys

from benchmarks.speed import (
    analysis,
    control,
    encoder,
    growth,
    language,
    learning,
    recording,
    simulator,
    swapping,
)
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, save_rows
from pes_ros.errors import require_known

STAGES = {
    "training": learning.compare_training_time,
    "samples": learning.compare_training_throughput,
    "latency": control.compare_latency,
    "idle": control.measure_idle_load,
    "encoder": encoder.compare_encoder_inference,
    "simulator": simulator.compare_simulators,
    "swap": swapping.compare_swap_times,
    "recorder": recording.compare_recorders,
    "episodes": growth.measure_episode_growth,
    "cameras": growth.measure_camera_growth,
    "anchors": growth.measure_anchor_growth,
    "pixels": growth.measure_resolution_growth,
    "language": language.measure_language_commands,
    "analysis": analysis.measure_analysis_commands,
}


def main() -> None:
    stage_names = sys.argv[1:] or list(STAGES)
    for name in stage_names:
        require_known("stage", name, STAGES)
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in stage_names:
        save_rows(STAGES[name]())


if __name__ == "__main__":
    main()
