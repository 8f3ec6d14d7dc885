"""hg.table and hg.plot_estimates show a survey's estimates as the results have them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hlmgrowth as hg
from samples import survey_panel

DATA = survey_panel().assign(
    arm=lambda d: np.where(d.x > 0, "treated", "control"),
    band=lambda d: np.array(["low", "mid", "top"])[d.wave % 3],
    passed=lambda d: d.y > 3,
)
DESIGN = hg.SurveyDesign("stratum", "psu", weights="w_row")
LABELS = {"y": "Pay_in $", "passed": "Passed", "arm": "Arm", "band": "Band"}


def mean(outcome, by=None, data=DATA):
    return hg.survey.mean(outcome, data, DESIGN, by=by)


def words(table):
    return " ".join(str(table).split())


def drawn(figure):
    """Return the rows' labels and the ends of their intervals."""
    ax = figure.axes[0]
    labels = [" ".join(label.get_text().split()) for label in ax.get_yticklabels()]
    return labels, np.array(ax.collections[0].get_segments())[:, :, 0]


def test_one_quantity_by_several_variables_is_stacked_in_percent():
    results = [mean("passed", by) for by in (None, "arm", "band")]
    table = hg.table(results, intervals=True, tests=True, labels=LABELS)
    share = 100 * results[1].estimate["treated"]
    lower, upper = 100 * results[1].summary_frame().loc["treated", ["lower", "upper"]]
    shown = words(table)
    assert (
        f"treated {(DATA.arm == 'treated').sum()} {share:.1f} [{lower:.1f}, {upper:.1f}]" in shown
    )
    assert shown.startswith("Passed (%) by Arm and Band") and shown.count("Passed, %") == 1
    assert f"by Band: F(2, 9) = {results[2].equality_test(adjusted=True).statistic:.2f}" in shown
    assert "SurveyDesign" not in shown and "Taylor" in shown
    figure = hg.plot_estimates(results, labels=LABELS)
    assert drawn(figure)[0][:3] == ["Total", "Arm: control", "Arm: treated"]
    assert figure.axes[0].lines[0].get_marker() == "D"


@pytest.mark.parametrize(
    "make",
    [
        lambda: hg.survey.total("y", DATA, DESIGN, by="arm"),
        lambda: hg.survey.total("band", DATA, DESIGN, by="arm"),
        lambda: hg.survey.ratio("y", "count", DATA, DESIGN, cov_type="jackknife"),
        lambda: hg.survey.quantile("y", DATA, DESIGN, q=[0.25, 0.5], by=["arm", "band"]),
        lambda: hg.survey.replicate(lambda rows, w: np.average(rows.y, weights=w), DATA, DESIGN),
        lambda: mean("y", "arm").contrast("treated", "control"),
        lambda: hg.pool([mean("y", "arm", DATA.assign(y=DATA.y + k * DATA.t)) for k in (0, 0.1)]),
    ],
    ids=["total", "counts", "ratio", "quantiles", "replicate", "contrast", "pooled"],
)
def test_every_estimate_is_tabulated_and_drawn(make):
    result = make()
    table = hg.table(result, digits=3)
    assert_allclose(table.tidy().se, np.ravel(result.se))
    for estimate, se in zip(np.ravel(result.estimate), np.ravel(result.se), strict=True):
        assert f"{estimate:,.3f}" in str(table) and f"({se:,.3f})" in str(table)
    _, ends = drawn(hg.plot_estimates(result, alpha=0.1))
    assert_allclose(ends, result.summary_frame(0.1)[["lower", "upper"]])


def test_a_two_way_table_has_its_rows_percentages_and_its_test(tmp_path):
    crossed = hg.survey.table("arm", "band", DATA, DESIGN, labels=LABELS)
    table = hg.table(crossed)
    assert_allclose(table.tidy().estimate, 100 * crossed.row_proportions.to_numpy().ravel())
    assert f"= {crossed.statistic:.2f}, p = {crossed.pvalue:.3f}" in words(table)
    assert "Rao-Scott test of Arm by Band" in words(table)
    for suffix in ("docx", "tex", "html", "csv"):
        table.save(tmp_path / f"table.{suffix}")
    assert_allclose(pd.read_csv(tmp_path / "table.csv").se, 100 * crossed.row_se.to_numpy().ravel())


@pytest.mark.parametrize("outcome", ["passed", "high"])
def test_a_difference_of_shares_is_in_percentage_points(outcome):
    contrast = mean(outcome, "arm").contrast("treated", "control")
    table = hg.table(contrast)
    assert "percentage points" in words(table)
    assert_allclose(table.tidy().estimate, 100 * contrast.estimate)


def test_a_note_on_some_of_the_results_names_them():
    gappy = DATA.assign(t=DATA.t.where(DATA.index >= 7))
    shown = words(hg.table(mean("y", "arm"), mean("t", "arm", gappy)))
    assert f"Mean of t: {len(DATA) - 7} rows used, and 7 dropped" in shown


def test_the_figure_of_a_fit_has_its_ratios_without_the_intercept():
    fit = hg.survey.glm("high ~ arm + t", DATA, DESIGN, family="binomial", labels=LABELS)
    figure = hg.plot_estimates(fit, ratios=True)
    labels, ends = drawn(figure)
    assert labels == ["Arm: treated", "t"] and figure.axes[0].get_xscale() == "log"
    assert_allclose(ends, np.exp(fit.conf_int()[1:]))
    margins = fit.marginal_means("arm", scale="response", alpha=0.1)
    figure = hg.plot_estimates(margins)
    assert_allclose(drawn(figure)[1], margins[["lower", "upper"]])
    assert "90%" in figure.axes[0].get_xlabel()


def test_the_figure_of_a_growth_model_has_its_coefficients(res):
    assert_allclose(drawn(hg.plot_estimates(res))[1], res.conf_int().drop("Intercept"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hg.table(mean("y"), ratios=True), "ratios= is for models"),
        (lambda: hg.table(mean("y"), tests=True), "Give the estimates by="),
        (lambda: hg.table([mean("y")], names=["a", "b"]), "2 names for 1"),
        (lambda: hg.table(mean("y"), hg.survey.ols("y ~ t", DATA, DESIGN)), "either models"),
        (lambda: hg.plot_estimates([mean("y"), mean("t")]), "one quantity"),
        (lambda: hg.plot_estimates(mean("y"), ratios=True), "coefficients of a fit"),
        (lambda: hg.plot_estimates(DATA), "takes a fit"),
    ],
)
def test_what_does_not_apply_is_refused(call, message):
    with pytest.raises(hg.SpecificationError, match=message):
        call()


def test_estimates_of_different_subpopulations_are_not_stacked():
    early = hg.survey.mean("y", DATA, DESIGN, subset=DATA.wave < 1)
    results = [early, mean("y", "arm")]
    with pytest.warns(hg.DataWarning, match="different subpopulations"):
        assert words(hg.table(results)).count(" n Mean of y") == 2
    assert "First wave" in words(hg.table(results, ["First wave", "All"]))
    with pytest.warns(hg.DataWarning, match="different subpopulations"):
        hg.plot_estimates(results)


def test_a_domain_with_missing_values_is_still_of_the_same_sample():
    data = DATA.assign(arm=DATA.arm.mask(DATA.wave == 1), w_row=DATA.w_row * (DATA.wave != 2))
    table = hg.table([mean("y", data=data), mean("y", "arm", data)])
    assert words(table).count(" n Mean of y") == 1
