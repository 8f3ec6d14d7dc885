"""The arrays of a growth model with latent variables.

There are N rows of m subjects, P fixed effects and q random ones. The outcome has K indicators, or
is its own single one. The L latent predictors, here called traits, have J indicators in all.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hlmgrowth.engine.arrays import Bools, Floats, Ints, einsum
from hlmgrowth.engine.grouping import Grouping


@dataclass(frozen=True, eq=False)
class Indicators:
    """Some indicators' values in n cases, grouped by occasion and by which of them are present."""

    values: Floats  # (indicators, n), with NaN for what is missing
    occasions: Ints | None = None  # (n,), if the occasions have parameters of their own

    @cached_property
    def present(self) -> Bools:
        return ~np.isnan(self.values)

    @cached_property
    def filled(self) -> Floats:
        """The values, with zeros for what is missing."""
        return np.where(self.present, self.values, 0.0)

    @cached_property
    def patterns(self) -> Grouping:
        """Each case's pattern."""
        codes = self.case_occasions
        for has_value in self.present:
            codes = np.unique(2 * codes + has_value, return_inverse=True)[1]
        return Grouping(codes, int(codes.max()) + 1)

    @cached_property
    def case_occasions(self) -> Ints:
        if self.occasions is None:
            return np.zeros(self.values.shape[1], np.intp)
        return self.occasions

    @cached_property
    def _members(self) -> list[Ints | slice]:
        return [self.patterns.rows(slice(k, k + 1)) for k in range(self.patterns.n_groups)]

    @cached_property
    def _examples(self) -> Ints:
        return np.unique(self.patterns.codes, return_index=True)[1]

    @cached_property
    def masks(self) -> Bools:
        """Which indicators each pattern has, as (patterns, indicators)."""
        return self.present[:, self._examples].T

    @cached_property
    def pattern_occasions(self) -> Ints:
        return self.case_occasions[self._examples]

    def by_case(self, by_occasion: Floats) -> Floats:
        """Spread parameters (occasions, indicators) so that they broadcast against the values."""
        return by_occasion.T if self.occasions is None else by_occasion.T[:, self.occasions]

    def sum_by_occasion(self, values: Floats) -> Floats:
        """Sum values (indicators, n) to (occasions, indicators)."""
        if self.occasions is None:
            return values.sum(axis=1)[None]
        return np.array([np.bincount(self.occasions, row) for row in values], float).T

    def invert(self, covariances: Floats) -> tuple[Floats, float]:
        """Invert each pattern's covariance over the indicators that it has, with zeros elsewhere.

        Also return the sum over the cases of the log-determinants.
        """
        both = self.masks[:, :, None] & self.masks[:, None, :]
        padded = np.where(both, covariances, np.eye(len(self.values)))
        roots = np.linalg.cholesky(padded)
        log_determinants = 2 * np.log(einsum("pii->pi", roots)).sum(axis=1)
        return np.linalg.inv(padded) * both, float(self.patterns.sizes @ log_determinants)

    def multiply(self, matrices: Floats, vectors: Floats) -> Floats:
        """Multiply each case's vector (b, n) by its pattern's matrix (patterns, a, b)."""
        commonest = self.patterns.sizes.argmax()
        products = matrices[commonest] @ vectors
        for pattern, members in enumerate(self._members):
            if pattern != commonest:
                products[:, members] = matrices[pattern] @ vectors[:, members]
        return products

    def take(self, cases: Ints) -> "Indicators":
        occasions = None if self.occasions is None else self.occasions[cases]
        return Indicators(self.values[:, cases], occasions)


@dataclass(frozen=True, eq=False)
class LatentData:
    """Everything that the likelihood reads."""

    outcome: Indicators  # (K, N)
    has_latent_outcome: bool
    traits: Indicators  # (J, m)
    trait_of_indicator: Ints  # (J,)
    fixed: Floats  # (P, N): the fixed columns, with every trait at one
    trait_of_effect: Ints  # (P,): the trait that multiplies each of those, or -1
    random: Floats  # (q, N)
    diagonal: bool  # whether T is
    covariates: Floats  # (W, m): what the traits are regressed on
    subjects: Grouping

    @property
    def n_traits(self) -> int:
        return int(self.trait_of_indicator.max(initial=-1)) + 1

    @cached_property
    def has_outcome(self) -> Bools:
        """Which rows measure the outcome. The others stand for subjects who have only traits."""
        return np.logical_or.reduce(self.outcome.present)

    def fixed_at(self, traits: Floats) -> Floats:
        """Return the fixed columns (P, N) at these values (L, m) of the traits."""
        multipliers = np.vstack([traits, np.ones(self.subjects.n_groups)])
        return self.fixed * multipliers[self.trait_of_effect][:, self.subjects.codes]

    def with_values(self, outcome: Floats, traits: Floats) -> "LatentData":
        """Put other values in the place of those that are present."""
        return replace(
            self,
            outcome=replace(self.outcome, values=np.where(self.outcome.present, outcome, np.nan)),
            traits=Indicators(np.where(self.traits.present, traits, np.nan)),
        )

    def take(self, subjects: Ints) -> "LatentData":
        """Return the data of some subjects."""
        rows, grouping = self.subjects.take(subjects)
        return replace(
            self,
            outcome=self.outcome.take(rows),
            traits=self.traits.take(subjects),
            fixed=self.fixed[:, rows],
            random=self.random[:, rows],
            covariates=self.covariates[:, subjects],
            subjects=grouping,
        )
