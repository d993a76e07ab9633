"""An ordered map over worker processes."""

import warnings
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int | None = None,
    min_items_per_worker: int = 8,
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item in order, computed on `workers` processes.

    By default, there is one process for each `min_items_per_worker` items, up to the core count,
    because starting a process takes about as long as computing that many items.
    """
    from joblib import Parallel, cpu_count, delayed

    workers = workers or min(cpu_count(), 1 + len(items) // min_items_per_worker)
    pool = Parallel(workers, return_as="generator", batch_size=1)
    results = pool(delayed(function)(item) for item in items)
    try:
        # `yield from` would close `results` outside the warning filter.
        for result in results:  # noqa: UP028
            yield result
    finally:
        # A caller may stop iterating early, about which joblib warns.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"\d+ tasks .* (not used|cancelled)", UserWarning)
            results.close()
