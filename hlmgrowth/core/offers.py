"""The table of what each kind of model offers. Whatever it does not list is refused.

An entry is a public name, such as `"hausman"`, or an option as a caller writes it, such as
`"cov_type='CR2'"`. A model has it if its kind's row lists it, none of the model's features rules
it out, and the model has a feature that it needs.
"""

from collections.abc import Mapping
from typing import NamedTuple


class KindRow(NamedTuple):
    """What one kind of model offers, and what to do in place of the rest."""

    maker: str  # the call that makes it
    offers: frozenset[str]
    reason: str  # completes a sentence that begins with the refused entry
    instead: Mapping[str, str]


class Restriction(NamedTuple):
    """What a feature of a model rules out, with what to do instead of each entry."""

    reason: str  # completes a sentence that begins with the refused entry
    instead: Mapping[str, str]


class Need(NamedTuple):
    """The feature that a model must have for an entry."""

    feature: str
    refusal: str  # completes a sentence that begins with the refused entry


# Every kind has these, unless its row says what to do instead.
EVERY_KIND = frozenset(
    {
        *("params", "fe_params", "bse", "bse_fe", "tvalues", "pvalues", "ddf", "conf_int"),
        *("cov_params", "normalized_cov_params", "scale", "use_t", "ddf_method", "cov_type"),
        *("t_test", "f_test", "wald_test", "wald_test_terms", "df_model", "df_resid"),
        *("llf", "deviance", "nobs", "dropped", "reml", "method", "converged", "singular"),
        *("n_iter", "llf_history", "packed_params", "packed_bse", "error_params"),
        *("summary", "tidy", "save", "load", "remove_data", "pool"),
        *("fit", "from_formula", "loglike", "score", "hessian"),
        *("formula", "endog_names", "exog_names", "data"),
    }
)

# These follow from a fit's random factors and variance components alone.
RANDOM_EFFECTS = frozenset(
    {
        *("level", "n_groups", "tau", "cov_re", "tau_corr", "taus", "school_share"),
        *("random_effects", "random_effects_se", "plot_random_effects"),
        *("variance_se", "variance_conf_int", "equations", "report"),
    }
)

_NESTED = RANDOM_EFFECTS | {
    *("endog", "exog", "aic", "bic", "compare", "fit_gee"),
    "variance_shares",
    *("icc", "reliability", "group_reliability", "group_coefs", "standardized_random_effects"),
    *("status_change_corr", "simulate", "bootstrap", "method='profile'", "method='bootstrap'"),
    *("simple_slopes", "johnson_neyman", "marginal_means", "pairwise", "anova"),
    *("standardized", "sd='level'"),
    "marginal_means with scale='link'",
    *("kind='parametric'", "kind='cases'"),
    *("predict", "get_prediction", "get_prediction without exog=", "history="),
    *("fittedvalues", "resid", "sigma2", "A result that reads every row"),
    *("plot_trajectories", "plot_mean_growth", "plot_subject", "plot_diagnostics"),
    *("plot_johnson_neyman", "plot_forest", "mean_growth"),
    *(
        "design=",
        "tau_by=",
        "subset=",
        "cluster=",
        "cov_type='CR0'",
        "cov_type='CR1'",
        "ddf='normal'",
    ),
}

_FEW_GROUPS = (
    "Leave it out for Z tests, or use ddf='between-within' for few groups, or cov_type='CR1' for "
    "robust errors."
)
_RANDOM_SLOPE = "Leave it out; a random slope also lets rows differ in variance and correlation."
_LARGER_MODEL = "Test the model against a larger one, with hg.compare."
_MIXTURE_OF_LINEAR = "Give hg.mixture a linear model of one outcome, with the subjects in groups=."
_DEPARTURES = ("method='jump-to-reference'", "method='copy-reference'", "delta=")

# What hg.hlm has and hg.hglm lacks, with what to do instead.
_NORMAL_ONLY = {
    "correlation=": _RANDOM_SLOPE,
    "variance=": _RANDOM_SLOPE,
    "reml=True": "Leave it out: this fit is by ML.",
    "method='em'": "Leave it out.",
    "method='fisher'": "Leave it out.",
    "ddf='satterthwaite'": _FEW_GROUPS,
    "ddf='kenward-roger'": _FEW_GROUPS,
    "ddf='kenward-roger-observed'": _FEW_GROUPS,
    "ddf='hlm'": _FEW_GROUPS,
    "cov_type='CR2'": _FEW_GROUPS,
    "information": "Use -hessian(params), the observed information.",
    "fit_within": "Add group_mean() of each changing predictor to level2=.",
    "variance_tests": "Use variance_conf_int(), or hg.compare with a smaller random=.",
    "variance_explained": "Compare the two values of tau.",
    "contrast='standardized'": "Use contrast='difference' or 'ratio'.",
    "kind='ols'": "Use kind='eb'.",
    "plot_shrinkage": "Use plot_random_effects().",
    "latent_regression": "See tau_corr, or status_change_corr().",
    "obs=True": "Use simulate() for the spread of new observations.",
    "deff": "Compare bse with that of a fit without design=.",
    "r_squared": "See icc, or compare().",
    "standardized_resid": "Use quantile_resid().",
    "normalized_resid": "Use quantile_resid().",
    "autocorrelation": "Use quantile_resid().",
    "level1_variance_test": "Use plot_diagnostics().",
    "normality_tests": "Use plot_diagnostics().",
    "get_influence": "Fit again without a group, with subset=.",
    "implied_cov": "Use simulate().",
    "hausman": "Add group_mean() of the predictors to level2=, and test those.",
    "compare_estimators": "Use model.fit_gee().",
    "disattenuate": "Use plausible values of the predictor, with hg.pool.",
    "plan": "Give hg.plan a formula, or use simulate().",
    "mixture": _MIXTURE_OF_LINEAR,
    "visit_cov": "Use simulate().",
    "fit_indices": _LARGER_MODEL,
    **dict.fromkeys(("impute", *_DEPARTURES), "Impute with another program, and use hg.pool."),
    "Dask data": "Use the Dask DataFrame's compute(), or that of a sample of the groups.",
}

# What hg.hglm has and hg.hlm lacks, with what to do instead.
_FAMILY_ONLY = {
    "ddf='between-within'": (
        "For a normal outcome with few groups, leave it out for Satterthwaite's df, or use "
        "ddf='kenward-roger'."
    ),
    "method='newton'": "Use 'fisher' or 'em'.",
    "family": "This outcome is normal.",
    "link": "This outcome is modelled as it is.",
    "n_quad": "This likelihood is exact.",
    "thresholds": "Fit with family='ordinal'.",
    "alpha": "See sigma2.",
    "ratios": "See params, or pairwise().",
    "quantile_resid": "Use standardized_resid.",
    "level='average'": "Use level='population', which for a normal outcome is the average too.",
}

_NESTED_ONLY = "Fit the model with two or three nested levels."
_MODEL_BASED = "Leave it out, and give random slopes to the predictors whose effects may vary."
_BOOTSTRAP = "Leave it out for Z tests, and with few groups check them with bootstrap()."
_RESIDUAL_PLOTS = "Use plot_diagnostics()."

# What both kinds with any grouping lack, with what to do instead.
_NOT_CROSSED = {
    **dict.fromkeys(("tau_by=", "design="), _NESTED_ONLY),
    **dict.fromkeys(("correlation=", "variance="), _RANDOM_SLOPE),
    **dict.fromkeys(("cluster=", "cov_type='CR0'", "cov_type='CR1'"), _MODEL_BASED),
    "cov_type='CR2'": _MODEL_BASED,
    "method='em'": "Leave it out.",
    "ddf='hlm'": "Leave it out.",
    "Dask data": "Use the Dask DataFrame's compute().",
    "deff": "Compare bse with that of a fit with fewer random factors.",
    "history=": "Fit again with the new rows.",
    "mixture": _MIXTURE_OF_LINEAR,
    "variance_tests": "Use hg.compare with a smaller model, or variance_conf_int().",
    "kind='ols'": "Use kind='eb'.",
    "plot_shrinkage": "Use plot_random_effects().",
    "latent_regression": "See tau_corr.",
    "fit_indices": _LARGER_MODEL,
    "get_influence": "Fit again without a unit, with subset=.",
    **dict.fromkeys(("level1_variance_test", "normality_tests"), _RESIDUAL_PLOTS),
    **dict.fromkeys(("normalized_resid", "autocorrelation"), _RESIDUAL_PLOTS),
    **dict.fromkeys(
        ("hausman", "fit_within"), "Add group_mean() of the changing predictors, and test those."
    ),
    **dict.fromkeys(("fit_gee", "compare_estimators"), "Use a model with groups= alone."),
    "disattenuate": "Use plausible values of the predictor, with hg.pool.",
    "plan": "Use simulate() and fit each draw, or give hg.plan a pilot with groups= alone.",
    **dict.fromkeys(("implied_cov", "visit_cov"), "See tau of each level(), and simulate()."),
    **dict.fromkeys(("impute", *_DEPARTURES), "Impute with another program, and use hg.pool."),
}
_CROSSED = RANDOM_EFFECTS | {
    *("icc", "variance_shares", "group_coefs", "compare"),
    *("endog", "exog", "aic", "bic", "subset=", "ddf='normal'", "sigma2"),
    *("reliability", "group_reliability", "standardized_random_effects"),
}

_ONE_AT_A_TIME = "Fit one outcome at a time."
_MODEL_DF = "Leave it out for Satterthwaite's df, or use ddf='kenward-roger'."

# What a model of several outcomes lacks, with what to do instead.
_NOT_SEVERAL_OUTCOMES = {
    **dict.fromkeys(sorted({*_NESTED, *_NORMAL_ONLY, *_FAMILY_ONLY}), _ONE_AT_A_TIME),
    **{name: _FAMILY_ONLY[name] for name in ("n_quad", "ratios", "level='average'")},
    **dict.fromkeys(("family", "link", "thresholds", "alpha"), "These outcomes are normal."),
    **dict.fromkeys(("ddf='hlm'", "ddf='between-within'"), _MODEL_DF),
    **dict.fromkeys(("method='em'", "method='newton'"), "Leave it out."),
    **dict.fromkeys(("correlation=", "variance="), _RANDOM_SLOPE),
    "A formula with a bar": "For (x | subject), give groups='subject' and random='~ x'.",
    "crossed=": "Give groups= one or two nested columns, or fit one outcome at a time.",
    "A fourth level": "Give groups= one or two nested columns, or fit one outcome at a time.",
    "tau_by=": "Fit each arm with subset=.",
    "Dask data": "Use the Dask DataFrame's compute().",
    "cluster=": "Leave it out: robust errors are then clustered by the top-level groups.",
    "cov_type='CR2'": "Use ddf='kenward-roger' for few groups, or cov_type='CR1' for many.",
    "sigma2": "See sigma, whose diagonal has each outcome's.",
    "variance_shares": "Use icc, which has a value for each outcome.",
    "variance_tests": "Use hg.compare with a smaller random=, or variance_conf_int().",
    "status_change_corr": "See outcome_corr(), and variance_conf_int() for all of tau_corr.",
    "kind='ols'": "Use kind='eb', or fit one outcome at a time.",
}

_ON_SCORES = "Fit the model to the mean of the indicators, without latent=."
_ONLY_Z = "Leave it out for Z tests, or with few subjects use bootstrap()."
_CASES = "Leave it out, and use bootstrap(kind='cases') for robust errors."

# What a model with latent variables lacks, with what to do instead.
_NOT_LATENT = {
    **dict.fromkeys(
        (
            *("design=", "deff", "correlation=", "variance=", "fit_gee", "fit_within", "hausman"),
            *("compare_estimators", "r_squared", "standardized_resid", "normalized_resid"),
            *("autocorrelation", "level1_variance_test", "normality_tests", "get_influence"),
            *("plot_diagnostics", "plan", "kind='ols'", "plot_shrinkage", "resid", "implied_cov"),
            "quantile_resid",
        ),
        _ON_SCORES,
    ),
    **dict.fromkeys(
        ("A list of formulas", "sigma=", "sigma"), "Fit each outcome by itself, with one formula."
    ),
    **dict.fromkeys(
        ("A third level", "crossed="),
        "Keep the subjects' grouping alone, and put the other in level2= as a category.",
    ),
    **dict.fromkeys(
        ("ddf='satterthwaite'", "ddf='kenward-roger'", "ddf='kenward-roger-observed'"), _ONLY_Z
    ),
    **dict.fromkeys(("ddf='hlm'", "ddf='between-within'"), _ONLY_Z),
    **dict.fromkeys(("cluster=", "cov_type='CR0'", "cov_type='CR1'", "cov_type='CR2'"), _CASES),
    **dict.fromkeys(("endog", "exog"), "A latent variable has no column. See factor_scores()."),
    **dict.fromkeys(("standardized", "contrast='standardized'"), "Rescale the first indicator."),
    **dict.fromkeys(("icc", "variance_shares", "variance_explained"), "See tau and sigma2."),
    "tau_by=": "Fit each arm with subset=.",
    "Dask data": "Use the Dask DataFrame's compute().",
    "reml=True": "Leave it out: this fit is by full-information ML.",
    "method='em'": "Leave it out.",
    "method='profile'": "Use method='wald' or method='bootstrap'.",
    "information": "Use -hessian(params), the observed information.",
    "variance_tests": "Use hg.compare with a smaller random=, or variance_conf_int().",
    "latent_regression": "See tau_corr, or status_change_corr().",
    "disattenuate": "Give that predictor's indicators in latent= too.",
    "simulate": "Use bootstrap(), which draws every indicator.",
    **dict.fromkeys(("visit_cov", *_DEPARTURES), "Fit hg.mmrm to the mean of the indicators."),
    "impute": "Missing indicators need no imputing, as the fit uses all that are present.",
    "standardized_random_effects": "See random_effects and random_effects_se.",
    "plot_subject": "Use plot_trajectories().",
    "mixture": _ON_SCORES,
}

_LINEAR_MODEL = "Fit a polynomial or a spline in time with hg.hlm."
_TWO_LEVELS = (
    "Keep the subjects alone in groups=. Put the other grouping in level2= as a category, or give "
    "it to fit(cov_type='CR1', cluster=...)."
)

# What a nonlinear model lacks, with what to do instead.
_NOT_NONLINEAR = {
    **dict.fromkeys(sorted({*_NESTED, *_NORMAL_ONLY}), _LINEAR_MODEL),
    **{name: _FAMILY_ONLY[name] for name in ("family", "link", "alpha", "ratios")},
    "thresholds": "This outcome is normal.",
    "family=": "Transform the outcome, as in np.log(y), or use hg.hglm with a spline in time.",
    "latent=": "Fit the curve to the mean of the indicators.",
    **dict.fromkeys(("A list of formulas", "sigma=", "sigma"), _ONE_AT_A_TIME),
    **dict.fromkeys(("A third level", "crossed="), _TWO_LEVELS),
    "correlation=": "Let more coefficients vary, and fit with cov_type='CR1' for robust errors.",
    "variance= by subject or from a column": "Give a formula, or hg.PowerOfMean().",
    "design=": "For clusters use fit(cov_type='CR1', cluster=...), and for weights hg.hlm.",
    "tau_by=": "Fit each arm with subset=.",
    "Dask data": "Use the Dask DataFrame's compute(), or that of a sample of the groups.",
    "reml=True": "Leave it out: this fit is by ML.",
    **dict.fromkeys(("method='em'", "method='fisher'"), "Leave it out."),
    **dict.fromkeys(
        ("ddf='satterthwaite'", "ddf='kenward-roger'", "ddf='kenward-roger-observed'"), _ONLY_Z
    ),
    **dict.fromkeys(("ddf='hlm'", "ddf='between-within'"), _ONLY_Z),
    "cov_type='CR2'": "Use cov_type='CR1', or with few subjects bootstrap().",
    "method='profile'": "Use method='wald' or method='bootstrap'.",
    "information": "Use -hessian(params), the observed information.",
    "exog": "The curve has no design matrix. See group_coefs('fitted').",
    "variance_tests": "Use hg.compare with a smaller random=, or variance_conf_int().",
    **dict.fromkeys(("icc", "variance_shares"), "See tau, sigma2 and reliability."),
    **dict.fromkeys(("latent_regression", "status_change_corr"), "See tau_corr."),
    **dict.fromkeys(("level1_variance_test", "normality_tests"), _RESIDUAL_PLOTS),
    "kind='ols'": "Use kind='eb'.",
    "plot_shrinkage": "Use plot_random_effects().",
    "get_influence": "Fit again without a subject, with subset=.",
    "fit_indices": _LARGER_MODEL,
    **dict.fromkeys(("johnson_neyman", "plot_johnson_neyman"), "Use simple_slopes()."),
    "contrast='standardized'": "Use contrast='difference' or 'ratio'.",
    **dict.fromkeys(("implied_cov", "visit_cov"), "Use simulate()."),
    "plan": "Use simulate() and fit each draw.",
    "disattenuate": "Use plausible values of the predictor, with hg.pool.",
    **dict.fromkeys(("impute", *_DEPARTURES), "Impute with another program, and use hg.pool."),
}

_WITHOUT_CLASSES = "Use it on the growth model, fitted without classes."
_Z_ONLY = "Leave it out: a mixture has Z tests."
_CLASSES_CHANGE = "Refits may number the classes differently. Use cov_type='CR0' for robust errors."

# What a growth mixture lacks, with what to do instead.
_NOT_MIXTURE = {
    **dict.fromkeys(sorted({*_NESTED, *_NORMAL_ONLY}), _WITHOUT_CLASSES),
    **{name: _FAMILY_ONLY[name] for name in ("family", "link", "alpha", "n_quad")},
    "thresholds": "This outcome is normal.",
    "reml=True": "Leave it out: this fit is by ML.",
    **dict.fromkeys(("method='em'", "method='fisher'"), "Leave it out."),
    **dict.fromkeys(("ddf='satterthwaite'", "ddf='hlm'", "ddf='between-within'"), _Z_ONLY),
    **dict.fromkeys(("ddf='kenward-roger'", "ddf='kenward-roger-observed'"), _Z_ONLY),
    **dict.fromkeys(("cluster=", "cov_type='CR2'"), "Use cov_type='CR1', which is by subject."),
    **dict.fromkeys(("bootstrap", "kind='parametric'", "kind='cases'"), _CLASSES_CHANGE),
    **dict.fromkeys(("method='profile'", "method='bootstrap'"), "Use method='wald'."),
    **dict.fromkeys(("icc", "variance_shares", "variance_explained"), "See tau and sigma2."),
    "variance_tests": "Use variance_conf_int().",
    "information": "Use -hessian(params), the observed information.",
    **dict.fromkeys(("plot_trajectories", "plot_mean_growth"), "Use plot_classes()."),
    "plot_subject": "Use get_prediction(), and plot_classes().",
    "plot_diagnostics": "Plot resid against fittedvalues, and see plot_classes(panels=True).",
    "anova": "Use wald_test_terms(), which tests each class's terms.",
    **dict.fromkeys(("johnson_neyman", "plot_johnson_neyman"), "Use simple_slopes()."),
    "plot_forest": "Use pairwise(), with the subgroups in at=.",
    "contrast='standardized'": "Use contrast='difference'.",
    "level='average'": _FAMILY_ONLY["level='average'"],
    "Dask data": "Use the Dask DataFrame's compute().",
    "mixture": "Give hg.mixture the growth model itself, or use this fit's model.fit().",
    "pool": (
        "A class need not be the same one in each data set. Fit the mixture to the data as they "
        "are: it uses every outcome that is present."
    ),
    "compare": (
        "A chi-square test between numbers of classes is not valid. Use the bootstrap test of "
        "hg.mixture(model, classes=range(...)), compare bic, or test parameters with wald_test()."
    ),
}

KINDS = {
    "HLM": KindRow(
        maker="hg.hlm",
        offers=_NESTED | set(_NORMAL_ONLY),
        reason="is for hg.hglm",
        instead=_FAMILY_ONLY,
    ),
    "HGLM": KindRow(
        maker="hg.hglm",
        offers=_NESTED | set(_FAMILY_ONLY),
        reason="is for a normal (Gaussian) outcome, as hg.hlm fits, and not for hg.hglm",
        instead=_NORMAL_ONLY | {"A list of formulas": _ONE_AT_A_TIME},
    ),
    "multivariate HLM": KindRow(
        maker="hg.hlm with a list of formulas",
        offers=RANDOM_EFFECTS
        | {
            "fit_indices",
            "plot_parallel_growth",
            *("outcome", "predict", "get_prediction", "get_prediction without exog=", "history="),
            *("fittedvalues", "resid", "obs=True", "impute", "A result that reads every row"),
            *("simple_slopes", "johnson_neyman", "marginal_means", "pairwise", "anova"),
            *("marginal_means with scale='link'", "contrast='standardized'", "mean_growth"),
            *("standardized", "sd='level'", "plot_johnson_neyman", "plot_forest"),
            *("plot_trajectories", "plot_mean_growth", "plot_subject", "plot_diagnostics"),
            *("sigma", "sigma=", "aic", "bic", "subset=", "reml=True", "method='fisher'"),
            *("ddf='satterthwaite'", "ddf='kenward-roger'", "ddf='kenward-roger-observed'"),
            *("ddf='normal'", "information", "latent_regression"),
            *("reliability", "group_reliability", "standardized_random_effects"),
            *("outcome_corr", "joint_test", "icc", "group_coefs", "variance_explained"),
            *("endog", "exog", "compare", "simulate", "cov_type='CR0'", "cov_type='CR1'"),
            *("bootstrap", "kind='parametric'", "kind='cases'"),
            *("method='profile'", "method='bootstrap'"),
        },
        reason="is not offered for several outcomes",
        instead=_NOT_SEVERAL_OUTCOMES,
    ),
    "latent HLM": KindRow(
        maker="hg.hlm with latent=",
        offers=RANDOM_EFFECTS
        | {
            *("predict", "get_prediction", "get_prediction without exog=", "history="),
            *("fittedvalues", "obs=True"),
            *("measurement", "measurement_invariance", "factor_scores", "fit_indices"),
            *("sigma2", "aic", "bic", "compare", "subset=", "ddf='normal'"),
            *("method='fisher'", "method='newton'", "status_change_corr"),
            *("reliability", "group_reliability", "group_coefs"),
            *("bootstrap", "kind='parametric'", "kind='cases'", "method='bootstrap'"),
            *("simple_slopes", "johnson_neyman", "marginal_means", "pairwise", "anova"),
            *("marginal_means with scale='link'", "mean_growth", "A result that reads every row"),
            *("plot_trajectories", "plot_mean_growth", "plot_johnson_neyman", "plot_forest"),
        },
        reason="is not offered with latent=",
        instead=_FAMILY_ONLY | _NOT_LATENT,
    ),
    "crossed HLM": KindRow(
        maker="hg.hlm with crossed factors or more than three levels",
        offers=_CROSSED
        | {
            *("variance_explained", "status_change_corr", "obs=True"),
            *("reml=True", "method='fisher'", "information", "ddf='satterthwaite'"),
            *("ddf='kenward-roger'", "ddf='kenward-roger-observed'"),
            *("simulate", "bootstrap", "kind='parametric'", "kind='cases'"),
            *("method='profile'", "method='bootstrap'"),
            *("predict", "get_prediction", "get_prediction without exog=", "history="),
            *("fittedvalues", "resid", "implied_cov", "A result that reads every row"),
            *("simple_slopes", "johnson_neyman", "marginal_means", "pairwise", "anova"),
            *("marginal_means with scale='link'", "contrast='standardized'", "mean_growth"),
            *("standardized", "sd='level'", "r_squared", "standardized_resid", "normality_tests"),
            *("plot_trajectories", "plot_mean_growth", "plot_subject", "plot_diagnostics"),
            *("plot_johnson_neyman", "plot_forest"),
        },
        reason="is not offered with crossed factors or more than three levels",
        instead=_FAMILY_ONLY
        | _NOT_CROSSED
        | {"method='newton'": "Leave it out.", "quantile_resid": "Use resid."},
    ),
    "crossed HGLM": KindRow(
        maker="hg.hglm with crossed factors or more than three levels",
        offers=(_NESTED | set(_FAMILY_ONLY))
        - {"ddf='between-within'", *(set(_NOT_CROSSED) - {"history="})},
        reason="is not offered for hg.hglm with crossed factors or more than three levels",
        instead=_NOT_CROSSED
        | {
            entry: _BOOTSTRAP if cure == _FEW_GROUPS else cure
            for entry, cure in _NORMAL_ONLY.items()
            if entry not in _NOT_CROSSED
        }
        | {"ddf='between-within'": _BOOTSTRAP},
    ),
    "HNLM": KindRow(
        maker="hg.hnlm",
        offers=RANDOM_EFFECTS
        | {
            *("endog", "sigma2", "n_quad", "aic", "bic", "compare", "subset=", "variance="),
            *("ddf='normal'", "method='newton'", "cluster=", "cov_type='CR0'", "cov_type='CR1'"),
            *("reliability", "group_reliability", "group_coefs", "variance_explained"),
            *("simulate", "bootstrap", "kind='parametric'", "kind='cases'", "method='bootstrap'"),
            *("marginal_means", "marginal_means with scale='link'", "simple_slopes", "pairwise"),
            *("anova", "velocity", "peak_velocity", "time_to_reach", "derived"),
            *("predict", "get_prediction", "get_prediction without exog=", "history=", "obs=True"),
            *("level='average'", "fittedvalues", "resid", "standardized_resid", "normalized_resid"),
            *("autocorrelation", "standardized_random_effects", "plot_diagnostics", "mean_growth"),
            *("plot_trajectories", "plot_mean_growth", "plot_subject", "plot_velocity"),
            "A result that reads every row",
        },
        reason="is not offered for hg.hnlm",
        instead=_NOT_NONLINEAR,
    ),
    "mixture": KindRow(
        maker="hg.mixture",
        offers=RANDOM_EFFECTS
        | {
            *("endog", "exog", "sigma2", "aic", "bic", "adjusted_bic", "simulate"),
            *("subset=", "correlation=", "variance=", "A result that reads every row"),
            *("ddf='normal'", "method='newton'", "cov_type='CR0'", "cov_type='CR1'"),
            *("n_classes", "shares", "shares_bse", "prior", "posterior", "most_likely_class"),
            *("class_counts", "average_posterior", "entropy", "flags", "n_best", "starts"),
            *("membership", "membership_bse", "membership_ratios", "distal_outcome"),
            *("class_probabilities", "predict", "get_prediction", "get_prediction without exog="),
            *("history=", "obs=True", "fittedvalues", "resid", "group_coefs", "plot_classes"),
            *("marginal_means", "marginal_means with scale='link'", "simple_slopes", "pairwise"),
            "mean_growth",
        },
        reason="is not offered for a growth mixture",
        instead=_NOT_MIXTURE,
    ),
}

_WALD = "Test terms with f_test or wald_test_terms."
_REGRESSION = frozenset({"deff", "family", "link", "predict", "ratios", "anova", "pairwise"})
_NO_BASELINE = "Use ratios(), or pairwise() for differences of the log hazard."
_LOG_HAZARDS = (
    "Leave it out, and take np.exp of the differences for hazard ratios. For probabilities, use "
    "adjusted_survival()."
)

# What a survey regression and Cox's model both lack, with what to do instead.
_NOT_REGRESSION = {
    **dict.fromkeys(("llf", "deviance", "aic", "bic", "compare"), _WALD),
    "converged": "A regression that does not converge raises an error, so any result has done so.",
    "fe_params": "Use params.",
    "bse_fe": "Use bse.",
    "df_resid": "See ddf and design_df.",
}

# These have results but no model class, so they are not among the registered `KINDS`.
SURVEY_REGRESSIONS = {
    "survey regression": KindRow(
        maker="hg.survey.ols or hg.survey.glm",
        offers=_REGRESSION
        | {"thresholds", "sigma2", "simple_slopes", "level='average'"}
        | {"marginal_means", "marginal_means with scale='link'"}
        | {"scale='response'", "contrast='ratio'"},
        reason="is not offered for a survey regression",
        instead={
            **_NOT_REGRESSION,
            **dict.fromkeys(("fittedvalues", "resid"), "Use predict()."),
            "r_squared": "A linear regression has rsquared.",
            "report": "Use hg.table, and summary().",
            "get_prediction": "Use predict(), or marginal_means() with at= for intervals.",
            "contrast='standardized'": "Use contrast='difference' or 'ratio'.",
        },
    ),
    "Cox regression": KindRow(
        maker="hg.survey.cox",
        offers=_REGRESSION
        | {"simple_slopes", "predict_survival", "adjusted_survival", "plot_survival"}
        | {"test_proportional_hazards", "n_events"},
        reason="is not offered for Cox's model",
        instead={
            **_NOT_REGRESSION,
            "report": "Use hg.table, and summary().",
            **dict.fromkeys(("marginal_means", "marginal_means with scale='link'"), _NO_BASELINE),
            **dict.fromkeys(("level='average'", "contrast='standardized'"), _NO_BASELINE),
            **dict.fromkeys(("scale='response'", "contrast='ratio'"), _LOG_HAZARDS),
        },
    ),
}

_NO_DESIGN = "Run it on the model without design=."
_SURVEY_DF = "Leave it out: the df are the design's PSUs less its strata."
_SURVEY_ERRORS = "Leave it out: the design's own standard errors are robust."
_SINGLE_LEVEL = "Make the model without design=, or use hg.survey.ols or hg.survey.glm."
_COMPUTE = "Use the data's compute(), or that of a sample of the groups."
_EACH_CATEGORY = "Fit each category against the baseline with family='binomial' and subset=."
_QUANTILE_RESIDUALS = "Use quantile_resid()."
_PILOT = "A pilot must be a growth model with one T and one level-1 variance. Else give a formula."
_OF_RANDOM_COEFFICIENTS = (
    *("plot_shrinkage", "variance_tests", "variance_explained"),
    *("kind='ols'", "latent_regression", "status_change_corr", "disattenuate"),
)
_NEED_ALL_ROWS = (
    "A result that reads every row",
    *("correlation=", "variance=", "design=", "endog", "exog", "fit_gee", "fit_within"),
    *("bootstrap", "method='bootstrap'", "get_influence", "hausman", "compare_estimators"),
    *("r_squared", "standardized_resid", "normalized_resid", "autocorrelation"),
    *("level1_variance_test", "normality_tests", "status_change_corr", "impute"),
    *("plot_trajectories", "plot_mean_growth", "plot_subject", "plot_diagnostics"),
    *("plot_forest", "mean_growth", "standardized", "sd='level'", "fit_indices", "mixture"),
)

RESTRICTIONS = {
    "survey design": Restriction(
        "does not apply to a survey design, which is fitted by pseudo-ML",
        {
            "aic": _WALD,
            "mixture": _NO_DESIGN,
            "bic": _WALD,
            "compare": _WALD,
            "reml=True": "Leave it out.",
            "ddf='satterthwaite'": _SURVEY_DF,
            "ddf='kenward-roger'": _SURVEY_DF,
            "ddf='kenward-roger-observed'": _SURVEY_DF,
            "ddf='hlm'": _SURVEY_DF,
            "ddf='normal'": _SURVEY_DF,
            "ddf='between-within'": _SURVEY_DF,
            "cluster=": "Give SurveyDesign(psu=...).",
            "cov_type='CR0'": _SURVEY_ERRORS,
            "cov_type='CR1'": _SURVEY_ERRORS,
            "cov_type='CR2'": _SURVEY_ERRORS,
            "variance_tests": "Use variance_conf_int(), which follows the design.",
            "method='profile'": "Use method='wald', which follows the design.",
            "method='bootstrap'": "Use fit(cov_type='bootstrap'), which follows the design.",
            "bootstrap": "Use fit(cov_type='bootstrap'), which follows the design.",
            "level1_variance_test": _NO_DESIGN,
            "normality_tests": _NO_DESIGN,
            "get_influence": _NO_DESIGN,
            "fit_indices": _NO_DESIGN,
            "impute": "Impute from a model without design= that has the design's variables.",
            "disattenuate": "Fit without design=.",
            "sd='level'": "Use sd='total', which has the survey's weights.",
            "compare_estimators": "Compare with hg.survey.ols.",
            "fit_gee": _SINGLE_LEVEL,
            "fit_within": _SINGLE_LEVEL,
        },
    ),
    "Dask": Restriction(
        "is not offered for a Dask DataFrame, whose rows are not in memory",
        {
            **dict.fromkeys(_NEED_ALL_ROWS, _COMPUTE),
            "subset=": "Filter it first, as in data[data.age > 8].",
            "cov_type='CR2'": "Use 'CR1', which differs little with many clusters.",
            "get_prediction without exog=": "Give it the Dask DataFrame.",
        },
    ),
    "three levels": Restriction(
        "is not offered with three levels",
        {
            "ddf='hlm'": "Use ddf='satterthwaite'.",
            "disattenuate": "It needs two levels and one T.",
            "mixture": "Keep the subjects alone in groups=.",
            "fit_indices": _LARGER_MODEL,
        },
    ),
    "three levels and a family": Restriction(
        "is not offered for a generalized model with three levels",
        {"history=": "Fit again with the new rows."},
    ),
    "T by arm": Restriction(
        "needs one T",
        {
            "variance_shares": "Use icc, which has a value for each arm.",
            "latent_regression": "Fit without tau_by=, or each arm with subset=.",
            "disattenuate": "Fit without tau_by=.",
            "mixture": "Leave tau_by= out. With tau='free', each class has its own T.",
            "fit_indices": "Fit without tau_by=, or each arm with subset=.",
            "plan": _PILOT,
        },
    ),
    "lag": Restriction(
        "is not offered with lag(), which reads a subject's other rows",
        {
            "Dask data": "Make the lag a column of the data, or use the data's compute().",
            "plan": "Give hg.plan a formula.",
        },
    ),
    "crossed factors": Restriction(
        "needs independent units to resample, and crossed factors link them all",
        {"kind='cases'": "Use kind='parametric'."},
    ),
    "no subjects": Restriction(
        "needs subjects, and this model's only factors give a row several units",
        {
            **dict.fromkeys(
                ("plot_trajectories", "plot_subject", "plot_mean_growth", "mean_growth"),
                "Name the subjects' column in groups=, or use marginal_means().",
            ),
            "sd='level'": "Use sd='total'.",
        },
    ),
    "lagged outcome": Restriction(
        "would draw new outcomes and keep their old lags, as a predictor is a lag of the outcome",
        {
            "simulate": "Draw one occasion at a time, from predict().",
            "kind='parametric'": "Use bootstrap(kind='cases').",
            "method='bootstrap'": "Use method='profile', or bootstrap(kind='cases').",
            "impute": "Impute from a model with correlation=hg.AR1(...) in place of that lag.",
        },
    ),
    "MMRM": Restriction(
        "is not offered for hg.mmrm, which has no random effects or levels",
        {
            **dict.fromkeys(_OF_RANDOM_COEFFICIENTS, "See visit_cov, or fit growth with hg.hlm."),
            "design=": "Use hg.hlm with random='~ 0', correlation= and variance=.",
            "plan": _PILOT,
        },
    ),
    "variance function": Restriction("is not offered with variance=", {"plan": _PILOT}),
    "PerGroup": Restriction(
        "is not offered with PerGroup(), which gives each subject its own variance",
        {
            "level1_variance_test": "Test the model without it, or use hg.compare.",
            "design=": "Model the variance by a formula.",
            "mixture": "Leave it out. With sigma2='free', each class has its own variance.",
            "fit_indices": _LARGER_MODEL,
        },
    ),
    "Known": Restriction(
        "is not offered with variance=Known, which leaves no level-1 variance to estimate",
        {"mixture": "Use hg.Proportional."},
    ),
    "Known or Proportional": Restriction(
        "differs from row to row with variance=Known or Proportional",
        dict.fromkeys(("icc", "variance_shares"), "Use group_reliability."),
    ),
    "counts or amounts": Restriction(
        "needs a latent variable, which counts and gamma outcomes do not have",
        dict.fromkeys(("icc", "variance_shares"), "Use reliability, or tau."),
    ),
    "inverse link": Restriction(
        "is infinite with link='inverse'",
        {"level='average'": "Use level='population', or link='log'."},
    ),
    "ordinal": Restriction(
        "has no origin for an ordinal outcome",
        {
            "marginal_means with scale='link'": (
                "Give scale='response' for probabilities, or use pairwise()."
            ),
            "resid": _QUANTILE_RESIDUALS,
        },
    ),
    "nominal": Restriction(
        "needs one linear predictor and one scale, which a nominal outcome lacks",
        {
            "variance_shares": "Use icc, which has a value for each category.",
            "johnson_neyman": _EACH_CATEGORY,
            "plot_johnson_neyman": _EACH_CATEGORY,
            "plot_forest": _EACH_CATEGORY,
            "status_change_corr": _EACH_CATEGORY,
            "resid": _QUANTILE_RESIDUALS,
            "plot_trajectories": "Use plot_mean_growth().",
            "plot_subject": "Use plot_mean_growth().",
        },
    ),
    "censored": Restriction(
        "is not offered for Censored, which statsmodels' GEE lacks",
        {"fit_gee": "Fit with random='~ 0' and cov_type='CR1'."},
    ),
}

NEEDS = {
    "measurement_invariance": Need(
        "latent outcome", "needs a latent outcome: a predictor's indicators are measured only once."
    ),
    "visit_cov": Need("MMRM", "belongs to a model made by hg.mmrm. Use implied_cov()."),
    **dict.fromkeys(
        _DEPARTURES,
        Need("MMRM", "acts after a subject's last scheduled visit. Make the model with hg.mmrm."),
    ),
    "deff": Need("survey design", "needs a survey design. Give design=hg.SurveyDesign(...)."),
    **dict.fromkeys(
        ("icc", "variance_shares"),
        Need("random intercept", "needs a random intercept. Give random= one."),
    ),
    "thresholds": Need("ordinal", "belongs to the ordinal family. See error_params."),
    "alpha": Need("negbin", "belongs to the negbin family. See error_params."),
    "sigma2": Need("normal errors", "belongs to the censored family. See error_params."),
    "ratios": Need(
        "a link with ratios",
        "does not apply: with this link, exp(params) is no ratio. Use params, or predict().",
    ),
}

# Pooled results refuse every name that their class lacks. These have a cure of their own.
NOT_POOLED = Restriction(
    "is not offered for pooled results",
    {
        **dict.fromkeys(("llf", "deviance", "aic", "bic", "compare"), _WALD),
        **dict.fromkeys(("variance_se", "variance_conf_int", "error_params"), "See tidy()."),
        **dict.fromkeys(("predict", "get_prediction"), "Use marginal_means()."),
        **dict.fromkeys(("johnson_neyman", "plot_johnson_neyman"), "Use simple_slopes()."),
        "level='population'": "Use level='average', or scale='link'.",
        "remove_data": "Use save(remove_data=True), or remove each fit's data before pooling.",
    },
)

# These are refused for every kind.
NO_KIND = {
    "t_test_pairwise": "is not offered. Use pairwise().",
    "model.predict": "needs the whole fit. Call model.fit().predict(...).",
}
