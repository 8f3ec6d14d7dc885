"""Time and memory, from DataFrame to standard errors, beside whichever peers are installed.

    python tests/benchmarks/run.py [NAME ...]

The peers are statsmodels' OLS, mixedlm-rs from PyPI, and R. Use an otherwise idle machine.
"""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import hlmgrowth as hg

COMBINED = "score ~ years * (ses + arm)"


def cohort(n):
    """Simulated: five visits a subject on average, each at its own time."""
    rng = np.random.default_rng(2)
    child = np.arange(n).repeat(rng.integers(3, 8, n))
    wave = pd.Series(child).groupby(child).cumcount().to_numpy()
    years = wave + rng.normal(0, 0.15, len(child))
    ses, arm = rng.normal(size=n), rng.integers(2, size=n)
    status = 0.4 * ses + rng.normal(size=n)
    rate = 0.5 + 0.2 * arm - 0.1 * status + 0.3 * rng.normal(size=n)
    score = status[child] + rate[child] * years + rng.normal(0, 0.7, len(child))
    columns = {"child": child, "wave": wave, "years": years, "ses": ses[child], "arm": arm[child]}
    return pd.DataFrame({**columns, "score": score})


def untidy(data):
    text = {"child": "pupil-" + data.child.astype(str), "arm": np.where(data.arm, "new", "usual")}
    return data.assign(**text).sample(frac=1, random_state=2)


def fit(data):
    res = hg.hlm("score ~ years", data, groups="child", level2="~ ses + arm").fit()
    assert res.converged and res.bse.notna().all()
    return res


def seconds(job):
    """The best of at least three runs, and of about two seconds' worth."""
    first = timeit.timeit(job, number=1)
    return min(first, *timeit.repeat(job, number=1, repeat=max(2, int(2 / first))))


def ols(data):
    return seconds(lambda: smf.ols(COMBINED, data).fit().bse)


def mixedlm_rs(data):
    if importlib.util.find_spec("mixedlm_rs") is None:
        return None
    from mixedlm_rs import mixedlm

    return seconds(
        lambda: mixedlm(COMBINED, data, groups=data.child, re_formula="~years").fit().bse
    )


def in_r(package, call, data):
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(Path(folder, "data.csv"), index=False)
        code = f"library({package}); d <- read.csv('data.csv'); cat(system.time({call})['elapsed'])"
        done = subprocess.run(["Rscript", "-e", code], cwd=folder, capture_output=True)
    return None if done.returncode else float(done.stdout)


def lme4(data):
    return in_r("lme4", f"lmer({COMBINED} + (years | child), d)", data)


def race(data, job, *peers):
    ours = seconds(lambda: job(data))
    line = f"{ours:.3g} s"
    for peer in peers:
        theirs = peer(data)
        result = "not installed" if theirs is None else f"{theirs:.3g} s ({theirs / ours:.1f}x)"
        line += f"; {peer.__name__} {result}"
    return line


def memory(data, job):
    tracemalloc.start()
    job(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB at the peak, for {len(data)} rows"


BENCHMARKS = {
    "200": lambda: race(cohort(200), fit, ols, mixedlm_rs, lme4),
    "100k": lambda: race(cohort(100_000), fit, ols, mixedlm_rs, lme4),
    "100k-summary": lambda: race(cohort(100_000), lambda d: str(fit(d).summary()), ols),
    "100k-untidy": lambda: race(untidy(cohort(100_000)), fit, ols, mixedlm_rs),
    "1m": lambda: race(cohort(1_000_000), fit, ols, mixedlm_rs),
    "1m-memory": lambda: memory(cohort(1_000_000), fit),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"{name}: {BENCHMARKS[name]()}", flush=True)
