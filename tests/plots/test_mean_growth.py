"""Mean curves: where they stop, the observed means beside them, and schedules of predictors."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hlmgrowth as hg
from samples import load, panel, survey_panel

LIVES = {
    "Never": {"married": 0, "since": 0},
    "At 5": {"married": {5: 1}, "since": lambda t: max(t - 5, 0)},
}


def cohorts(n=90):
    """Simulate three cohorts that are each seen at four ages, and who may marry on the way."""
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(n), 4)
    start = 3 * (ids % 3)
    t = start + np.tile(np.arange(4), n)
    wedding = rng.integers(1, 12, n)[ids]
    data = pd.DataFrame({"id": ids, "t": t, "start": start, "wedding": wedding})
    data["cohort"] = data.start.map({0: "a", 3: "b", 6: "c"})
    data["entry"] = start + rng.uniform(-0.5, 0.5, n)[ids]
    data["married"] = 1 * (t >= wedding)
    data["since"] = np.maximum(t - wedding, 0)
    noise = rng.normal(size=n)[ids] + rng.normal(size=len(t))
    return data.assign(y=0.5 * t + data.married + 0.3 * data.since + 0.1 * start + noise)


def fit(formula, data=None, **options):
    data = cohorts() if data is None else data
    return hg.hlm(formula, data, **{"groups": "id", "random": "~ 1", **options}).fit()


def spans(figure):
    return [line.get_xdata()[[0, -1]].tolist() for line in figure.axes[0].lines]


@pytest.fixture(scope="module")
def married():
    return fit("y ~ t + cohort + married + since")


@pytest.mark.parametrize("by", ["cohort", "start", "entry"])
def test_a_curve_stops_where_its_group_was_not_observed(by):
    res = fit(f"y ~ t * {by}")
    at = {"entry": [0.0, 3.0, 6.0]} if by == "entry" else None
    for each in (res, pickle.loads(pickle.dumps(res)), hg.pool([res, res])):
        assert spans(each.plot_mean_growth(by, at)) == [[0, 3], [3, 6], [6, 9]]


def test_the_means_of_a_spaghetti_plot_stop_too(married):
    assert spans(married.plot_trajectories("cohort")) == [[0, 3], [3, 6], [6, 9]]


def test_extrapolation_is_asked_for_and_marked(married):
    table = married.mean_growth("cohort", extrapolate=True).loc["b"]
    assert table.index[[0, -1]].tolist() == [0, 9]
    assert table.extrapolated.tolist() == [not 3 <= t <= 6 for t in table.index]
    (ax,) = married.plot_mean_growth(at={"cohort": "b"}, extrapolate=True).axes
    thin, thick = ax.lines
    assert thin.get_linewidth() < thick.get_linewidth() / 2
    assert_allclose(thin.get_ydata(), table.estimate)
    assert_allclose(thick.get_ydata(), table.estimate.mask(table.extrapolated))
    assert [x.get_text() for x in ax.get_legend().get_texts()] == ["extrapolated"]


def test_chosen_times_and_values_beyond_the_data_are_marked():
    res = fit("y ~ t * entry")
    table = res.mean_growth(at={"entry": [6, 20], "t": [1, 7]})
    assert table.extrapolated.tolist() == [True, False, True, True]
    means = res.marginal_means("t", {"entry": [6, 20], "t": [1, 7]})
    assert_allclose(table[["estimate", "lower", "upper"]], means[["estimate", "lower", "upper"]])


def test_a_visit_that_a_group_missed_is_marked():
    data = load("orthodont").query("Sex == 'Male' or age != 10")
    res = hg.hlm("distance ~ C(age) + Sex", data, groups="Subject", random="~ 1").fit()
    assert res.mean_growth("Sex").query("extrapolated").index.tolist() == [("Female", 10)]


def test_without_the_rows_no_curve_is_guessed():
    res = fit("y ~ t + cohort")
    res.remove_data()
    with pytest.raises(hg.DataError, match="remove_data"):
        res.plot_mean_growth("cohort")


def test_observed_means_are_those_of_each_wave_and_group(married):
    expected = cohorts().groupby(["cohort", "t"]).y.agg(["mean", "size"])
    assert_allclose(married.mean_growth("cohort", observed=True)[["observed", "n"]], expected)
    points = married.plot_mean_growth("cohort", observed=True).axes[0].collections[1::2]
    drawn = np.vstack([x.get_offsets() for x in points])
    assert_allclose(drawn, expected.reset_index()[["t", "mean"]])


def test_times_of_ones_own_are_averaged_in_intervals():
    data = panel(60, visits=(5, 5))
    table = fit("y ~ t", data).mean_growth(observed=True)
    expected = data.groupby(pd.qcut(data.t, 5), observed=True)[["t", "y"]].mean()
    assert_allclose(table.observed.reset_index(), expected)


def test_observed_means_of_a_logarithm_are_geometric():
    data = cohorts().eval("z = exp(y)")
    table = fit("np.log(z) ~ t", data).mean_growth(observed=True, scale="response")
    assert_allclose(table.observed, np.exp(data.groupby("t").y.mean()))


def test_observed_means_have_the_surveys_weights():
    data = survey_panel()
    design = hg.SurveyDesign(weights="w_row", group_weights={"id": "w_id"})
    table = fit("y ~ wave", data, design=design).mean_growth(observed=True)
    sums = data.eval("w = w_row * w_id").eval("wy = w * y").groupby("wave")[["w", "wy"]].sum()
    assert_allclose(table.observed, sums.wy / sums.w)


def test_pooled_observed_means_average_the_completed_data():
    data = cohorts()
    pooled = hg.pool([fit("y ~ t", data), fit("y ~ t", data.eval("y = y + t"))])
    means = data.groupby("t").y.mean()
    assert_allclose(pooled.mean_growth(observed=True).observed, means + means.index / 2)


def test_observed_shares_of_categories_and_rates():
    data = load("koch")
    res = hg.hglm("y ~ day", data, groups="id", random="~ 1", family="ordinal").fit()
    shares = pd.crosstab(data.y, data.day, normalize="columns").stack()
    assert_allclose(res.mean_growth(observed=True).observed, shares)
    data = load("epilepsy")
    options = {"random": "~ 1", "family": "poisson", "exposure": "weeks"}
    res = hg.hglm("seizures ~ visit", data, groups="subject", **options).fit()
    rates = (data.seizures / data.weeks).groupby(data.visit).mean()
    assert_allclose(res.mean_growth(observed=True).observed, rates)
    with pytest.raises(hg.SpecificationError, match="scale='link'"):
        res.mean_growth(observed=True, scale="link")
    with pytest.warns(hg.DataWarning, match="typical"):
        res.mean_growth(observed=True, level="population")


def test_a_schedule_gives_the_predictions_of_that_life_with_a_true_jump(married):
    table = married.mean_growth("cohort", schedules=LIVES).xs(("b", "At 5"))
    t = table.index.to_numpy()
    assert np.flatnonzero(np.diff(t) == 0).tolist() == [np.argmax(t == 5)]
    rows = pd.DataFrame({"t": t, "cohort": "b", "married": 1 * (t >= 5)})
    rows.loc[np.argmax(t == 5), "married"] = 0
    rows["since"] = np.maximum(t - 5, 0)
    prediction = married.get_prediction(rows, level="population")
    assert_allclose(table.estimate, prediction.predicted_mean)
    assert_allclose(table[["lower", "upper"]], prediction.conf_int(), 1e-6)
    panel_b = married.plot_mean_growth("cohort", schedules=LIVES).axes[1]
    assert panel_b.get_title("left") == "cohort: b"
    assert_allclose(panel_b.lines[1].get_xydata(), table.estimate.reset_index())


@pytest.mark.slow
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(20, 899))
def test_every_way_to_write_an_event_gives_one_curve(hundredths):
    when = hundredths / 100
    ready = fit("y ~ t + married + since")
    written = fit("y ~ t + I(t >= wedding) + np.maximum(t - wedding, 0)")
    since = {"since": lambda t: np.maximum(t - when, 0)}
    tables = [
        ready.mean_growth(schedules={"x": {"married": {0: 0, when: 1}, **since}}),
        ready.mean_growth(schedules={"x": {"married": lambda t: t >= when, **since}}),
        written.mean_growth(schedules={"x": {"wedding": when}}),
    ]
    start, slope, jump, change = ready.params[["Intercept", "t", "married", "since"]]
    for table in tables:
        curve = table.estimate["x"]
        t = curve.index.to_numpy()
        (before,) = np.flatnonzero(np.diff(t) == 0)
        assert t[before] == pytest.approx(when)
        after = np.arange(len(t)) > before
        assert_allclose(curve, start + slope * t + after * (jump + change * (t - when)), 1e-5)


def test_a_formula_has_its_jumps_and_corners_without_a_schedule():
    res = fit("y ~ t + I(t > 4) + np.maximum(t - 7.3, 0)")
    curve = res.mean_growth().estimate
    assert np.diff(curve[4.0]) == pytest.approx(res.params["I(t > 4)[T.True]"])
    corner = res.predict({"t": [7.3]}, level="population")[0]
    assert np.interp(7.3, curve.index, curve) == pytest.approx(corner, abs=1e-3)


def test_a_product_and_a_lag_follow_the_schedule():
    data = cohorts().eval("product = married * t")
    res = fit("y ~ t + married + product + lag(married, t)", data)
    table = res.mean_growth(at={"t": [4, 5, 6]}, schedules={"x": {"married": {5: 1}}})
    columns = np.array([[1, 4, 0, 0, 0], [1, 5, 1, 5, 0], [1, 6, 1, 6, 1]])
    names = ["Intercept", "t", "married", "product", "lag(married, t)"]
    assert_allclose(table.estimate, columns @ res.params[names])
    only_lag = fit("y ~ t + lag(married, t)").mean_growth(schedules={"x": {"married": {5: 1}}})
    assert only_lag.index[only_lag.index.duplicated()].tolist() == [("x", 6)]


def test_time_is_found_in_shuffled_rows_when_a_lag_counts_waves():
    data = cohorts().rename(columns={"t": "wave"}).sample(frac=1, random_state=0)
    data["t"] = data.wave + np.random.default_rng(0).uniform(0, 0.4, len(data))
    res = fit("y ~ t + lag(married, wave)", data)
    pd.testing.assert_frame_equal(res.mean_growth(), res.mean_growth(time="t"))


def test_a_schedule_over_named_visits_and_categories():
    data = cohorts().assign(
        visit=lambda d: "Week " + d.t.astype(str), state=lambda d: np.where(d.married, "wed", "no")
    )
    res = fit("y ~ visit + state", data)
    table = res.mean_growth(time="visit", schedules={"x": {"state": {"Week 5": "wed"}}})
    rows = {"visit": [f"Week {t}" for t in range(10)], "state": ["no"] * 5 + ["wed"] * 5}
    assert_allclose(table.estimate, res.predict(rows, level="population"))


def test_a_schedule_of_a_binary_outcome():
    data = cohorts().eval("high = y > 3")
    res = hg.hglm("high ~ t + married", data, groups="id", random="~ 1", family="binomial").fit()
    for level in ("average", "population"):
        table = res.mean_growth(at={"t": [4, 6]}, schedules={"x": {"married": {5: 1}}}, level=level)
        expected = res.predict({"t": [4, 6], "married": [0, 1]}, level=level)
        assert_allclose(table.estimate, expected, atol=1e-3)


def test_a_scheduled_value_beyond_the_data_is_marked(married):
    table = married.mean_growth(at={"t": [0, 9]}, schedules={"x": {"married": 1, "since": np.exp}})
    assert table.extrapolated.tolist() == [False, True]


def test_the_time_since_an_event_is_not_averaged_silently(married):
    with pytest.warns(hg.DataWarning, match="'since' goes with 'married'"):
        married.mean_growth(schedules={"x": {"married": {5: 1}}})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"schedules": {"married": {5: 1}}}, "give each curve a name"),
        ({"schedules": {"x": {"maried": 1}}}, "Did you mean 'married'"),
        ({"schedules": {"x": {"t": 1}}}, "is also time"),
        ({"schedules": LIVES, "by": "married"}, "Choose one"),
        ({"schedules": {**LIVES, "x": {"married": 1}}}, "lacks 'since'"),
        ({"schedules": {"x": {"since": {5: 1}}}}, "what it is at first"),
        ({"schedules": {"x": {"married": {"five": 1}}}}, "no value of 't'"),
        ({"schedules": {"x": {"married": [0, 1]}}}, "must be one value"),
        ({"schedules": {"x": {"married": "yes"}}}, "must be a number"),
        ({"schedules": {"x": {"married": 1, "since": lambda: 1}}}, "must take one time"),
        ({"schedules": LIVES, "observed": True}, "no group of the data"),
        ({"schedules": dict.fromkeys(range(9), LIVES["Never"])}, "at most 8 lines"),
        ({"extrapolate": "yes"}, "True or False"),
    ],
)
def test_bad_arguments_are_refused(married, arguments, message):
    with pytest.raises(hg.SpecificationError, match=message):
        married.plot_mean_growth(**arguments).savefig(io.BytesIO())
