import ast
from pathlib import Path

import pytest

import pes_ros
from pes_ros.bench import cache_key
from pes_ros.bench.grid import BenchmarkGrid
from pes_ros.errors import PesError

PACKAGE_DIRECTORY = Path(pes_ros.__file__).parent
RESULT_INDEPENDENT_PATHS = (
    "__init__.py",
    "errors.py",
    "system",
    "devices",
    "bench/cache_key.py",
    "learn/gradcam.py",
)


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    """A directory with an empty file for each source file, which the digest then covers."""
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        copy_path = tmp_path / path.relative_to(PACKAGE_DIRECTORY)
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        copy_path.touch()
    monkeypatch.setattr(cache_key, "_PACKAGE_DIRECTORY", tmp_path)
    yield tmp_path
    cache_key.compute_code_digest.cache_clear()


def compute_keys(training_overrides=None, **grid_settings):
    """Return the keys of a cell's collection, training and evaluation jobs."""
    cache_key.compute_code_digest.cache_clear()
    grid = BenchmarkGrid(task=("lift",), change=("blur",), **grid_settings)
    job = next(iter(grid.create_evaluation_jobs(training_overrides or {}).values()))
    return job.base_job.collection_job.cache_key, job.base_job.cache_key, job.cache_key


def compare_keys(before, after):
    return [old != new for old, new in zip(before, after, strict=True)]


def find_imported_paths(path):
    """Yield the package's files that `path` imports, including imports inside functions."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pes_ros"):
            module_path = PACKAGE_DIRECTORY.parent.joinpath(*node.module.split("."))
            candidates = [module_path, *(module_path / alias.name for alias in node.names)]
            yield from filter(Path.exists, (name.with_suffix(".py") for name in candidates))


def test_key_depends_on_the_data_and_the_settings(package_copy):
    keys = compute_keys()
    assert compare_keys(keys, compute_keys(demonstrations=7)) == [True, True, True]
    assert compare_keys(keys, compute_keys({"latent_noise": 0.3})) == [False, True, True]
    assert compare_keys(keys, compute_keys(episodes=60)) == [False, False, True]


@pytest.mark.parametrize(
    ("name", "expected_changes"),
    [
        ("learn/networks/added.py", [False, True, True]),
        ("runtime/monitor/added.py", [False, True, True]),
        ("data/samples/added.py", [True, True, True]),
        ("control/limits/added.py", [True, True, True]),
    ],
)
def test_key_depends_on_nested_code_but_not_on_comments(package_copy, name, expected_changes):
    source_path = package_copy / name
    source_path.write_text("width = 1")
    keys = compute_keys()
    source_path.write_text("width = 1  # A comment.")
    assert compute_keys() == keys
    source_path.write_text("width = 2")
    assert compare_keys(keys, compute_keys()) == expected_changes


def test_pattern_without_a_match_is_an_error(package_copy):
    (package_copy / "vision").rename(package_copy / "moved")
    with pytest.raises(PesError, match=r"'vision/.*matches no file"):
        compute_keys()


def test_key_covers_every_module_that_the_jobs_import():
    excluded_paths = [PACKAGE_DIRECTORY / name for name in RESULT_INDEPENDENT_PATHS]
    uncovered_paths = set()
    covered_paths = cache_key.list_source_files(includes_learning=True)
    for path in covered_paths:
        uncovered_paths.update(find_imported_paths(path))
    uncovered_paths -= set(covered_paths)
    assert PACKAGE_DIRECTORY / "bench/jobs.py" in covered_paths
    assert not [
        path for path in uncovered_paths if not any(map(path.is_relative_to, excluded_paths))
    ]
