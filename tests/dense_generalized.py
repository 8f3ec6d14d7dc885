"""The generalized likelihood from its definition: SciPy's densities, and one group at a time."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess3

import hlmgrowth as hg

LAWS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
FAMILIES = {
    "logit": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "cloglog": {"family": "binomial", "link": "cloglog", "offset": "o"},
    "trials": {"family": "binomial", "link": "probit", "trials": "n"},
    "poisson": {"family": "poisson", "exposure": "n"},
    "negbin": {"family": "negbin"},
    "gamma": {"family": "gamma"},
    "inverse": {"family": "gamma", "link": "inverse"},
    "ordinal": {"family": "ordinal"},
    "ordinal probit": {"family": "ordinal", "link": "probit", "offset": "o"},
    "ordinal cloglog": {"family": "ordinal", "link": "cloglog"},
    "nominal": {"family": "nominal"},
    "censored": {"family": hg.Censored(-0.5, 2.0)},
}


def panel(kind, n=40, seed=0, visits=(3, 7), spread=(0.9, 0.3), schools=5):
    """Simulated subjects in schools, with rows in no order."""
    rng = np.random.RandomState(seed)
    sizes = rng.randint(visits[0], visits[1] + 1, n)
    ids = np.repeat(np.arange(n), sizes)
    size, x, school = len(ids), rng.randn(n)[ids], ids % schools
    t = np.concatenate([np.arange(k) for k in sizes]) - 2 + rng.uniform(-0.3, 0.3, size)
    u = rng.randn(n, 2)[ids] * spread
    eta = 0.3 + 0.4 * x + u[:, 0] + (0.3 + u[:, 1]) * t + 0.5 * rng.randn(schools)[school]
    trials, noisy = rng.randint(2, 6, size), eta + rng.logistic(size=size)
    other = 0.5 * eta + rng.randn(n)[ids]
    y = {
        "trials": rng.binomial(trials, special.expit(eta)),
        "poisson": rng.poisson(trials * np.exp(eta)),
        "negbin": rng.poisson(np.exp(1 + eta) * rng.gamma(2, 0.5, size)),
        "gamma": np.exp(eta) * rng.gamma(4, 0.25, size),
        "inverse": rng.gamma(30, 1 / 30, size) / (8 + eta),
        "ordinal": np.digitize(noisy, [-1, 0.5, 2]),
        "nominal": np.argmax(np.array([0 * eta, eta, other]) + rng.gumbel(size=(3, size)), axis=0),
        "censored": np.clip(eta + 0.6 * rng.randn(size), -0.5, 2.0),
    }.get(kind.split()[0], 1 * (noisy > 0))
    columns = {"id": ids, "school": school, "arm": ids // schools % 2, "t": t, "x": x, "y": y}
    columns |= {"n": trials, "o": rng.uniform(-0.5, 0.5, size)}
    return pd.DataFrame(columns).sample(frac=1, random_state=seed)


def model(kind, data, **options):
    options = {"groups": "id", "level2": {"Intercept": "x"}, "random": "1"} | options
    return hg.hglm("y ~ t", data, **FAMILIES[kind], **options)


def log_density(kind, rows, eta, extras):
    """(..., rows) from η (K, ..., rows), without its offset."""
    given, y = FAMILIES[kind], rows.y.to_numpy()
    family, law = given["family"], LAWS.get(given.get("link", "logit"))
    if family == "nominal":
        logs = special.log_softmax(np.concatenate([0 * eta[:1], eta]), axis=0)
        return sum(logs[k] * (y == k) for k in range(len(logs)))
    eta = eta[0] + (rows.o.to_numpy() if "offset" in given else 0)
    if family == "binomial":
        return stats.binom.logpmf(y, rows.n.to_numpy() if "trials" in given else 1, law.cdf(eta))
    if family == "poisson":
        return stats.poisson.logpmf(y, rows.n.to_numpy() * np.exp(eta))
    if family == "negbin":
        return stats.nbinom.logpmf(y, 1 / extras[0], 1 / (1 + extras[0] * np.exp(eta)))
    if family == "gamma":
        mean = 1 / eta if kind == "inverse" else np.exp(eta)
        return np.nan_to_num(
            stats.gamma.logpdf(y, 1 / extras[0], scale=mean * extras[0]), nan=-np.inf
        )
    if family == "ordinal":
        cuts = np.array([-np.inf, *extras, np.inf])
        return np.log(law.cdf(cuts[y + 1] - eta) - law.cdf(cuts[y] - eta))
    normal = stats.norm(eta, np.sqrt(extras[0]))
    return np.select([y <= -0.5, y >= 2], [normal.logcdf(y), normal.logsf(y)], normal.logpdf(y))


def fixed_part(kind, rows, params):
    """(K, rows)."""
    columns = [np.ones(len(rows)), rows.x, rows.t][kind.startswith("ordinal") :]
    return np.reshape(params, (-1, len(columns))) @ np.array(columns)


def random_part(rows, effects, k):
    """(K, nodes, rows) from effects (nodes, K × q): intercepts, or intercepts and slopes."""
    effects = effects.reshape(len(effects), k, -1).swapaxes(0, 1)
    return effects @ np.array([np.ones(len(rows)), rows.t])[: effects.shape[-1]]


def group_loglikes(kind, data, params, taus, extras, weights=None, points=61):
    """Each subject's, by the trapezoid rule. `taus` is T, or a list of them by arm."""
    found = []
    for _, rows in data.groupby("id"):
        tau = taus[rows.arm.iloc[0]] if isinstance(taus, list) else taus
        values, vectors = np.linalg.eigh(np.asarray(tau))
        axis = np.linspace(-6.5, 6.5, points)
        nodes = np.stack(np.meshgrid(*[axis] * len(values)), -1).reshape(-1, len(values))
        prior = special.log_softmax(stats.norm.logpdf(nodes).sum(axis=1))
        base = fixed_part(kind, rows, params)
        eta = base[:, None] + random_part(
            rows, nodes @ (vectors * np.sqrt(np.abs(values))).T, len(base)
        )
        with np.errstate(all="ignore"):
            logs = log_density(kind, rows, eta, extras)
        found.append(
            special.logsumexp(
                logs @ (np.ones(len(rows)) if weights is None else rows[weights]) + prior
            )
        )
    return np.array(found)


def laplace(kind, school, params, taus, extras):
    """Jointly over one school's effects and its subjects', with numerical derivatives."""
    own, shared = (np.linalg.cholesky(tau) for tau in taus)
    codes, base = pd.factorize(school.id)[0], fixed_part(kind, school, params)
    subjects = np.arange(codes.max() + 1)[:, None] == codes

    def cost(v):
        eta = base + random_part(school, v[None, : len(shared)] @ shared.T, len(base))[:, 0]
        each = random_part(school, v[len(shared) :].reshape(-1, len(own)) @ own.T, len(base))
        return (
            v @ v / 2 - log_density(kind, school, eta + (each * subjects).sum(axis=1), extras).sum()
        )

    found = optimize.minimize(
        cost, np.zeros(len(shared) + len(subjects) * len(own)), jac="3-point", tol=1e-7
    )
    return -found.fun - np.linalg.slogdet(approx_hess3(found.x, cost, 1e-3))[1] / 2
