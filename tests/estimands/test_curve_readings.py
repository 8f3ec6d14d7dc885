"""Velocities, peaks, times to a level and other functions, against closed forms and by hand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import hlmgrowth as hg
from curve_samples import (
    assert_agrees,
    average_logistic,
    by_delta,
    fit_logistic,
    logistic,
    logistic_fit,
    simulated,
    simulated_logistic,
)
from hlmgrowth.engine.nonlinear import algebra
from hlmgrowth.estimands.searching import crossing_times, peak_times, search_grid

AT = {"x": 0, "arm": "a"}


@cache
def exponential_fit():
    data = simulated(lambda t, u, v: 20 + u - 15 * np.exp(-0.4 * t), np.arange(8.0))
    return hg.hnlm("y ~ exponential(t)", data, groups="id", random="~ asymptote").fit()


def own_fit(expression, curve, times, **start):
    data = simulated(curve, times, noise=0.1)
    return hg.hnlm(f"y ~ {expression}", data, groups="id", random="~ a", start=start).fit()


def test_the_logistic_has_its_closed_forms():
    res = logistic_fit()
    assert_agrees(res.peak_velocity(at=AT), by_delta(res, lambda p: [p[2], p[0] / (4 * p[4])]))
    shares = np.array([0.001, 0.5, 0.9])
    table = res.time_to_reach(share=shares, at=AT)
    assert_agrees(table, by_delta(res, lambda p: p[2] + p[4] * special.logit(shares)))
    assert table.remark.tolist() == ["before the observed times", "", ""]
    expected = by_delta(res, lambda p: p[2] + p[4] * special.logit(30 / p[0]))
    assert_agrees(res.time_to_reach(30, at=AT), expected)
    table = res.velocity(at={**AT, "t": [3, 12]})
    slopes = by_delta(res, lambda p: p[0] * stats.logistic.pdf([3, 12], p[2], p[4]))
    assert_agrees(table, slopes)
    assert table.remark.tolist() == ["", "after the observed times"]


def test_contrasts_between_groups():
    res = logistic_fit()
    table = res.peak_velocity("arm", reference="a")
    assert table.index.tolist() == [("t", "b - a"), ("velocity", "b - a")]
    expected = res.tidy().set_index("term").loc["midpoint:arm[T.b]"]
    assert_agrees(table.iloc[:1], by_delta(res, lambda p: p[3]))
    assert table.pvalue.iloc[0] == pytest.approx(expected.pvalue, rel=1e-3)
    ratio = res.derived("midpoint", "arm", contrast="ratio")
    assert_agrees(ratio, by_delta(res, lambda p: p[2] / (p[2] + p[3])))


def test_a_difference_that_the_model_rules_out_is_not_tested():
    table = logistic_fit().peak_velocity("arm", contrast="difference").loc["velocity"]
    assert table[["estimate", "se"]].to_numpy().tolist() == [[0, 0]]
    assert table.pvalue.isna().all()
    assert table.remark.item() == "equal in this model"


@pytest.mark.slow
def test_the_average_curve_is_read_as_a_curve():
    res = logistic_fit()

    def slope(p, t):
        return (
            average_logistic(p, t + 1e-3, 0, [0]) - average_logistic(p, t - 1e-3, 0, [0])
        ) / 2e-3

    def peak(p):
        time = optimize.brentq(lambda t: slope(p, t + 1e-2) - slope(p, t - 1e-2), 2, 6)
        return time, slope(p, time)

    def late(p):
        return optimize.brentq(lambda t: average_logistic(p, t, 0, [0]) - 0.9 * p[0], 1, 10)

    assert_agrees(res.peak_velocity(at=AT, level="average"), by_delta(res, peak), 1e-5, 1e-3)
    assert_agrees(res.time_to_reach(share=0.9, at=AT, level="average"), by_delta(res, late))
    lognormal = by_delta(res, lambda p: np.exp(p[2] + p[7] / 2))
    assert_agrees(res.derived("np.exp(midpoint)", at=AT, level="average"), lognormal)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The population average is not accurate")
@pytest.mark.parametrize("spread", [0.35, 0.45])
def test_the_average_peak_has_the_right_error_or_none_if_scales_are_near_zero(spread):
    def curve(t, u, v):
        return logistic(t, 50, 4 + 0.8 * u, np.exp(spread * v))

    data = simulated(curve, np.arange(10.0), noise=1)
    model = hg.hnlm("y ~ logistic(t)", data, groups="id", random="midpoint + scale", tau="diagonal")
    res = model.fit()
    peak = res.peak_velocity(level="average").loc["t"]
    # The average velocity is symmetric about the mean midpoint.
    assert peak.estimate == pytest.approx(res.params["midpoint"], abs=1e-3)
    if spread == 0.35:
        assert peak.se == pytest.approx(res.bse["midpoint"], rel=0.05)
        return
    assert np.isnan(peak.se)
    assert peak.remark == "too rough for a standard error"
    with pytest.warns(hg.DataWarning, match="not accurate"):
        res.velocity(at={"t": peak.estimate}, level="average")


def test_the_half_life_two_ways():
    res = exponential_fit()
    place = list(res.params.index).index("log_rate")
    expected = by_delta(res, lambda p: np.log(2) / np.exp(p[place]))
    assert_agrees(res.derived("np.log(2) / np.exp(log_rate)"), expected)
    assert_agrees(res.time_to_reach(share=0.5), expected)


@pytest.mark.slow
def test_what_does_not_exist_is_said():
    res = exponential_fit()
    peak = res.peak_velocity()
    assert peak.estimate.isna().all()
    assert set(peak.remark) == {"no peak: fastest at the first observed time"}
    top = res.params["asymptote"]
    table = res.time_to_reach([10, top - 0.01, top, 25])
    late = "after the observed times; may never be reached"
    assert table.remark.tolist() == ["", late, "never reached", "never reached"]
    assert table.estimate.isna().tolist() == [False, False, True, True]
    assert res.derived("np.log(-asymptote)").remark.item() == "not defined"
    own = res.time_to_reach(top, "id")
    assert (own.estimate.isna() <= own.remark.str.contains("never reached")).all()
    assert 0 < own.estimate.isna().sum() < len(own)
    assert set(res.peak_velocity("id", {"id": [0, 1]}).remark) == {"no peak"}


@pytest.mark.slow
def test_a_logarithm_is_read_on_the_scale_of_the_column():
    data = simulated(lambda t, u, v: logistic(np.log(t), 30 + u, 1, 0.6), 4.0 ** np.arange(-3, 5))
    res = hg.hnlm("y ~ logistic(np.log(t))", data, groups="id", random="~ asymptote").fit()
    assert_agrees(res.time_to_reach(share=0.5), by_delta(res, lambda p: np.exp(p[1])))
    mode = by_delta(res, lambda p: np.exp(p[1]) * ((1 - p[2]) / (1 + p[2])) ** p[2])
    assert_agrees(res.peak_velocity().iloc[:1], mode, 1e-4, 1e-3)
    slope = by_delta(res, lambda p: p[0] * stats.logistic.pdf(np.log(2), p[1], p[2]) / 2)
    assert_agrees(res.velocity(at={"t": 2}), slope, 1e-5)
    with pytest.raises(hg.DataError, match="no slope at t = -1"):
        res.velocity(at={"t": -1})


@pytest.mark.slow
def test_a_hyperbola_starts_at_zero_and_has_one_branch():
    times = np.array([0.5, 1, 2, 4, 8, 16])
    res = own_fit("a * t / (k + t)", lambda t, u, v: (10 + u) * t / (2 + t), times, a=9, k=1)
    assert_agrees(res.time_to_reach(share=0.5), by_delta(res, lambda p: p[1]))
    assert res.time_to_reach(30).remark.item() == "never reached"
    assert res.peak_velocity().estimate.isna().all()


@pytest.mark.slow
def test_a_line_has_no_peak_and_no_asymptote():
    res = own_fit("a + b * t", lambda t, u, v: u - 2 * t, np.arange(5.0), a=0, b=1)
    assert set(res.peak_velocity().remark) == {"no peak: the velocity is constant"}
    assert_agrees(res.time_to_reach(-100), by_delta(res, lambda p: (-100 - p[0]) / p[1]))
    with pytest.raises(hg.DataError, match="asymptote"):
        res.time_to_reach(share=0.5)


@pytest.mark.slow
def test_a_hump_is_read_on_the_way_up_and_has_no_shares():
    times = np.array([0.2, 0.5, 1, 2, 3, 5])
    res = own_fit("a * t * np.exp(-k * t)", lambda t, u, v: (9 + u) * t / np.e**t, times, a=9, k=1)
    rising = by_delta(res, lambda p: -special.lambertw(-2.5 * p[1] / p[0]).real / p[1])
    assert_agrees(res.time_to_reach(2.5), rising)
    with pytest.raises(hg.DataError, match="ends where it starts"):
        res.time_to_reach(share=0.5)


@pytest.mark.parametrize("shape", ["piecewise", "basis"])
def test_pieces_have_velocities_and_no_peak(shape):
    data = simulated(lambda t, u, v: u + 3 * t - 2 * np.maximum(t - 2.5, 0), np.arange(6.0))
    res = hg.hnlm(f"y ~ {shape}(t)", data, groups="id", random="~ initial").fit()
    means = res.marginal_means("t").estimate.to_numpy()
    velocities = res.velocity(at={"t": [0, 1.5, 3, 5]}).estimate
    np.testing.assert_allclose(velocities, np.diff(means)[[0, 1, 3, 4]], rtol=1e-6)
    assert res.time_to_reach(means[3:5].mean()).estimate.item() == pytest.approx(3.5)
    with pytest.raises(hg.SpecificationError, match="no single peak"):
        res.peak_velocity()
    if shape == "basis":
        assert res.derived("loading[2]").se.item() == pytest.approx(res.bse["loading[2]"])
        assert res.time_to_reach(99).remark.item() == "not reached in the observed times"
    else:
        at_knot = res.velocity(at={"t": res.params["knot"]})
        assert at_knot.estimate.item() == pytest.approx(res.params["slope2"])


@pytest.mark.slow
@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    origin=st.floats(-2000, 2000),
    unit=st.sampled_from([1e-2, 1, 1e4]),
    middle=st.floats(-3, 13),
    height=st.sampled_from([-5, 1e-4, 1e6]),
)
def test_the_search_does_not_depend_on_units(origin, unit, middle, height):
    observed = origin + unit * np.arange(11)
    shape = stats.logistic(origin + unit * middle, 1.5 * unit)
    peak = peak_times(lambda t: height * shape.pdf(t), 0, search_grid(observed, far=False))
    level = np.array([height / 2])
    (half,) = crossing_times(
        lambda t: height * shape.cdf(t), level, search_grid(observed, far=True)
    )
    np.testing.assert_allclose([peak.times, half], shape.mean(), rtol=0, atol=1e-5 * unit)


def test_a_subjects_slope_has_the_error_of_the_mixed_model_equations():
    data = hg.datasets.load("sleepstudy").query("Subject < 334")
    res = hg.hnlm("Reaction ~ a + b * Days", data, groups="Subject", start={"a": 1, "b": 1}).fit()
    table = res.velocity("Subject", {"Days": 3}, n_draws=20_000)
    x = np.vander(np.arange(10.0), 2, increasing=True)
    prior = np.linalg.inv(res.tau)
    conditional = np.linalg.inv(x.T @ x / res.sigma2 + prior)
    pull = conditional @ prior
    se = np.sqrt((conditional + pull @ res.cov_params().to_numpy() @ pull.T)[1, 1])
    assert se > 1.01 * np.sqrt(conditional[1, 1])
    slopes = res.params["b"] + res.random_effects["b"].to_numpy()
    np.testing.assert_allclose(table.estimate, slopes, atol=0.03 * se)
    assert table.se.mean() == pytest.approx(se, rel=0.005)
    np.testing.assert_allclose(table.upper - table.lower, 2 * 1.96 * se, rtol=0.03)


@pytest.mark.slow
def test_a_subjects_peak_is_at_its_midpoint():
    res = logistic_fit()
    at = {"id": [7, 2]}
    expected = res.derived(["midpoint", "asymptote / scale / 4"], "id", at, n_draws=200)
    peaks = res.peak_velocity("id", at, n_draws=200)
    numbers = ["estimate", "se", "lower", "upper"]
    np.testing.assert_allclose(peaks[numbers], expected[numbers], rtol=1e-5)
    halves = res.time_to_reach(share=0.5, by="id", at=at, n_draws=200)
    np.testing.assert_allclose(halves[numbers], expected[numbers].iloc[:2], rtol=1e-5)
    assert halves.index.tolist() == [(0.5, 7), (0.5, 2)]


@pytest.mark.slow
def test_intervals_cover():
    covered = []
    for seed in range(12):
        data = simulated_logistic(seed)
        table = fit_logistic(data).derived("midpoint", "id", n_draws=1000)
        truth = data.groupby("id").middle.first().to_numpy()
        covered += list((table.lower < truth) & (truth < table.upper))
    assert 0.915 < np.mean(covered) < 0.98


def test_tables_save_with_their_remarks(tmp_path):
    table = exponential_fit().time_to_reach([10, 25])
    table.save(tmp_path / "times.md")
    assert "never reached" in (tmp_path / "times.md").read_text("utf-8")
    table.save(tmp_path / "times.csv")
    assert pd.read_csv(tmp_path / "times.csv").remark[1] == "never reached"
    text = logistic_fit().peak_velocity("arm").summary().as_text()
    assert "t at the peak" in text
    assert "Remark" not in text


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda x: x.derived("2 * midpiont"), "midpoint"),
        (lambda x: x.derived("np.floor(scale)"), "cannot be differentiated"),
        (lambda x: x.derived("scale >"), "not an expression"),
        (lambda x: x.derived("scale > 1"), "comparison"),
        (lambda x: x.derived("2"), "no coefficient"),
        (lambda x: x.time_to_reach(), "either"),
        (lambda x: x.time_to_reach(share=90), "between 0 and 1"),
        (lambda x: x.time_to_reach("arm"), "must be a number"),
        (lambda x: x.peak_velocity(at={"t": 3}), "is time"),
        (lambda x: x.peak_velocity(time="x"), "does not run along"),
        (lambda x: x.peak_velocity(level="id"), "by='id'"),
        (lambda x: x.peak_velocity(contrast="difference"), "one predictor"),
        (lambda x: x.peak_velocity("id", contrast="ratio"), "own values"),
        (lambda x: x.peak_velocity("id", {"arm": "a"}), "own curve"),
        (lambda x: x.peak_velocity("id", {"id": 99}), "99"),
        (lambda x: x.velocity([3, 4]), "Values go in at="),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(hg.SpecificationError, match=message):
        ask(logistic_fit())


@pytest.mark.parametrize("origin", [9, 2000])
def test_a_share_starts_where_the_curve_s_own_time_is_zero(origin):
    data = simulated(lambda t, u, v: 20 + u - 15 * np.exp(-0.4 * t), np.arange(8.0))
    data["age"] = data.t + origin
    res = hg.hnlm(f"y ~ exponential(age - {origin})", data, groups="id", random="~ asymptote").fit()
    table = res.time_to_reach(share=0.5)
    half_life = np.log(2) / np.exp(res.params["log_rate"])
    assert table.estimate.item() == pytest.approx(origin + half_life, abs=1e-6)
    assert f"value at age = {origin} to" in " ".join(table.attrs["notes"])


def test_a_mean_at_a_knot_on_a_visit_has_the_error_of_its_neighbours():
    rng = np.random.default_rng(6)
    data = pd.DataFrame({"id": np.repeat(range(80), 9), "t": np.tile(range(9), 80)})
    pieces = 12 * np.minimum(data.t, 4) + 11 * np.maximum(data.t - 4, 0)
    data["y"] = rng.normal(0, 0.5, 80)[data.id] + pieces + rng.normal(0, 2, len(data))
    res = hg.hnlm("y ~ piecewise(t)", data, groups="id", random="~ initial").fit()
    assert res.params["knot"] == 4
    before, at_knot, _ = res.marginal_means("t", {"t": [3.9999, 4, 4.0001]}).se
    assert at_knot == pytest.approx(before, rel=1e-3)


@pytest.mark.parametrize("first", ["minimum(t, k)", "minimum(k, t)", "(k - maximum(k - t, 0))"])
@pytest.mark.parametrize(
    "second", ["maximum(t - k, 0)", "maximum(0, t - k)", "(maximum(t, k) - k)"]
)
def test_pieces_agree_on_a_tie_however_they_are_spelled(first, second):
    slopes = [algebra.gradient(algebra.read(f"5 * {first} + 3 * {second}"), [x])[0] for x in "kt"]
    in_knot, in_time = algebra.evaluate(slopes, {"t": np.float64(4), "k": np.float64(4)})
    assert (in_knot, in_time) == (0, 3)
