"""The Gaussian likelihood of crossed factors, and its derivatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.crossed.equations import Equations, between
from hlmgrowth.engine.crossed.pattern import Pattern, Products
from hlmgrowth.engine.crossed.rows import RandomDesign, block_spans, by_factor, mix, stacked
from hlmgrowth.engine.gaussian.derivatives import Derivatives, Detail, bordered
from hlmgrowth.engine.gaussian.likelihood import Likelihood, Point, standardizer
from hlmgrowth.engine.space import Space
from hlmgrowth.engine.symmetric import pairs, sandwich, svec, units

# The least length of a column of Λ. It changes no digit, and lets Λ be inverted at a boundary.
_FLOOR = 1e-12
_STEP = 1e-6  # in Ψ, as a share of the variance of a typical unit's own estimate
_NEGATIVE = 1e-9  # an eigenvalue below minus this share of the largest is no rounding error
# This share of the units' own information keeps the average information positive definite.
_STEADYING = 1e-3
_LEAST_LEFT = 1e-3  # of a sum of squares, after a subtraction that is to keep twelve digits


def loadings_of(space: Space, psis: list[Floats]) -> tuple[list[Floats], list[Floats]] | None:
    """Return each factor's Λ, which has orthogonal columns, and its inverse; None off the cones."""
    roots = []
    inverses = []
    for psi in psis:
        values, axes = np.linalg.eigh(psi)
        if values[0] < -_NEGATIVE * (1 + values[-1]):
            return None
        lengths = np.sqrt(np.maximum(values, _FLOOR**2))
        roots.append(axes * lengths)
        inverses.append((axes / lengths).T)
    return by_factor(space, roots), by_factor(space, inverses)


@dataclass(frozen=True, eq=False)
class State:
    """The equations at one θ, solved for the columns of [X y]."""

    equations: Equations
    inverses: list[Floats]  # of each Λ
    standard: list[Floats]  # (q, m, P + 1): the standard effects that each column predicts

    def sums(self, combination: Floats) -> list[Floats]:
        """Return Z'V⁻¹[X y]·combination, as (q, m, k) for each factor."""
        parts = zip(self.inverses, self.standard, strict=True)
        return [mix(inverse.T, _combined(v, combination)) for inverse, v in parts]

    @cached_property
    def precisions(self) -> list[Floats]:
        """Each unit's Z'V⁻¹Z (q, q, m), for each factor."""
        return _precisions(self.equations, self.inverses)


def _combined(values: Floats, combination: Floats) -> Floats:
    return (stacked(values) @ combination).reshape(*values.shape[:2], combination.shape[1])


def _by_difference(
    equations: Equations, plain: Floats, sums: list[Floats], standard: list[Floats]
) -> Floats | None:
    """Return C'V⁻¹C from C'C and Z'C without visiting the rows, or None if digits would cancel."""
    parts = zip(sums, equations.coefficients(standard), strict=True)
    explained = sum(stacked(total).T @ stacked(effects) for total, effects in parts)
    gram = plain - (explained + np.transpose(explained)) / 2
    return gram if _keeps_digits(gram, plain) else None


def _keeps_digits(difference: Floats, whole: Floats) -> bool:
    """Tell whether enough is left of some sums of squares and products, after a subtraction."""
    return bool((np.diag(difference) >= _LEAST_LEFT * np.diag(whole)).all())


def _precisions(equations: Equations, inverses: list[Floats]) -> list[Floats]:
    return [between(x, part, x) for x, part in zip(inverses, equations.explained(), strict=True)]


class Structure(NamedTuple):
    """The random part of a linear model, in the working basis. No outcome changes it."""

    design: RandomDesign
    pattern: Pattern
    products: Products


@dataclass(frozen=True, eq=False)
class AverageDerivatives(Derivatives):
    """Derivatives in which the average of the two kinds of information stands for both.

    It needs no trace, and `bend` may hold a guess of what the observed information adds to it.
    """

    def expected(self, reml: bool | None = None) -> Floats:
        cross = self.slopes[..., :-1, -1]
        body = (self.traces[:, 0] - cross @ cross.swapaxes(1, 2)) / 2
        return bordered(body, self.slopes[..., -1, -1] / 2, self.dof / 2)

    def observed(self, profiled: bool = True) -> Floats:
        information = self.expected()
        information[:, :-1, :-1] += self.bend
        return information


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossedLikelihood(Likelihood):
    """The likelihood of one outcome, so that its axis of replicates has length one."""

    structure: Structure
    columns: Floats  # (N, P + 1): the working [X y]
    column_sums: list[Floats]  # Z'[X y]

    def equations(self, psis: list[Floats]) -> tuple[Equations, list[Floats]] | None:
        """Return the equations at each block's Ψ, with each Λ⁻¹; or None if that fails."""
        loadings = loadings_of(self.space, psis) if np.isfinite(sum(map(np.sum, psis))) else None
        if loadings is None:
            return None
        equations = Equations(self.structure.pattern, self.structure.products, loadings[0])
        return (equations, loadings[1]) if np.isfinite(equations.log_det) else None

    def _factorize(self, theta: Floats) -> tuple[Floats, Floats, Any]:
        factored = self.equations(self.space.psis(theta[0]))
        if factored is None:
            return np.full_like(self.within, np.nan), np.full(1, np.nan), None
        equations, inverses = factored
        standard = equations.solve(self.column_sums)
        gram = _by_difference(equations, self._plain_gram, self.column_sums, standard)
        if gram is None:
            gram = self._by_squares(equations, self.columns, standard)
        else:  # the outcome's own element counts N times in the likelihood, so it needs every digit
            of_outcome = [values[..., -1:] for values in standard]
            gram[-1:, -1:] = self._by_squares(equations, self.columns[:, -1:], of_outcome)
        return gram[None], np.array([equations.log_det]), State(equations, inverses, standard)

    @cached_property
    def _plain_gram(self) -> Floats:
        return self.columns.T @ self.columns

    def _by_squares(self, equations: Equations, columns: Floats, standard: list[Floats]) -> Floats:
        """Return columns'V⁻¹columns as a sum of squares, which keeps its digits when Ψ is large."""
        residuals = self.structure.design.times(equations.coefficients(standard))
        residuals -= columns
        flats = [residuals, *map(stacked, standard)]
        return sum((flat.T @ flat for flat in flats), np.zeros(1))

    def _weighted_squares(self, state: State, coefficients: list[Floats]) -> Floats:
        """Return b'Z'V⁻¹Zb (k, k), for any coefficients b, which are (q, m, k) for each factor.

        For b = Λv it is v'v - v'A⁻¹v. That needs no rows, but loses its digits if Λ is tiny.
        """
        equations = state.equations
        standard = list(map(mix, state.inverses, coefficients))
        plain = sum((x.T @ x for x in map(stacked, standard)), np.zeros(1))
        gram = plain - equations.inverse_form(standard)
        if _keeps_digits(gram, plain):
            return gram
        columns = self.structure.design.times(coefficients)
        predicted = equations.solve(self.structure.design.sums(columns))
        return self._by_squares(equations, columns, predicted)

    def _blocks(self) -> Iterator[tuple[int, slice, slice]]:
        """Yield each block's factor, its coefficients among the factor's, and its place in θ."""
        places = zip(self.space.blocks, block_spans(self.space), self.space.spans, strict=False)
        return ((block.level, rows, span) for block, rows, span in places)

    def _differentiate(self, point: Point, standardize: Floats, detail: Detail) -> Derivatives:
        state: State = point.state
        sums = state.sums(standardize[0])
        n = self.space.spans[-1].stop
        width = standardize.shape[-1]
        slopes = np.empty((n, width, width))
        own = np.zeros((n, n))  # tr(V⁻¹VₐV⁻¹V_b), from each unit with itself alone
        totals = []
        for factor, rows, span in self._blocks():
            part = sums[factor][rows]
            q = len(part)
            squares = np.array([a.T @ b for a in part for b in part])
            slopes[span] = np.tensordot(units(q), squares, 1)
            precisions = state.precisions[factor][rows, rows].reshape(q * q, -1)
            totals.append(precisions.sum(axis=1).reshape(q, q))
            own[span, span] = sandwich((precisions @ precisions.T).reshape(q, q, q, q))
        trace = np.concatenate([svec(total) for total in totals])
        traces = np.zeros((3, n, n))
        if detail != "score":
            traces[2] = self._squares_of_slopes(state, sums, -1)
        if detail == "rough":
            traces[0] = traces[2] + _STEADYING * own
        elif detail == "exact":
            traces[0] = self._trace_of_products(point.theta[0], state, trace)
            traces[1] = sum(self._squares_of_slopes(state, sums, p) for p in range(width - 1))
        kind = AverageDerivatives if detail == "rough" else Derivatives
        by_block = [total[None] for total in totals]
        return kind(self.reml, self.dof, by_block, trace[None], traces[None], slopes[None])

    def _squares_of_slopes(self, state: State, sums: list[Floats], column: int) -> Floats:
        """Return h'VₐV⁻¹V_bh (n, n), for one column h of V⁻¹[X y]."""
        n = self.space.spans[-1].stop
        changes = [np.zeros((len(values), len(values), n)) for values in sums]
        for factor, rows, span in self._blocks():
            q = rows.stop - rows.start
            changes[factor][rows, rows, span] = units(q).T.reshape(q, q, -1)
        moved = [values[..., column].T @ x for values, x in zip(sums, changes, strict=True)]
        return self._weighted_squares(state, moved)

    def _trace_of_products(self, theta: Floats, state: State, trace: Floats) -> Floats:
        """Return tr(V⁻¹VₐV⁻¹V_b), which is minus the derivative of the exact tr(V⁻¹Vₐ).

        The trace itself needs all of A⁻¹. The differences go into the cones, so they serve at a
        boundary too.
        """
        psis = self.space.psis(theta)
        out = np.zeros((len(trace), len(trace)))
        for number, (factor, rows, span) in enumerate(self._blocks()):
            steps = _steps(state.precisions[factor][rows, rows])
            changes = []
            for step in steps:
                moved = [psi + step if k == number else psi for k, psi in enumerate(psis)]
                changes.append(trace - self._trace(moved))
            out[span] = np.linalg.solve(svec(steps), np.array(changes))
        return (out + out.T) / 2

    def _trace(self, psis: list[Floats]) -> Floats:
        factored = self.equations(psis)
        if factored is None:
            return np.full(self.space.spans[-1].stop, np.nan)
        totals = [part.sum(axis=-1) for part in _precisions(*factored)]
        return np.concatenate([svec(totals[k][rows, rows]) for k, rows, _ in self._blocks()])

    def blended_products(self, point: Point, weights: Floats) -> Floats:
        """Return the sum of weights[a, b] times H'VₐV⁻¹V_bH over the elements a and b of θ."""
        state: State = point.state
        sums = state.sums(standardizer(point.root, point.sigma2)[0, :, :-1])
        values, vectors = np.linalg.eigh(weights)
        total = np.zeros((self.n_fixed, self.n_fixed))
        for value, direction in zip(values, vectors.T, strict=True):
            changes = by_factor(self.space, self.space.psis(direction))
            total += value * self._weighted_squares(state, list(map(mix, changes, sums)))
        return total


def _steps(precisions: Floats) -> Floats:
    """Return small matrices of rank one (n, q, q) that span the changes of one block's Ψ."""
    weights = einsum("iim->m", precisions)  # so that the best known units set the scale
    values, axes = np.linalg.eigh(precisions @ weights / weights.sum())
    axes = axes / np.sqrt(np.maximum(values, 1e-12 * values[-1]))
    row, column = pairs(len(axes))
    directions = (axes[:, row] + axes[:, column]).T / 2
    return _STEP * directions[:, :, None] * directions[:, None, :]
