"""The engine's input. The combined N × P design is never built."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.grouping import Grouping


@dataclass(frozen=True, eq=False)
class Rows:
    y: Floats  # (N,)
    columns: Floats  # (p, N): the level-1 columns, then any that are only random
    grouping: Grouping


@dataclass(frozen=True, eq=False)
class Layout:
    """Fixed effect j multiplies level-1 column `column[j]` by level-2 value `value[j]`."""

    n_columns: int
    random: Ints  # (q,): the level-1 columns whose coefficients vary
    column: Ints  # (P,)
    value: Ints  # (P,)

    @cached_property
    def nonrandom(self) -> Ints:
        varies = np.zeros(self.n_columns, bool)
        varies[self.random] = True
        return np.flatnonzero(~varies)

    @cached_property
    def equation_sizes(self) -> Ints:
        """(p,): the number of fixed effects in each coefficient's level-2 equation."""
        return np.bincount(self.column, minlength=self.n_columns)

    def combine(self, columns: Floats, level2: Floats) -> Floats:
        """Fixed-effect columns (..., P, k) from level-1 columns (..., p, k) and values (w, k)."""
        return columns[..., self.column, :] * level2[self.value]

    def coefficients(self, params: Floats, level2: Floats) -> Floats:
        """(p, k): the level-1 coefficients that the level-2 equations predict."""
        table = np.zeros((self.n_columns, len(level2)))
        table[self.column, self.value] = params
        return table @ level2
