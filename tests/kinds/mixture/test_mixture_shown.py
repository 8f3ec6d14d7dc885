"""A mixture's means, figures, table, equations and report."""

from functools import cache

import numpy as np
import pytest
from class_studies import fit_to, fitted, study
from matplotlib import pyplot
from numpy.testing import assert_allclose

import hlmgrowth as hg
from public_calls import saved_and_loaded


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@cache
def with_outliers():
    data = study(0, 60)
    data = data.assign(y=data.y + 60 * (data.id < 2))
    with pytest.warns(hg.DataWarning, match="tiny"):
        return hg.mixture(hg.hlm("y ~ t", data, groups="id", random="~ 0"), 2, starts=10, seed=0)


def assert_is_the_test(row, test):
    assert_allclose([row.estimate, row.se], np.ravel([test.effect, test.sd]))


def test_means_and_slopes_have_a_block_for_each_class():
    _, res = fitted()
    means = res.marginal_means("t", {"t": [0, 4], "x": 1})
    assert means.index.tolist() == [(1, 0), (1, 4), (2, 0), (2, 4)]
    assert_is_the_test(means.loc[2, 4], res.t_test("class2:Intercept + 4 * class2:t + x"))
    assert_allclose(res.marginal_means("class", {"t": 4, "x": 1}), means.xs(4, level="t"))
    slopes = res.simple_slopes("t")
    assert_allclose(slopes[["estimate", "se"]].T, [res.params.loc["t"], res.bse.loc["t"]])
    change = res.pairwise("t", {"t": [4, 0]})
    assert_allclose(change.estimate, 4 * res.params.loc["t"])


def test_differences_between_classes_use_their_covariance():
    _, res = fitted()
    gap = res.t_test("class1:Intercept + 4 * class1:t - class2:Intercept - 4 * class2:t")
    assert_is_the_test(res.pairwise("class", {"t": 4}).loc["1 - 2"], gap)
    slopes = saved_and_loaded(res, remove_data=True).pairwise("class", slope="t", reference=1)
    assert_is_the_test(slopes.loc["2 - 1"], res.t_test("class2:t - class1:t"))


def test_a_predictor_named_class_keeps_its_name():
    data = study(0, 60).rename(columns={"sex": "class"})
    model = hg.hlm("y ~ t + Q('class')", data, groups="id", random="~ 1")
    res = hg.mixture(model, 2, starts=5, seed=0)
    assert res.marginal_means("class").index.names == ["latent class", "class"]
    assert res.pairwise("latent class").index.tolist() == ["1 - 2"]


def test_the_figure_draws_the_curves_of_the_table_over_each_classs_subjects():
    data, res = fitted()
    table = res.mean_growth(time="t")
    means = res.marginal_means("t", {"t": [0, 5]})
    assert_allclose(table.loc[means.index, ["lower", "upper"]], means[["lower", "upper"]])
    figure = res.plot_classes({2: "$ri_sing$"}, panels=True, n=1000, time="t")
    figure.canvas.draw()
    for number, ax in enumerate(figure.axes, 1):
        assert_allclose(ax.lines[-1].get_ydata(), table.estimate[number])
        drawn = np.vstack([path.vertices for path in ax.collections[0].get_paths()])
        own = data.y[data.id.map(res.most_likely_class) == number]
        assert_allclose(np.sort(drawn[:, 1]), np.sort(own))
    assert figure.axes[1].get_title("left") == f"$ri_sing$ ({res.shares[2]:.1%})"


def test_a_curve_is_extrapolated_after_its_class_has_dropped_out():
    data = study(0, 60)
    leaves = data.id < 20
    data = data.assign(y=data.y + 40 * leaves)[~leaves | (data.t < 4)]
    table = fit_to(data, "groups").mean_growth(at={"t": [3, 5]}, time="t")
    assert table.extrapolated.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["one"]}, "each of the 2 classes"),
        ({"names": "ab"}, "each of the 2 classes"),
        ({"names": {0: "low"}}, "start at 1"),
        ({"at": {"x": [0, 1]}}, "several values of 'x'"),
        ({"n": -1}, "n"),
    ],
)
def test_the_figure_refuses_what_it_cannot_draw(options, message):
    with pytest.raises(hg.SpecificationError, match=message):
        fitted()[1].plot_classes(time="t", **options)


def test_the_table_has_each_classs_own_numbers_in_its_column():
    _, res = fitted("free")
    table = hg.table(res, ["Flat", "Rising"], ratios=True)
    tidy = table.tidy().set_index(["model", "part", "term"]).sort_index()
    rising = tidy.loc["Rising"]
    assert rising.estimate["fixed", "t"] == res.params.loc["t", 2]
    assert_allclose(rising.estimate["variance", "cov(Intercept, t)"], res.taus[2].iloc[0, 1])
    assert rising.estimate["variance", "var(Residual)"] == res.sigma2[2]
    assert rising.se["share", "share"] == res.shares_bse[2]
    assert_allclose(rising.ratio["membership", "sex[T.girl]"], res.membership_ratios().ratio)
    assert tidy.estimate["Flat", "fit", "BIC"] == res.bic
    text = table.as_text()
    assert f"{res.params.loc['t', 2]:.3f}" in text and "odds ratios" in text
    assert f"{res.taus[2].iloc[0, 1]:.3f}" in text and "class2" not in text


def test_a_mixture_stands_beside_a_model_without_classes():
    data, res = fitted()
    plain = hg.hlm("y ~ t + x", data, groups="id", random="~ t").fit(reml=False)
    names = hg.table({"A": plain, "B": res}).tidy().model.unique().tolist()
    assert names == ["A", "B, class 1", "B, class 2"]
    with pytest.raises(hg.SpecificationError, match="bootstrap test"):
        hg.table([plain, res], tests=True)


def test_a_flagged_class_is_marked_wherever_it_is_shown():
    res = with_outliers()
    assert "Class 2 (flagged)" in hg.table(res).as_text()
    assert "Class 2 is flagged (tiny)" in str(res.simple_slopes("t"))
    assert "FLAGGED: tiny" in res.plot_classes(panels=True).axes[1].get_title("left")


def test_only_the_effects_that_differ_have_the_subscript_of_the_class():
    text = str(fitted()[1].equations())
    assert "00k" in text and "10k" in text and "20k" not in text
    assert "P(class k)" in text and "sex: girl" in text


@pytest.mark.slow
def test_the_report_says_what_the_checklist_asks(tmp_path):
    _, res = fitted()
    res.report(tmp_path / "report.html", time="t")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "growth mixture model of y with 2 classes" in page
    assert "Of 5 random starts" in page and f"{res.n_best} reached the best" in page
    assert f"Entropy was {res.entropy:.2f}" in page and "regressed on sex" in page
    assert page.count("<figure>") == 3


def test_a_predictor_of_membership_is_tested_over_all_its_logits():
    data = study(0, 120).assign(site=lambda d: np.array(["a", "b", "c"])[d.id % 3])
    model = hg.hlm("y ~ t", data, groups="id", random="~ 0")
    res = hg.mixture(model, 3, membership="~ sex + site", starts=10, seed=0)
    table = res.wald_test_terms().table
    logits = [name for name in res.packed_params.index if "site" in name]
    by_hand = res.wald_test(", ".join(f"{name} = 0" for name in logits))
    assert table.df_constraint[["logit(sex)", "logit(site)"]].tolist() == [2, 4]
    assert table.statistic["logit(site)"] == pytest.approx(by_hand.statistic)
    assert hg.mixture(model, 1).wald_test_terms().table.index.str.startswith("class1").all()


def test_a_mixture_beside_its_growth_model_has_the_same_observations():
    data, res = fitted("shared")
    model = hg.hlm("y ~ t + x", data, groups="id", random="~ t")
    note = "do not compare models of different observations"
    same = hg.table([model.fit(reml=False), res])
    fewer = hg.hlm("y ~ t + x", data[1:], groups="id", random="~ t").fit(reml=False)
    assert note not in " ".join(str(same).split())
    assert note in " ".join(str(hg.table([fewer, res])).split())
