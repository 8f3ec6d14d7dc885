"""Any of our models as one N × N covariance, written from the definitions. No hlmgrowth here."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from statsmodels.tsa.arima_process import arma_acf

import dense


@dataclass
class Model:
    """y ~ t + w with level2 x, on `samples.school_panel`. `p` holds variance parameters."""

    data: pd.DataFrame
    random: str = "t"
    school_random: str | None = None
    correlation: str | None = None
    variance: str | None = None
    by_arm: bool = False

    def fixed(self, rows):
        x, t = rows.x, rows.t
        level3 = [[rows.poor], [t * rows.poor]] if self.school_random else [[], []]
        return np.column_stack([1 + 0 * t, *level3[0], x, t, *level3[1], t * x, rows.w])

    def _tau(self, p, formula, where):
        names = {"0": [], "1": ["Intercept"], "t": ["Intercept", "t"]}[formula]
        tau = np.diag([float(p[f"var({name}{where})"]) for name in names])
        if len(names) == 2:
            tau[0, 1] = tau[1, 0] = p.get(f"cov(Intercept, t{where})", 0)
        return tau

    def _effects(self, p, a, b, formula, where):
        q = len(tau := self._tau(p, formula, where))
        first, second = (np.column_stack([1 + 0 * rows.t, rows.t])[:, :q] for rows in (a, b))
        return first @ tau @ second.T

    def between(self, p, a, b, level=0):
        """The covariance of the random parts of two sets of rows, from `level` up."""
        out = np.zeros((len(a), len(b)))
        if level == 0:
            for arm in ["a", "b"]:
                part = self._effects(p, a, b, self.random, f" | arm = {arm}" * self.by_arm)
                out += _same(a.id, b.id) * (a.arm == arm).to_numpy()[:, None] * part
        if self.school_random and level <= 1:
            out += _same(a.school, b.school) * self._effects(
                p, a, b, self.school_random, " | school"
            )
        return out

    def error_variance(self, p, rows):
        if self.variance == "PerGroup":
            own = p[p.index.str.startswith("var(Residual)[")]
            known, typical = own.to_dict(), own.mean()
            key = (lambda r: (r.school, r.id)) if self.school_random else (lambda r: r.id)
            return np.array(
                [known.get(f"var(Residual)[{key(r)}]", typical) for r in rows.itertuples()]
            )
        shape = 1 + 0 * rows.t
        if self.variance == "formula":
            shape = np.exp(
                p["log variance: t"] * rows.t + p["log variance: arm[T.b]"] * (rows.arm == "b")
            )
        return (
            p.get("var(Residual)", 1)
            * (rows.v if self.variance in ("Known", "Proportional") else shape).to_numpy()
        )

    def _correlation(self, p, a, b):
        def gaps(name):
            return np.abs(np.subtract.outer(a[name].to_numpy(), b[name].to_numpy()))

        match self.correlation:
            case None:
                return 1.0 * (gaps("t") == 0)
            case "AR1":
                return p["rho"] ** gaps("wave")
            case "CAR1":
                return p["rho"] ** gaps("t")
            case "Spatial":
                return np.exp(-np.hypot(gaps("t"), gaps("w")) / p["range"])
            case "ARMA":
                return arma_acf([1, -p["ar1"]], [1, p["ma1"]], 20)[gaps("wave")]
            case "Toeplitz":
                return np.array([1, *(p[f"rho(lag {k})"] for k in range(1, 6))])[gaps("wave")]
        table = [[p.get(f"rho({min(i, j)}, {max(i, j)})", 1) for i in range(6)] for j in range(6)]
        return np.array(table)[np.ix_(a.wave, b.wave)]

    def errors(self, p, a, b):
        spreads = np.sqrt(np.outer(self.error_variance(p, a), self.error_variance(p, b)))
        return _same(a.id, b.id) * spreads * self._correlation(p, a, b)

    def v(self, p, rows=None):
        rows = self.data if rows is None else rows
        return self.between(p, rows, rows) + self.errors(p, rows, rows)

    def gls(self, p):
        return dense.gls(self.data.y.to_numpy(), self.fixed(self.data), self.v(p))

    def loglike(self, p, reml, params=None):
        return dense.loglike(self.data.y.to_numpy(), self.fixed(self.data), self.v(p), reml, params)

    def forecast(self, p, row, level=0, history=None):
        """The mean, and the error variance for a new observation, at a time not observed."""
        seen = pd.concat([self.data, history])
        link = self.between(p, row, seen, level)[0] + (level == 0) * self.errors(p, row, seen)[0]
        params, cov = self.gls(p)
        weights = np.linalg.solve(self.v(p, seen), link)
        rest = self.fixed(row)[0] - self.fixed(seen).T @ weights
        variance = self.v(p, row).item() - link @ weights + rest @ cov @ rest
        return rest @ params + weights @ seen.y, variance


def _same(a, b):
    return np.equal.outer(a.to_numpy(), b.to_numpy())
