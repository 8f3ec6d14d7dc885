"""The design of a model with any grouping.

Its formulas are coded as those of a two-level model, the `base`, whose groups are the subjects. The
base's level-1 columns include every factor's random ones, and its level-2 formulas hold those of
all higher levels. So whatever reads only variables and columns, such as the reference grid, serves
this kind too. The base knows nothing of the random factors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from hlmgrowth.data.tables import Table
from hlmgrowth.data.units import Units, read_units
from hlmgrowth.engine.arrays import Floats, Ints
from hlmgrowth.engine.crossed.cells import has_one_each
from hlmgrowth.engine.crossed.rows import FactorRows, Term, spans_of
from hlmgrowth.formula.wording import Wording
from hlmgrowth.kinds.crossed.members import Exposures
from hlmgrowth.kinds.crossed.placement import Placement, place_single, place_weighted
from hlmgrowth.kinds.crossed.request import Source
from hlmgrowth.kinds.nested.design import Design

ROW = "(row)"  # the base's groups, if every factor gives a row several units


@dataclass(frozen=True, eq=False)
class Classification:
    """One random factor: its units, and which level-1 columns vary between them."""

    name: str
    source: Source
    ids: pd.Index
    sizes: Ints  # each unit's rows
    columns: Ints  # among the base's level-1 columns
    terms: tuple[Term, ...]  # none if no coefficient varies
    above: tuple[str, ...]  # the factors in which it was declared to be nested, innermost first
    members: sparse.csr_array | None  # (N, units); None after remove_data()
    exposures: Exposures | None = None  # of a Cumulative, in all the caller's rows

    @property
    def is_single(self) -> bool:
        """Whether every row has exactly one unit."""
        return isinstance(self.source, tuple)

    @property
    def independent_places(self) -> list[list[int]]:
        """The sets of places among `columns` whose coefficients are independent of the others."""
        sets = []
        for term, span in zip(self.terms, spans_of(self.terms), strict=True):
            places = list(range(span.start, span.stop))
            sets += [[place] for place in places] if term.diagonal else [places]
        return sets


@dataclass(frozen=True, eq=False)
class CrossedDesign:
    """A model's coded data, with its random factors. The subject's is first, if there is one."""

    formula: str  # as the caller wrote it
    base: Design
    factors: list[Classification]
    kept_placements: dict[str, Placement] | None = None  # after remove_data()

    @cached_property
    def placements(self) -> dict[str, Placement]:
        """How each factor stands to the others and to the predictors in the data."""
        if self.kept_placements is not None:
            return self.kept_placements
        self.base.require_rows()
        members = {x.name: x.members for x in self.factors if x.members is not None}
        codes = {x.name: members[x.name].indices for x in self.factors if x.is_single}
        return {
            name: place_single(self.base, name, codes) if name in codes else place_weighted(matrix)
            for name, matrix in members.items()
        }

    @property
    def has_subjects(self) -> bool:
        return self.factors[0].is_single

    @property
    def top_factor(self) -> Classification | None:
        """The factor in which all the others were declared to be nested, if there is one."""
        for top in self.factors:
            if top.is_single and all(x is top or top.name in x.above for x in self.factors):
                return top
        return None

    @cached_property
    def varying(self) -> list[Classification]:
        """The factors that have random coefficients, as the engine numbers them."""
        return [factor for factor in self.factors if factor.terms]

    @cached_property
    def wording(self) -> Wording:
        names = [factor.name for factor in self.factors]
        return replace(self.base.wording, groups=names, has_subjects=self.has_subjects)

    def coefficient_names(self, factor: Classification) -> list[str]:
        """Name a factor's random coefficients, for each linear predictor."""
        return self.base.prefixed([self.base.level1.columns[k].name for k in factor.columns])

    def unit_codes(self) -> list[Ints]:
        """Return each row's unit of the factors that give every row one, or none without rows."""
        matrices = (factor.members for factor in self.factors if factor.members is not None)
        return [matrix.indices for matrix in matrices if has_one_each(matrix)]

    def factor_rows(self, columns: Floats | None = None) -> list[FactorRows]:
        """Return the engine's factors, by default with the fitted level-1 columns (p, N)."""
        if columns is None:
            columns = self.base.observations.rows.columns
        return [FactorRows(x.members, columns[x.columns], x.terms) for x in self.varying]

    def with_subjects(self, table: Table) -> Table:
        """Add to new rows the column that the base takes for its groups, if they have its parts."""
        source = self.factors[0].source
        return with_subject_column(table, source) if isinstance(source, tuple) else table

    def without_rows(self, base: Design) -> "CrossedDesign":
        """Return the design without rows, around a base that has lost its own."""
        factors = [replace(factor, members=None, exposures=None) for factor in self.factors]
        return CrossedDesign(self.formula, base, factors, self.placements)


def subject_column(columns: tuple[str, ...]) -> str:
    """Name the one column that identifies the subjects whom these columns identify together."""
    return ":".join(columns)


def with_subject_column(table: Table, columns: tuple[str, ...]) -> Table:
    """Add that column, with ids such as "3:1:7", to a table that has all its parts."""
    name = subject_column(columns)
    if name in table or not all(column in table for column in columns):
        return table
    units = read_units(replace(table, positions=None), columns[::-1])
    return with_column(table, name, _joined(units))


def _joined(units: Units) -> pd.Categorical:
    """Write each row's ids as one text. A colon in an id is escaped, so that none are merged."""
    ids = units.ids
    parts = [
        np.array([str(x).replace("\\", "\\\\").replace(":", "\\:") for x in level], object)[codes]
        for level, codes in zip(ids.levels, ids.codes, strict=True)
    ]
    return pd.Categorical.from_codes(units.codes, [":".join(x) for x in zip(*parts, strict=True)])


def with_column(table: Table, name: str, values: pd.Categorical | Ints) -> Table:
    """Return a table with one more column, given in all its rows."""
    return table.with_columns({name: pd.Series(values, table.whole_index)})
