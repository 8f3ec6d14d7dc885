"""A class that is no finding is flagged in a warning, in the summary and in `flags`."""

import warnings

import numpy as np
import pytest

import hlmgrowth as hg
from kind_examples import classes_data

DATA = classes_data()


def growth(data=DATA, random="1"):
    return hg.hlm("y ~ t", data, groups="id", random=random)


def with_warnings(fit, *args, **options):
    """Return the results, and their warnings as one text. The summary must repeat each."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        res = fit(*args, **options)
    messages = [str(x.message).removeprefix("The fit did not converge. ") for x in caught]
    summary = "".join(str(res.summary()).split())
    assert all("".join(message.split()) in summary for message in messages)
    return res, " ".join(messages)


def test_one_start_is_no_evidence():
    res, warned = with_warnings(hg.mixture, growth(), 2, starts=1, seed=0)
    assert res.n_best == len(res.starts) == 1
    assert "only 1 of 1 start," in warned


def test_the_start_that_found_the_best_fit_counts_when_level1_parameters_move():
    data = hg.datasets.load("head_start")
    model = hg.hlm(
        "science ~ months",
        data,
        groups="child",
        random="1",
        level2="~ language",
        variance="~ months",
    )
    res, _ = with_warnings(hg.mixture, model, 2, starts=2, seed=0)
    assert len(res.starts) == 2
    assert res.n_best >= 1


def test_a_class_of_outliers_is_tiny():
    data = DATA.assign(y=DATA.y + 200 * (DATA.id < 2))
    res, warned = with_warnings(hg.mixture, growth(data, "0"), 2, starts=10, seed=0)
    assert res.flags == {2: "tiny"}
    assert "Class 2 is tiny, with about 2.0 of the 48 subjects" in warned
    assert "Class 2 (FLAGGED: tiny)" in str(res.summary())


@pytest.fixture(scope="module")
def two():
    return hg.mixture(growth(), 2, starts=10, seed=0)


def test_an_empty_class_is_flagged_and_has_no_errors(two):
    start = two.packed_params
    start["class2:Intercept"] = 1000
    res, warned = with_warnings(two.model.fit, start_params=start)
    assert res.flags == {2: "empty"}
    assert "Class 2 is empty" in warned
    assert res.bse[2].isna().all() and res.bse[1].notna().all()
    assert np.isnan(res.wald_test("class1:t = class2:t").pvalue)
    assert res.shares_bse.isna().all()


def test_two_classes_that_coincide_are_flagged():
    """Every subject has the same rows, so no class can differ from another."""
    alike = DATA.assign(y=np.cos(DATA.t)).groupby("id").filter(lambda rows: len(rows) == 5)
    res, warned = with_warnings(hg.mixture, growth(alike, "0"), 2, starts=6, seed=0)
    assert res.flags[2] in ("the same as class 1", "empty")
    assert "Class 2 is" in warned
    assert res.shares_bse.isna().all()


def test_subjects_at_a_floor_collapse_a_variance():
    data = DATA.assign(y=DATA.y.mask(DATA.id < 15, 0))
    res, warned = with_warnings(hg.mixture, growth(data, "0"), 2, sigma2="free", starts=6, seed=0)
    assert res.starts.collapsed.all() and not res.converged
    assert res.flags == {res.most_likely_class[0]: "collapsing variance"}
    assert "collapsing to zero" in warned
    assert "In 6, a class's" in " ".join(str(res.summary()).split())
    assert res.bse.isna().all(axis=None)


def test_a_category_that_a_class_lacks_has_no_logit(two):
    is_rare = (two.most_likely_class == 1) & (two.posterior.index < 20)
    data = DATA.assign(rare=DATA.id.map(is_rare))
    res, warned = with_warnings(hg.mixture, growth(data), 2, membership="rare", starts=10, seed=0)
    assert "do not determine 'logit(class2:rare[T.True])'" in warned
    assert res.membership_bse[2].isna().tolist() == [False, True]
    assert res.membership_ratios().isna().all(axis=None)
    assert res.bse.notna().all(axis=None) and res.shares_bse.notna().all()


@pytest.fixture(scope="module")
def early_leavers(two):
    """The second class, which is far above the first, has no score at the last time."""
    is_second = DATA.id.map(two.most_likely_class) == 2
    data = DATA.assign(y=DATA.y + 20 * is_second)[~is_second | (DATA.t < 4)]
    model = hg.hlm("y ~ C(t)", data, groups="id", random="1")
    res, warned = with_warnings(hg.mixture, model, 2, starts=10, seed=0)
    assert "'class2:C(t)[T.4]'" in warned and "may be arbitrary" in warned
    return res


def test_forecasts_that_use_an_undetermined_effect_warn(early_leavers):
    res = early_leavers
    first, second = (res.most_likely_class.eq(number).idxmax() for number in (1, 2))
    rows = {"id": [first, first, second, second], "t": [3, 4, 3, 4]}
    with pytest.warns(hg.DataWarning, match="For 1 of 4 rows, the forecasts use effects"):
        res.predict(rows)
    for options in ({"in_class": 2}, {"level": "population"}):
        with pytest.warns(hg.DataWarning, match="For 2 of 4 rows"):
            res.predict(rows, **options)
    assert res.predict(rows, in_class=1).notna().all()
    assert res.predict({"id": [first, second], "t": [4, 3]}).notna().all()


def test_probabilities_and_curves_that_use_an_undetermined_effect_warn(early_leavers):
    history = {"id": [-1, -1, -2, -2], "t": [0, 4, 0, 3], "y": [36, 40, 36, 45]}
    with pytest.warns(hg.DataWarning, match="For 1 of 2 subjects, the class probabilities"):
        early_leavers.class_probabilities(history=history)
    with pytest.warns(hg.DataWarning, match="some effects of class 2, so its curve"):
        curves = early_leavers.mean_growth()
    assert curves.index[curves.lower.isna()].tolist() == [(2, 4)]


def test_the_choice_of_classes_counts_the_collapsed_starts():
    data = DATA.assign(y=DATA.y.mask(DATA.id < 15, 0))
    with warnings.catch_warnings(action="ignore"):
        fits = hg.mixture(growth(data, "0"), [1, 2], sigma2="free", starts=6, seed=0)
    starts = fits[2].starts
    note = f"{starts.collapsed.sum()} of {len(starts)} starts ended with a class's level-1 variance"
    for shown in (fits.summary(), fits.table(), hg.table(fits)):
        assert note in " ".join(str(shown).split())


def test_a_singular_tau_is_noted_and_has_robust_errors():
    own_means = DATA.groupby("id").y.transform("mean")
    noise = np.random.default_rng(0).normal(size=len(DATA))
    noise -= DATA.assign(noise=noise).groupby("id").noise.transform("mean")
    data = DATA.assign(y=10 * (own_means > 15) + noise)
    options = {"starts": 10, "seed": 0, "cov_type": "CR0"}
    res = hg.mixture(growth(data), 2, **options)
    assert res.singular and res.converged
    assert "Singular fit: the variance of Intercept" in str(res.summary())
    without = hg.mixture(growth(data, "0"), 2, **options)
    np.testing.assert_allclose(res.bse, without.bse, rtol=1e-3)
