"""One model has one meaning, however its formulas and its columns spell it. Data are simulated."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import hlmgrowth as hg
from grids import one_in


def trial(seed=0, n=60):
    """Simulate a trial with six visits, in which subjects with a high x drop out."""
    rng = np.random.default_rng(seed)
    subject = np.arange(n).repeat(6)
    t = np.tile([0.0, 2, 4, 8, 12, 16], n)
    arm = subject % 2
    x = rng.normal(size=n)[subject]
    effects = rng.normal(size=(2, n))[:, subject]
    y = effects[0] + x + (1 + 0.5 * arm + 0.2 * effects[1]) * t - 0.03 * t**2
    columns = {"id": subject, "site": subject // 6, "t": t, "arm": arm, "x": x}
    data = pd.DataFrame({**columns, "y": y + rng.normal(size=len(t))})
    return data[(t <= 4) | (x < 0.5)]


def fit(formula, data, **options):
    return hg.hlm(formula, data, **{"groups": "id", "random": "~ t", **options}).fit()


def lines(figure):
    return np.array([line.get_xydata() for line in figure.axes[0].lines])


READY_MADE = {
    "square": "t**2",
    "centred cube": "(t - 8)**3",
    "piece": "np.maximum(t - 4, 0)",
    "logarithm": "np.log(t + 1)",
    "product": "t * arm",
    "product with a covariate": "t * x",
    "last piece": "np.maximum(t - 12, 0)",
    "piece in one arm": "np.maximum(t - 4, 0) * arm",
    "square in one arm": "t**2 * arm",
}


@one_in(3, "expression", READY_MADE.values(), ids=READY_MADE)
def test_a_ready_made_column_moves_with_time(expression):
    data = trial()
    data["made"] = eval(expression, {"np": np}, dict(data))
    ready = fit("y ~ t + arm + x + made", data)
    written = fit(f"y ~ t + arm + x + I({expression})", data)
    at = {"t": [1, 6.5], "arm": [0, 1]}
    assert_allclose(ready.simple_slopes("t", at), written.simple_slopes("t", at), 1e-5, 1e-9)
    assert_allclose(ready.marginal_means("arm", at), written.marginal_means("arm", at), 1e-5, 1e-9)
    assert_allclose(
        lines(ready.plot_mean_growth("arm")), lines(written.plot_mean_growth("arm")), 1e-5
    )
    assert_allclose(
        ready.plot_subject(1).axes[0].lines[0].get_ydata(),
        written.plot_subject(1).axes[0].lines[0].get_ydata(),
        1e-5,
    )


def test_the_rules_are_saved_without_the_rows():
    res = fit("y ~ t + t2", trial().eval("t2 = t**2"))
    file = io.BytesIO()
    res.save(file, remove_data=True)
    file.seek(0)
    slope = type(res).load(file).simple_slopes("t", {"t": 3}).estimate
    assert_allclose(slope, res.params["t"] + 6 * res.params["t2"], 1e-6)


def test_a_column_with_no_formula_is_interpolated_with_a_warning():
    data = trial()
    res = fit("y ~ t + odd", data.assign(odd=np.sin(data.t)))
    with pytest.warns(hg.DataWarning, match="'odd' follows 't'"):
        res.simple_slopes("t", {"t": 3})


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_both_spellings_give_the_same_means_under_dropout(seed):
    data = trial(seed)
    levels = fit("y ~ t", data, level2="~ arm + x")
    combined = fit("y ~ t * (arm + x)", data)
    means = combined.marginal_means("arm", {"t": 12})
    assert_allclose(means, levels.marginal_means("arm", {"t": 12}), 1e-5, 1e-9)
    subjects = data.drop_duplicates("id").assign(t=12, arm=1)
    assert_allclose(means.estimate[1], combined.predict(subjects, level="population").mean())
    assert combined.equations().as_text() == levels.equations().as_text()


def test_a_treatment_that_varies_over_sites_is_in_the_level_2_equation():
    random = {"id": "~ 1", "site": "~ arm"}
    res = fit("y ~ t + arm", trial(), groups=["id", "site"], random=random)
    level1, _, rest = res.equations().as_text().partition("Level 2")
    assert "arm" not in level1
    assert "arm" in rest.partition("Level 3")[0]
    assert "u01" in rest or "u₀₁" in rest


@pytest.mark.parametrize("visit", ["visit", "C(visit)"])
def test_text_visits_go_in_the_order_of_their_numbers(visit):
    data = trial()
    data["visit"] = [f"Week {t:g}" for t in data.t]
    res = fit(f"y ~ {visit} * arm", data, random="~ 1")
    order = [f"Week {t}" for t in (0, 2, 4, 8, 12, 16)]
    means = res.marginal_means("visit")
    assert means.index.tolist() == order
    figure = res.plot_mean_growth()
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == order
    assert_allclose(lines(figure)[0, :, 1], means.estimate)


def test_a_trend_over_unordered_text_warns():
    data = trial()
    data["dose"] = np.array(["low", "medium", "high"])[data.id % 3]
    with pytest.warns(hg.DataWarning, match="alphabetical"):
        fit("y ~ t + C(dose, Poly)", data)
    res = fit("y ~ t + C(dose, Poly, levels=['low', 'medium', 'high'])", data)
    assert res.marginal_means("dose").index.tolist() == ["low", "medium", "high"]


def test_a_covariate_with_a_random_slope_is_not_taken_for_time():
    data = trial()
    data["stress"] = np.random.default_rng(1).normal(size=len(data))
    res = fit("y ~ t + stress", data.assign(y=data.y + data.x * data.stress), random="~ stress")
    assert res.plot_mean_growth().axes[0].get_xlabel() == "t"


def test_a_logarithm_has_a_slope_over_a_wide_range():
    data = trial()
    data["income"] = np.exp(4 * data.x + 8)
    res = fit("y ~ t + np.log(income)", data)
    slope = res.simple_slopes("income", {"income": 10}).estimate
    assert_allclose(slope, res.params["np.log(income)"] / 10, 1e-6)


def test_figures_undo_a_logarithm():
    data = trial().eval("z = exp(y / 10)")
    res = fit("np.log(z) ~ t", data)
    logged = lines(res.plot_mean_growth())[0, :, 1]
    assert_allclose(lines(res.plot_mean_growth(scale="response"))[0, :, 1], np.exp(logged))
    mean_line = res.plot_trajectories(scale="response").axes[0].lines[-1]
    assert_allclose(mean_line.get_ydata(), np.exp(logged))
    scores = res.plot_subject(1, scale="response").axes[0].collections[0].get_offsets()
    assert_allclose(scores[:, 1], data.z[data.id == 1])


def test_ready_made_dummies_of_one_factor_are_not_averaged_silently():
    data = trial().assign(low=lambda d: 1 * (d.id % 3 == 1), high=lambda d: 1 * (d.id % 3 == 2))
    res = fit("y ~ t + low + high + arm", data)
    with pytest.warns(hg.DataWarning, match="'low' is never 1 together with 'high'"):
        res.marginal_means("low")
    assert len(res.marginal_means("low", {"high": 0})) == 2
    assert len(res.marginal_means("arm")) == 2


@pytest.mark.parametrize("n", [40, 60, 70, 80, 300])
def test_time_never_follows_a_product_or_a_covariate(n):
    data = trial(n=n).query("t <= 8").eval("by_arm = t * arm").eval("by_x = t * x")
    data["stress"] = np.random.default_rng(1).normal(size=len(data))
    ready = fit("y ~ t + arm + x + by_arm + by_x + stress", data)
    written = fit("y ~ t * (arm + x) + stress", data)
    assert_allclose(ready.pairwise("arm", {"t": 8}), written.pairwise("arm", {"t": 8}), 1e-4, 1e-9)
    assert_allclose(ready.simple_slopes("stress").estimate, ready.params["stress"])


def test_dummies_for_each_visit_in_one_arm():
    data = trial().query("t <= 4").eval("g2 = (t == 2) * arm").eval("g4 = (t == 4) * arm")
    res = fit("y ~ C(t) + arm + g2 + g4", data, random="~ 1")
    difference = res.pairwise("arm", {"t": 4}, reference=0).estimate
    assert_allclose(difference, res.params["arm"] + res.params["g4"])


@pytest.mark.parametrize(
    ("last", "origin", "divisor"), [(4, 0, 10), (16, 20_000, 1)], ids=["three waves", "far origin"]
)
def test_a_square_is_not_mistaken_for_another_form(last, origin, divisor):
    data = trial().query(f"t <= {last}").eval(f"t = t + {origin}").eval(f"t2 = t**2 / {divisor}")
    res = fit("y ~ t + t2", data, random="~ 1")
    expected = res.params["t"] + 2 * (origin + 3) * res.params["t2"] / divisor
    assert_allclose(res.simple_slopes("t", {"t": origin + 3}).estimate, expected, 1e-4)


def test_a_square_that_was_made_before_time_was_rounded():
    data = trial()
    exact = data.t / 4 + np.random.default_rng(1).uniform(0, 0.9, len(data))
    res = fit("y ~ t + t2", data.assign(t=exact.round(1), t2=(exact**2).round(1)), random="~ 1")
    expected = res.params["t"] + 6 * res.params["t2"]
    assert_allclose(res.simple_slopes("t", {"t": 3}).estimate, expected, 1e-2)


def test_a_column_that_is_a_step_or_a_piece_has_no_sure_slope():
    data = trial().query("t <= 4").eval("t = t / 2").eval("last = 1 * (t == 2)")
    with pytest.warns(hg.DataWarning, match="taken as a step"):
        fit("y ~ t + last", data, random="~ 1").simple_slopes("t", {"t": 1.5})


def test_text_converted_to_categories_goes_in_the_order_of_its_numbers():
    data = trial()
    data["visit"] = pd.Categorical([f"Week {t:g}" for t in data.t])
    means = fit("y ~ visit", data, random="~ 1").marginal_means("visit")
    assert means.index.tolist()[:3] == ["Week 0", "Week 2", "Week 4"]


def test_a_product_with_a_column_outside_the_model():
    res = fit("y ~ t + by_arm", trial().eval("by_arm = t * arm"))
    assert_allclose(res.pairwise("arm", slope="t", reference=0).estimate, res.params["by_arm"])
    with pytest.warns(hg.DataWarning, match="'by_arm' is 't' times something"):
        res.simple_slopes("t")


def test_the_order_of_ready_made_columns_does_not_matter():
    data = trial().eval("a = t**2 * arm").eval("b = t**2").eval("c = t * arm")
    at = {"t": 3, "arm": [0, 1]}
    ready = fit("y ~ a + b + c + arm + t", data).simple_slopes("t", at)
    assert_allclose(ready, fit("y ~ (t + I(t**2)) * arm", data).simple_slopes("t", at), 1e-4, 1e-9)


@pytest.mark.parametrize("last", [4, 16], ids=["three waves", "more waves"])
def test_a_square_and_both_of_its_products(last):
    data = (
        trial().query(f"t <= {last}").eval("t2 = t**2").eval("tg = t * arm").eval("t2g = t2 * arm")
    )
    ready = fit("y ~ t + t2 + arm + tg + t2g", data, random="~ 1")
    written = fit("y ~ (t + I(t**2)) * arm", data, random="~ 1")
    at = {"t": 1, "arm": [0, 0.5, 1]}
    assert_allclose(ready.simple_slopes("t", at), written.simple_slopes("t", at), 1e-4, 1e-9)


@pytest.mark.parametrize("unit", [0.01, 1, 30, 1e4])
@pytest.mark.parametrize("power", [2, 3])
def test_a_power_has_a_slope_where_it_is_flat_in_any_unit_of_time(unit, power):
    res = fit(f"y ~ t + I(t**{power})", trial().eval(f"t = {unit} * t"))
    slope = res.simple_slopes("t", {"t": 0})
    assert_allclose(slope[["estimate", "se"]].iloc[0], [res.params["t"], res.bse["t"]], rtol=1e-7)


@pytest.mark.parametrize("number", ["x", "score"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_group_cut_from_a_subject_s_number_moves_with_it(number, as_text):
    data = trial().assign(score=lambda d: d.id % 16 - 7)
    is_high = data[number] >= 0.5
    data["high"] = np.where(is_high, "yes", "no") if as_text else is_high.astype(int)
    written = fit("y ~ t", data, level2=f"~ {number} + I({number} >= 0.5)")
    ready = fit("y ~ t", data, level2=f"~ {number} + high")
    at = {number: [-1, 1], "t": 4}
    assert_allclose(ready.marginal_means(number, at), written.marginal_means(number, at), rtol=1e-6)


def test_a_site_s_arm_does_not_follow_its_mean_by_accident():
    """The two treated sites of six happen to have the highest values."""
    data = trial(n=36).assign(wealth=lambda d: np.sqrt(d.site + 2), arm=lambda d: 1 * (d.site > 3))
    table = fit("y ~ t", data, level2="~ wealth + arm").marginal_means("wealth", {"wealth": 1.5})
    assert "Averaged over the subjects' own arm." in table.attrs["notes"]


@pytest.mark.parametrize(
    ("frequency", "random"),
    [
        (np.random.default_rng(1).uniform(1, 5, 40), "(1 | subject) + (1 | item)"),
        (np.random.default_rng(1).uniform(1, 5, 40), "(1 | subject)"),
        (np.random.default_rng(1).permutation(40) / 8, "(1 | subject) + (1 | item)"),
        (np.array([1.3, 1.9, 2.2, 2.8, 3.1, 3.9, 4.4, 4.8]), "(1 | subject) + (1 | item)"),
    ],
)
def test_an_item_s_predictors_do_not_follow_its_frequency(frequency, random):
    rng = np.random.default_rng(0)
    subject, item = np.divmod(np.arange(20 * len(frequency)), len(frequency))
    data = pd.DataFrame({"subject": subject, "item": item, "freq": frequency[item]})
    data["verb"] = item % 2
    data["length"] = rng.normal(size=len(frequency))[item]
    effects = rng.normal(size=20)[subject] + rng.normal(size=len(frequency))[item]
    data["rt"] = 3 * data.verb - data.freq + effects + rng.normal(size=len(data))
    res = hg.hlm(f"rt ~ freq + verb + length + {random}", data).fit()
    expected = res.predict(data.assign(freq=3.0), level="population").mean()
    assert_allclose(res.marginal_means("freq", {"freq": 3.0}).estimate, expected)


def test_a_period_follows_a_wave_that_is_also_a_crossed_factor():
    data = trial().assign(wave=lambda d: d.groupby("id").cumcount())
    data = data.assign(late=1 * (data.wave > 2), y=data.y + 3 * np.cos(3 * data.wave))
    ready, written = (
        hg.hlm(f"y ~ wave + {term} + (1 | id) + (1 | t)", data).fit()
        for term in ("late", "I(wave > 2)")
    )
    at = {"wave": [1, 4]}
    assert_allclose(ready.marginal_means("wave", at), written.marginal_means("wave", at), rtol=1e-5)


def on_schedule(times, jitter=0.0, n=30):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(n), len(times))
    t = np.tile(times, n) + jitter * rng.random(len(ids))
    y = rng.normal(size=n)[ids] + 0.1 * t + 3 * (t > 4) + rng.normal(size=len(ids))
    return pd.DataFrame({"id": ids, "t": t, "y": y, "age": rng.integers(20, 80, n)[ids]})


@pytest.mark.parametrize("period", ["t > 1.5", "t > 22", "(t > 3.5) & (t < 14)"])
@pytest.mark.parametrize(("unit", "jitter"), [(1, 0), (1.37, 0), (1, 0.4)])
def test_a_dummy_for_a_period_follows_any_schedule(period, unit, jitter):
    weeks = np.array([0, 1, 2, 4, 6, 8, 12, 16, 20, 24, 36, 48, 52, 64])
    data = on_schedule(unit * weeks, jitter).assign(dummy=lambda d: 1 * d.eval(period))
    ready, written = (fit(f"y ~ t + {x}", data, random="1") for x in ("dummy", f"I({period})"))
    at = {"t": data.t[[0, 4, 12]].tolist()}
    assert_allclose(ready.marginal_means("t", at), written.marginal_means("t", at), rtol=1e-5)


def test_holding_a_national_rate_does_not_choose_the_time():
    data = on_schedule(np.arange(6))
    data["rate"] = np.array([5.0, 7.4, 6.2, 5.1, 7.5, 6.6])[data.t.astype(int)]
    res = fit("y ~ t + rate", data, random="1")
    contrast = res.pairwise("rate", {"rate": [7.4, 5.1]}).estimate.abs().item()
    assert contrast == pytest.approx(2.3 * abs(res.params["rate"]))


def test_regions_numbers_do_not_follow_one_another_in_a_survey():
    rng = np.random.default_rng(0)
    gdp, gini = rng.normal(size=(2, 8))
    region = rng.integers(8, size=400)
    data = pd.DataFrame({"gdp": gdp[region], "gini": gini[region], "y": rng.normal(size=400)})
    res = hg.survey.ols("y ~ gdp + gini", data, hg.SurveyDesign())
    assert res.simple_slopes("gdp").estimate.item() == pytest.approx(res.params["gdp"])


def test_four_sites_small_numbers_cut_no_bands():
    data = trial(n=24).assign(staff=lambda d: np.array([1, 2, 3, 5])[d.site])
    res = fit("y ~ t", data.assign(urban=1 * (data.site > 1)), level2="~ staff + urban")
    notes = res.marginal_means("staff", {"staff": [1, 5]}).attrs["notes"]
    assert "Averaged over the subjects' own urban." in notes


def test_every_way_to_code_age_groups_follows_age():
    data = on_schedule(np.arange(4), n=90).eval("group = 1 * (age >= 40) + 1 * (age >= 60)")
    data = data.assign(mid=1 * (data.group == 1), old=1 * (data.group == 2))
    means = [
        fit(f"y ~ t + age + {terms}", data, random="1").marginal_means("age", {"age": [30, 50, 70]})
        for terms in ("I(age >= 40) + I(age >= 60)", "mid + old", "C(group)")
    ]
    assert_allclose(means[1].estimate, means[0].estimate)
    assert_allclose(means[2].estimate, means[0].estimate)


def test_ls_means_count_strata_equally_though_they_were_cut_from_a_covariate():
    data = on_schedule(np.arange(4), n=90).assign(arm=lambda d: d.id % 2)
    data["stratum"] = np.where(data.age >= 60, "old", "young")
    res = fit("y ~ t + age + arm * stratum", data, random="1")
    contrast = res.pairwise("arm", reference=0, weights="equal").estimate.item()
    assert contrast == pytest.approx(res.params["arm"] + res.params["arm:stratum[T.young]"] / 2)


@pytest.mark.parametrize("product", ["both", "I(t * arm)", "I(t - 4):arm"])
def test_a_hidden_product_has_the_df_of_its_equation_and_no_latent_regression(product):
    data = trial().eval("both = t * arm")
    shown, hidden = (
        hg.hlm(f"y ~ t + arm + {x}", data, groups="id", random="~ t").fit(ddf="hlm")
        for x in ("t:arm", product)
    )
    assert sorted(hidden.ddf) == sorted(shown.ddf) == [58] * 4
    assert hidden.variance_tests().df.tolist() == shown.variance_tests().df.tolist()
    assert "arm" in shown.latent_regression("t", on="Intercept").params
    with pytest.raises(hg.SpecificationError, match="the formula does not show"):
        hidden.latent_regression("t", on="Intercept")


@pytest.mark.parametrize("formula", ["y ~ C(arm) / t", "y ~ t + center(arm) + t:arm"])
def test_a_latent_regression_refuses_a_combined_formula_with_two_codings(formula):
    with pytest.raises(hg.SpecificationError, match="in two ways"):
        fit(formula, trial()).latent_regression("t", on="Intercept")


def test_a_ready_made_decay_follows_time_and_not_the_reverse():
    data = on_schedule(np.arange(8)).assign(decay=lambda d: np.exp(-d.t / 2))
    ready, written = (fit(f"y ~ t + {x}", data, random="1") for x in ("decay", "np.exp(-t / 2)"))
    at = {"t": [0, 5]}
    assert_allclose(ready.marginal_means("t", at), written.marginal_means("t", at), rtol=1e-5)
