"""The programs in examples/, run as a user would run them."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SLOW_EXAMPLES = "adapt_encoder", "train_policy"
SCRIPTS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] if path.stem in SLOW_EXAMPLES else [])
    for path in sorted(ROOT.glob("examples/*.py"))
]


@pytest.mark.parametrize("script", SCRIPTS)
def test_example_runs_and_is_documented(script, tmp_path):
    result = subprocess.run(
        [sys.executable, script, tmp_path], cwd=ROOT, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout
    assert f"examples/{script.name}" in (ROOT / "docs/python.md").read_text()
