"""Cox's model, against R's survey and survival packages (reference/survival.R) and identities."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from survival_samples import DESIGN, eyes

import hlmgrowth as hg
from samples import reference

R, DATA = reference("survival"), eyes()
MODEL = "~ onset + treated + score"
LATE = {"formula": "~ treated + score", "entry": "entered", "strata": "onset"}


def fit(formula=MODEL, data=DATA, design=DESIGN, **options):
    return hg.survey.cox(formula, data, design, **{"duration": "time", "event": "blind", **options})


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("efron", {}),
        ("breslow", {"ties": "breslow"}),
        ("late", LATE),
        ("subpopulation", {"subset": (DATA.psu != 3) & (DATA.score > 0)}),
        ("jackknife", {"ties": "breslow", "cov_type": "jackknife"}),
    ],
)
def test_estimates_and_errors_are_those_of_svycoxph(case, options):
    res = fit(**options)
    assert_allclose(res.params, R[case]["params"], rtol=1e-7)
    assert_allclose(res.bse, R[case]["bse"], rtol=1e-6)


def test_clustered_errors_are_coxph_s_with_the_factor_for_the_number_of_clusters():
    res = fit("~ onset * treated", design=hg.SurveyDesign(psu="patient"), duration="months")
    assert_allclose(res.params, R["clustered"]["params"], rtol=1e-7)
    assert_allclose(res.bse / np.sqrt(197 / 196), R["clustered"]["bse"], rtol=1e-7)
    assert (res.ddf == 196).all()


def test_predicted_survival_is_survfit_s_and_unknown_after_follow_up():
    new = pd.DataFrame({"treated": [0, 1, 1], "score": [1, 2, 2]})
    new["onset"] = ["adult", "juvenile", None]
    survival = fit(**LATE).predict_survival(new, times=[4, 10, 16, 99])
    assert_allclose(survival.iloc[:2, :3], R["predicted"], rtol=1e-7)
    assert survival[99].isna().all() and survival.iloc[2].isna().all()


def test_the_origin_and_unit_of_a_predictor_and_the_order_of_rows_change_nothing():
    res = fit(**LATE)
    data = DATA.assign(score=1e6 + DATA.score / 100, weight=DATA.weight * 1e7)
    moved = fit(data=data.sample(frac=1, random_state=0), **LATE)
    assert_allclose(moved.tvalues, res.tvalues, rtol=1e-6)
    assert_allclose(moved.deff, res.deff, rtol=1e-6)
    assert_allclose(moved.predict_survival().sort_index(), res.predict_survival(), rtol=1e-6)
    assert_allclose(moved.test_proportional_hazards(), res.test_proportional_hazards(), rtol=1e-5)


def test_cutting_lives_into_periods_changes_nothing():
    cut = DATA.time > 5
    early = DATA.assign(start=0, time=DATA.time.clip(upper=5), blind=DATA.blind * ~cut)
    res = fit(data=pd.concat([early, DATA[cut].assign(start=5)]), entry="start")
    assert_allclose(res.params, R["efron"]["params"], rtol=1e-7)
    assert_allclose(res.bse, R["efron"]["bse"], rtol=1e-6)


def test_an_extreme_row_that_fails_first_leaves_the_estimates_alone():
    outlier = DATA.iloc[[0]].assign(treated=-3000, time=0.5, blind=1)
    res = fit(data=pd.concat([DATA, outlier]))
    assert_allclose(res.params, R["efron"]["params"], rtol=1e-6)


@pytest.mark.parametrize("by", ["treated", "onset"])
def test_adjusted_survival_averages_the_rows_and_has_the_linearized_error(by):
    data = DATA.assign(psu=DATA.patient % 5)
    design = hg.SurveyDesign(psu="psu", weights="weight")
    value = data[by].iloc[0]

    def average(factors):
        weights = data.weight * factors
        res = fit(data=data.assign(weight=weights), design=design, **LATE)
        rows = res.predict_survival(data.assign(**{by: value}), times=[4, 12])
        return np.average(rows, axis=0, weights=weights)

    table = fit(data=data, design=design, **LATE).adjusted_survival(by, times=[4, 12]).loc[value]
    estimate = average(1)
    totals = np.array([average(1 + 1e-6 * (data.psu == k)) - estimate for k in range(5)]) / 1e-6
    assert_allclose(table.estimate, estimate, rtol=1e-10)
    assert_allclose(table.se, np.sqrt(5 * totals.var(axis=0, ddof=1)), rtol=1e-4)


def test_a_ready_made_square_follows_the_predictor_that_is_held():
    data = DATA.assign(square=DATA.score**2)
    ready, written = (
        fit(f"~ score + {square}", data).adjusted_survival("score", values=[0, 3])
        for square in ("square", "I(score**2)")
    )
    assert_allclose(ready, written, rtol=1e-7)


def test_the_test_by_time_finds_the_one_ratio_that_changes():
    rng = np.random.RandomState(0)
    data = pd.DataFrame({"steady": rng.randn(800), "crossing": rng.randint(0, 2, 800)})
    hazards = rng.exponential(np.exp(-0.5 * data.steady))
    data = data.assign(time=hazards ** np.where(data.crossing, 0.5, 1), blind=1, id=range(800))
    table = fit("~ steady + crossing", data, hg.SurveyDesign(psu="id")).test_proportional_hazards()
    assert table.pvalue["crossing"] < 1e-6 < 0.05 < table.pvalue["steady"]
    assert table.df_num.tolist() == [1, 1, 2]


def test_the_jackknife_of_a_total_gives_the_same_test_by_time_as_taylor_s_method():
    tables = [fit(cov_type=x).test_proportional_hazards() for x in ("taylor", "jackknife")]
    assert_allclose(*tables, rtol=1e-8)


def test_any_coding_of_the_event_works_once_it_is_named():
    expected = fit().params
    assert_allclose(fit(data=DATA.assign(blind=DATA.blind == 1)).params, expected)
    for codes in ([1, 2], ["sighted", "blind"]):
        data = DATA.assign(blind=DATA.blind.map(dict(enumerate(codes))))
        assert_allclose(fit(data=data, event_value=codes[1]).params, expected)
        with pytest.raises(hg.DataError, match="event_value="):
            fit(data=data, subset=data.blind == codes[0])


def test_missing_times_are_dropped_and_counted():
    res = fit(data=DATA.assign(time=DATA.time.mask(DATA.index < 7)))
    assert (res.nobs, res.dropped, res.n_events) == (387, 7, DATA.blind[7:].sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": DATA.assign(time=DATA.time.mask(DATA.index < 3, -9))}, "negative.* 3 of 394"),
        ({"data": DATA.assign(time=DATA.time.astype(str))}, "times as numbers"),
        ({"entry": "time"}, "not before 'time' in 394 of 394"),
        ({"subset": DATA.blind == 0}, "no events in the 239 rows"),
        ({"formula": "~ treated + I((blind == 0) * (score > 2))"}, r"monotone, so 1 coef.*\('I\("),
        ({"formula": "~ treated + months", "duration": "months"}, "monotone.*months"),
        ({"strata": "onset"}, r"nothing of 1 coefficient \('onset"),
        ({"formula": "Surv(time, blind) ~ treated"}, "duration= and event="),
        ({"formula": "~ treated + strata(onset)"}, "strata="),
        ({"formula": "~ 1"}, "hg.survey.survival"),
        ({"event_value": "dead"}, "among the values"),
        ({"ties": "exact"}, "efron"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((hg.DataError, hg.SpecificationError), match=message):
        fit(**options)


@pytest.mark.parametrize("formula", ["~ treated + I(psu == 3)", "~ treated + I(psu != 3)"])
def test_a_category_within_one_psu_has_no_test_and_fails_a_replicate(formula):
    with pytest.warns(hg.DataWarning, match="one PSU"):
        assert fit(formula).bse.drop("treated").isna().all()
    with pytest.raises(hg.DataError, match="1 of the 28 replicates"):
        fit(formula, cov_type="jackknife")


def test_a_pickle_keeps_everything_and_a_fit_without_rows_still_predicts():
    res = fit(cov_type="jackknife", **LATE)
    opened = pickle.loads(pickle.dumps(res))
    assert str(opened) == str(res)
    assert_allclose(opened.adjusted_survival("onset"), res.adjusted_survival("onset"))
    opened.remove_data()
    opened = pickle.loads(pickle.dumps(opened))
    assert_allclose(opened.predict_survival(DATA), res.predict_survival())
    with pytest.raises(hg.errors.RowsRemovedError):
        opened.test_proportional_hazards()


def test_pooled_fits_follow_rubin_s_rules_and_go_into_a_table_of_ratios():
    fits = [fit(data=DATA.assign(score=np.roll(DATA.score, k))) for k in range(3)]
    res = hg.pool(fits)
    params = pd.DataFrame([x.params for x in fits])
    within = pd.DataFrame([x.bse**2 for x in fits]).mean()
    assert_allclose(res.bse**2, within + 4 / 3 * params.var())
    text = hg.table([fits[0], res], ratios=True, labels={"treated": "Laser"}).as_text()
    assert "Laser" in text and f"{np.exp(params.treated.mean()):.3f}" in text


def test_pooled_fits_count_the_mean_number_of_events():
    fewer = DATA.assign(blind=DATA.blind.mask(DATA.blind.cumsum() <= 10, 0))
    res = hg.pool(fit(), fit(data=fewer))
    assert res.n_events == DATA.blind.sum() - 5
    assert re.search(rf"Events +{res.n_events}\b", hg.table(res).as_text())


def test_a_design_without_weights_is_not_called_weighted():
    assert "by weighted partial likelihood" in " ".join(hg.table(fit()).as_text().split())
    plain = fit(design=hg.SurveyDesign(psu="psu"))
    assert "by partial likelihood" in " ".join(hg.table(plain).as_text().split())


def test_adjusted_survival_and_the_test_by_time_are_laid_out_in_words():
    res = fit(labels={"treated": "Laser", "time": "Quarter"})
    text = res.adjusted_survival("treated", times=[4]).summary().as_text()
    assert "Laser: 1" in text and "Quarter: 4" in text
    assert "Laser" in res.test_proportional_hazards().summary().as_text()
