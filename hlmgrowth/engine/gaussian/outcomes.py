"""Several outcomes, stacked, whose level-1 errors have one covariance Σ on each occasion.

`Batched` serves such a model as it is. `ByOccasion` is the same likelihood for two levels, several
times as fast: it weights each occasion by the inverse A of Σ's block for the outcomes that it has.
Arrays are (..., occasions) or (..., subjects), and hold zeros for the outcomes that are missing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Bools, Floats, Ints, complex_step, einsum
from hlmgrowth.engine.gaussian.batched import Batched, root_in_cone
from hlmgrowth.engine.gaussian.derivatives import Derivatives, Detail
from hlmgrowth.engine.gaussian.likelihood import Likelihood, Point
from hlmgrowth.engine.gaussian.problem import LinearProblem
from hlmgrowth.engine.gaussian.traces import unit_forms
from hlmgrowth.engine.gaussian.whitening import ErrorModel, ErrorRows
from hlmgrowth.engine.grouping import Grouping
from hlmgrowth.engine.symmetric import pairs, sandwich, svec

_CELLS = 120_000  # numbers in the largest array of a piece
_MOST_HELD = 5_000_000  # numbers; beyond this the derivatives solve each piece again
_MANY_SUBJECTS = 50  # for each fixed effect, from which the information need only be rough


class Piece(NamedTuple):
    """Some subjects with the same number of occasions: all their first ones, then their second."""

    z: Floats  # (q, n): the working random columns, each of one outcome
    columns: Floats  # (K, P + 1, n): the working [X y] of each outcome
    patterns: Ints  # (n,): which outcomes each occasion has
    n_subjects: int

    def by_subject(self, values: Floats) -> Floats:
        n_each = len(self.patterns) // self.n_subjects
        return values.reshape(*values.shape[:-1], n_each, self.n_subjects).sum(axis=-2)

    def to_occasions(self, values: Floats) -> Floats:
        return np.tile(values, len(self.patterns) // self.n_subjects)


class Solved(NamedTuple):
    """One piece at one θ."""

    gram: Floats  # (q, q, m): G = Z'AZ
    posterior: Floats  # (q, q, m): M = (Ψ⁻¹ + G)⁻¹
    solved: Floats  # (K, P + 1, n): V⁻¹[X y]


@dataclass(frozen=True, eq=False, kw_only=True)
class ByOccasion(Batched):
    """The likelihood of several outcomes at two levels."""

    pieces: list[Piece]
    seen: Bools  # (patterns, K): the outcomes that each pattern has
    owners: Ints  # (q,): the outcome of each random column
    places: ErrorRows  # one value of each outcome, on the same occasion

    @property
    def large(self) -> bool:
        return sum(piece.n_subjects for piece in self.pieces) > _MANY_SUBJECTS * self.n_fixed

    def _sigma(self, alpha: Floats) -> Floats:
        assert self.errors is not None
        return relative_sigma(self.errors, self.places, alpha)

    def _precisions(self, alpha: Floats) -> tuple[Floats, Floats]:
        """Return A (patterns, K, K), and the log-determinant of each pattern's block of Σ."""
        both = self.seen[:, :, None] & self.seen[:, None]
        factors = np.linalg.cholesky(np.where(both, self._sigma(alpha), np.eye(both.shape[-1])))
        inverses = np.linalg.inv(factors)
        log_dets = 2 * np.log(einsum("pkk->pk", factors)).sum(axis=1)
        return (inverses.swapaxes(1, 2) @ inverses) * both, log_dets

    def on_z(self, piece: Piece, values: Floats) -> Floats:
        """Return each subject's Z'·values (q, c, m), for values (K, c, n)."""
        return np.array(
            [piece.by_subject(z * values[k]) for z, k in zip(piece.z, self.owners, strict=True)]
        )

    def z_forms(self, piece: Piece, tables: Floats) -> Floats:
        """Return each subject's Z'BZ (..., q, q, m), for each pattern's B (..., patterns, K, K)."""
        q = len(piece.z)
        out = np.empty((*tables.shape[:-3], q, q, piece.n_subjects))
        by_occasion = np.moveaxis(tables, -3, -1).take(piece.patterns, axis=-1)
        for a, b in zip(*pairs(q), strict=True):
            weights = by_occasion[..., self.owners[a], self.owners[b], :]
            out[..., a, b, :] = out[..., b, a, :] = piece.by_subject(
                piece.z[a] * piece.z[b] * weights
            )
        return out

    def _factorize(self, theta: Floats) -> tuple[Floats, Floats, Any]:
        gram: Floats = np.zeros_like(self.within[0])
        log_det = 0.0
        states = []
        is_held = sum(piece.columns.size for piece in self.pieces) <= _MOST_HELD
        try:
            with np.errstate(all="ignore"):  # a trial far out may overflow, and is then rejected
                root = root_in_cone(self.space.psis(theta[0])[0])
                precisions, log_dets = self._precisions(theta[0, self.space.free])
                for piece in self.pieces:
                    its_gram, its_log_det, state = self._absorb_piece(piece, root, precisions)
                    gram += its_gram
                    log_det += its_log_det + log_dets.take(piece.patterns).sum()
                    states.append(state if is_held else None)
        except np.linalg.LinAlgError:
            log_det = np.nan
        if not (np.isfinite(log_det) and np.isfinite(gram).all()):
            return np.full_like(self.within, np.nan), np.array([np.nan]), None
        return gram[None], np.array([log_det]), (root, precisions, states)

    def _absorb_piece(
        self, piece: Piece, root: Floats, precisions: Floats
    ) -> tuple[Floats, float, Solved]:
        """Absorb the subjects' effects. Sums of residuals keep their digits when Ψ is large."""
        weights = np.moveaxis(precisions, 0, -1).take(piece.patterns, axis=-1)
        gram = self.z_forms(piece, precisions)
        scaled = stacks.times(stacks.transpose(stacks.times(gram, root)), root)
        whitener, log_dets = stacks.ridge_root(scaled)
        half = stacks.times(whitener, root.T)
        white = stacks.product(half, self.on_z(piece, stacks.product(weights, piece.columns)))
        standard = stacks.product(stacks.transpose(whitener), white)
        residuals = piece.columns.copy()
        for z, k, effects in zip(
            piece.z, self.owners, np.tensordot(root, standard, 1), strict=True
        ):
            residuals[k] -= z * piece.to_occasions(effects)
        solved = stacks.product(weights, residuals)
        total = (residuals @ solved.swapaxes(1, 2)).sum(axis=0)
        total += (standard @ standard.swapaxes(1, 2)).sum(axis=0)
        posterior = stacks.product(stacks.transpose(half), half)
        return (total + total.T) / 2, float(log_dets.sum()), Solved(gram, posterior, solved)

    def _differentiate(self, point: Point, standardize: Floats, detail: Detail) -> Derivatives:
        root, precisions, states = point.state
        alpha = point.theta[0, self.space.free]
        sums = _Sums(self, precisions, complex_step(self._sigma, alpha), standardize.shape[-1])
        for piece, held in zip(self.pieces, states, strict=True):
            state = held or self._absorb_piece(piece, root, precisions)[2]
            sums.add(piece, state, standardize[0], detail)
        parts = (sums.trace[None], sums.traces[None], sums.slopes[None])
        return Derivatives(self.reml, self.dof, [sums.precision[None]], *parts)


def relative_sigma(errors: ErrorModel, places: ErrorRows, alpha: Floats) -> Floats:
    """Return Σ/σ² (K, K), given one value of each outcome on the same occasion."""
    sd = np.exp(places.log_variance(errors, alpha) / 2)
    if not errors.n_correlation:
        return np.diag(sd * sd)
    at = places.coordinates
    return (
        sd[:, None]
        * errors.correlate(alpha[: errors.n_correlation], at[..., None], at[:, None])
        * sd
    )


class _Sums:
    """Running sums for the fields of `Derivatives`, in the full coordinates.

    With E = I - GM, Z'V⁻¹ is EZ'A, so every term is a small matrix for each subject or pattern.
    """

    def __init__(self, likelihood: ByOccasion, precisions: Floats, slopes: Floats, width: int):
        self._likelihood = likelihood
        self._psi, self._alpha = likelihood.space.spans
        self._sigma_slopes = slopes  # (a, K, K): Σₐ
        self._one_sided = precisions @ slopes[:, None]  # (a, patterns, K, K): AΣₐ
        self._two_sided = self._one_sided @ precisions  # AΣₐA
        q = len(likelihood.owners)
        n = self._alpha.stop
        self.precision: Floats = np.zeros((q, q))
        self.trace = np.zeros(n)
        self.traces = np.zeros((3, n, n))
        self.slopes = np.zeros((n, width, width))

    def add(self, piece: Piece, state: Solved, standardize: Floats, detail: Detail) -> None:
        """Add one piece's part of every sum that this much detail needs."""
        likelihood = self._likelihood
        solved = standardize.T @ state.solved  # (K, P + 1, n): [H d]
        on_z = likelihood.on_z(piece, solved)
        kept = -stacks.product(state.gram, state.posterior)
        stacks.diagonal(kept)[...] += 1
        precision = stacks.product(kept, state.gram)
        forms = likelihood.z_forms(piece, self._two_sided)  # (a, q, q, m): Z'AΣₐAZ
        counts = np.bincount(piece.patterns, minlength=self._one_sided.shape[1])
        self.precision += precision.sum(axis=-1)
        self.trace[self._psi] += svec(precision.sum(axis=-1))
        self.trace[self._alpha] += einsum("apkk->ap", self._one_sided) @ counts
        self.trace[self._alpha] -= _flat(forms) @ state.posterior.ravel()
        by_column = np.ascontiguousarray(on_z.swapaxes(0, 1))
        self.slopes[self._psi] += unit_forms(by_column, by_column)
        k, width, n = solved.shape
        squares = solved.reshape(k * width, n) @ solved.reshape(k * width, n).T
        squares = squares.reshape(k, width, k, width)
        self.slopes[self._alpha] += einsum("akl,kilj->aij", self._sigma_slopes, squares)
        if detail != "score":
            self._add_expected(piece, state, kept, precision, forms, counts)
        if detail == "exact":
            for number, columns in ((1, slice(-1)), (2, slice(-1, None))):
                parts = (solved[:, columns], on_z[:, columns])
                self._add_forms(self.traces[number], piece, state, kept, precision, *parts)

    def _add_expected(
        self,
        piece: Piece,
        state: Solved,
        kept: Floats,
        precision: Floats,
        forms: Floats,
        counts: Ints,
    ) -> None:
        """Add tr(V⁻¹VₐV⁻¹V_b)."""
        moved = stacks.product(state.posterior, forms)
        # E·forms·E' is (forms - G·moved)·E', summed over the subjects.
        left = forms - stacks.product(state.gram, moved)
        cross = svec(_flat(left, 2) @ _flat(kept, 1).T)
        spread = self._by_pattern(piece, self._row_variances(piece, state.posterior))
        transposed = self._one_sided.swapaxes(2, 3)
        within = _flat(self._one_sided * counts[:, None, None]) @ _flat(transposed).T
        within -= 2 * _flat(self._one_sided) @ _flat(spread @ self._two_sided).T
        within += _flat(moved) @ _flat(stacks.transpose(moved)).T
        _add_blocks(self.traces[0], _pair_traces(precision, precision), cross, within)

    def _add_forms(
        self,
        total: Floats,
        piece: Piece,
        state: Solved,
        kept: Floats,
        precision: Floats,
        solved: Floats,
        on_z: Floats,
    ) -> None:
        """Add the sum of h'VₐV⁻¹V_bh over some columns h (K, c, n), whose Z'h are `on_z`."""
        n_alpha = len(self._one_sided)
        tables = np.moveaxis(self._one_sided, 1, -1).take(piece.patterns, axis=-1)
        moved = np.array([self._likelihood.on_z(piece, stacks.product(x, solved)) for x in tables])
        moved = moved.reshape(n_alpha, *on_z.shape)  # Z'AΣₐh
        cross = svec(_flat(stacks.product(kept, moved), 2) @ _flat(on_z, 1).T)
        squares = self._by_pattern(piece, stacks.product(solved, stacks.transpose(solved)))
        within = einsum("akl,bplm,pmk->ab", self._sigma_slopes, self._one_sided, squares)
        within -= _flat(moved) @ _flat(stacks.product(state.posterior, moved)).T
        products = stacks.product(on_z, stacks.transpose(on_z))
        _add_blocks(total, _pair_traces(precision, products), cross, within)

    def _row_variances(self, piece: Piece, posterior: Floats) -> Floats:
        """Return ZMZ' (K, K, n) on each occasion."""
        owners = self._likelihood.owners
        out = np.zeros((len(piece.columns), len(piece.columns), len(piece.patterns)))
        for a, b in zip(*pairs(len(owners)), strict=True):
            part = piece.z[a] * piece.z[b] * piece.to_occasions(posterior[a, b])
            out[owners[a], owners[b]] += part
            if a != b:
                out[owners[b], owners[a]] += part
        return out

    def _by_pattern(self, piece: Piece, values: Floats) -> Floats:
        """Sum matrices (K, K, n) within patterns, giving (patterns, K, K)."""
        size = self._one_sided.shape[1]
        sums = [[np.bincount(piece.patterns, x, size) for x in row] for row in values]
        return np.moveaxis(np.array(sums), -1, 0)


def _flat(values: Floats, kept: int = 1) -> Floats:
    """Merge all axes but the first `kept`."""
    return values.reshape(*values.shape[:kept], int(np.prod(values.shape[kept:])))


def _pair_traces(first: Floats, second: Floats) -> Floats:
    """Return the sum over the subjects of tr(Eₐ·first·E_b·second)."""
    q = len(first)
    return sandwich((first.reshape(q * q, -1) @ second.reshape(q * q, -1).T).reshape((q,) * 4))


def _add_blocks(total: Floats, between: Floats, cross: Floats, within: Floats) -> None:
    """Add the parts for Ψ with Ψ, α with Ψ, and α with α to a symmetric matrix."""
    matrix = np.block([[between, cross.T], [cross, within]])
    total += (matrix + matrix.T) / 2


@dataclass(frozen=True, eq=False)
class OutcomesProblem(LinearProblem):
    """A problem of stacked outcomes. Its packed vector ends with Σ, and not with σ² and α.

    The reduction is of rows that were each divided by a guess of their outcome's level-1 SD.
    """

    places: ErrorRows | None = None  # one value of each outcome, on the same occasion

    @property
    def is_diagonal(self) -> bool:
        """Whether Σ is."""
        assert self.errors is not None
        return not self.errors.n_correlation

    def sigma(self, alpha_phi: Floats) -> Floats:
        """Return Σ (K, K). This is analytic in α and φ."""
        assert self.errors is not None and self.places is not None
        return np.exp(alpha_phi[-1]) * relative_sigma(self.errors, self.places, alpha_phi[:-1])

    def tail(self, alpha_phi: Floats) -> Floats:
        sigma = self.sigma(alpha_phi)
        return np.diag(sigma) if self.is_diagonal else sigma[pairs(len(sigma))]

    def read_tail(self, end: Floats) -> tuple[Floats, float] | None:
        assert self.places is not None
        size = len(self.places.offset)
        sigma = np.diag(end)
        if not self.is_diagonal:
            sigma = np.zeros((size, size))
            sigma[pairs(size)] = sigma.T[pairs(size)] = end
        try:
            root = np.linalg.cholesky(sigma).T
        except np.linalg.LinAlgError:
            return None
        left = np.sqrt(np.cumsum(np.square(root)[::-1], axis=0)[::-1])
        above = np.triu_indices(0 if self.is_diagonal else size, 1)
        logs = np.log(np.diag(sigma)) - self.places.offset
        alpha = np.append(np.arctanh(root[above] / left[above]), logs[1:] - logs[0])
        return alpha, float(np.exp(logs[0]))

    def likelihood(self, reml: bool) -> Likelihood:
        if self.hierarchy.schools is not None or not len(self.reduction.z):
            return self.batched(reml)
        assert self.places is not None
        pieces, seen, owners = self._occasions
        shared = self._shared(reml)
        shared["within"] = np.zeros_like(shared["within"])
        return ByOccasion(
            batches=[],
            errors=self.errors,
            school_weights=None,
            pieces=pieces,
            seen=seen,
            owners=owners,
            places=self.places,
            **shared,
        )

    @cached_property
    def _occasions(self) -> tuple[list[Piece], Bools, Ints]:
        """The pieces, the outcomes that each pattern has, and the outcome of each random column."""
        assert self.raw is not None and self.raw.errors is not None and self.places is not None
        rows = self.raw.rows
        size = len(self.places.offset)
        numbers, outcomes = np.divmod(self.raw.errors.coordinates[0].astype(np.intp), size)
        span = numbers.max() + 1
        keys, occasions = np.unique(rows.grouping.codes * span + numbers, return_inverse=True)
        values = np.full((size, len(keys)), -1)
        values[outcomes, occasions] = np.arange(len(outcomes))
        masks, patterns = np.unique(2 ** np.arange(size) @ (values >= 0), return_inverse=True)
        seen = (masks[:, None] >> np.arange(size)) % 2 == 1
        random = self.reduction.layout.random
        owners = np.array([outcomes[np.abs(rows.columns[k]).argmax()] for k in random])
        subjects = Grouping(keys // span, rows.grouping.n_groups)
        most = _CELLS // max(size * len(self.transform), self.space.n_free * len(random))
        pieces = []
        for n_each in np.unique(subjects.sizes).tolist():
            alike = np.flatnonzero(subjects.sizes == n_each)
            for some in np.array_split(alike, -(-len(alike) // max(most // n_each, 1))):
                at = (subjects.bounds[some] + np.arange(n_each)[:, None]).ravel()
                z, columns = self._working_columns(values[:, at], owners)
                pieces.append(Piece(z, columns, patterns[at], len(some)))
        return pieces, seen, owners

    def _working_columns(self, values: Ints, owners: Ints) -> tuple[Floats, Floats]:
        """Return Z (q, n) and [X y] (K, P + 1, n), given each outcome's value (K, n) or -1."""
        assert self.raw is not None
        rows = self.raw.rows
        reduction = self.reduction
        z = []
        columns = []
        for number, which in enumerate(values):
            level1 = rows.columns.take(which, axis=1) * (which >= 0)
            level2 = reduction.level2.take(rows.grouping.codes[which], axis=1)
            raw = np.vstack(
                [reduction.layout.combine(level1, level2), rows.y[which] * (which >= 0)]
            )
            columns.append(self.transform.T @ raw)
            z.append(
                reduction.basis.T @ level1[reduction.layout.random] * (owners == number)[:, None]
            )
        return np.sum(z, axis=0), np.array(columns)
