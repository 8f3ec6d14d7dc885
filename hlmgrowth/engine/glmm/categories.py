"""Families for events and categories."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special, stats

from hlmgrowth.engine.arrays import Bools, Floats, chunks, einsum
from hlmgrowth.engine.glmm.family import (
    EVEN_NODES,
    EVEN_WEIGHTS,
    Escape,
    Family,
    Mirror,
    Outcome,
    Start,
    Terms,
)
from hlmgrowth.engine.glmm.links import LATENT, Latent
from hlmgrowth.engine.symmetric import psd_root

_LOG_OF_ZERO = -1e100  # It is finite, so that its differences are zero and not NaN.


def _log_average(log_mean: Callable[[Floats], Floats], eta: Floats, root: Floats) -> Floats:
    """Return the log of `Family.average`, given the log of the mean as a function of η."""
    spread = np.linalg.norm(root, axis=1)
    total = np.array(-np.inf)
    for node, weight in zip(EVEN_NODES, EVEN_WEIGHTS, strict=True):
        total = np.logaddexp(total, np.log(weight) + log_mean(eta + node * spread))
    return total


def _log_odds(logs: Floats) -> Floats:
    """Return each category's log odds against all the others, from their log-probabilities."""
    logs = np.maximum(logs, _LOG_OF_ZERO)
    nothing = np.full_like(logs[:1], -np.inf)
    before = np.concatenate([nothing, np.logaddexp.accumulate(logs[:-1])])
    after = np.concatenate([np.logaddexp.accumulate(logs[:0:-1])[::-1], nothing])
    return logs - np.logaddexp(before, after)


@dataclass(frozen=True)
class Binomial(Family):
    """The number of events in a known number of trials."""

    name = "binomial"
    links = tuple(LATENT)
    bounded = True

    @property
    def latent(self) -> Latent:
        return LATENT[self.link]

    def start(self, outcome: Outcome) -> Start:
        y, trials = outcome
        mean = (y.sum() + 0.5) / (trials.sum() + 1)
        centre = self.latent.quantile(mean)
        step = np.clip((y / trials - mean) / np.exp(self.latent.log_pdf(centre)), -30, 30)
        return Start((centre + step)[None], np.empty(0))

    def terms(self, outcome: Outcome, eta: Floats, psi: Floats, order: int) -> Terms:
        return Terms(self.latent.binomial(*outcome, eta, order))

    def mirror(self, outcome: Outcome) -> Mirror | None:
        if self.latent.symmetric and (outcome.trials == 1).all():
            return Mirror(1 - 2 * outcome.y, self.latent.non_event)
        return None

    def constant(self, outcome: Outcome, psi: Floats) -> tuple[Floats | float, float]:
        y, n = outcome
        if (n == 1).all():
            return 0.0, 0.0
        return -np.log1p(n) - special.betaln(y + 1, n - y + 1), 0.0

    def rounding(self, outcome: Outcome) -> float:
        return 1e-15 * float(np.linalg.norm(outcome.trials - 1))

    def mean(self, eta: Floats, extras: Floats) -> Floats:
        return self.latent.cdf(eta)

    def unbound_mean(self, eta: Floats, extras: Floats) -> Floats:
        return eta

    def unbound_average(self, eta: Floats, root: Floats, extras: Floats) -> Floats:
        log_p = _log_average(lambda x: self.latent.log_cdf(x, 0)[0], eta, root)
        log_q = _log_average(lambda x: self.latent.log_sf(x, 0)[0], eta, root)
        return self.latent.quantile_from_logs(log_p, log_q)

    def bound(self, value: Floats) -> Floats:
        return self.latent.cdf(value)

    def draw(self, trials: Floats, eta: Floats, extras: Floats, rng: np.random.Generator) -> Floats:
        return rng.binomial(trials.astype(np.int64), self.latent.cdf(eta[0])).astype(float)

    def tails(self, outcome: Outcome, eta: Floats, extras: Floats) -> tuple[Floats, Floats]:
        law = stats.binom(outcome.trials, self.latent.cdf(eta[0]))
        return law.cdf(outcome.y - 1), law.cdf(outcome.y)

    def open_ends(self, outcome: Outcome) -> tuple[Bools, Bools]:
        return outcome.y == 0, outcome.y == outcome.trials


@dataclass(frozen=True)
class Categories(Family):
    """A family whose outcome is one of several categories. `mean` has a row for each."""

    n_categories: int
    bounded = True

    @property
    def latent(self) -> Latent:
        return LATENT[self.link]

    def _shares(self, outcome: Outcome) -> Floats:
        """Return each category's share of the rows, kept away from zero."""
        counts = np.bincount(outcome.y.astype(np.intp), minlength=self.n_categories) + 0.5
        return counts / counts.sum()

    @abstractmethod
    def log_mean(self, eta: Floats, extras: Floats) -> Floats:
        """Return the log of each category's probability."""

    def mean(self, eta: Floats, extras: Floats) -> Floats:
        return np.exp(self.log_mean(eta, extras))

    def unbound_mean(self, eta: Floats, extras: Floats) -> Floats:
        return _log_odds(self.log_mean(eta, extras))

    def bound(self, value: Floats) -> Floats:
        return special.expit(value)

    def draw(self, trials: Floats, eta: Floats, extras: Floats, rng: np.random.Generator) -> Floats:
        below = np.cumsum(self.mean(eta, extras), axis=0)[:-1]
        return np.count_nonzero(rng.random(len(trials)) > below, axis=0).astype(float)

    def tails(self, outcome: Outcome, eta: Floats, extras: Floats) -> tuple[Floats, Floats]:
        chances = self.mean(eta, extras)
        observed = (outcome.y.astype(np.intp), np.arange(len(outcome.y)))
        upto = np.cumsum(chances, axis=0)[observed]
        return upto - chances[observed], upto


@dataclass(frozen=True)
class Ordinal(Categories):
    """Ordered categories, with P(y ≤ k) = F(threshold k - η).

    ψ is the first threshold and the logarithms of the gaps.
    """

    name = "ordinal"
    links = tuple(LATENT)
    has_thresholds = True

    @property
    def n_extras(self) -> int:
        return self.n_categories - 1

    def start(self, outcome: Outcome) -> Start:
        shares = self._shares(outcome)
        upto = np.cumsum(shares)
        middles = self.latent.quantile(upto - shares / 2)[outcome.y.astype(np.intp)]
        return Start(middles[None], self.psi(self.latent.quantile(upto[:-1]), np.zeros(1)))

    def alpha(self, psi: Floats, shift: Floats) -> Floats:
        return np.cumsum(np.append(psi[0], np.exp(psi[1:]))) + shift

    def extras(self, alpha: Floats) -> Floats:
        return alpha

    def psi(self, extras: Floats, shift: Floats) -> Floats:
        return np.append(extras[:1] - shift, np.log(np.diff(extras)))

    def terms(self, outcome: Outcome, eta: Floats, psi: Floats, order: int) -> Terms:
        """Return the terms, whose two slots are the thresholds below and above a row's category."""
        latent = self.latent
        codes = outcome.y.astype(np.intp)
        cuts = np.concatenate([[-np.inf], self.alpha(psi, np.zeros(1)), [np.inf]])
        low, high = cuts[codes], cuts[codes + 1]
        value, densities = latent.category(low, high, eta)
        d1 = densities[:1] + densities[1:]
        if order == 1:
            return Terms([value, -d1], [densities])
        first, second = (densities * x for x in latent.pdf_slopes(latent.ends(low, high, eta)))
        d2 = first.sum(axis=0, keepdims=True)
        d3 = second.sum(axis=0, keepdims=True)
        mixed = first - d1 * densities
        return Terms(
            [value, -d1, d2 - d1**2, d1 * (3 * d2 - 2 * d1**2) - d3],
            [densities, -mixed, second - d2 * densities - 2 * d1 * mixed],
        )

    def from_slots(self, outcome: Outcome, psi: Floats, slots: Floats) -> Floats:
        number = np.arange(len(psi))[:, None]
        below = np.where(outcome.y > number, slots[0], 0.0)
        above = np.where(outcome.y >= number, slots[1], 0.0)
        moved = below + above
        return moved * np.append(1.0, np.exp(psi[1:]))[:, None]

    def log_mean(self, eta: Floats, extras: Floats) -> Floats:
        far = self.latent.far
        cuts = np.concatenate([[-np.inf], extras, [np.inf]])
        ends = np.clip(cuts.reshape(-1, *[1] * (eta.ndim - 1)) - eta, -far, far)
        with np.errstate(divide="ignore"):
            return self.latent.log_between(ends[:-1], ends[1:])

    def unbound_average(self, eta: Floats, root: Floats, extras: Floats) -> Floats:
        return _log_odds(_log_average(lambda x: self.log_mean(x, extras), eta, root))

    def escapes(self, outcome: Outcome) -> Iterator[Escape]:
        for k, unit in enumerate(np.eye(self.n_extras)):
            yield Escape(outcome.y == k, -np.ones(1), unit)
            yield Escape(outcome.y == k + 1, np.ones(1), -unit)


@dataclass(frozen=True)
class Nominal(Categories):
    """Unordered categories. Each η is the log odds of a category against the first."""

    name = "nominal"
    links = ("logit",)

    @property
    def n_predictors(self) -> int:
        return self.n_categories - 1

    def _indicators(self, outcome: Outcome, ndim: int) -> Floats:
        """Return (K, ..., rows), with `ndim` axes: one for a row's category, and else zero."""
        categories = np.arange(1, self.n_categories).reshape(-1, *[1] * (ndim - 1))
        return (outcome.y == categories).astype(float)

    def start(self, outcome: Outcome) -> Start:
        shares = self._shares(outcome)[:, None]
        step = self._indicators(outcome, 2) / shares[1:] - np.where(
            outcome.y == 0, 1 / shares[0], 0.0
        )
        return Start(np.log(shares[1:] / shares[0]) + np.clip(step, -30, 30), np.empty(0))

    def terms(self, outcome: Outcome, eta: Floats, psi: Floats, order: int) -> Terms:
        top = np.clip(eta.max(axis=0), 0, np.inf)
        chosen = self._indicators(outcome, eta.ndim)
        p = np.exp(eta - top)
        total = p.sum(axis=0) + np.exp(-top)
        p /= total
        terms = [(chosen * eta).sum(axis=0) - top - np.log(total), chosen - p]
        if order > 1:
            rest = np.eye(len(p))[..., None] - p
            second = -p[:, None] * rest
            terms += [second, second[:, None] * rest[:, :, None] - p[:, None, None] * second]
        return Terms(terms)

    def log_mean(self, eta: Floats, extras: Floats) -> Floats:
        return special.log_softmax(np.concatenate([np.zeros_like(eta[:1]), eta]), axis=0)

    def unbound_average(self, eta: Floats, root: Floats, extras: Floats) -> Floats:
        # The other categories' probabilities keep their digits when one rounds to 1.
        return _log_odds(np.log(np.maximum(self.average(eta, root, extras), 1e-300)))

    def average(self, eta: Floats, root: Floats, extras: Floats) -> Floats:
        square = psd_root(einsum("idn,jdn->nij", root, root), symmetric=True).transpose(1, 2, 0)
        (nodes, weights) = _normal_rule(len(eta))
        out = np.zeros((self.n_categories, eta.shape[1]))
        for rows in chunks(eta.shape[1], 1000):
            for part in chunks(len(nodes), 1000):
                etas = eta[:, None, rows] + nodes[part] @ square[..., rows]
                out[:, rows] += weights[part] @ self.mean(etas, extras)
        return out

    def escapes(self, outcome: Outcome) -> Iterator[Escape]:
        units = np.eye(self.n_categories)[:, 1:]
        for k, chosen_unit in enumerate(units):
            rows = outcome.y == k
            yield from (Escape(rows, chosen_unit - rival) for rival in np.delete(units, k, axis=0))


@cache
def _normal_rule(size: int) -> tuple[Floats, Floats]:
    """Return nodes (n, size) and weights for averaging over a standard normal vector.

    They are a grid in one or two dimensions, and Sobol's points in more.
    """
    if size > 2:
        points = stats.qmc.Sobol(size, scramble=False).random_base2(15) + 2.0**-16
        return special.ndtri(points), np.full(len(points), 1 / len(points))
    nodes = EVEN_NODES[::size]
    weights = size * EVEN_WEIGHTS[::size]
    places = np.indices([len(nodes)] * size).reshape(size, -1).T
    return nodes[places], weights[places].prod(axis=1)
