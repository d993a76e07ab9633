"""Every grid of the published stitching results. The run takes hours, and can be resumed.

Further arguments, such as `--ray ADDRESS`, are passed to each `pes bench`.
"""

import sys

from benchmarks.result_files import RESULTS_DIRECTORY
from pes_ros.cli.main import main as run_cli

RESULTS_PATH = RESULTS_DIRECTORY / "stitching.json"
GRID_OPTIONS = (
    "",
    "--task stack --change fisheye --seed 1 2 --no-controls",
    "--task stack --change fisheye --method pes --no-controls",
    "--task reach --change broken",
    "--protocol paper --task stack --method pes",
    "--protocol paper --task stack --change fisheye --no-controls --method whitened devin "
    "pes-no-disent pes-l1l2 cannistraci-linear cannistraci-nonlinear",
)


def main() -> int:
    for options in GRID_OPTIONS:
        exit_code = run_cli(["bench", "--out", str(RESULTS_PATH), *options.split(), *sys.argv[1:]])
        if exit_code:
            return exit_code
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
