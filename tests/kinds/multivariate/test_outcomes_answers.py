"""What is worked out from a fit of several outcomes, each checked by another route."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

import hlmgrowth as hg
from dense_outcomes import DenseOutcomes, outcomes_panel
from grids import one_in
from hlmgrowth.cli import main
from hlmgrowth.results.base import fit_of

DATA = outcomes_panel()
LINES = ["a ~ t", "b ~ t"]
LABELS = {"a": "Reading", "b": "Mathematics", "t": "Years", "x": "Hours", "id": "pupils"}


def fit(formulas=LINES, data=DATA, **options):
    return hg.hlm(formulas, data, **{"groups": "id", "labels": LABELS} | options).fit()


@pytest.fixture(scope="module")
def res():
    return fit(level2="x")


@pytest.fixture(scope="module")
def in_schools():
    return fit(groups=["id", "school"], level2={"b": "x"}, random={"school": "1"})


def correlation(tau, first, second):
    first, second = np.array(first), np.array(second)
    return first @ tau @ second / np.sqrt((first @ tau @ first) * (second @ tau @ second))


def test_the_correlations_follow_from_tau(res):
    table = res.outcome_corr("t", [0, 3])
    tau = res.tau.to_numpy()
    later = correlation(tau, [1, 3, 0, 0], [0, 0, 1, 3])
    change = res.tau_corr.iloc[1, 3]
    assert_allclose(table.estimate, [res.tau_corr.iloc[0, 2], change, later, change])
    shifted = fit(data=DATA.assign(t=DATA.t - 3), level2="x").variance_conf_int("wald")
    expected = shifted.loc["corr(a:Intercept, b:Intercept)"]
    assert_allclose(table.loc[3, "status", "a, b"], expected, rtol=1e-3)


def test_the_default_interval_is_fishers_z_by_the_delta_method(res):
    def z(packed):
        values = pd.Series(packed, res.packed_params.index)
        return np.arctanh(
            values["cov(a:t, b:t)"] / np.sqrt(values["var(a:t)"] * values["var(b:t)"])
        )

    point = res.packed_params.to_numpy()
    slope = approx_fprime(point, z, centered=True).ravel()
    se = np.sqrt(slope @ np.linalg.solve(-res.model.hessian(point), slope))
    expected = np.tanh(z(point) + stats.norm.ppf([0.05, 0.95]) * se)
    assert_allclose(res.outcome_corr("t", alpha=0.1).iloc[1, 1:], expected, rtol=1e-3)


def test_a_curve_changes_by_its_derivative_and_a_ready_made_square_follows_time():
    data = DATA.assign(t2=DATA.t**2)
    res = fit(["a ~ t + t2", "b ~ t"], data)
    expected = correlation(res.tau.to_numpy(), [0, 1, 4, 0, 0], [0, 0, 0, 0, 1])
    assert res.outcome_corr("t", 2).estimate[2, "change", "a, b"] == pytest.approx(expected, 1e-5)
    assert res.joint_test("t").df_num["all", "all"] == 3


def test_what_does_not_vary_has_no_row(in_schools):
    table = in_schools.outcome_corr("t", level="school")
    assert table.index.tolist() == [(0, "status", "a, b")]
    assert table.estimate.iloc[0] == pytest.approx(in_schools.level("school").tau_corr.iloc[0, 1])
    with pytest.raises(hg.SpecificationError, match="holds the outcomes uncorrelated"):
        fit(tau="diagonal").outcome_corr("t")
    with pytest.raises(hg.SpecificationError, match="not a predictor of any outcome"):
        in_schools.outcome_corr("time")


@pytest.mark.slow
def test_the_three_methods_roughly_agree(res):
    wald = res.outcome_corr("t")
    assert_allclose(res.outcome_corr("t", method="profile"), wald, atol=0.06)
    assert_allclose(res.outcome_corr("t", method="bootstrap", n=100, seed=0), wald, atol=0.15)


def test_a_joint_test_is_the_test_of_its_constraints():
    res = fit(["a ~ t * g", "b ~ g * t + x"], random="t")
    table = res.joint_test("g")
    names = res.params.index
    has_g = names.str.contains("g[", regex=False)
    has_t = names.str.contains(":t")
    rows = {
        ("all", "all"): has_g,
        ("all", "g"): has_g & ~has_t,
        ("all", "t:g"): has_g & has_t,
        ("a", "all"): has_g & names.str.startswith("a:"),
        ("b", "all"): has_g & names.str.startswith("b:"),
    }
    assert set(table.index) == set(rows)
    for row, chosen in rows.items():
        test = res.f_test(np.eye(len(names))[chosen])
        assert_allclose(table.loc[row], [test.fvalue, test.df_num, test.df_denom, test.pvalue])


def test_a_latent_regression_crosses_outcomes(res):
    slope = res.tau.loc["b:t", "a:Intercept"] / res.tau.loc["a:Intercept", "a:Intercept"]
    gamma = res.params
    expected = {
        "Intercept": gamma["b:t"] - slope * gamma["a:Intercept"],
        "x": gamma["b:t:x"] - slope * gamma["a:x"],
        "latent(a:Intercept)": slope,
    }
    assert res.latent_regression("b:t", "a:Intercept").params.to_dict() == pytest.approx(expected)
    # One pupil lacks b, so the two outcomes have different means of x.
    with pytest.raises(hg.SpecificationError, match="code a predictor in two ways"):
        fit(level2="center(x)").latent_regression("b:t", "a:Intercept")


def test_the_coefficients_are_dense_and_borrow_a_predictor_that_is_known(res):
    dense = DenseOutcomes(res, DATA, ["a ~ t * x", "b ~ t * x"], {"id": ["t", "t"]})
    x = DATA.groupby("id").x.first().to_numpy()[:, None]
    gamma = res.params.to_numpy().reshape(4, 2)
    fitted = gamma[:, 0] + x * gamma[:, 1]
    assert_allclose(res.group_coefs("fitted"), fitted)
    effects = dense.totals(dense.z["id"], "id").to_numpy() @ res.tau.to_numpy()
    assert_allclose(res.group_coefs(), fitted + effects, rtol=1e-6, atol=1e-8)


def test_a_coefficient_whose_predictor_was_never_read_is_missing(in_schools):
    is_missing = in_schools.group_coefs().isna()
    assert is_missing.loc[(3, 3)].tolist() == [False, False, True, True]
    assert is_missing.to_numpy().sum() == 2
    school = in_schools.level("school")
    expected = in_schools.params["b:Intercept"] + school.random_effects["b:Intercept"]
    assert_allclose(school.group_coefs()["b:Intercept"], expected)
    between = np.diag(school.tau)
    total = between + np.diag(in_schools.tau)[::2] + np.diag(in_schools.sigma)
    assert_allclose(school.icc, between / total)


def test_the_shares_explained_are_by_outcome(res):
    baseline = fit(["a ~ t + w", "b ~ t"], random="t")
    shares = res.variance_explained(baseline, residual=True).parameter
    after, before = (np.append(np.diag(x.tau), np.diag(x.sigma)) for x in (res, baseline))
    assert_allclose(shares, 1 - after / before)
    table = hg.table([baseline, res], statistics=["pseudo_r2", "icc"]).tidy().set_index("term")
    assert table.estimate["Pseudo-R2 (b:Residual)"] == pytest.approx(shares["b:Residual"])
    assert table.estimate["Pseudo-R2 (b:t)"] == pytest.approx(shares["b:t"])


def test_compare_finds_the_nesting_in_any_order_of_rows_and_outcomes():
    data = DATA.round({"a": 0, "b": -1})  # with ties
    shuffled = data.sample(frac=1, random_state=1)
    diagonal = fit(LINES[::-1], shuffled, sigma="diagonal", tau="diagonal")
    free = fit(data=data)
    table = hg.compare(diagonal, free)
    assert (table.df[1], table.chi2[1]) == pytest.approx((7, 2 * (free.llf - diagonal.llf)))
    larger = fit(LINES[::-1], shuffled, level2={"a": "x"})
    table = hg.compare(free, larger)
    assert table.df[1] == 2
    assert table.llf[1] == pytest.approx(larger.model.fit(reml=False).llf)
    crossed = hg.compare(fit(data=data, sigma="diagonal"), fit(data=data, tau="diagonal"))
    assert "not nested" in crossed.attrs["notes"][-1]


def test_compare_needs_the_same_outcomes_and_values(res):
    with pytest.raises(hg.DataError, match="different outcomes"):
        hg.compare(res, fit("a ~ t"))
    with pytest.raises(hg.DataError, match="different outcomes or rows"):
        hg.compare(res, fit(data=DATA.assign(b=DATA.b + 1)))


def test_simulated_values_have_the_dense_covariance():
    data = DATA.reset_index(drop=True)
    res = fit(data=data)
    dense = DenseOutcomes(res, data, LINES, {"id": ["t", "t"]})
    first = res.simulate(0)
    assert first.notna().equals(data[["a", "b"]].dropna(how="all").notna())
    draws = np.array([res.simulate(seed).melt().value.dropna() for seed in range(100)])
    white = np.linalg.solve(np.linalg.cholesky(dense.v), (draws - dense.x @ dense.params).T)
    assert white.var() == pytest.approx(1, abs=0.02)
    assert white.mean() == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("kind", ["parametric", "cases"])
@one_in(2, "model", ["res", "in_schools"])
def test_a_replicate_is_made_of_its_outcomes_own_designs(request, model, kind):
    """Saving keeps only those designs and stacks them again, so stale ones would show."""
    res = request.getfixturevalue(model)

    def checked(replicate):
        loaded = pickle.loads(pickle.dumps(replicate))
        assert_allclose(loaded.model.endog, replicate.model.endog)
        assert_allclose(loaded.group_coefs(), replicate.group_coefs(), atol=1e-7)
        counts = [x.n_values for x in fit_of(replicate).design.outcomes]
        assert sum(counts) == replicate.nobs
        return replicate.params

    whole = res.bootstrap(2, kind, checked, seed=0).draws
    assert_allclose(whole, res.bootstrap(2, kind, seed=0).draws)


def test_a_replicate_of_cases_is_the_fit_to_those_cases(res):
    def refitted(replicate):
        drawn = replicate.group_coefs("fitted")["a:Intercept"]
        gamma, own = replicate.params, DATA.groupby("id").x.first()
        values = (drawn - gamma["a:Intercept"]) / gamma["a:x"]
        ids = [(own - value).abs().idxmin() for value in values]
        data = pd.concat([DATA[DATA.id == x].assign(id=k) for k, x in enumerate(ids)])
        return fit(data=data, level2="x").llf - replicate.llf

    assert_allclose(res.bootstrap(2, "cases", refitted, seed=0).draws, 0, atol=1e-5)


def test_pooling_follows_rubins_rules(res):
    other = fit(data=DATA.assign(b=DATA.b + DATA.w), level2="x")
    pooled = hg.pool([res, other])
    assert_allclose(pooled.sigma, (res.sigma + other.sigma) / 2)
    between = (res.params - other.params) ** 2 / 2
    assert_allclose(pooled.bse**2, (res.bse**2 + other.bse**2) / 2 + 1.5 * between)
    expected = pooled.f_test("a:t:x = 0, b:t:x = 0").pvalue
    assert pooled.joint_test("x").pvalue["all", "t:x"] == pytest.approx(expected)
    assert "Residual covariance of Reading and Mathematics" in str(hg.table([res, pooled]))


@pytest.mark.slow
def test_a_manuscript_gets_words_for_each_outcome(res, tmp_path):
    equations = str(res.equations())
    assert "Reading = pi0 + pi1*Years + e1" in equations
    assert "Mathematics = pi2 + pi3*Years + e2" in equations
    assert "pi3 = beta30 + beta31*Hours + u3" in equations
    assert "Reading with Mathematics" in str(res.outcome_corr("t").summary())
    assert "Years × Hours" in str(res.joint_test("x").summary())
    table = hg.table([res], rows=["t:x"])
    assert str(table).count("Years × Hours") == 2
    light = pickle.loads(pickle.dumps(res))
    light.remove_data()
    light.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Residual correlation of Reading and Mathematics" in page
    assert f"For Mathematics, {DATA.b.count()} values from 59 pupils were used" in page
    assert "a:" not in page.split("<h2>Figures")[0].split("<h1>")[1]


def test_the_command_takes_several_formulas(tmp_path, capsys):
    path = tmp_path / "study.csv"
    DATA.to_csv(path, index=False)
    flags = ["--groups", "id", "--sigma", "diagonal", "--coefs", str(tmp_path / "coefs.csv")]
    flags += ["--level2", "a = ~ g", "--level2", "b:t = ~ x"]
    assert main(["fit", str(path), *LINES, *flags]) == 0
    expected = fit(sigma="diagonal", level2={"a": "g", "b": {"t": "x"}})
    assert capsys.readouterr().out.strip() == expected.summary().as_text().strip()
    written = pd.read_csv(tmp_path / "coefs.csv", index_col="id")
    assert_allclose(written, expected.group_coefs(), rtol=1e-6)
    assert main(["fit", str(path), *LINES, "--groups", "id", "--family", "poisson"]) == 2
    assert "one outcome at a time" in capsys.readouterr().err


def test_a_table_knows_that_a_ready_made_square_is_change():
    data = DATA.assign(elapsed=DATA.t, square=DATA.t**2)
    res = fit(["a ~ elapsed", "b ~ elapsed + square"], data, random="1")
    for model in (res, hg.pool([res, res])):
        table = str(hg.table([model], time="elapsed"))
        assert table.count("Rate of change") == 2
        assert "Time-varying" not in table


def test_compare_refuses_outcomes_and_a_figure_leaves_out_their_intercepts():
    data = hg.datasets.load("head_start")
    joint = hg.hlm(["reading ~ months", "math ~ months"], data, groups="child").fit()
    with pytest.raises(hg.SpecificationError, match="two or more fitted results"):
        hg.compare(joint.outcome("math"), joint.outcome("reading"))
    labels = [text.get_text() for text in hg.plot_estimates(joint).axes[0].get_yticklabels()]
    assert labels == ["months (reading)", "months (math)"]
