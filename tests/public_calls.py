"""One call of each entry in the table of offers, for the contract suite.

Each takes a `Case`. An attribute needs no call here: reading it is its call.
"""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import hlmgrowth as hg
from hlmgrowth.core.kind import subject_of
from hlmgrowth.core.registry import results_of
from hlmgrowth.results.base import fit_of
from kind_examples import Example


class Case(NamedTuple):
    """A fitted example."""

    example: Example
    data: pd.DataFrame
    res: Any

    @property
    def rows(self):
        """One subject's first three rows."""
        return self.data[self.data.id == self.data.id.iloc[0]].sort_values("t")[:3]

    @property
    def effect(self):
        """A contrast that picks the last fixed effect."""
        return [0] * (len(fit_of(self.res).fixed.names) - 1) + [1]

    @property
    def random_line(self):
        """The names of the intercept and of the slope in time, for the first outcome."""
        prefix = "y:" if fit_of(self.res).kind.wording.outcomes else ""
        return [f"{prefix}Intercept", f"{prefix}t"]

    @property
    def arm_column(self):
        column = subject_of(fit_of(self.res)).arm_column
        return column if column in self.data else None  # a mixture's class is no column

    @property
    def scale_of_means(self):
        has_origin = fit_of(self.res).kind.support.offers("marginal_means with scale='link'")
        return "link" if has_origin else "response"

    def refit(self, **options):
        return self.res.model.fit(**{**self.example.fit_options, **options})

    def remake(self, **options):
        return self.example.make(self.data, **options)


def saved_and_loaded(res, **options):
    file = io.BytesIO()
    res.save(file, **options)
    file.seek(0)
    return type(res).load(file)


def copy_without_rows(res):
    copy = results_of(fit_of(res))
    copy.remove_data()
    return copy


def written_report(case):
    case.res.report("report.html")
    return Path("report.html").read_text("utf-8")


AT = {"x": [0, 1], "t": 1}


def imputed(case):
    """Return one copy's outcomes, from a fit to the data with three of them taken out."""
    data = case.data.assign(y=case.data.y.mask(np.arange(len(case.data)) < 3))
    res = case.example.make(data).fit(**case.example.fit_options)
    return res.impute(1, seed=0)[0].y


def distal_means(case):
    """Return the classes' means of x. The examples are small, which is rightly warned of."""
    with warnings.catch_warnings(action="ignore", category=hg.DataWarning):
        return case.res.distal_outcome("x").means


def fit_indices(case):
    """Return the indices by ML, or the reason why this model has no test against the saturated."""
    res = case.refit(reml=False) if case.res.reml else case.res
    try:
        return res.fit_indices("t")
    except (hg.DataError, hg.SpecificationError) as error:
        reasons = ("depend on more than t", "time-varying covariates", "no degrees of freedom")
        if case.example.quick or not any(reason in str(error) for reason in reasons):
            raise
        return str(error)


RESULTS_METHODS = {
    "anova": lambda c: c.res.anova(),
    "autocorrelation": lambda c: c.res.autocorrelation("t", 2),
    "bootstrap": lambda c: (
        c.res.bootstrap(
            2, "cases" if "lag(y" in c.res.model.formula else "parametric", seed=0
        ).draws
    ),
    "class_probabilities": lambda c: c.res.class_probabilities(history=c.rows.assign(id=999)),
    "compare_estimators": lambda c: c.res.compare_estimators(),
    "conf_int": lambda c: c.res.conf_int(),
    "cov_params": lambda c: c.res.cov_params(),
    "disattenuate": lambda c: c.res.disattenuate({"x": 0.95}).params,
    "equations": lambda c: str(c.res.equations()),
    "f_test": lambda c: c.res.f_test(c.effect).pvalue,
    "factor_scores": lambda c: c.res.factor_scores("ses"),
    "measurement_invariance": lambda c: c.res.measurement_invariance("t"),
    "fit_indices": fit_indices,
    "get_influence": lambda c: c.res.get_influence("one-step").cooks_distance,
    "get_prediction": lambda c: c.res.get_prediction(c.rows).summary_frame(),
    "group_coefs": lambda c: c.res.group_coefs(),
    "hausman": lambda c: c.res.hausman(),
    "implied_cov": lambda c: c.res.implied_cov(c.rows),
    "impute": imputed,
    "johnson_neyman": lambda c: str(c.res.johnson_neyman("t", "x")),
    "joint_test": lambda c: c.res.joint_test("x"),
    "latent_regression": lambda c: c.res.latent_regression(*c.random_line[::-1]).bse,
    "level": lambda c: c.res.level("id").tau,
    "level1_variance_test": lambda c: c.res.level1_variance_test(),
    "load": lambda c: saved_and_loaded(c.res).params,
    "marginal_means": lambda c: c.res.marginal_means("x", AT, scale=c.scale_of_means),
    "mean_growth": lambda c: c.res.mean_growth(c.arm_column, {"t": [0, 1]}, time="t"),
    "distal_outcome": distal_means,
    "membership_ratios": lambda c: c.res.membership_ratios(),
    "normality_tests": lambda c: c.res.normality_tests(),
    "outcome_corr": lambda c: c.res.outcome_corr("t", 1),
    "pairwise": lambda c: c.res.pairwise("x", AT),
    "outcome": lambda c: c.res.outcome(c.res.sigma.index[0]).params,
    "peak_velocity": lambda c: c.res.peak_velocity("x", {"x": [0, 1]}),
    "velocity": lambda c: c.res.velocity(at=AT),
    "time_to_reach": lambda c: c.res.time_to_reach(share=0.5, at={"x": 0}),
    "derived": lambda c: c.res.derived("np.log(2) / np.exp(log_rate)"),
    "plot_classes": lambda c: c.res.plot_classes(time="t", n=2),
    "plot_diagnostics": lambda c: c.res.plot_diagnostics(),
    "plot_forest": lambda c: c.res.plot_forest("x", {"t": [0, 1]}, {"x": [0, 1]}),
    "plot_johnson_neyman": lambda c: c.res.plot_johnson_neyman("t", "x"),
    "plot_mean_growth": lambda c: c.res.plot_mean_growth(c.arm_column, time="t"),
    "plot_parallel_growth": lambda c: c.res.plot_parallel_growth(*c.res.tau.index[[0, -1]]),
    "plot_random_effects": lambda c: c.res.plot_random_effects(),
    "plot_shrinkage": lambda c: c.res.plot_shrinkage(),
    "plot_subject": lambda c: c.res.plot_subject(subject_of(fit_of(c.res)).ids[0], time="t"),
    "plot_trajectories": lambda c: c.res.plot_trajectories(time="t", n=3),
    "plot_velocity": lambda c: c.res.plot_velocity(c.arm_column, time="t"),
    "predict": lambda c: c.res.predict(c.rows),
    "quantile_resid": lambda c: c.res.quantile_resid(),
    "ratios": lambda c: c.res.ratios(),
    "remove_data": lambda c: copy_without_rows(c.res).params,
    "report": written_report,
    "save": lambda c: saved_and_loaded(c.res, remove_data=True).params,
    "simple_slopes": lambda c: c.res.simple_slopes("t", {"x": [0, 1]}),
    "simulate": lambda c: c.res.simulate(0),
    "standardized": lambda c: c.res.standardized(),
    "status_change_corr": lambda c: c.res.status_change_corr("t", at=1, method="wald"),
    "summary": lambda c: str(c.res.summary()),
    "t_test": lambda c: c.res.t_test(c.effect).summary_frame(),
    "t_test_pairwise": lambda c: c.res.t_test_pairwise("x"),
    "tidy": lambda c: c.res.tidy(),
    "variance_conf_int": lambda c: c.res.variance_conf_int("wald"),
    "variance_explained": lambda c: c.res.variance_explained(c.res),
    "variance_tests": lambda c: c.res.variance_tests(),
    "wald_test": lambda c: c.res.wald_test(c.effect).pvalue,
    "wald_test_terms": lambda c: c.res.wald_test_terms().table,
}

MODEL_METHODS = {
    "fit": lambda c: c.refit().params,
    "fit_gee": lambda c: c.res.model.fit_gee("independence").params,
    "fit_within": lambda c: c.res.model.fit_within().params,
    "from_formula": lambda c: c.remake().formula,
    "hessian": lambda c: c.res.model.hessian(c.res.packed_params),
    "information": lambda c: c.res.model.information(c.res.packed_params),
    "loglike": lambda c: c.res.model.loglike(c.res.packed_params),
    "model.predict": lambda c: c.res.model.predict(c.res.params),
    "score": lambda c: c.res.model.score(c.res.packed_params),
}

LEVEL_METHODS = {
    "group_coefs": lambda level: level.group_coefs(),
    "variance_explained": lambda level: level.variance_explained(level),
    "variance_tests": lambda level: level.variance_tests(),
}

# The entries that are options, or functions of `hlmgrowth` that take a fit.
OPTIONS = {
    "cluster=": lambda c: c.refit(cov_type="CR1", cluster="school").bse,
    "compare": lambda c: hg.compare(c.res, c.res).aic,
    "contrast='standardized'": lambda c: c.res.pairwise("x", AT, contrast="standardized"),
    "cov_type='CR0'": lambda c: c.refit(cov_type="CR0").bse,
    "cov_type='CR1'": lambda c: c.refit(cov_type="CR1").bse,
    "cov_type='CR2'": lambda c: c.refit(cov_type="CR2").bse,
    "ddf='between-within'": lambda c: c.refit(ddf="between-within").pvalues,
    "ddf='kenward-roger-observed'": lambda c: c.refit(ddf="kenward-roger-observed").pvalues,
    "ddf='hlm'": lambda c: c.refit(ddf="hlm").pvalues,
    "ddf='kenward-roger'": lambda c: c.refit(ddf="kenward-roger").pvalues,
    "ddf='normal'": lambda c: c.refit(ddf="normal").pvalues,
    "ddf='satterthwaite'": lambda c: c.refit(ddf="satterthwaite").pvalues,
    "design=": lambda c: c.remake(design=hg.SurveyDesign(group_weights={"id": "weight"})).formula,
    "get_prediction without exog=": lambda c: c.res.get_prediction().predicted_mean,
    "history=": lambda c: c.res.predict(history=c.rows.assign(id=999)),
    "kind='ols'": lambda c: c.res.group_coefs("ols"),
    "level='average'": lambda c: c.res.predict(c.rows, level="average"),
    "marginal_means with scale='link'": lambda c: c.res.marginal_means("x", AT),
    "method='bootstrap'": lambda c: c.res.variance_conf_int("bootstrap", n=3, seed=0),
    "method='em'": lambda c: c.refit(method="em", tol=1e-3).llf,
    "method='fisher'": lambda c: c.refit(method="fisher").llf,
    "method='newton'": lambda c: c.refit(method="newton").llf,
    "obs=True": lambda c: c.res.get_prediction(c.rows).conf_int(obs=True),
    "reml=True": lambda c: c.refit(reml=True).llf,
    "sd='level'": lambda c: c.res.standardized(sd="level"),
    "subset=": lambda c: c.remake(subset=c.data.id > 0).formula,
}
