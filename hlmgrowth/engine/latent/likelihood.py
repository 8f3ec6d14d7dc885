"""The likelihood of all the indicators, and its gradient from posterior moments.

It is that of the traits' indicators, times that of the outcome's given those. No step inverts an
error variance, T or the traits' covariance, so each of them may be singular.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.latent.data import LatentData
from hlmgrowth.engine.symmetric import psd_root


class Parameters(NamedTuple):
    """Every number in the model, whether free or fixed, for O occasions with their own."""

    fixed: Floats  # (P,)
    tau: Floats  # (q, q), of the working random columns
    sigma2: Floats  # (O,)
    loadings: Floats  # (O, K)
    intercepts: Floats  # (O, K)
    variances: Floats  # (O, K)
    trait_loadings: Floats  # (J,)
    trait_intercepts: Floats  # (J,)
    trait_variances: Floats  # (J,)
    regression: Floats  # (L, W): of the traits on the covariates
    psi: Floats  # (L, L): the covariance of the traits, given the covariates

    def flat(self) -> Floats:
        return np.concatenate([array.ravel() for array in self])

    def filled_with(self, flat: Floats) -> "Parameters":
        """Return parameters of the same shapes, from a vector that is laid out as `flat()`."""
        arrays = []
        start = 0
        for array in self:
            arrays.append(flat[start : start + array.size].reshape(array.shape))
            start += array.size
        return Parameters(*arrays)


class TraitsGivenIndicators:
    """The likelihood of the traits' own indicators, and what those alone say of the traits."""

    def __init__(self, data: LatentData, at: Parameters) -> None:
        indicators = data.traits
        is_measured = data.trait_of_indicator[:, None] == np.arange(data.n_traits)
        self.loadings = at.trait_loadings[:, None] * is_measured  # (J, L)
        cross = at.psi @ self.loadings.T
        self.inverses, log_determinant = indicators.invert(
            self.loadings @ cross + np.diag(at.trait_variances)
        )
        prior = at.regression @ data.covariates
        residuals = indicators.filled - at.trait_intercepts[:, None] - self.loadings @ prior
        self.weighted = indicators.multiply(self.inverses, residuals)
        self.deviance = log_determinant + np.vdot(residuals, self.weighted)
        self.gains = cross @ self.inverses  # (patterns, L, J)
        self.means = prior + cross @ self.weighted  # (L, m)
        self.covariances = at.psi - self.gains @ cross.T  # (patterns, L, L)


class Evaluation:
    """The model at one set of parameters. It raises `LinAlgError` where there is no density.

    A subject has D = q + L effects: the random coefficients, and how far each trait is from what
    its own indicators say. A row's *curve* is the latent outcome without its level-1 error.
    """

    def __init__(self, data: LatentData, random: Floats, at: Parameters) -> None:
        """`random` holds the working random columns (q, N)."""
        self._data = data
        self._at = at
        self._q = len(random)
        self._traits = TraitsGivenIndicators(data, at)
        outcome = data.outcome
        codes = data.subjects.codes

        # The last row collects the effects that no trait multiplies.
        owners = np.append(np.arange(data.n_traits), -1)
        sums = (at.fixed * (data.trait_of_effect == owners[:, None])) @ data.fixed
        self._columns = np.vstack([random, sums[:-1]])
        self._expected = sums[-1] + (sums[:-1] * self._traits.means.take(codes, 1)).sum(axis=0)

        occasions = outcome.pattern_occasions
        loadings = at.loadings[occasions]
        shared = at.sigma2[occasions, None, None] * loadings[:, :, None] * loadings[:, None, :]
        own = at.variances[occasions, :, None] * np.eye(loadings.shape[1])
        self._inverses, log_determinant = outcome.invert(shared + own)
        self._weights = einsum("pij,pj->pi", self._inverses, loadings)
        self._precision = (self._weights * loadings).sum(axis=1)[outcome.patterns.codes]

        row_loadings = outcome.by_case(at.loadings)
        residuals = outcome.filled - outcome.by_case(at.intercepts) - row_loadings * self._expected
        self._weighted = outcome.multiply(self._inverses, residuals)
        self._pull = (row_loadings * self._weighted).sum(axis=0)
        deviance = log_determinant + np.vdot(residuals, self._weighted) + self._integrate()
        n_values = outcome.present.sum() + data.traits.present.sum()
        self.llf = float(-(deviance + self._traits.deviance + n_values * np.log(2 * np.pi)) / 2)

    def _integrate(self) -> float:
        """Find the posterior of the subjects' effects, and return what they add to the deviance."""
        subjects = self._data.subjects
        q = self._q
        size = len(self._columns)
        self.information = np.empty((size, size, subjects.n_groups))
        self._totals = np.empty((size, subjects.n_groups))
        for i, column in enumerate(self._columns):
            self._totals[i] = subjects.sums(column * self._pull)
            weighted = column * self._precision
            for j in range(i + 1):
                self.information[i, j] = subjects.sums(weighted * self._columns[j])
                self.information[j, i] = self.information[i, j]

        prior_root = np.zeros_like(self.information)
        prior_root[:q, :q] = psd_root(self._at.tau)[:, :, None]
        trait_roots = np.moveaxis(psd_root(self._traits.covariances), 0, -1)
        prior_root[q:, q:] = trait_roots.take(self._data.traits.patterns.codes, 2)
        transposed = stacks.transpose(prior_root)
        gram = stacks.product(transposed, stacks.product(self.information, prior_root))
        inverse_root, log_determinants = stacks.ridge_root(gram)
        root = stacks.product(prior_root, stacks.transpose(inverse_root))
        self.covariances = stacks.gram(root)  # (D, D, m)
        self.effects = stacks.apply(self.covariances, self._totals)  # (D, m)
        return float(log_determinants.sum() - np.vdot(self.effects, self._totals))

    @cached_property
    def _shift(self) -> Floats:
        """What the subject's effects add to each row's curve."""
        return (self._columns * self.effects.take(self._data.subjects.codes, 1)).sum(axis=0)

    @cached_property
    def _remaining_pull(self) -> Floats:
        """The derivative of the log-likelihood in each row's curve."""
        return self._pull - self._precision * self._shift

    @property
    def trait_scores(self) -> Floats:
        """The posterior means (L, m) of the traits."""
        return self._traits.means + self.effects[self._q :]

    @property
    def curves(self) -> Floats:
        """The posterior mean (N,) of each row's curve."""
        return self._expected + self._shift

    @property
    def outcome_scores(self) -> Floats:
        """The posterior mean (N,) of each row's latent outcome."""
        sigma2 = self._at.sigma2[self._data.outcome.case_occasions]
        return self.curves + sigma2 * self._remaining_pull

    def gradient(self) -> Parameters:
        """Return the derivative in every number, taking each cell of a matrix as its own."""
        q = self._q
        codes = self._data.subjects.codes
        # The posterior covariance of the effects with each row's curve.
        with_curve = np.zeros_like(self._columns)
        for j, column in enumerate(self._columns):
            with_curve += self.covariances[:, j].take(codes, 1) * column
        # The first derivative in the effects' prior means, and minus the second.
        slopes = self._totals - stacks.apply(self.information, self.effects)
        absorbed = stacks.product(self.information, self.covariances)
        curvatures = self.information - stacks.product(absorbed, self.information)
        return Parameters(
            self._fixed_gradient(with_curve[q:]),
            (slopes[:q] @ slopes[:q].T - curvatures[:q, :q].sum(axis=2)) / 2,
            *self._outcome_gradient((with_curve * self._columns).sum(axis=0)),
            *self._trait_gradient(slopes[q:], curvatures[q:, q:]),
        )

    def _fixed_gradient(self, traits_with_curve: Floats) -> Floats:
        data = self._data
        pull = self._remaining_pull
        scores = self.trait_scores.take(data.subjects.codes, 1)
        pulls = np.vstack([pull * scores - self._precision * traits_with_curve, pull])
        return (data.fixed @ pulls.T)[np.arange(len(data.fixed)), data.trait_of_effect]

    def _outcome_gradient(self, curve_variances: Floats) -> tuple[Floats, ...]:
        """Differentiate in σ² and in the outcome's loadings, intercepts and error variances."""
        outcome = self._data.outcome
        at = self._at
        pull = self._remaining_pull
        errors = self._weighted - self._weights.T.take(outcome.patterns.codes, 1) * self._shift
        counts = outcome.patterns.sizes[:, None]
        spread = outcome.patterns.sums(curve_variances)[:, None]
        in_occasion = outcome.pattern_occasions == np.arange(len(at.sigma2))[:, None]
        # By pattern: the sums over its rows of V⁻¹λ, and of the diagonal of V⁻¹.
        precisions = (self._weights * at.loadings[outcome.pattern_occasions]).sum(axis=1)[:, None]
        along = self._weights * (counts - spread * precisions)
        diagonal = counts * einsum("pii->pi", self._inverses) - spread * self._weights**2

        by_shared = outcome.sum_by_occasion(errors * pull) - in_occasion @ along
        by_curve = outcome.sum_by_occasion(errors * self.curves)
        return (
            (by_shared * at.loadings).sum(axis=1) / 2,
            by_curve - in_occasion @ (spread * self._weights) + at.sigma2[:, None] * by_shared,
            outcome.sum_by_occasion(errors),
            (outcome.sum_by_occasion(errors**2) - in_occasion @ diagonal) / 2,
        )

    def _trait_gradient(self, slopes: Floats, curvatures: Floats) -> tuple[Floats, ...]:
        """Differentiate in the traits' loadings, intercepts, error variances, regression and Ψ."""
        data = self._data
        given = self._traits
        patterns = data.traits.patterns
        size = data.n_traits
        counts = patterns.sizes[:, None, None]
        sums = [patterns.sums(row) for row in curvatures.reshape(size * size, len(patterns.codes))]
        curvature = np.reshape(sums, (size, size, patterns.n_groups)).transpose(2, 0, 1)
        gains = given.gains.swapaxes(1, 2)  # (patterns, J, L)

        errors = given.weighted - data.traits.multiply(gains, slopes)
        pulls = slopes + given.loadings.T @ errors
        own_precision = (counts * given.inverses).sum(axis=0)
        precision = own_precision + (gains @ curvature @ given.gains).sum(axis=0)
        passed = np.eye(size) - given.gains @ given.loadings
        trait_precision = given.loadings.T @ own_precision @ given.loadings
        trait_precision += (passed.swapaxes(1, 2) @ curvature @ passed).sum(axis=0)
        uncertain = (counts * gains - gains @ curvature @ given.covariances).sum(axis=0)
        by_loading = errors @ self.trait_scores.T - uncertain
        return (
            by_loading[np.arange(len(by_loading)), data.trait_of_indicator],
            errors.sum(axis=1),
            (np.square(errors).sum(axis=1) - np.diag(precision)) / 2,
            pulls @ data.covariates.T,
            (pulls @ pulls.T - trait_precision) / 2,
        )
