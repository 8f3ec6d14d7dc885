"""Forecasts, with the joint uncertainty of the fixed and the random effects.

A subject's predicted deviation is h'Q'(y - Xγ̂) with h = RCz, where σ²C is the posterior variance.
So the forecast depends on γ̂ through the contrast x - X'Qh, and its error has that contrast's
variance plus σ²z'Cz. A subject without data is the case R = 0, where C = Ψ.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, chunks
from hlmgrowth.engine.gaussian.posterior import Posterior, posterior
from hlmgrowth.engine.gaussian.reduction import Reduction, reduce_rows
from hlmgrowth.engine.gaussian.solution import Solution
from hlmgrowth.engine.symmetric import svec
from hlmgrowth.formula.newdata import UNSEEN, NewRows
from hlmgrowth.inference.base import Extra, Inference


class Uncertainty(NamedTuple):
    """Of the true score, then of a new observation: each is (2, rows)."""

    se: Floats
    df: Floats


class _Subjects(NamedTuple):
    """Those that the rows ask for."""

    reduction: Reduction
    posterior: Posterior
    codes: Ints  # (rows,)


@dataclass(frozen=True, eq=False)
class Forecast:
    """For the complete rows of `rows`."""

    solution: Solution
    rows: NewRows
    population: bool

    @cached_property
    def _subjects(self) -> _Subjects:
        fitted, history = self.solution.reduction, self.rows.history
        asked = np.full_like(self.rows.subjects, UNSEEN) if self.population else self.rows.subjects
        used, codes = np.unique(asked, return_inverse=True)
        m = len(fitted.sizes)
        sources = [(fitted, used[(used != UNSEEN) & (used < m)])]
        if history is not None:
            new = reduce_rows(history.rows, fitted.layout, history.level2_values, fitted.scale)
            sources.append((new, used[used >= m] - m))

        def gather(name: str) -> Floats:
            pieces = [getattr(source, name)[..., which] for source, which in sources]
            blank = np.zeros((*pieces[0].shape[:-1], int((used == UNSEEN).sum())))
            return np.concatenate([blank, *pieces], axis=-1)

        pool = replace(
            fitted, z=gather("z"), projected=gather("projected"), level2=gather("level2")
        )
        return _Subjects(pool, posterior(pool, self.solution.fit), codes)

    def _z(self, part: slice = slice(None)) -> Floats:
        """(q, rows): the random columns in the working basis."""
        reduction = self.solution.reduction
        return reduction.basis.T @ self.rows.columns[reduction.layout.random, part]

    def mean(self) -> Floats:
        layout, subjects = self.solution.reduction.layout, self._subjects
        coefficients = layout.coefficients(self.solution.fit.params, self.rows.level2_values)
        deviations = self._z() * subjects.posterior.mean[:, subjects.codes]
        return (self.rows.columns * coefficients).sum(axis=0) + deviations.sum(axis=0)

    def uncertainty(self, inference: Inference) -> Uncertainty:
        fit, subjects = self.solution.fit, self._subjects
        layout, n_rows = subjects.reduction.layout, len(subjects.codes)
        out = Uncertainty(np.empty((2, n_rows)), np.empty((2, n_rows)))
        for part in chunks(n_rows, len(fit.params) + len(layout.random) * layout.n_columns):
            who, z = subjects.codes[part], self._z(part)
            root = subjects.posterior.root[..., who]
            white = stacks.apply(stacks.transpose(root), z)
            h = stacks.apply(subjects.reduction.z[..., who], stacks.apply(root, white))
            borrowed = stacks.apply(stacks.transpose(subjects.reduction.level1(who)), h)
            own = layout.combine(self.rows.columns[:, part], self.rows.level2_values[:, part])
            contrasts = (own - layout.combine(borrowed, subjects.reduction.level2[:, who])).T
            fixed = inference.se(contrasts) ** 2
            random = fit.sigma2 * (white**2).sum(axis=0)
            gradient = partial(self._gradient, who, z, contrasts)
            of_mean = None if self.population else Extra(random, gradient)
            for k, extra in enumerate((of_mean, Extra(random + fit.sigma2, gradient))):
                out.se[k, part] = np.sqrt(fixed if extra is None else fixed + extra.variance)
                out.df[k, part] = inference.df(contrasts, extra)
        return out

    def _gradient(self, who: Ints, z: Floats, contrasts: Floats) -> Floats:
        """(rows, n): what the derivative of the error variance in θ has beside the contrast's.

        With a = (I - R'RC)z, the posterior variance moves by σ²a'Eₐa and the contrast itself by
        -X'V⁻¹ZEₐa.
        """
        fit, subjects = self.solution.fit, self._subjects
        pool, layout = subjects.reduction, subjects.reduction.layout
        r, root = pool.z[..., who], subjects.posterior.root[..., who]

        def shrink(x: Floats) -> Floats:
            c = stacks.apply(root, stacks.apply(stacks.transpose(root), x))
            return x - stacks.apply(stacks.transpose(r), stacks.apply(r, c))

        weights = (contrasts @ fit.cov_root @ fit.cov_root.T).T * pool.level2[:, who][layout.value]
        by_column = np.eye(layout.n_columns)[:, layout.column] @ weights
        pull = shrink(stacks.apply(stacks.transpose(r), stacks.apply(pool.level1(who), by_column)))
        a = shrink(z)
        return svec(np.einsum("ik,jk->kij", a, fit.sigma2 * a - 2 * pull))


def implied_covariance(solution: Solution, random_columns: Floats) -> Floats:
    """ZTZ' + σ²I for the columns (q, rows) of one subject."""
    loadings = random_columns.T @ solution.fit.tau_root
    return loadings @ loadings.T + solution.fit.sigma2 * np.eye(len(loadings))
