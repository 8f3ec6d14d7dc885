"""A fitted subject's new visits, given as history."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dense_generalized
import hlmgrowth as hg
from combinations import KINDS, both, variance_parameters
from grids import one_in
from samples import school_panel

DATA = school_panel(n=32, seed=1, schools=8)
SLEEP = hg.datasets.load("sleepstudy")
VISITS = pd.DataFrame({"Subject": 308, "Days": [11, 10], "Reaction": [425.0, 440.0]})


@cache
def sleep_fit(**options):
    return hg.hlm("Reaction ~ Days", SLEEP, groups="Subject", **options).fit()


@one_in(3, "kind", KINDS)
def test_forecasts_against_one_dense_covariance(kind):
    model, textbook = both(DATA, **KINDS[kind])
    res = model.fit()
    rows = DATA[DATA.id == DATA.groupby("id").size().idxmin()]
    first, second, *_ = set(range(6)) - set(rows.wave)
    visit = rows[:1].assign(wave=first, t=first + 0.1, w=-0.4, y=9.0)
    history = pd.concat([rows.assign(id=99, y=rows.y + 1), visit])
    ahead = rows[:1].assign(wave=second, t=second + 0.1, w=0.7)
    classmate = DATA[(DATA.school == rows.school.iloc[0]) & (DATA.id != rows.id.iloc[0])]
    targets = [ahead, ahead.assign(id=99)]
    if kind == "three levels":
        targets.append(classmate[:1].assign(t=7.0))
    for row in targets:
        ours = res.get_prediction(row, history=history)
        mean, variance = textbook.forecast(variance_parameters(res), row, 0, history)
        assert_allclose([ours.predicted_mean, ours.se_obs**2], [[mean], [variance]])


@one_in(3, "kind", dense_generalized.FAMILIES)
def test_new_visits_give_what_all_the_rows_give_a_new_subject(kind):
    data = dense_generalized.panel(kind, n=60)
    rows = data[data.id == data.groupby("id").size().idxmax()]
    res = dense_generalized.model(kind, data.drop(rows.index[-2:])).fit()
    ahead = rows[:1].assign(t=0.5).drop(columns="x")
    ours = res.get_prediction(ahead, history=rows[-2:].drop(columns="x")).summary_frame()
    twin = res.get_prediction(ahead.assign(id=-1), history=rows.assign(id=-1)).summary_frame()
    assert_allclose(ours, twin, rtol=1e-5)
    assert not np.allclose(ours, res.get_prediction(ahead).summary_frame(), rtol=1e-3)
    if kind == "poisson":
        marks = res.plot_subject(rows.id.iloc[0], history=rows[-2:]).axes[0].collections[1]
        expected = rows[-2:].assign(rate=rows.y / rows.n).sort_values("t")
        assert_allclose(marks.get_offsets(), expected[["t", "rate"]])


def test_a_group_mean_takes_in_the_new_visits_after_saving():
    data = DATA.assign(phase=np.where(DATA.wave > 2 - DATA.id % 2, "late", "early"))
    formula = "y ~ t + phase + group_center(w)"
    res = hg.hlm(formula, data, groups="id", level2="~ group_mean(w) + arm", random="~ 1").fit()
    res = pickle.loads(pickle.dumps(res))
    rows = data[data.id == 3]
    visit = rows[:1].assign(t=8.0, w=3.0, phase="late")
    twin = pd.concat([rows, visit]).assign(id=99)
    assert_allclose(res.predict(history=visit), res.predict(history=twin).iloc[-1:])
    forecast = res.plot_subject(3, time="t", history=visit).axes[0].lines[-1]
    assert_allclose(forecast.get_ydata()[0], res.predict(history=visit))


def test_exog_gives_level2_values_to_new_subjects_only():
    res = hg.hlm("y ~ t", DATA, groups="id", level2="~ x").fit()
    history = pd.DataFrame({"id": [3, 99], "t": 8.0, "y": 5.0})
    ahead = pd.DataFrame({"id": [3, 99], "t": 9.0, "x": [np.nan, 0.5]})
    apart = [res.predict(ahead.iloc[[k]], history=history.iloc[[k]]).iloc[0] for k in (0, 1)]
    assert_allclose(res.predict(ahead, history=history), apart)
    with pytest.raises(hg.DataError, match=r"x = 50\.0, but it was fitted with"):
        res.predict(ahead, history=history.assign(x=50.0))


@pytest.mark.parametrize("options", [{}, {"random": "~ 1"}, {"correlation": hg.AR1("Days")}])
@pytest.mark.parametrize("days", [[10, 9], [10, 10]])
def test_a_visit_given_twice_is_refused(options, days):
    with pytest.raises(hg.DataError, match=f"Subject 308 has the visit at Days = {days[1]} twice"):
        sleep_fit(**options).predict(history=VISITS.assign(Days=days))


def test_where_visits_cannot_be_told_apart_only_equal_rows_are_warned_of():
    res = hg.hlm("Reaction ~ 1", SLEEP, groups="Subject").fit()
    scores = [*SLEEP.Reaction[SLEEP.Subject == 308], *VISITS.Reaction]
    weight = res.tau.iloc[0, 0] / (res.tau.iloc[0, 0] + res.sigma2 / 12)
    expected = weight * np.mean(scores) + (1 - weight) * res.params.iloc[0]
    assert_allclose(res.predict(history=VISITS), expected)
    with pytest.warns(hg.DataWarning, match="2 rows of history equal"):
        res.predict(history=SLEEP[:2])


def test_new_visits_need_the_fitted_rows():
    res = pickle.loads(pickle.dumps(sleep_fit()))
    res.remove_data()
    with pytest.raises(hg.DataError, match=r"remove_data.*new id"):
        res.predict(history=VISITS)


def test_the_figure_draws_the_new_visits_and_follows_them():
    res = sleep_fit()
    history = pd.concat([VISITS, VISITS.assign(Subject=309)])
    (ax,) = res.plot_subject(308, history=history, until=14).axes
    assert len(ax.collections[0].get_offsets()) == 10
    assert_allclose(ax.collections[1].get_offsets(), [[10, 440], [11, 425]])
    bayes, ols, _, forecast = ax.lines
    for line in (bayes, forecast):
        rows = {"Subject": 308, "Days": line.get_xdata()}
        assert_allclose(line.get_ydata(), res.predict(rows, history=VISITS))
    rows = pd.concat([SLEEP[SLEEP.Subject == 308], VISITS])
    line = np.polyfit(rows.Days, rows.Reaction, 1)
    assert_allclose(ols.get_ydata(), np.polyval(line, ols.get_xdata()))
    assert forecast.get_xdata()[0] == 11
    with pytest.raises(hg.DataError, match="no complete row of Subject 310"):
        res.plot_subject(310, history=VISITS)


def test_the_figure_places_a_new_visit_that_is_text():
    data = SLEEP.assign(day="day " + SLEEP.Days.astype(str))
    res = hg.hlm("Reaction ~ day", data.drop(index=4), groups="Subject", random="~ 1").fit()
    (ax,) = res.plot_subject(308, history=data.loc[[4]]).axes
    assert_allclose(ax.collections[1].get_offsets(), [[4, data.Reaction[4]]])


def test_fitted_rows_keep_their_survey_weights():
    data = dense_generalized.panel("poisson", n=60)
    data["weight"] = np.random.RandomState(0).uniform(0.3, 3, len(data))
    res = dense_generalized.model("poisson", data, design=hg.SurveyDesign(weights="weight")).fit()
    rows = data[data.id == data.groupby("id").size().idxmax()]
    no_exposure = rows[:1].assign(t=0.123, n=1e-12, y=0)  # it carries no information
    assert_allclose(res.predict(rows, history=no_exposure), res.predict(rows), rtol=1e-6)
