"""`pes bench`."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from tyro.conf import UseAppendAction

from pes_ros.bench.grid import BenchmarkGrid
from pes_ros.bench.pipeline import DEFAULT_CACHE, DEFAULT_TITLE, run_benchmark
from pes_ros.cli.options import CommandResult, OutputOptions
from pes_ros.errors import PesError
from pes_ros.validation.field_types import PositiveInt

EXAMPLES = (
    "pes bench --task lift --change fisheye",
    "pes bench --protocol paper --task stack --method pes pes-no-disent --seed 0 1 2",
    "pes bench --development --task can --set steps=8000 --set latent_noise=0.3",
    "pes bench --report-only",
)


@dataclass(frozen=True, kw_only=True)
class BenchCommand(OutputOptions):
    grid: BenchmarkGrid
    """The cells to evaluate."""
    set: Annotated[UseAppendAction[list[str]], tyro.conf.arg(metavar="NAME=VALUE")] = field(
        default_factory=list
    )
    """Override a `pes train` setting for every policy, such as steps=5000 or encoder=resnet18."""
    cache: Path = DEFAULT_CACHE
    """The directory that keeps demonstrations, policies and finished cells between runs."""
    out: Path | None = None
    """The results file. The default is benchmarks/results/stitching.json, or experiment.json in
    the cache with --development, --demonstrations, --set or fewer than 50 episodes."""
    report: Path | None = None
    """The HTML report of all rows in the results file. By default, it is written to the cache."""
    title: str = DEFAULT_TITLE
    """The report's title."""
    report_only: bool = False
    """Write the report from the results file without running any job."""
    workers: PositiveInt | None = None
    """The number of concurrent jobs. By default, one per core."""
    ray: Annotated[str | None, tyro.conf.arg(metavar="ADDRESS")] = None
    """Run the jobs on the Ray cluster at this address, such as 127.0.0.1:6379."""

    def run(self) -> CommandResult:
        result = run_benchmark(
            self.grid,
            training_overrides=_parse_overrides(self.set),
            cache=self.cache,
            out=self.out,
            report=self.report,
            title=self.title,
            report_only=self.report_only,
            workers=self.workers,
            ray=self.ray,
        )
        data = {
            "results": str(result.results_path),
            "report": str(result.report_path),
            "jobs_run": result.job_count,
            "rows": [asdict(row) for row in result.rows],
        }
        text = (
            f"{len(result.rows)} rows are in {result.results_path}. "
            f"The report is {result.report_path}."
        )
        return CommandResult(data, text)


def _parse_overrides(entries: list[str]) -> dict[str, Any]:
    overrides = {}
    for entry in entries:
        name, _, value = entry.partition("=")
        try:
            overrides[name.replace("-", "_")] = YAML(typ="safe").load(value)
        except YAMLError as error:
            raise PesError(f"--set takes NAME=VALUE, got {entry!r}.") from error
    return overrides
