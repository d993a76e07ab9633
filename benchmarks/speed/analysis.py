"""The growth of time and memory in `pes explain` and `pes bench`."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.speed.harness import models
from benchmarks.speed.harness.comparison import WORK_DIRECTORY, SpeedComparison
from benchmarks.speed.harness.scaling import Measurements, compare_growth, measure_command
from pes_ros.bench.protocols import PAPER_CHANGES
from pes_ros.runtime.policy_checkpoints import get_checkpoint_path
from pes_ros.system.paths import get_shipped_policy_path

_SMALL_BENCH_FLAGS = "--task=lift", "--demonstrations=10", "--episodes=2", "--set=steps=100"


def _measure_explain(episode_count: int) -> Measurements:
    encoder_path = get_checkpoint_path(get_shipped_policy_path("lift", "fisheye"), "wrist")
    return measure_command(
        "explain",
        models.collect_lift_dataset(),
        f"--policy={get_shipped_policy_path('lift', 'base')}",
        f"--encoder=wrist={encoder_path}",
        f"--episodes={episode_count}",
        f"--out={WORK_DIRECTORY / 'explained'}",
        "--overwrite",
    )


def _measure_bench(cache_root: Path, change_count: int) -> Measurements:
    cache_flag = f"--cache={cache_root / str(change_count)}"
    changes = PAPER_CHANGES[:change_count]
    return measure_command("bench", *_SMALL_BENCH_FLAGS, cache_flag, "--change", *changes)


def measure_analysis_commands() -> list[SpeedComparison]:
    """Measure `pes explain`, and `pes bench` first with an empty and then with a full cache."""
    name = "explain, 10 to 100 episodes"
    rows = [compare_growth(name, _measure_explain, sizes=(10, 100), size_ratio=10)]
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as cache_root:
        measure = partial(_measure_bench, Path(cache_root))
        for name in ("bench, 1 to 6 changes", "bench, all cached, 1 to 6 changes"):
            rows.append(compare_growth(name, measure, sizes=(1, 6), size_ratio=6))
    return rows
