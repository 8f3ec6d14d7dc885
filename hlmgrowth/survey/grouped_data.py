"""The data behind a survey's "Table 1", with each row's group and the groups' sizes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hlmgrowth.data.tables import Table
from hlmgrowth.errors import DataError, SpecificationError
from hlmgrowth.formula.phrases import group_name
from hlmgrowth.sampling.design import SurveyDesign
from hlmgrowth.sampling.replication import Method
from hlmgrowth.survey.domain_sample import Sample
from hlmgrowth.survey.sample import WeightedRows

TOTAL = "Total"
MOST_GROUPS = 12


def _unused_name(name: str, table: Table) -> str:
    while name in table:
        name += "_"
    return name


class Reading(NamedTuple):
    """The arguments that hold for every data set."""

    design: SurveyDesign
    by: Sequence[str]
    labels: Mapping[str, str]
    namespace: Any
    n_jobs: int


class GroupedData:
    """One data set, with a column that names each row's group."""

    def __init__(self, prepared: tuple[Table, Table, Method], reading: Reading) -> None:
        whole, self._table, self._method = prepared
        if not len(self._table):
            raise DataError("There are no rows to describe. Check the data and subset=.")
        self._reading = reading
        self.rows = WeightedRows(reading.design, self._method, whole, self._table, keep_zeros=False)
        self.n_weightless = len(self._table) - len(self.rows.table)
        self.sizes = pd.DataFrame(
            {"n": len(self.rows.table), "weighted_n": self.rows.weights.sum()}, [TOTAL]
        )
        self.by_words: list[str] = []
        self.notes = self.rows.notes()
        self.group = _unused_name("the grouping", whole)
        if reading.by:
            self._add_groups()

    def _add_groups(self) -> None:
        sample = self.sample(self._reading.by)
        _, codes, keys = sample.domains(sample.variables)
        self.by_words = [named.words for named in sample.variables]
        if len(keys) > MOST_GROUPS:
            raise SpecificationError(
                f"by= makes {len(keys)} groups, and the table holds {MOST_GROUPS}. Merge some, as "
                "pd.cut does, or give by= to hg.survey.mean."
            )
        names = [group_name(self.by_words, key) for key in keys]
        if TOTAL in names or len(set(names)) < len(names):
            names = [group_name(self.by_words, key, in_full=True) for key in keys]
        groups = pd.Categorical.from_codes(sample.rows.table.in_all_rows(codes, -1), names)
        self._table = self._table.with_columns({self.group: pd.Series(groups)})
        sizes = {"n": np.bincount(codes), "weighted_n": np.bincount(codes, sample.rows.weights)}
        self.sizes = pd.concat([self.sizes, pd.DataFrame(sizes, names)])
        self.notes += beyond_design(sample, sample.notes())

    def sample(self, sources: Sequence[str], by_group: bool = False, table: Any = None) -> Sample:
        """Return the rows that have these variables, and a group if they are to be `by_group`."""
        design, _, labels, namespace, n_jobs = self._reading
        table = self._table if table is None else table
        prepared = table.whole(), table, self._method
        by = self.group if by_group else None
        return Sample(design, prepared, sources, by, labels, namespace, n_jobs)

    def ranked(self, sample: Sample) -> Sample:
        """Return the sample by group with each value replaced by its weighted mid-rank."""
        weights = sample.rows.weights
        places = np.unique(sample.numbers(sample.variables[0]), return_inverse=True)[1]
        masses = np.bincount(places, weights)
        ranks = ((masses.cumsum() - masses / 2) / weights.sum())[places]
        name = _unused_name("rank", self._table)
        column = pd.Series(sample.rows.table.in_all_rows(ranks, np.nan))
        return self.sample([name], True, self._table.with_columns({name: column}))


def beyond_design(sample: Sample, notes: Sequence[str]) -> list[str]:
    """Keep what some notes say beyond those on the design."""
    usual = sample.rows.notes()
    return [note for note in notes if note not in usual]


def mean_sizes(copies: Sequence[GroupedData]) -> pd.DataFrame:
    """Average the groups' sizes over the data sets, which must have the same groups."""
    first = copies[0].sizes
    for number, copy in enumerate(copies):
        if not copy.sizes.index.equals(first.index):
            raise DataError(
                f"by= has other groups in data set {number} than in data set 0, so they cannot be "
                "pooled. Merge its rare categories."
            )
    return sum((copy.sizes for copy in copies[1:]), first) / len(copies)
