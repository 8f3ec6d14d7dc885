"""The coverage of each method's 95% interval for a cross-level effect, by simulation.

    python tests/benchmarks/calibration.py [REPLICATES] [WORKERS]

Two equal arms are seen up to five times, at uneven times. After each visit 15% drop out.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import hlmgrowth as hg
from hlmgrowth.inference.methods import choose

EFFECT = 0.3
METHODS = {
    "Satterthwaite": ("satterthwaite", "model"),
    "Kenward-Roger": ("kenward-roger", "model"),
    "HLM": ("hlm", "model"),
    "normal": ("normal", "model"),
    "CR0": (None, "CR0"),
    "CR1": (None, "CR1"),
    "CR2": (None, "CR2"),
}


def trial(n, skewed, rng):
    visits = np.minimum(rng.geometric(0.15, n), 5)
    subject = np.arange(n).repeat(visits)
    wave = np.concatenate([np.arange(k) for k in visits])
    t, arm = wave + rng.uniform(-0.25, 0.25, len(wave)), subject % 2
    draws = rng.exponential(size=(n, 2)) - 1 if skewed else rng.normal(size=(n, 2))
    status, rate = (draws @ np.linalg.cholesky([[1, -0.12], [-0.12, 0.16]]).T)[subject].T
    y = status + (0.5 + EFFECT * arm + rate) * t + rng.normal(0, 0.7, len(t))
    return pd.DataFrame({"subject": subject, "arm": arm, "t": t, "y": y})


def covered(n, skewed, replicate):
    """By method, and whether the fit is singular. NaN where there is no interval."""
    data = trial(n, skewed, np.random.default_rng([n, skewed, replicate]))
    try:
        res = hg.hlm("y ~ t", data, groups="subject", level2="~ arm").fit()
    except hg.DataError:
        return [np.nan] * (len(METHODS) + 1)
    found = []
    for ddf, cov_type in METHODS.values():  # one fit serves all, as only the inference differs
        choices = choose(res._design, True, ddf, cov_type, None)
        lower, upper = hg.HLMResults(res.model, res._solution, choices).conf_int().loc["t:arm"]
        found.append(lower <= EFFECT <= upper if res.converged and np.isfinite(lower) else np.nan)
    return [*found, res.singular]


def main(replicates=4000, workers=1):
    print("| effects | subjects |", " | ".join(METHODS), "| singular fits | no interval |")
    print("|---" * (len(METHODS) + 4) + "|")
    for skewed in (0, 1):
        for n in (10, 20, 50, 200):
            jobs = (delayed(covered)(n, skewed, r) for r in range(replicates))
            table = np.array(Parallel(workers)(jobs), float)
            cells = [f"{100 * x:.1f}" for x in np.nanmean(table, axis=0)]
            failed = np.isnan(table).any(axis=1).sum()
            print(
                "|",
                ["normal", "skewed"][skewed],
                "|",
                n,
                "|",
                " | ".join(cells),
                "|",
                failed,
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
