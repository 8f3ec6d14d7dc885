"""With its defaults, the fitter does no worse than lme4 on a corpus of awkward designs."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hlmgrowth as hg
from crossed_corpus import FAMILIES, SEEDS, make
from grids import one_in
from hlmgrowth.engine.crossed.start import moment_start
from samples import HERE

LME4 = json.loads((HERE / "reference" / "crossed_corpus.json").read_text())


@one_in(2, "family", FAMILIES)
@pytest.mark.parametrize(
    "seeds", [SEEDS[:2], pytest.param(SEEDS[2:], marks=pytest.mark.slow)], ids=["first", "rest"]
)
def test_no_worse_than_lme4(family, seeds):
    for seed in seeds:
        formula, data, reml = make(family, seed)
        res = hg.hlm(formula, data).fit(reml=reml)
        assert res.converged
        assert res.llf > LME4[family][seed] - 1e-5
        assert (res.ddf > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_no_worse_than_lme4_from_the_start_of_large_models(family, monkeypatch):
    monkeypatch.setattr("hlmgrowth.engine.crossed.start._MANY_UNITS", 0)
    for seed in SEEDS:
        formula, data, reml = make(family, seed)
        res = hg.hlm(formula, data).fit(reml=reml)
        assert res.converged
        assert res.llf > LME4[family][seed] - 1e-5


def test_the_start_of_a_large_model_is_near_its_optimum():
    rng = np.random.default_rng(0)
    a, t = np.divmod(np.arange(10_000), 4)
    b = rng.integers(30, size=len(a))
    lines = rng.normal(size=(2, 2500))[:, a]
    y = 2 * lines[0] + lines[1] * t + 0.2 * rng.normal(size=30)[b] + rng.normal(size=len(a))
    res = hg.hlm("y ~ t + (t | a) + (1 | b)", {"a": a, "b": b, "t": t, "y": y}).fit()
    problem = res._fit.kind.problem
    psi, _ = problem.space.matrices(moment_start(problem))
    scale = problem.space.blocks[0].scale
    best = scale @ res.level("a").tau.to_numpy() @ scale.T / res.sigma2
    assert_allclose(np.linalg.eigvalsh(psi), np.linalg.eigvalsh(best), rtol=0.1)


def test_an_outcome_that_the_effects_reproduce_does_not_converge():
    formula, data, _ = make("tiny", 0)
    with pytest.warns(hg.ConvergenceWarning, match="level-1 variance goes to zero"):
        res = hg.hlm(formula, data.assign(y=data.a**2 - data.b)).fit()
    assert not res.converged


def test_a_fit_that_is_cut_short_says_so():
    formula, data, _ = make("few_movers", 0)
    model = hg.hlm(formula, data)
    with pytest.warns(hg.ConvergenceWarning, match="stopped after 3 iterations"):
        short = model.fit(maxiter=3)
    assert model.fit(start_params=short.packed_params).llf == pytest.approx(model.fit().llf)


def test_a_double_bar_on_categories_is_lme4_s_model_without_its_redundant_intercept():
    data = hg.datasets.load("sleepstudy")
    data["phase"] = (data.Days // 4).map({0: "early", 1: "middle", 2: "late"})
    with pytest.warns(hg.DataWarning, match="random intercept is redundant"):
        res = hg.hlm("Reaction ~ phase + (phase || Subject)", data).fit()
    assert res.llf == pytest.approx(-874.66469, abs=1e-4)  # lme4 1.1-31, with the same formula
    assert res.tau.shape == (3, 3)


def test_one_huge_variance_does_not_make_the_fit_singular():
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(100), 5)
    raters = rng.integers(10, size=500)
    y = rng.normal(size=100)[ids] + 5000 * rng.normal(size=10)[raters] + rng.normal(size=500)
    res = hg.hlm("y ~ 1 + (1 | id) + (1 | rater)", {"id": ids, "rater": raters, "y": y}).fit()
    assert res.converged and not res.singular
    assert res.sigma2 == pytest.approx(1, abs=0.2)
