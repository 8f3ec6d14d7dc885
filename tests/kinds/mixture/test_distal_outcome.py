"""A later outcome by class, against the BCH method's published form."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from class_samples import two_classes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import hlmgrowth as hg
from hlmgrowth.estimands import distal
from public_calls import saved_and_loaded

DATA = two_classes(1, 150, apart=1.5, pull=1.0, direct=0.5)
LATER = DATA.groupby("child")["later"].first()


@cache
def fitted():
    model = hg.hlm("y ~ t", DATA, groups="child", random="~ 1")
    return hg.mixture(model, 2, membership="~ x", starts=5, seed=0)


def dense_classes(packed):
    """Return each child's densities and posterior probabilities, from its whole covariance."""
    lines, (tau, sigma2), logits = packed[:4].reshape(2, 2), packed[4:6], packed[6:]
    densities, priors = [], []
    for t, y, x in children():
        residuals = y - lines[:, :1] - lines[:, 1:] * t
        inverse = np.linalg.inv(tau + sigma2 * np.eye(len(t)))
        densities.append(np.exp(-((residuals @ inverse) * residuals).sum(axis=1) / 2))
        priors.append(special.softmax([0, logits[0] + logits[1] * x]))
    joint = np.array(densities) * priors
    return np.array(densities), joint / joint.sum(axis=1, keepdims=True)


@cache
def children():
    return [
        (x["t"].to_numpy(), x["y"].to_numpy(), x["x"].iloc[0]) for _, x in DATA.groupby("child")
    ]


def test_means_and_errors_match_a_dense_calculation():
    res = fitted()
    packed = res.packed_params.to_numpy()
    known = LATER.notna().to_numpy()
    z = LATER.to_numpy()[known]
    densities, posterior = (x[known] for x in dense_classes(packed))
    assigned = np.eye(2)[(densities * res.shares.to_numpy()).argmax(axis=1)]

    def weights(posterior):
        errors = posterior.T @ assigned / posterior.sum(axis=0)[:, None]  # P(assigned | true)
        bch = assigned @ np.linalg.inv(errors)
        return bch / bch.sum(axis=0)

    def means(packed):
        return z @ weights(dense_classes(packed)[1][known])

    sizes = assigned @ assigned.sum(axis=0)
    residuals = (z - posterior @ means(packed)) * np.sqrt(sizes / (sizes - 1))
    influence = weights(posterior) * residuals[:, None]
    slopes = np.array([means(packed + h) - means(packed - h) for h in 1e-5 * np.eye(8)]) / 2e-5
    first_step = np.linalg.inv(-res.model.hessian(packed).to_numpy())
    covariance = influence.T @ influence + slopes.T @ first_step @ slopes

    found = res.distal_outcome("later")
    np.testing.assert_allclose(found.means["estimate"], means(packed), rtol=1e-8)
    np.testing.assert_allclose(found.means["se"], np.sqrt(np.diag(covariance)), rtol=1e-5)
    chi2 = np.diff(means(packed))[0] ** 2 / ([1, -1] @ covariance @ [1, -1])
    assert found.statistic == pytest.approx(chi2, rel=1e-4)
    assert found.differences["pvalue"].iloc[0] == pytest.approx(found.pvalue)
    assert (found.nobs, found.n_missing) == (known.sum(), (~known).sum())


def test_known_classes_give_the_groups_means_and_welchs_errors():
    rng = np.random.default_rng(0)
    classes, z = np.arange(60) % 3, rng.normal(size=60)
    found = distal.corrected_means(
        z[:, None], np.ones(60, bool), classes, np.eye(3)[:, classes], []
    )
    groups = z.reshape(20, 3)
    np.testing.assert_allclose(found.means[:, 0], groups.mean(axis=0))
    np.testing.assert_allclose(found.covariance[:, 0, :, 0], np.diag(stats.sem(groups) ** 2))


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.floats(-1e3, 1e3), st.floats(1e-4, 1e4))
def test_the_units_and_the_order_do_not_matter(origin, unit):
    moved = fitted().distal_outcome(origin + unit * LATER[::-1])
    assert moved.statistic == pytest.approx(fitted().distal_outcome("later").statistic, rel=1e-5)


@pytest.mark.filterwarnings("ignore:A corrected proportion")
def test_categories_are_the_means_of_their_indicators():
    band = pd.cut(LATER, [-9, 0, 1, 9], labels=["low", "middle", "high"])
    found = fitted().distal_outcome(band)
    high = fitted().distal_outcome((band == "high").astype("boolean").mask(band.isna()))
    pd.testing.assert_frame_equal(found.means.loc["high"], high.means, check_index_type=False)
    np.testing.assert_allclose(found.means["estimate"].groupby("class").sum(), 1)
    codes = fitted().distal_outcome(-band.cat.codes.mask(band.isna()), categorical=True)
    assert (codes.df, codes.statistic) == (2, pytest.approx(found.statistic))


def test_a_proportion_outside_its_range_is_warned_of():
    with pytest.warns(hg.DataWarning, match="outside 0 to 1"):
        fitted().distal_outcome(fitted().posterior[1] > 0.99)


def test_a_singular_table_is_refused():
    classes = np.arange(10) % 2
    with pytest.raises(hg.DataError, match="singular"):
        distal.corrected_means(np.ones((10, 1)), classes < 2, classes, np.full((2, 10), 0.5), [])


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("y", "one value for each subject"),
        ("latter", "later"),
        (LATER.to_numpy(), "name or a Series"),
        (DATA["later"], "none of the subjects"),
        (DATA.set_index("child")["later"], "several values"),
        (LATER * 0, "fewer than two values"),
        (LATER.fillna(np.inf), "infinite"),
    ],
)
def test_refusals(outcome, message):
    with pytest.raises((hg.DataError, hg.SpecificationError), match=message):
        fitted().distal_outcome(outcome)


def test_a_saved_fit_asks_for_the_outcome_as_a_series():
    loaded = saved_and_loaded(fitted())
    with pytest.raises(hg.DataError, match=r"data.groupby\('child'\)\['later'\].first\(\)"):
        loaded.distal_outcome("later")
    expected = fitted().distal_outcome("later").means
    pd.testing.assert_frame_equal(loaded.distal_outcome(LATER).means, expected)


def test_the_differences_are_named_and_ordered_as_those_of_pairwise():
    differences = fitted().distal_outcome("later").differences
    slopes = fitted().pairwise("class", slope="t")
    pd.testing.assert_index_equal(differences.index, slopes.index)
    assert [x for x in differences if x in slopes] == [x for x in slopes if x in differences]


def test_an_index_that_may_number_the_rows_warns():
    numbered = DATA.assign(child=DATA.groupby("child").ngroup())
    res = hg.mixture(hg.hlm("y ~ t", numbered, groups="child", random="~ 1"), 2, starts=5, seed=0)
    with pytest.warns(hg.DataWarning, match="has no name, and is taken for child"):
        unnamed = res.distal_outcome(LATER.reset_index(drop=True))
    assert unnamed.statistic == res.distal_outcome("later").statistic
