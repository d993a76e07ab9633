"""`pes bench --ray` on a single-node cluster.

It runs in a network namespace that has only loopback: even with usage reporting off, Ray's head
queries the cloud providers' metadata addresses.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
RAY_ADDRESS = "127.0.0.1:6379"
BENCH_COMMAND = (
    "bench --task reach --change mask --method devin --episodes 1 --demonstrations 2 --set steps=2 "
    "--no-controls --json"
)


@pytest.mark.slow
def test_grid_finishes_although_a_worker_is_killed(tmp_path):
    if not shutil.which("ip") or subprocess.run([*UNSHARE_COMMAND, "true"]).returncode:
        pytest.skip("creating a network namespace requires iproute2 and user namespaces")
    # Ray's socket paths would be too long under tmp_path.
    with tempfile.TemporaryDirectory() as ray_directory:
        environment = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0", "TMPDIR": ray_directory}
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        command = [*UNSHARE_COMMAND, sys.executable, __file__]
        output = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=900)
    result = json.loads(output.splitlines()[-1])
    assert result["killed"]
    assert (len(result["rows"]), result["jobs_run"]) == (3, 11)
    assert len(list(tmp_path.glob("runs/bench/training-*/decoder.safetensors"))) == 2
    assert not list(tmp_path.glob("runs/bench/.*.lock")), "a job ran outside the cluster"


def kill_busy_worker():
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_worker = process.cmdline()[:1] == ["ray::_run_on_worker"]
            if is_worker and any(Path(tempfile.gettempdir()).glob("pes-bench-*/*.draft")):
                process.kill()
                return True
    return False


def main():
    """Run as the init process of a PID namespace, so that all other processes end with it."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    options = (
        "start --head --node-ip-address 127.0.0.1 --num-cpus 1 --object-store-memory 200000000 "
        "--include-dashboard false --disable-usage-stats"
    )
    subprocess.run([sys.executable, "-m", "ray.scripts.scripts", *options.split()], check=True)
    command = [sys.executable, "-m", "pes_ros.cli", *BENCH_COMMAND.split(), "--ray", RAY_ADDRESS]
    bench = subprocess.Popen(command, stdout=subprocess.PIPE)
    killed = False
    while not killed and bench.poll() is None:
        time.sleep(0.2)
        killed = kill_busy_worker()
    print(json.dumps({"killed": killed, **json.loads(bench.communicate()[0].splitlines()[-1])}))


if __name__ == "__main__":
    main()
