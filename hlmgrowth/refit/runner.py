"""The one replicate runner: workers, a progress bar, and a seed for each replicate."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from tqdm import tqdm

from hlmgrowth.errors import SpecificationError

T = TypeVar("T")
_QUIET_SECONDS = 3
_TASKS_A_WORKER = 8


def draw_entropy(seed: Any) -> int:
    try:
        return int(np.random.default_rng(seed).integers(2**63))
    except (TypeError, ValueError):
        raise SpecificationError(
            f"seed={seed!r} must be a whole number, 0 or more, or a NumPy Generator."
        ) from None


def generator(entropy: int, replicate: int) -> np.random.Generator:
    return np.random.default_rng([entropy, replicate])


def run(job: Callable[[range], list[T]], n: int, batch: int, n_jobs: Any, label: str) -> list[T]:
    """`job` does a run of replicates. The runs are the same whatever `n_jobs` is."""
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise SpecificationError(
            f"n_jobs={n_jobs!r} must be a number of workers, or -1 for all cores."
        )
    batches = [range(start, min(start + batch, n)) for start in range(0, n, batch)]
    workers = effective_n_jobs(n_jobs)
    size = (
        1 if workers == 1 else -(-len(batches) // (workers * _TASKS_A_WORKER))
    )  # each ships the data
    tasks = (delayed(_each)(job, batches[i : i + size]) for i in range(0, len(batches), size))
    results: list[T] = []
    with tqdm(total=n, desc=label, delay=_QUIET_SECONDS, leave=False) as bar:
        for done in Parallel(n_jobs, return_as="generator")(tasks):
            results += done
            bar.update(len(done))
    return results


def _each(job: Callable[[range], list[T]], batches: list[range]) -> list[T]:
    return [result for batch in batches for result in job(batch)]
