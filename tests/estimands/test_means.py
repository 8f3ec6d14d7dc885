"""Tables of means and contrasts, against emmeans, lmerTest and direct calculation."""

import json

import docx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import hlmgrowth as hg
from hlmgrowth.report.noted_table import noted
from samples import HERE, panel

REFERENCE = json.loads((HERE / "reference/estimands.json").read_text("utf-8"))["cases"]
LATE = {"over": {"Time": [18, 21]}, "weights": "equal"}


@pytest.fixture(scope="module")
def chicks():
    data = hg.datasets.load("chickweight")
    batch = np.where(data.Chick % 3 == 0, "a", "b")
    return data.assign(Diet=pd.Categorical(data.Diet), batch=batch, x=data.Chick * 7 % 11)


@pytest.fixture(scope="module")
def res(chicks):
    formula = "np.log(weight) ~ Time * Diet + Diet * batch + x"
    return hg.hlm(formula, chicks, groups="Chick", random="~ Time").fit()


def test_ls_means_of_two_factors(res):
    table = res.marginal_means(["Diet", "batch"], {"Time": 10}, weights="equal")
    assert table.index[:3].tolist() == [(1, "a"), (1, "b"), (2, "a")]
    assert_allclose(table[["estimate", "se", "df"]], REFERENCE["cells"], rtol=1e-4)


def test_geometric_means_and_their_ratios(res):
    means = res.marginal_means("Diet", scale="response", **LATE)
    assert_allclose(means[["estimate", "se", "lower", "upper"]], REFERENCE["geometric"], rtol=1e-4)
    ratios = res.pairwise("Diet", reference=1, scale="response", contrast="ratio", **LATE)
    assert ratios.index.tolist() == ["2 / 1", "3 / 1", "4 / 1"]
    assert_allclose(ratios[["estimate", "se", "pvalue"]], REFERENCE["ratios"], rtol=1e-3)


def test_a_margin_changes_only_the_pvalues(res):
    plain = res.pairwise("Diet", reference=1, **LATE)
    superior = res.pairwise("Diet", reference=1, margin=0.1, alternative="greater", **LATE)
    assert_allclose(superior.pvalue, REFERENCE["superior"], rtol=1e-3)
    assert superior.drop(columns="pvalue").equals(plain.drop(columns="pvalue"))


def test_differences_of_slopes(res):
    table = res.pairwise("Diet", slope="Time", reference=1)
    assert_allclose(table[["estimate", "se", "df"]], REFERENCE["slopes"], rtol=1e-4)


@pytest.mark.parametrize("diet", ["Diet", "C(Diet, Sum)", "C(Diet, Treatment(3))"])
def test_type_three_tests_under_any_coding(chicks, diet):
    formula = f"np.log(weight) ~ Time * {diet} + {diet} * batch + x"
    table = hg.hlm(formula, chicks, groups="Chick", random="~ Time").fit().anova()
    terms = [term.replace("Diet", diet) for term in REFERENCE["type3"]["terms"]]
    expected = np.array(REFERENCE["type3"]["table"])
    assert_allclose(table.loc[terms, ["fvalue", "df_num"]], expected[:, :2], rtol=1e-4)
    assert_allclose(table.loc[terms, "df_denom"], expected[:, 2], rtol=1e-2)


def test_an_interaction_without_main_effects_is_tested_whole(chicks):
    res = hg.hlm("weight ~ Diet:batch + Time", chicks, groups="Chick", random="~ Time").fit()
    whole = res.wald_test_terms().table.loc["Diet:batch"]
    assert_allclose(res.anova().loc["Diet:batch", ["fvalue", "df_num"]], [whole.statistic, 7])


def test_a_standardized_difference_is_over_the_sd_of_one_observation(res):
    z = np.array([[1, 18], [1, 21]])
    variance = np.mean(np.diag(z @ res.tau.to_numpy() @ z.T)) + res.sigma2
    standardized = res.pairwise("Diet", contrast="standardized", **LATE)
    plain = res.pairwise("Diet", **LATE)
    assert_allclose(standardized[["estimate", "se"]], plain[["estimate", "se"]] / variance**0.5)


def test_a_standardized_risk_is_the_mean_of_each_subjects_integral():
    data = hg.datasets.load("wheeze")
    data["x"] = data.child * 7 % 5 + 2.0 * data.groupby("child").wheeze.transform("max")
    model = hg.hglm(
        "wheeze ~ age + smoke + x", data, groups="child", random="~ 1", family="binomial"
    )
    res = model.fit()
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    x = data.groupby("child").x.first().to_numpy()
    intercept, age, smoke, slope = res.params[["Intercept", "age", "smoke", "x"]]
    risks = []
    for exposed in (0, 1):
        eta = intercept + age + smoke * exposed + slope * x[:, None]
        risks.append(np.mean(special.expit(eta + res.tau.iloc[0, 0] ** 0.5 * nodes) @ weights))
    risks = np.array(risks) / weights.sum()
    assert_allclose(res.marginal_means("smoke", {"age": 1}, scale="response").estimate, risks, 1e-6)
    ratio = res.pairwise("smoke", {"age": 1}, reference=0, scale="response", contrast="ratio")
    assert_allclose(ratio.estimate, risks[1] / risks[0], 1e-6)


def test_the_probabilities_of_an_ordinal_outcome_sum_to_one():
    data = hg.datasets.load("koch")
    res = hg.hglm("y ~ day + trt", data, groups="id", random="~ 1", family="ordinal").fit()
    table = res.marginal_means("trt", {"day": 7}, scale="response")
    assert_allclose(table.estimate.groupby("trt").sum(), 1)
    expected = res.predict({"day": [7, 7], "trt": [0, 1]}, level="average")
    assert_allclose(table.estimate.unstack(0), expected, 1e-6)


def test_the_notes_say_what_was_held_and_averaged(res):
    printed = repr(res.marginal_means("Diet", {"Time": 10}))
    assert "Held at Time = 10." in printed
    assert "Averaged over the subjects' own batch, x." in printed


def test_a_table_saves_with_its_notes_and_text_stays_text(chicks, tmp_path):
    data = chicks.assign(Diet=np.where(chicks.Diet == 1, "<b>_50%", "other"))
    table = hg.hlm("weight ~ Time * Diet", data, groups="Chick", random="~ Time").fit()
    table = table.marginal_means("Diet", {"Time": 10})
    for suffix in (".html", ".tex", ".docx", ".csv"):
        table.save(tmp_path / f"means{suffix}")
    assert "&lt;b&gt;_50%" in (tmp_path / "means.html").read_text("utf-8")
    assert r"\_50\%" in (tmp_path / "means.tex").read_text("utf-8")
    paragraphs = docx.Document(tmp_path / "means.docx").paragraphs
    assert any("Held at Time = 10" in paragraph.text for paragraph in paragraphs)
    assert_allclose(pd.read_csv(tmp_path / "means.csv").estimate, table.estimate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": 9}, "not a level of 'Diet'"),
        ({"contrast": "ratio"}, "scale='response'"),
        ({"over": {"Diet": [1]}}, "'Diet' is in over="),
        ({"over": {"Tim": [1]}}, "not a predictor"),
        ({"slope": "batch"}, "no slope"),
        ({"weights": "cells"}, "weights"),
        ({"reference": 1, "adjust": "tukey"}, "all pairs"),
        ({"contrast": "ratio", "scale": "response", "margin": 0}, "margin=0"),
    ],
)
def test_what_cannot_be_estimated_is_refused(res, options, message):
    with pytest.raises(hg.SpecificationError, match=message):
        res.pairwise("Diet", **options)


def test_a_forest_plot_shows_the_contrast_in_each_subgroup(res):
    at = {"Diet": [1, 3], "Time": 21}
    (ax,) = res.plot_forest("Diet", "batch", at, reference=1).axes
    expected = res.pairwise("Diet", {**at, "batch": ["a", "b"]}, reference=1)
    assert [x.get_text() for x in ax.get_yticklabels()] == ["Overall", "batch: a", "batch: b"]
    ends = np.array(ax.collections[0].get_segments())[1:, :, 0]
    assert_allclose(ends, expected[["lower", "upper"]])
    with pytest.warns(hg.DataWarning, match="no interaction of 'Diet' with 'x'"):
        res.plot_forest("Diet", "x", at)
    with pytest.raises(hg.SpecificationError, match="one contrast"):
        res.plot_forest("Diet", "batch")


@pytest.mark.parametrize("family", ["binomial", "ordinal", "nominal"])
def test_an_average_curve_is_the_table_of_means_to_three_decimals(family):
    data = panel(100)
    noisy = data.y + 2 * np.random.default_rng(0).logistic(size=len(data))
    data["grade"] = np.digitize(noisy, [6] if family == "binomial" else [6, 9])
    model = hg.hglm("grade ~ t + x", data, groups="id", random="~ 1", family=family)
    res = model.fit()
    at = {"t": [0.0, 3.0]}
    drawn = [ax.lines[0].get_ydata() for ax in res.plot_mean_growth(at=at).axes]
    table = res.marginal_means("t", at, scale="response")
    assert_allclose(np.ravel(drawn), table.estimate, atol=2e-3)


def test_titles_name_the_scale_of_the_numbers(res):
    means = res.marginal_means("Diet", scale="response")
    assert means.attrs["title"] == "Marginal geometric means of weight"
    assert res.marginal_means("Diet").attrs["title"] == "Marginal means of log weight"
    ratios = res.pairwise("Diet", reference=1, scale="response", contrast="ratio")
    assert ratios.attrs["title"] == "Ratios of the geometric mean of weight"
    assert hg.plot_estimates(ratios).axes[0].get_xscale() == "log"
    wheeze = hg.datasets.load("wheeze")
    binary = hg.hglm("wheeze ~ smoke", wheeze, groups="child", family="binomial", random="1").fit()
    assert binary.pairwise("smoke").attrs["title"].endswith("of the linear predictor of wheeze")
    assert binary.pairwise("smoke", scale="response").attrs["title"].endswith("means of wheeze")


def test_a_computed_outcome_is_said_not_to_be_undone(chicks):
    res = hg.hlm("I(100 * np.log(weight)) ~ Time", chicks, groups="Chick").fit()
    notes = res.marginal_means("Time", {"Time": 10}, scale="response").attrs["notes"]
    assert "On the scale of 100 × log weight, and not transformed back." in notes


def test_a_row_in_large_units_has_fewer_decimals():
    numbers = pd.DataFrame({"estimate": [1699.579444, 0.0006123], "se": [35.583, 0.000021]})
    text = str(noted(numbers, "", []).summary())
    assert "1699.5794 " in text and "0.000612 " in text


def test_p_values_that_are_not_shown_are_not_saved(tmp_path):
    wheeze = hg.datasets.load("wheeze")
    res = hg.hglm("wheeze ~ smoke", wheeze, groups="child", family="binomial", random="1").fit()
    for margin, is_saved in [(None, False), (0.2, True)]:
        res.marginal_means("smoke", scale="response", margin=margin).save(tmp_path / "risks.csv")
        assert ("pvalue" in pd.read_csv(tmp_path / "risks.csv")) == is_saved
