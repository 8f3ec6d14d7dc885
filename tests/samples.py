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
