"""Fit several numbers of classes, and test each against one fewer by the parametric bootstrap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from hlmgrowth.core.enumeration import ClassTest
from hlmgrowth.core.kind import FitOptions, Refittable
from hlmgrowth.engine.mixture.coordinates import Parameters
from hlmgrowth.engine.mixture.exploring import SAME_PEAK
from hlmgrowth.engine.mixture.growing import Effort, improve, replicate_ratio
from hlmgrowth.engine.mixture.problem import MixtureProblem
from hlmgrowth.engine.threads import single_blas_thread
from hlmgrowth.errors import ConvergenceWarning, DataWarning, warn
from hlmgrowth.inference import runner
from hlmgrowth.kinds.mixture import cautions
from hlmgrowth.kinds.mixture.fit import MixtureFitted
from hlmgrowth.kinds.mixture.kind import MixtureKind, search
from hlmgrowth.nouns import counted
from hlmgrowth.storage import State


@dataclass(frozen=True, eq=False)
class MixtureEnumeration:
    """The fits of one model by their numbers of classes, with the search that made them."""

    fits: dict[int, MixtureFitted]
    effort: Effort
    entropy: int  # of the seed

    @classmethod
    def fit(cls, one_class: MixtureKind, counts: Sequence[int], options: FitOptions) -> Self:
        """Fit rising numbers of classes, each as it is fitted alone and from the one before."""
        cov_type = one_class.check_options(options)
        one_class.with_classes(counts[-1])  # too many are refused before any work
        effort = Effort(options.starts, options.maxiter, options.tol)
        enumeration = cls({}, effort, runner.draw_entropy(options.seed))
        for count in counts:
            fit = enumeration._fit_count(one_class, count, cov_type, options.n_jobs)
            enumeration.fits[count] = fit
            _warn(count, fit)
        return enumeration

    def _fit_count(
        self, any_kind: MixtureKind, count: int, cov_type: str, n_jobs: int
    ) -> MixtureFitted:
        kind = any_kind.with_classes(count)
        generator = runner.generator(self.entropy, 0)
        smaller = [fit for number, fit in self.fits.items() if number < count]
        with runner.rounds(n_jobs, f"Starts, {count} classes") as run:
            estimates = search(kind.problem, generator, self.effort, run)
            if smaller:
                fewer = smaller[-1].estimates
                estimates = improve(kind.problem, estimates, fewer, generator, self.effort, run)
        return kind.make_fit(estimates, cov_type)

    def test(self, count: int, replicates: int, entropy: int, n_jobs: int) -> ClassTest:
        """Test one of the fits against one class fewer."""
        fit = self.fits[count]
        fit.kind.support.require("simulate")
        problem = fit.kind.problem
        null = self.fits.get(count - 1) or self._fit_count(fit.kind, count - 1, "model", n_jobs)
        if "collapsed" in (null.estimates.trouble, fit.estimates.trouble):
            return ClassTest(np.nan, np.zeros(0), 0)
        observed = max(2 * (fit.llf - null.llf), 0.0)
        job = partial(
            _replicates,
            problem,
            null.estimates.parameters,
            null.refittable(),
            self.effort,
            observed,
            runner.draw_entropy([entropy, count]),
        )
        ratios = np.array(runner.run(job, replicates, 1, n_jobs, f"Bootstrap, {count} classes"))
        # Ratios that differ by less than two searches of one peak do are tied, as zeros often are.
        return ClassTest(observed, ratios, int((ratios > observed - 2 * SAME_PEAK).sum()))

    def without_rows(self) -> Self:
        return replace(self, fits={k: fit.without_rows() for k, fit in self.fits.items()})

    def dump(self) -> State:
        fits = [{"model": fit.kind.dump(), "fit": fit.dump()} for fit in self.fits.values()]
        return {"fits": fits, "effort": tuple(self.effort), "entropy": self.entropy}

    @classmethod
    def load(cls, state: State) -> Self:
        """Read what `dump` wrote."""
        fits = [MixtureKind.load(x["model"]).load_fit(x["fit"]) for x in state["fits"]]
        by_count = {fit.design.n_classes: fit for fit in fits}
        return cls(by_count, Effort(*state["effort"]), state["entropy"])


def _replicates(
    problem: MixtureProblem,
    null: Parameters,
    source: Refittable,
    effort: Effort,
    observed: float,
    entropy: int,
    numbers: range,
) -> list[float]:
    """Draw outcomes from the smaller model, and return the likelihood ratio of each."""
    ratios = []
    for number in numbers:
        generator = runner.generator(entropy, number)
        with single_blas_thread():
            drawn = problem.with_outcome(source.simulate(generator).to_numpy())
            ratios.append(replicate_ratio(drawn, null, generator, effort, observed))
    return ratios


def _warn(count: int, fit: MixtureFitted) -> None:
    """Warn as the fit would alone, and say which it is."""
    which = f"With {counted(count, 'class')}:"
    if not fit.convergence.converged:
        warn(f"{which} The fit did not converge. {fit.convergence.shortfall}", ConvergenceWarning)
    unreplicated = cautions.replication_warning(fit.design, fit.estimates)
    if unreplicated is not None:
        warn(f"{which} {unreplicated}", ConvergenceWarning)
    for warning in cautions.class_warnings(fit.design, fit.estimates):
        warn(f"{which} {warning}", DataWarning)
