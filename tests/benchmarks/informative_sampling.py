"""Bias and coverage when the chance of being sampled depends on how fast a child grows.

    python tests/benchmarks/informative_sampling.py [REPLICATES] [WORKERS]

Each of 20 strata gives two schools of 40 children, who are tested four times. A child whose growth
is below the mean is drawn with probability 0.6, and the others with 0.2.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import hlmgrowth as hg

GROWTH, CHILD_SD, SCHOOL_SD = 1.0, 0.4, 0.15
TRUTH = np.array([GROWTH, np.hypot(CHILD_SD, SCHOOL_SD)])
DESIGN = hg.SurveyDesign("stratum", "school", group_weights="weight")
METHODS = {
    "unweighted, model-based": None,
    "weighted, Taylor": {},
    "weighted, jackknife": {"cov_type": "jackknife"},
    "weighted, BRR with Fay's 0.5": {"cov_type": "brr", "fay": 0.5},
    "weighted, bootstrap of 200": {"cov_type": "bootstrap", "n_replicates": 200},
}


def survey(rng):
    school = np.arange(40).repeat(40)
    own = rng.normal(0, CHILD_SD, len(school))
    chance = np.where(own < 0, 0.6, 0.2)
    rate = GROWTH + own + rng.normal(0, SCHOOL_SD, 40)[school]
    child = np.flatnonzero(rng.random(len(school)) < chance).repeat(4)
    year = np.arange(len(child)) % 4
    score = (
        rng.normal(size=len(school))[child] + rate[child] * year + rng.normal(0, 0.6, len(child))
    )
    columns = {"stratum": school[child] // 2, "school": school[child], "child": child}
    return pd.DataFrame({**columns, "weight": 1 / chance[child], "year": year, "score": score})


def replicate(number):
    """By method: the mean and the SD of growth, and whether each interval covers."""
    data, found = survey(np.random.default_rng(number)), []
    for options in METHODS.values():
        model = hg.hlm(
            "score ~ year", data, groups="child", design=None if options is None else DESIGN
        )
        seed = {"seed": number} if options and "n_replicates" in options else {}
        res = model.fit(**(options or {}), **seed)
        spread = res.variance_conf_int("wald").loc["sd(year)"]
        lower, upper = np.transpose([res.conf_int().loc["year"], spread[["lower", "upper"]]])
        found.append([res.params["year"], spread.estimate, *((lower <= TRUTH) & (upper >= TRUTH))])
    return found


def main(replicates=1000, workers=1):
    table = np.mean(Parallel(workers)(delayed(replicate)(r) for r in range(replicates)), axis=0)
    print(
        f"| method | mean growth ({TRUTH[0]:.3f}) | covered | SD of growth ({TRUTH[1]:.3f}) | "
        "covered |"
    )
    print("|---" * 5 + "|")
    for name, (mean, sd, mean_in, sd_in) in zip(METHODS, table, strict=True):
        print(f"| {name} | {mean:.3f} | {mean_in:.1%} | {sd:.3f} | {sd_in:.1%} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
