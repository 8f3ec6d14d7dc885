"""Data for the tests: published sets, reference values and simulated panels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import hlmgrowth as hg

HERE = Path(__file__).parent


def load(name):
    if name in hg.datasets.names():
        return hg.datasets.load(name)
    return pd.read_csv(HERE / "data" / f"{name}.csv")


def reference(name):
    return json.loads((HERE / "reference" / f"{name}.json").read_text())["cases"]


def panel(n=30, seed=0, visits=(1, 6), root=((1.0, 0.0), (0.2, 0.5)), sigma=0.7):
    """Simulated subjects with their own visits: level-2 x and g, and a time-varying w."""
    rng = np.random.RandomState(seed)
    sizes = rng.randint(visits[0], visits[1] + 1, n)
    ids = np.repeat(np.arange(n), sizes)
    wave = np.concatenate([np.arange(size) for size in sizes])
    t, w = wave + rng.uniform(-0.3, 0.3, len(ids)), rng.randn(len(ids))
    x, g = rng.randn(n)[ids], (np.arange(n) % 3)[ids]
    u = (rng.randn(n, 2) @ np.transpose(root))[ids]
    y = 5 + 0.5 * x + u[:, 0] + (1 + 0.3 * x + 0.2 * g + u[:, 1]) * t + 0.4 * w
    columns = {"id": ids, "wave": wave, "t": t, "w": w, "x": x, "g": np.array(list("abc"))[g]}
    return pd.DataFrame({**columns, "y": y + sigma * rng.randn(len(ids))})


def school_panel(n=24, seed=0, visits=(4, 6), schools=6):
    """Simulated pupils in schools, with missed waves, serial errors, and rows in no order."""
    rng = np.random.RandomState(seed)
    waves = [np.sort(rng.permutation(6)[: rng.randint(visits[0], visits[1] + 1)]) for _ in range(n)]
    ids, wave = np.repeat(np.arange(n), list(map(len, waves))), np.concatenate(waves)
    school, arm = ids % schools, ids // schools % 2
    errors = rng.randn(n, 6) @ np.linalg.cholesky(0.4 ** abs(np.subtract.outer(*[range(6)] * 2))).T
    u, b = rng.randn(n, 2)[ids] * [1.2, 0.5], rng.randn(schools, 2)[school] * [1.2, 0.5]
    x, poor, size = rng.randn(n)[ids], rng.randn(schools)[school], len(ids)
    t, w, v = wave + rng.uniform(-0.3, 0.3, size), rng.randn(size), rng.uniform(0.3, 1.0, size)
    y = 0.5 * x - 0.4 * poor + (u + b)[:, 0] + (1 + 0.3 * x + (u + b)[:, 1]) * t + 0.4 * w
    columns = {"id": ids, "school": school, "arm": np.array(["a", "b"])[arm], "wave": wave, "t": t}
    columns |= {"w": w, "v": v, "x": x, "poor": poor, "y": y + np.sqrt(v) * errors[ids, wave]}
    return pd.DataFrame(columns).sample(frac=1, random_state=seed)


def survey_panel():
    """The simulated schools, as a sample: five strata of three PSUs, with weights at each level."""
    data = load("schools")
    return data.assign(
        stratum=data.school // 3,
        psu=data.school % 3,
        n_psu=4 + data.school // 3,
        w_row=1 + data.wave % 3,
        w_id=1 + data.id % 4 // 2,
        w_school=2 + data.school % 2,
        high=1 * (data.y > 3),
        count=data.y.abs().round(),
    )
