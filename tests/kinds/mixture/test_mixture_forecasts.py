"""A mixture's class probabilities and forecasts, against dense normal densities."""

import numpy as np
import pandas as pd
import pytest
from class_studies import MODELS, coverage, fitted, study
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import hlmgrowth as hg
from hlmgrowth.kinds.mixture.forecasts import quantile
from public_calls import saved_and_loaded

NEW = study(1, 4, first_id=1000).sort_values(["id", "t"])
PAST, FUTURE = NEW[NEW.t < 2], NEW[NEW.t >= 4].drop(columns="y")


def dense_class(res, number, rows):
    """Return the columns and the covariance of one subject's rows in a class."""
    t = rows.t.to_numpy(float)
    columns = np.column_stack([np.ones(len(t)), t, rows.x])
    tau = np.asarray(res.taus.get(number) if res.taus else res.tau)
    z = columns[:, : len(tau)]
    errors = np.eye(len(t)) * (res.sigma2[number] if np.ndim(res.sigma2) else res.sigma2)
    if len(res.error_params):
        rho = res.error_params["rho"]
        sds = np.sqrt(res.sigma2 * np.exp(res.error_params.drop("rho").item() * t))
        errors = np.outer(sds, sds) * rho ** np.abs(t[:, None] - t)
    return columns, z @ tau @ z.T + errors


def dense_forecast(res, past, future):
    """Return one subject's class probabilities, and each class's means and SDs of new scores."""
    n = len(past)
    logs = [0.0, res.membership[2] @ [1, past.sex.iloc[0] == "girl"]]
    means, sds = [], []
    for number in (1, 2):
        x, v = dense_class(res, number, pd.concat([past, future]))
        mean = x @ res.params[number].to_numpy()
        logs[number - 1] += stats.multivariate_normal(mean[:n], v[:n, :n]).logpdf(past.y)
        gain = np.linalg.solve(v[:n, :n], v[:n, n:]).T
        means.append(mean[n:] + gain @ (past.y - mean[:n]))
        cov = res.cov_params()
        names = [x if x in cov else f"class{number}:{x}" for x in res.params.index]
        contrast = x[n:] - gain @ x[:n]
        of_effects = contrast @ cov.loc[names, names].to_numpy() @ contrast.T
        sds.append(np.sqrt(np.diag(v[n:, n:] - gain @ v[:n, n:] + of_effects)))
    return softmax(logs), np.array(means), np.array(sds)


@pytest.mark.parametrize("name", MODELS)
def test_a_new_subject_gets_the_dense_probabilities_forecast_and_quantiles(name):
    _, res = fitted(name)
    probabilities = res.class_probabilities(history=PAST)
    table = res.get_prediction(FUTURE, history=PAST).summary_frame(0.1)
    second = res.get_prediction(FUTURE, history=PAST, in_class=2)
    for subject, future in FUTURE.groupby("id"):
        weights, means, sds = dense_forecast(res, PAST[PAST.id == subject], future)
        own = table.loc[future.index]
        assert_allclose(probabilities.loc[subject], weights, atol=1e-9)
        assert_allclose(own["mean"], weights @ means)
        assert_allclose(weights @ stats.norm.cdf(own.obs_ci_lower, means, sds), 0.05)
        assert_allclose(weights @ stats.norm.cdf(own.obs_ci_upper, means, sds), 0.95)
        assert_allclose(second.predicted_mean[future.index], means[1])
        assert_allclose(second.se_obs[future.index], sds[1])


@pytest.mark.parametrize("name", ["free", "serial"])
def test_a_fitted_subject_is_as_its_twin_with_the_same_history(name):
    data, res = fitted(name)
    twins = data.assign(id=data.id + 5000)
    assert_allclose(res.class_probabilities(history=twins).sort_index(), res.posterior, atol=1e-9)
    assert_allclose(res.predict(history=twins, smooth=True), res.fittedvalues[data.index])
    assert_allclose(res.get_prediction().predicted_mean[data.index], res.fittedvalues[data.index])
    assert_allclose((res.fittedvalues + res.resid)[data.index], data.y)
    coefficients = res.group_coefs().loc[data.id].to_numpy()
    curve = (coefficients * np.column_stack([np.ones(len(data)), data.t, data.x])).sum(axis=1)
    assert_allclose(curve, res.fittedvalues[data.index])

    visit = pd.DataFrame({"id": [3], "t": [7], "x": [0.0], "y": [16.0]})
    whole = pd.concat([data[data.id == 3], visit]).ffill()
    weights, *_ = dense_forecast(res, whole, whole.assign(t=9)[:1])
    assert_allclose(res.class_probabilities(history=visit).loc[3], weights, atol=1e-9)


def test_without_scores_a_subject_has_its_prior_and_the_populations_mean():
    data, res = fitted()
    rows = pd.DataFrame({"id": [900, 901, 902], "sex": ["girl", "boy", None], "t": 4, "x": 1.0})
    prior = res.class_probabilities(rows[["id", "sex"]])
    girl = data.id[data.sex == "girl"].iloc[0]
    assert_allclose(prior.loc[900], res.prior.loc[girl])
    assert prior.loc[902].isna().all()
    expected = prior.to_numpy() @ (res.params.T @ [1, 4, 1]).to_numpy()
    with pytest.warns(hg.DataWarning, match="not among those fitted"):
        assert_allclose(res.predict(rows), expected)
    assert_allclose(res.predict(rows.drop(columns="id"), level="population"), expected)
    assert_allclose(
        res.predict(data.drop(columns="sex"), level="population"),
        res.predict(level="population")[data.index],
    )
    with pytest.raises(hg.DataError, match="does not give sex"):
        res.class_probabilities(rows[["id"]])
    with pytest.raises(hg.DataError, match="other"):
        res.class_probabilities(rows.assign(sex="other"))


def test_the_error_of_the_populations_mean_allows_for_the_shares():
    _, res = fitted()
    packed = res.packed_params

    def mean(p):
        own = [p[f"class{k}:Intercept"] + 4 * p[f"class{k}:t"] + p["x"] for k in (1, 2)]
        return softmax([0, p.iloc[-2] + p.iloc[-1]]) @ own

    slopes = np.array([mean(packed + h) - mean(packed - h) for h in 1e-5 * np.eye(len(packed))])
    slopes /= 2e-5
    expected = np.sqrt(slopes @ np.linalg.solve(-np.asarray(res.model.hessian(packed)), slopes))
    row = {"sex": ["girl"], "t": [4], "x": [1.0]}
    assert_allclose(res.get_prediction(row, level="population").se_mean, expected, rtol=1e-3)


@pytest.mark.parametrize("name", ["shared", "serial"])
def test_a_saved_fit_without_rows_forecasts_new_subjects(name):
    _, res = fitted(name)
    light = saved_and_loaded(res, remove_data=True)
    assert_allclose(
        light.get_prediction(FUTURE, history=PAST).summary_frame(),
        res.get_prediction(FUTURE, history=PAST).summary_frame(),
    )


@pytest.mark.parametrize("number", [0, 3, "1", True, 1.5])
def test_a_class_that_is_not_there_is_refused(number):
    with pytest.raises(hg.SpecificationError, match="in_class"):
        fitted()[1].predict(in_class=number)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.floats(0.001, 0.999))
def test_a_quantile_has_its_share_of_the_mixture_below_it(seed, share):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet([0.3] * 3, 5).T
    means, sds = 20 * rng.normal(size=(3, 5)), np.exp(rng.normal(size=(3, 5)))
    below = stats.norm.cdf(quantile(weights, means, sds, share), means, sds)
    assert_allclose((weights * below).sum(axis=0), share, atol=1e-8)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::hlmgrowth.DataWarning")
def test_intervals_from_two_visits_cover_the_sixth():
    assert_allclose(coverage(10).mean(), 0.95, atol=0.025)


def test_new_scores_that_are_not_given_as_history_are_not_ignored_in_silence():
    data, res = fitted()
    with pytest.warns(hg.DataWarning, match="give the rows as history="):
        prior = res.class_probabilities(PAST)
    assert_allclose(prior, res.class_probabilities(PAST.drop(columns="y")))
    assert_allclose(res.class_probabilities(data).sort_index(), res.posterior)
    assert_allclose(
        res.class_probabilities(PAST, history=PAST), res.class_probabilities(history=PAST)
    )


def test_another_predictor_of_membership_than_came_with_the_scores_warns():
    _, res = fitted("shared")
    swapped = FUTURE.assign(sex=FUTURE.sex.map({"boy": "girl", "girl": "boy"}))
    with pytest.warns(hg.DataWarning, match="exog changes 'sex' of a subject who has scores"):
        forecast = res.predict(swapped, history=PAST)
    assert_allclose(forecast, res.predict(FUTURE, history=PAST))
    with pytest.warns(hg.DataWarning, match="exog changes 'sex'"):
        res.class_probabilities({"id": res.posterior.index, "sex": "boy"})


def test_a_subject_without_scores_in_history_is_not_blamed_on_exog():
    history = PAST.assign(y=PAST.y.mask(PAST.id == 1000))
    with pytest.warns(hg.DataWarning, match="rows of history are left out") as caught:
        probabilities = fitted("shared")[1].class_probabilities(history=history)
    assert len(caught) == 1 and len(probabilities) == 4
