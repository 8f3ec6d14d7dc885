"""The likelihood of a mixture and its gradient, for a batch of search vectors at once.

In a class, a subject's rows have the covariance σ²(I + ZΛΛ'Z'), where σΛ is the root of T. With the
residuals e from the class's curve, A = I + Λ'Z'ZΛ and the standardized effects b = A⁻¹Λ'Z'e, minus
twice the log density is n·log σ² + log|A| + (e'e - b'Λ'Z'e)/σ², apart from a constant.

The axes of an array are the starts, the classes, those of a small matrix, and the subjects.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, Ints, einsum
from hlmgrowth.engine.mixture.problem import MixtureProblem, Sums
from hlmgrowth.engine.mixture.shape import Classes
from hlmgrowth.engine.symmetric import pairs

_CELLS = 16_000  # starts × classes × subjects in one piece of work


class Classification(NamedTuple):
    """What one search vector says of each subject."""

    llf: Floats  # (m,)
    prior: Floats  # (K, m): the probability of each class, from the membership columns alone
    posterior: Floats  # (K, m)


class Piece:
    """The densities of a run of subjects in every class, for some starts."""

    def __init__(self, sums: Sums, classes: Classes) -> None:
        self._sums = sums
        n_starts, n_classes, _ = classes.effects.shape
        self._precision = np.exp(-classes.log_variances)[..., None]
        self._roots = classes.roots * np.sqrt(self._precision)[..., None]
        # The residuals are C times this.
        self._contrast = np.concatenate([-classes.effects, np.ones((n_starts, n_classes, 1))], -1)
        self._z_residuals = np.tensordot(self._contrast, sums.zc, 1)

        transposed = self._roots.swapaxes(-1, -2)
        inverse_root, log_det = stacks.ridge_root(_congruence(transposed, sums.zz))
        self._inverse = stacks.product(stacks.transpose(inverse_root), inverse_root)
        projected = transposed @ self._z_residuals
        self._effects = stacks.apply(self._inverse, projected)
        self._squares = np.tensordot(_pair_products(self._contrast), sums.cc, 1)
        self._squares -= einsum("...im,...im->...m", projected, self._effects)
        self._squares *= self._precision

        # With the intercept alone, all subjects have the same prior.
        columns = sums.membership if len(sums.membership) > 1 else sums.membership[:, :1]
        log_odds = classes.logits @ columns
        self.prior, log_total = _normalize(log_odds)
        log_det = log_det + classes.log_variances[..., None] * sums.sizes
        joint = (log_odds - log_total[:, None] - log_det / 2) - self._squares / 2
        self.posterior, log_density = _normalize(joint)
        self.llf = log_density + sums.constant

    def effect_scores(self) -> Floats:
        """Return each subject's slopes (b, K, P, m) in the effects, given its class."""
        sums = self._sums
        whole = sums.cc[_pair_places(len(sums.zc))]
        by_row = np.tensordot(self._contrast, whole, 1)
        by_row -= einsum("pim,bkim->bkpm", sums.zc, self._roots @ self._effects)
        return (by_row * self._precision[..., None])[:, :, :-1]

    def slopes(self) -> Classes:
        """Return the slopes of these subjects' log-likelihood in every class's parameters."""
        sums = self._sums
        posterior = self.posterior
        effects = self._roots @ self._effects
        weighted = effects * posterior[:, :, None]

        whole = np.tensordot(posterior, sums.cc.T, 1)[..., _pair_places(len(sums.zc))]
        by_effect = (whole @ self._contrast[..., None])[..., 0]
        by_effect -= np.tensordot(weighted, sums.zc, ((2, 3), (1, 2)))

        # The slope in Λ is Σ p·((Z'e - Z'ZΛb)b'/σ² - Z'ZΛA⁻¹).
        left_over = self._z_residuals - stacks.apply(sums.zz, effects)
        left_over *= posterior[:, :, None]
        by_root = left_over @ self._effects.swapaxes(-1, -2) * self._precision[..., None]
        by_root -= self._log_det_slopes()

        by_variance = einsum("bkm,bkm->bk", posterior, self._squares) - posterior @ sums.sizes
        by_variance -= (by_root * self._roots).sum(axis=(-1, -2))
        return Classes(
            by_effect[..., :-1] * self._precision,
            by_root * np.sqrt(self._precision)[..., None],
            by_variance / 2,
            np.tensordot(posterior - self.prior, sums.membership.T, 1),
        )

    def error_moments(self) -> Floats:
        """Return each subject's S (columns, columns, m) for the first start.

        With the columns D = [Z X y], DSD' is the expected square of the errors over σ².
        """
        n_random = self._roots.shape[-1]
        combinations = np.concatenate(
            [
                -self._roots @ self._effects,
                np.repeat(self._contrast[..., None], len(self._sums.sizes), axis=-1),
            ],
            axis=2,
        )[0]
        weights = (self.posterior * self._precision)[0]
        moments = einsum("kim,kjm->ijm", combinations * weights[:, None], combinations)
        spreads = einsum("kia,kabm,kjb->kijm", self._roots[0], self._inverse[0], self._roots[0])
        moments[:n_random, :n_random] += (spreads * self.posterior[0, :, None, None]).sum(axis=0)
        return moments

    def _log_det_slopes(self) -> Floats:
        """Return Σ p·Z'ZΛA⁻¹. If the classes share A, the first class gets all of it."""
        n_starts, n_classes, _ = self.posterior.shape
        shares_a = self._inverse.shape[1] < n_classes
        inverse = self._inverse if shares_a else self._inverse * self.posterior[:, :, None, None]
        products = np.tensordot(inverse, self._sums.zz, (-1, -1))
        slopes = np.zeros((n_starts, n_classes, *self._roots.shape[2:]))
        slopes[:, : inverse.shape[1]] = einsum("bkdjic,bkcd->bkij", products, self._roots)
        return slopes


@np.errstate(all="ignore")
def evaluate(problem: MixtureProblem, x: Floats) -> tuple[Floats, Floats]:
    """Return the log-likelihoods (b,) and gradients (b, size) of search vectors (b, size).

    Where they cannot be computed, the log-likelihood is minus infinity and the gradient is zero.
    """
    llf = np.zeros(len(x))
    gradient = np.zeros(x.shape)
    for starts, classes in _in_parts(problem, x):
        totals = None
        for sums in problem.blocks:
            piece = Piece(sums, classes)
            llf[starts] += piece.llf.sum(axis=-1)
            slopes = piece.slopes()
            totals = slopes if totals is None else Classes(*map(np.add, totals, slopes))
        assert totals is not None
        gradient[starts] = problem.shape.gradient(totals)
    failed = ~np.isfinite(llf + gradient.sum(axis=1))
    llf[failed] = -np.inf
    gradient[failed] = 0
    return llf, gradient


@np.errstate(all="ignore")
def alpha_gradient(problem: MixtureProblem, x: Floats) -> Floats:
    """Return the slopes of the log-likelihood in the level-1 parameters, at one search vector.

    For whitened errors ε and the derivative Ω of their covariance, each is E(ε'Ωε/σ² - tr Ω)/2.
    """
    gradient = np.zeros(len(problem.alpha))
    if not len(gradient):
        return gradient
    classes = problem.shape.split(x[None])
    moments = np.concatenate([Piece(sums, classes).error_moments() for sums in problem.blocks], -1)
    for subjects, columns, whitener in problem.whitened:
        assert whitener is not None
        action = whitener.differentiate(columns)
        weighted = stacks.product(moments[..., subjects], columns)
        squares = einsum("canm,cnm->a", action.products, weighted)
        gradient[whitener.touched] += (squares - action.trace.sum(axis=1)) / 2
    return gradient


@np.errstate(all="ignore")
def subject_likelihoods(problem: MixtureProblem, x: Floats) -> Floats:
    """Return each subject's log-likelihood (b, m) at search vectors (b, size)."""
    llf = np.empty((len(x), problem.n_subjects))
    for starts, classes in _in_parts(problem, x):
        for sums in problem.blocks:
            llf[starts, sums.subjects] = Piece(sums, classes).llf
    return llf


@np.errstate(all="ignore")
def classify(problem: MixtureProblem, x: Floats) -> Classification:
    """Return each subject's likelihood and class probabilities at one search vector."""
    classes = problem.shape.split(x[None])
    llf = np.empty(problem.n_subjects)
    prior = np.empty((problem.shape.n_classes, problem.n_subjects))
    posterior = np.empty_like(prior)
    for sums in problem.blocks:
        piece = Piece(sums, classes)
        llf[sums.subjects] = piece.llf[0]
        prior[:, sums.subjects] = piece.prior[0]
        posterior[:, sums.subjects] = piece.posterior[0]
    return Classification(llf, prior, posterior)


def _in_parts(problem: MixtureProblem, x: Floats) -> Iterator[tuple[slice, Classes]]:
    """Yield runs of the starts that fit the cache, with their parameters."""
    width = problem.shape.n_classes * len(problem.blocks[0].sizes)
    n_parts = -(-len(x) * width // _CELLS)
    step = -(-len(x) // n_parts)
    for first in range(0, len(x), step):
        starts = slice(first, first + step)
        yield starts, problem.shape.split(x[starts])


def _normalize(log_weights: Floats) -> tuple[Floats, Floats]:
    """Return the classes' probabilities (b, K, m), and the log (b, m) of their weights' sum."""
    top = log_weights.max(axis=1, keepdims=True)
    # Without the floor, weights that underflow take a hundred times as long to work with.
    weights = np.exp(np.maximum(log_weights - top, -200.0))
    total = weights.sum(axis=1, keepdims=True)
    weights /= total
    return weights, (top + np.log(total))[:, 0]


def _congruence(a: Floats, matrices: Floats) -> Floats:
    """Return A·M·A' for every A of (..., q, q) and every M of (q, q, m)."""
    return np.tensordot(a[..., :, None, :, None] * a[..., None, :, None, :], matrices, 2)


def _pair_products(vectors: Floats) -> Floats:
    """Return the weights that turn the lower triangle of a symmetric M into v'Mv."""
    first, second = pairs(vectors.shape[-1])
    return vectors[..., first] * vectors[..., second] * np.where(first == second, 1.0, 2.0)


@cache
def _pair_places(size: int) -> Ints:
    """Return where each element of a symmetric matrix stands in its lower triangle."""
    first, second = pairs(size)
    places = np.empty((size, size), np.intp)
    places[first, second] = places[second, first] = np.arange(len(first))
    return places
