"""Fit simulated panels from Parquet files, on Dask's default scheduler.

    python tests/benchmarks/beyond_memory.py [MILLIONS OF ROWS ...]

Each million rows is a file of about 20 MB in the temporary folder. Every figure is from a process
of its own, and the memory is that whole process's peak. It needs Linux or macOS.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
from run import cohort, fit

SUBJECTS_A_FILE = 200_000
REPEATS = 5  # since the time of reading varies much from run to run
COLUMNS = ["child", "years", "ses", "arm", "score"]


def read(data):
    """Delayed partitions hold every column, so Dask cannot leave any unread."""
    return f"{sum(dask.compute(*map(dask.delayed(len), data.to_delayed())))} rows"


def fit_and_summarize(data):
    start, res = time.perf_counter(), fit(data)
    fitted = f"{time.perf_counter() - start:.1f} s and {peak():.2f} GB to standard errors"
    assert str(res.summary())
    return f"{fitted}; {res.n_groups} subjects; growth {res.params['years']:.4f} (truth 0.5)"


JOBS = {"read": read, "fit": fit_and_summarize}


def peak():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def measure(job, folder):
    start = time.perf_counter()
    processor_start = time.process_time()
    found = JOBS[job](dd.read_parquet(folder, columns=COLUMNS))
    elapsed = time.perf_counter() - start
    processor = time.process_time() - processor_start
    times = f"{elapsed:.1f} s ({processor:.1f} s of processor time)"
    print(f"  {job}: {times}, {peak():.2f} GB; {found}", flush=True)


def main(sizes):
    with tempfile.TemporaryDirectory() as folder:
        for k in range(max(sizes)):
            part = cohort(SUBJECTS_A_FILE, seed=k).eval(f"child = child + {k * SUBJECTS_A_FILE}")
            part[COLUMNS].to_parquet(Path(folder, f"part.{k}.parquet"))
            if k + 1 in sizes:
                print(f"{k + 1} million rows", flush=True)
                for job in REPEATS * list(JOBS):
                    subprocess.run([sys.executable, __file__, job, folder], check=True)


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in JOBS:
        measure(*sys.argv[1:])
    else:
        main([int(x) for x in sys.argv[1:]] or [10, 25, 50, 100])
