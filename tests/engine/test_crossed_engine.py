"""The sparse engine for crossed factors, against dense matrices on random designs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from hlmgrowth.engine.crossed import cells, fronts, ordering, pattern
from hlmgrowth.engine.crossed.equations import Equations
from hlmgrowth.engine.crossed.fit import fit_crossed
from hlmgrowth.engine.crossed.identification import check_identified
from hlmgrowth.engine.crossed.problem import CrossedProblem
from hlmgrowth.engine.crossed.rows import FactorRows, Term, by_factor, members_of
from hlmgrowth.engine.crossed.solution import CrossedLinearSolution
from hlmgrowth.engine.gaussian.fit import UnidentifiedError
from hlmgrowth.engine.gaussian.information import information_at

N = 150
TERMS = [(Term(1),), (Term(2),), (Term(2, True),), (Term(1), Term(2))]


@pytest.fixture(params=["pairs and many fronts", "tables and wide fronts"])
def _route(request, monkeypatch):
    """Send small problems down each of the ways that large ones go."""
    if request.param == "tables and wide fronts":
        monkeypatch.setattr(cells, "_PAIR_COST", np.inf)
        monkeypatch.setattr(fronts, "_LEAF", 5)
        return
    monkeypatch.setattr(cells, "_PAIR_COST", 0)
    monkeypatch.setattr(ordering, "_FEW_COLUMNS", 0)
    monkeypatch.setattr(ordering, "_CROWDED", 9)
    monkeypatch.setattr(fronts, "_NARROWEST", 3)
    monkeypatch.setattr(fronts, "_MOSTLY_WAITING", 0.95)


def random_factor(rng, several):
    """Make a factor whose units follow the order of the rows loosely, so that there is a band."""
    m = int(rng.choice([4, 12, 35]))

    def codes():
        return np.clip(np.arange(N) * m // N + rng.integers(-1, 2, N), 0, m - 1)

    members = members_of(codes(), m)
    if several:
        members = members * 0.7 + members_of(np.where(rng.random(N) < 0.5, codes(), -1), m) * 0.4
        members = sparse.csr_array(members * (rng.random(N) < 0.9)[:, None])
        members.eliminate_zeros()
    terms = TERMS[rng.integers(len(TERMS))]
    columns = np.vstack([np.ones(N), 1 + rng.normal(size=(sum(x.width for x in terms) - 1, N))])
    return FactorRows(members, columns, terms)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    factors = [random_factor(rng, several=rng.random() < 0.4) for _ in range(1 + seed % 3)]
    fixed = np.vstack([np.ones(N), rng.normal(size=(2, N))])
    y = rng.normal(size=N) + sum(x.effect(rng.normal(size=shape_of(x))) for x in factors)
    return CrossedProblem.of(fixed, y, factors), fixed.T, y


def shape_of(factor):
    return len(factor.columns), factor.n_units


def dense_z(factor):
    return np.hstack([factor.members.toarray() * column[:, None] for column in factor.columns])


def dense_part(problem, theta):
    """Return ZΨZ' at θ, which is linear in θ."""
    psis = by_factor(problem.space, problem.space.psis(theta))
    return sum(
        dense_z(x) @ np.kron(psi, np.eye(x.n_units)) @ dense_z(x).T
        for x, psi in zip(problem.factors, psis, strict=True)
    )


def random_theta(problem, seed):
    """Draw a θ at which some of the cones' matrices are singular, or zero."""
    rng = np.random.default_rng(seed)
    sizes = [cone.loading.shape[1] for cone in problem.space.cones]
    roots = [rng.normal(size=(size, rng.integers(size + 1))) for size in sizes]
    return problem.space.from_factors(roots, np.empty(0))


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("seed", range(12))
def test_likelihood_score_and_information(seed):
    problem, x, y = random_problem(seed)
    reml = seed % 2 == 0
    theta = random_theta(problem, seed)
    slopes = [dense_part(problem, element) for element in np.eye(len(theta))]
    v = np.eye(N) + dense_part(problem, theta)
    inverse = np.linalg.inv(v)
    p = inverse - inverse @ x @ np.linalg.solve(x.T @ inverse @ x, x.T @ inverse)
    dof = N - 3 if reml else N
    sigma2 = y @ p @ y / dof
    log_det = np.linalg.slogdet(v)[1] + (np.linalg.slogdet(x.T @ inverse @ x)[1] if reml else 0)
    d = p @ y / np.sqrt(sigma2)
    traced = [(p if reml else inverse) @ slope for slope in slopes]
    expected = np.array([[np.sum(a * b.T) / 2 for b in traced] for a in traced])
    moved = np.array([slope @ d for slope in slopes])

    likelihood = problem.likelihood(reml)
    llf = likelihood.evaluate(theta[None]).llf[0]
    assert llf == pytest.approx(-(dof * np.log(2 * np.pi * sigma2) + dof + log_det) / 2, abs=1e-9)
    information = information_at(likelihood, theta)
    score = (moved @ d - np.trace(traced, axis1=1, axis2=2)) / 2
    assert_allclose(information.score, score, rtol=1e-8, atol=1e-8)
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(information.expected[:-1, :-1] / scale, expected / scale, atol=1e-5)
    observed = moved @ p @ moved.T - expected
    assert_allclose(information.observed[:-1, :-1] / scale, observed / scale, atol=1e-5)


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("seed", range(6))
def test_row_covariances_with_weights_that_are_matrices(seed):
    factors = random_problem(seed)[0].factors
    rng = np.random.default_rng(seed)
    columns = [rng.normal(size=(2, *x.columns.shape)) for x in factors]
    loadings = [np.tril(rng.normal(size=(len(x.columns),) * 2)) for x in factors]
    standard = [np.einsum("ab,kan->kbn", *pair) for pair in zip(loadings, columns, strict=True)]
    sparsity = pattern.Pattern([x.members for x in factors], [len(x.columns) for x in factors])
    equations = Equations(sparsity, sparsity.products(columns), loadings)
    z = np.array(
        [
            np.hstack(
                [
                    dense_z(FactorRows(x.members, its[k], ()))
                    for x, its in zip(factors, standard, strict=True)
                ]
            )
            for k in range(2)
        ]
    )
    a = np.eye(z.shape[-1]) + np.einsum("kni,knj->ij", z, z)
    assert equations.log_det == pytest.approx(np.linalg.slogdet(a)[1])
    covariances = equations.row_covariances(standard)
    ours = sum(np.einsum("kan,lan->kln", *x) for x in zip(covariances, standard, strict=True))
    assert_allclose(ours, np.einsum("kni,lni->kln", z @ np.linalg.inv(a), z), atol=1e-10)


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("seed", range(6))
def test_the_fit_is_a_maximum_and_its_units_are_the_dense_ones(seed):
    problem, x, y = random_problem(seed)
    fit = fit_crossed(problem, reml=True)
    assert fit.converged
    likelihood = problem.likelihood(True)
    for other in range(10):
        beside = 0.99 * fit.theta + 0.01 * random_theta(problem, other)
        assert likelihood.evaluate(beside[None]).llf[0] < fit.llf + 1e-9
    inverse = np.linalg.inv(np.eye(N) + dense_part(problem, fit.theta)) / fit.sigma2
    assert_allclose(fit.cov_root @ fit.cov_root.T, np.linalg.inv(x.T @ inverse @ x), atol=1e-9)
    psis = by_factor(problem.space, problem.space.psis(fit.theta))
    posteriors = CrossedLinearSolution(fit, problem).units
    for factor, psi, units in zip(problem.factors, psis, posteriors, strict=True):
        q, m = shape_of(factor)
        z = dense_z(factor)
        prior = fit.sigma2 * np.kron(psi, np.eye(m))
        precision = z.T @ inverse @ z
        assert_allclose(
            units.means.ravel(), prior @ z.T @ inverse @ (y - x @ fit.params), atol=1e-8
        )
        for ours, whole in (
            (units.precisions, precision),
            (units.variances, prior - prior @ precision @ prior),
        ):
            assert_allclose(ours, np.einsum("ambm->abm", whole.reshape(q, m, q, m)), atol=1e-8)


@pytest.mark.parametrize("size", [1, 1e3, 1e9])
def test_cross_products_by_difference_keep_the_digits_of_sums_of_squares(size, monkeypatch):
    units = FactorRows(members_of(np.arange(N) % 10, 10), np.ones((1, N)), (Term(1),))
    fixed = np.vstack([np.ones(N), np.cos(np.arange(N))])
    problem = CrossedProblem.of(fixed, np.sin(np.arange(N) ** 2), [units])
    ours = problem.likelihood(True).evaluate(size * problem.start[None])
    monkeypatch.setattr("hlmgrowth.engine.crossed.likelihood._LEAST_LEFT", np.inf)
    by_squares = problem.likelihood(True).evaluate(size * problem.start[None])
    assert ours.llf == pytest.approx(by_squares.llf, abs=1e-11)
    assert_allclose(np.diag(ours.root[0]), np.diag(by_squares.root[0]), rtol=1e-12)


@pytest.mark.parametrize("size", [1e-14, 1e-7, 1e-3, 1, 1e6])
def test_the_information_without_the_rows_keeps_the_digits_of_that_from_them(size, monkeypatch):
    problem = random_problem(3)[0]
    likelihood = problem.likelihood(True)
    point = likelihood.evaluate(size * problem.start[None])
    ours = likelihood.differentiate(point, detail="rough").traces[0, 2]
    monkeypatch.setattr("hlmgrowth.engine.crossed.likelihood._LEAST_LEFT", np.inf)
    by_rows = likelihood.differentiate(point, detail="rough").traces[0, 2]
    scale = np.sqrt(np.outer(np.diag(by_rows), np.diag(by_rows)))
    assert_allclose(ours / scale, by_rows / scale, atol=1e-9)


def test_another_outcome_is_the_same_problem_posed_anew():
    problem, x, y = random_problem(1)
    other = y[::-1] + 5 * x[:, 1]
    ours = fit_crossed(problem.with_outcome(other), reml=True)
    anew = fit_crossed(CrossedProblem.of(x.T, other, problem.factors), reml=True)
    assert ours.llf == pytest.approx(anew.llf, abs=1e-8)
    assert_allclose(ours.params, anew.params, atol=1e-5)


@pytest.mark.parametrize(
    ("second", "involved", "with_sigma2", "absorbed"),
    [
        (np.arange(N) % 10, [True, True], False, False),
        (np.arange(N), [False, True], True, False),
        (np.arange(N) // 75, [False, True], False, True),
    ],
)
@pytest.mark.parametrize("first_rows", [30, N])
def test_variances_that_cannot_be_told_apart(
    second, involved, with_sigma2, absorbed, first_rows, monkeypatch
):
    monkeypatch.setattr("hlmgrowth.engine.crossed.identification._FIRST_ROWS", first_rows)
    factors = [
        FactorRows(members_of(codes, codes.max() + 1), np.ones((1, N)), (Term(1),))
        for codes in (np.arange(N) % 10, second)
    ]
    fixed = np.vstack([np.ones(N), np.arange(N) // 75])
    problem = CrossedProblem.of(fixed, np.sin(np.arange(N)), factors)
    with pytest.raises(UnidentifiedError) as caught:
        check_identified(problem.space, problem.structure.design, problem.columns[:, :-1], True)
    assert (caught.value.direction != 0).tolist() == involved
    assert (caught.value.with_sigma2, caught.value.absorbed) == (with_sigma2, absorbed)


def test_variances_that_only_the_last_rows_tell_apart_are_fitted(monkeypatch):
    monkeypatch.setattr("hlmgrowth.engine.crossed.identification._FIRST_ROWS", 30)
    first = np.arange(N) % 10
    second = np.where(np.arange(N) < 100, first, np.arange(N) % 7)
    factors = [FactorRows(members_of(x, 10), np.ones((1, N)), (Term(1),)) for x in (first, second)]
    problem = CrossedProblem.of(np.ones((1, N)), np.sin(np.arange(N)), factors)
    check_identified(problem.space, problem.structure.design, problem.columns[:, :-1], True)
    assert fit_crossed(problem, reml=True).converged


def test_a_factor_that_meets_everything_does_not_spoil_the_band():
    n = 20_000
    rng = np.random.default_rng(0)
    pupil = np.arange(n) // 4
    school = rng.permutation(1000)[(pupil // 5 + rng.integers(0, 2, n)) % 1000]
    members = [members_of(x, x.max() + 1) for x in (pupil, school, rng.integers(0, 5, n))]
    assert pattern.Pattern(members, [1, 1, 1]).chain.widest < 100


def test_too_much_memory_is_refused_before_it_is_used():
    rng = np.random.default_rng(0)
    members = [members_of(rng.permutation(200_000) % m, m) for m in (50_000, 40_000)]
    with pytest.raises(pattern.TooLargeError):
        pattern.Pattern(members, [1, 1])


def test_a_matrix_that_is_not_positive_definite_gives_no_determinant():
    matrix = linalg.toeplitz([1.0, 2.0, 0.0])
    chain = fronts.Chain(np.zeros(3, np.intp))
    assert np.isnan(fronts.Cholesky(chain, np.tril(matrix).ravel()).log_det)
