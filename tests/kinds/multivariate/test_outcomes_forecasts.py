"""Forecasts, means, figures and imputation of several outcomes, against dense matrices.

The data are simulated.
"""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import hlmgrowth as hg
from hlmgrowth.kinds.multivariate.imputing import read_values
from hlmgrowth.kinds.nested.linear.imputation.imputing import Imputer
from hlmgrowth.kinds.nested.linear.imputation.parameters import ParameterPosterior
from hlmgrowth.results.base import fit_of

OUTCOMES = ["reading", "math"]
both_depths = pytest.mark.parametrize("depth", [2, pytest.param(3, marks=pytest.mark.slow)])


@functools.cache
def simulated():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"child": np.repeat(np.arange(60), 5), "t": np.tile(np.arange(5.0), 60)})
    data["school"] = data.child // 5
    data["hours"] = rng.normal(size=60)[data.child]
    data["arm"] = np.array(["a", "b"])[data.child % 2]
    data["x"] = rng.normal(size=300)
    u = rng.multivariate_normal(np.zeros(4), 0.6 * np.eye(4) + 0.4, 60)[data.child]
    v = 1.5 * rng.normal(size=(12, 2))[data.school]
    e = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 300)
    data["reading"] = u[:, 0] + v[:, 0] + (1 + u[:, 1]) * data.t + e[:, 0]
    data["math"] = 5 * (u[:, 2] + v[:, 1] + (data.hours + u[:, 3]) * data.t + data.x + e[:, 1])
    data.loc[(rng.random(300) < 0.15) | (data.child == 7), "reading"] = np.nan
    data.loc[(rng.random(300) < 0.15) | (data.child == 0), "math"] = np.nan
    data.loc[12, "x"] = np.nan
    return data.sample(frac=1, random_state=1)


def model(data, depth=2, **options):
    if depth == 3:
        options |= {"groups": ["child", "school"], "random": {"child": "~ t", "school": "~ 1"}}
    defaults = {"groups": "child", "random": "~ t", "level2": {"math": {"t": "~ hours"}}}
    return hg.hlm(["reading ~ t + arm", "math ~ t + x"], data, **defaults | options)


@functools.cache
def fitted(depth):
    return model(simulated(), depth).fit()


def long_form(data):
    rows = data.reindex(columns=simulated().columns).assign(row=np.arange(len(data)))
    return pd.concat([rows.assign(k=k, y=rows[x]) for k, x in enumerate(OUTCOMES)])


def dense(res, values):
    """Return X, and the covariances of the true scores and of the errors."""
    columns = {"Intercept": 1.0, "t": values.t, "x": values.x, "t:hours": values.t * values.hours}
    columns["arm[T.b]"] = values.arm == "b"

    def matrix(names):
        parts = [name.split(":", 1) for name in names]
        return np.column_stack(
            [np.where(values.k == OUTCOMES.index(y), columns[x], 0.0) for y, x in parts]
        )

    def same(name):
        return np.equal.outer(*[values[name].to_numpy()] * 2)

    true = 0.0
    for level in fit_of(res).factors:
        tau = res.level(level).tau
        z = matrix(tau.index)
        true = true + z @ tau.to_numpy() @ z.T * same(level)
    errors = res.sigma.to_numpy()[np.ix_(values.k, values.k)] * same("row")
    return matrix(res.params.index), true, errors


def assert_dense_forecasts(res, prediction, observed, wanted):
    values = long_form(pd.concat([observed, wanted]))
    x, true, errors = dense(res, values)
    new = (values.row >= len(observed)).to_numpy()
    old = ~new & np.isfinite(x.sum(axis=1) + values.y.to_numpy())
    weights = np.linalg.solve((true + errors)[np.ix_(old, old)], true[np.ix_(old, new)]).T
    contrasts = x[new] - weights @ x[old]
    mean = contrasts @ res.params.to_numpy() + weights @ values.y.to_numpy()[old]
    variance = np.diag(true[np.ix_(new, new)] - weights @ true[np.ix_(old, new)])
    variance = variance + np.diag(contrasts @ res.cov_params().to_numpy() @ contrasts.T)
    assert_allclose(prediction.predicted_mean.T.to_numpy().ravel(), mean, atol=1e-8)
    assert_allclose(prediction.se_mean.T.to_numpy().ravel() ** 2, variance, rtol=1e-7)
    of_scores = variance + np.diag(errors)[new]
    assert_allclose(prediction.se_obs.T.to_numpy().ravel() ** 2, of_scores, rtol=1e-7)


@both_depths
def test_fitted_rows_have_every_curve(depth):
    res, data = fitted(depth), simulated()
    used = data[data.reading.notna() | (data.math + data.x).notna()]
    assert_dense_forecasts(res, res.get_prediction(), data, used)
    assert res.fittedvalues.index.equals(used.index)
    assert_allclose(res.resid, used[OUTCOMES] - res.fittedvalues, atol=1e-8)
    x = dense(res, long_form(used))[0]
    assert_allclose(res.predict(level="population").T.to_numpy().ravel(), x @ res.params)


@both_depths
@pytest.mark.parametrize("lacking", [[], ["math"]])
def test_history_borrows_across_outcomes(depth, lacking):
    res, data = fitted(depth), simulated()
    history = pd.concat(
        [
            data[data.child == 3].assign(child=100),
            data[data.child == 4].assign(child=101, school=50),
            data[data.child == 0].assign(t=lambda d: d.t + 5, math=1.0),
            data[data.child == 7].assign(t=lambda d: d.t + 5, reading=2.0),
        ]
    ).drop(columns=lacking)
    wanted = pd.concat([history, data[data.child == 1]]).drop_duplicates("child").assign(t=11.0)
    exog = wanted[["child", "school", "t", "x", "arm"]]
    prediction = res.get_prediction(exog, history=history)
    assert_dense_forecasts(res, prediction, pd.concat([data, history]), wanted)
    one = res.outcome("math").get_prediction(exog.drop(columns="arm"), history=history)
    assert_allclose(one.summary_frame(), prediction.summary_frame()["math"])


@pytest.mark.slow
def test_school_curves_add_the_schools_effects():
    res, data = fitted(3), simulated().dropna(subset="x")
    shifts = res.predict(data, level="school") - res.predict(data, level="population")
    assert_allclose(shifts, res.level("school").random_effects.loc[data.school], atol=1e-9)


def test_saved_and_light_fits_forecast():
    res, data = fitted(2), simulated()
    loaded = pickle.loads(pickle.dumps(res))
    assert_allclose(loaded.predict(data), res.predict(data))
    pd.testing.assert_frame_equal(loaded.predict(), res.predict())
    loaded.remove_data()
    new = data[data.child == 3].assign(child=100)
    assert_allclose(loaded.predict(history=new), res.predict(history=new))
    assert_allclose(loaded.reliability, res.reliability)
    with pytest.raises(hg.DataError, match="no value of any outcome"):
        res.predict(new, history=new.drop(columns=OUTCOMES))


def test_a_wave_without_an_outcome_is_not_forecast():
    data = simulated().assign(math=lambda d: d.math.where(d.t > 0))
    res = hg.hlm(["reading ~ C(t)", "math ~ C(t)"], data, groups="child", random="~ 1").fit()
    forecasts = res.predict(data)
    assert forecasts.math.isna().equals(data.t == 0) and forecasts.reading.notna().all()
    with pytest.raises(hg.DataError):
        res.predict(data.assign(t=9.0))


@both_depths
def test_reliability_needs_only_that_outcome(depth):
    res = fitted(depth)
    values = long_form(simulated()).query("k == 1").dropna(subset=["y", "x"])
    rows = values[values.child == 7]
    z = np.column_stack([np.ones(len(rows)), rows.t])
    v = res.sigma.loc["math", "math"] * np.diag(np.linalg.inv(z.T @ z))
    tau = np.diag(res.tau)[2:]
    assert_allclose(res.group_reliability.iloc[7], [np.nan, np.nan, *(tau / (tau + v))])
    assert_allclose(res.reliability, res.group_reliability.mean())
    if depth == 3:
        _, true, errors = dense(res, values[values.school == 0])
        tau = res.level("school").tau.iloc[1, 1]
        v = 1 / np.linalg.inv(true - tau + errors).sum()
        assert_allclose(res.level("school").group_reliability.iloc[0, 1], tau / (tau + v))


@pytest.mark.parametrize("ddf", ["satterthwaite", "kenward-roger"])
def test_tables_have_the_joint_tests(ddf):
    res = model(simulated()).fit(ddf=ddf)
    means = res.marginal_means("t", at={"t": [0, 4]})
    assert means.index.names == ["outcome", "t"]
    slopes = res.simple_slopes("t", at={"hours": [2]})
    test = res.t_test(
        np.eye(7)[res.params.index.get_indexer(["math:t", "math:t:hours"])].T @ [1, 2]
    )
    assert_allclose(slopes.estimate, np.ravel(test.effect))
    assert_allclose(slopes.se, np.ravel(test.sd))
    assert_allclose(slopes.pvalue, np.ravel(test.pvalue))
    assert "reading is left out: its model does not have hours." in slopes.attrs["notes"]
    assert_allclose(res.anova().loc[("math", "x"), "pvalue"], res.pvalues["math:x"], rtol=1e-6)
    assert_allclose(res.pairwise("arm").pvalue, res.pvalues["reading:arm[T.b]"])
    assert_allclose(res.outcome("math").bse, res.bse.filter(like="math:"))
    with pytest.raises(hg.SpecificationError, match="not a predictor"):
        res.marginal_means("nothing")


def test_standardized_growth_and_regions():
    res = fitted(2)
    rows = simulated().dropna(subset=["math", "x"])
    beta = res.params["math:x"] * rows.x.std() / rows.math.std()
    assert_allclose(res.standardized().loc[("math", "x"), "estimate"], beta)
    assert res.mean_growth(time="t").index.unique("outcome").tolist() == OUTCOMES
    with pytest.warns(hg.DataWarning, match="reading is left out"):
        bound = res.johnson_neyman("t", "hours")["math"].bounds[0]
    assert_allclose(res.simple_slopes("t", at={"hours": [bound]}).pvalue, 0.05, rtol=1e-4)
    at = {"t": [0]}
    sd = np.sqrt(res.tau.iloc[0, 0] + res.sigma.iloc[0, 0])
    in_sds = res.pairwise("arm", at, contrast="standardized").estimate
    assert_allclose(in_sds, res.pairwise("arm", at).estimate / sd)


def test_tables_are_laid_out_in_words():
    text = str(model(simulated(), labels={"math": "Mathematics"}).fit().standardized().summary())
    assert "\nMathematics\n" in text and "[T.b]" not in text


@pytest.mark.slow
def test_a_subjects_figure_uses_the_other_outcomes_history():
    res = fitted(2)
    history = {"child": 3, "t": 6.0, "arm": "b", "reading": 30.0}
    last = simulated().dropna(subset="math").query("child == 3").nlargest(1, "t")
    lines = res.plot_subject(3, history=history).axes[1].lines
    expected = [last.t.item(), res.predict(last, history=history).math.item()]
    assert any(
        np.allclose(line.get_xydata()[-1], expected) for line in lines if len(line.get_xdata())
    )
    with pytest.raises(hg.DataError, match="no row of"):
        res.plot_subject(4, history=history)
    pyplot.close("all")


def test_figures_have_panels_for_each_outcome():
    res = fitted(2)
    for figure in (res.plot_trajectories(n=3), res.plot_mean_growth(), res.plot_subject(3)):
        assert [ax.get_ylabel() for ax in figure.axes] == OUTCOMES
    assert len(res.plot_diagnostics().axes) == 8
    assert len(res.plot_random_effects().axes) == 4
    pair = ["reading:t", "math:t"]
    ellipse = res.plot_parallel_growth(*pair).axes[0].lines[0].get_xydata()
    distances = (ellipse @ np.linalg.inv(res.tau.loc[pair, pair]) * ellipse).sum(axis=1)
    assert_allclose(distances, stats.chi2.ppf(0.95, 2))
    figure, axes = pyplot.subplots(1, 2)
    assert res.plot_mean_growth(ax=axes) is figure
    with pytest.raises(hg.SpecificationError, match="each panel"):
        res.plot_mean_growth(ax=axes[0])
    pyplot.close("all")


@both_depths
def test_imputations_have_the_conditional_distribution(depth):
    res, data = fitted(depth), simulated()
    fit = fit_of(res)
    _, panel = read_values(fit.design, fit.design.outcomes[0].design.observations.source)
    values = long_form(data).iloc[panel.numbers * len(data) + panel.positions]
    x, true, errors = dense(res, values)
    new = np.isnan(panel.y)
    total = true + errors
    weights = np.linalg.solve(total[np.ix_(~new, ~new)], total[np.ix_(~new, new)]).T
    means = x @ res.params.to_numpy()

    imputer = Imputer(fit.design, fit.solution, panel)
    n_normals = imputer._at_random.n_normals
    normals = np.vstack([np.zeros(n_normals), np.eye(n_normals)])
    posterior = ParameterPosterior(fit.solution, fit.design.errors.structure)
    drawn = imputer.outcomes(posterior.draw(np.zeros((len(normals), posterior.n_normals))), normals)
    root = drawn[1:] - drawn[0]
    assert_allclose(drawn[0], means[new] + weights @ (panel.y - means)[~new], atol=1e-8)
    expected = total[np.ix_(new, new)] - weights @ total[np.ix_(~new, new)]
    assert_allclose(root.T @ root, expected, atol=1e-8)


def test_impute_fills_every_outcome_in_its_place():
    data = simulated().fillna({"x": 0.0})
    res = model(data).fit()
    copies = res.impute(40, seed=1)
    assert copies[0][OUTCOMES].notna().all(axis=None)
    pd.testing.assert_frame_equal(copies[0].where(data.notna()), data)
    pd.testing.assert_frame_equal(copies[1], res.impute(2, seed=1)[1])
    mean = sum(copy[OUTCOMES] for copy in copies) / len(copies)
    gaps = ((mean - res.predict(data)) / res.get_prediction(data).se_obs).where(data.isna())
    assert (gaps.abs().mean() < 0.6).all()


@pytest.mark.slow
def test_pooled_fits_have_each_outcomes_means():
    copies = model(simulated().fillna({"x": 0.0})).fit().impute(3, seed=1)
    pooled = hg.pool([model(copy).fit() for copy in copies])
    slopes = pooled.simple_slopes("x")
    assert_allclose(slopes.estimate, pooled.params["math:x"])
    assert_allclose(slopes.pvalue, pooled.pvalues["math:x"])
    assert_allclose(pooled.anova().loc[("math", "x"), "fvalue"], pooled.tvalues["math:x"] ** 2)


@pytest.mark.slow
def test_the_report_has_the_figures(tmp_path):
    fitted(2).report(tmp_path / "report.html", time="t")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 4
