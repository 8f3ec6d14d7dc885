"""The textbook formulas on N × N matrices. Nothing here uses hlmgrowth."""

from dataclasses import dataclass

import numpy as np
import patsy
from statsmodels.tools.numdiff import approx_fprime, approx_hess3


def columns(formula, data):
    return np.asarray(patsy.dmatrix(formula, data))


def lower(matrix):
    """The lower triangle, by columns."""
    return np.asarray(matrix)[np.triu_indices(len(matrix))]


def symmetric(triangle, q):
    matrix = np.zeros((q, q))
    matrix[np.triu_indices(q)] = triangle
    return matrix + np.triu(matrix, 1).T


def gls(y, x, v):
    precision = np.linalg.inv(v)
    cov = np.linalg.inv(x.T @ precision @ x)
    return cov @ x.T @ precision @ y, cov


def loglike(y, x, v, reml, params=None):
    estimate, cov = gls(y, x, v)
    residual = y - x @ (estimate if params is None else params)
    value = np.linalg.slogdet(v)[1] + residual @ np.linalg.solve(v, residual)
    value += (len(y) - reml * x.shape[1]) * np.log(2 * np.pi) - reml * np.linalg.slogdet(cov)[1]
    return -value / 2


def satterthwaite(variance, profile, theta):
    """The df of `variance(theta)`, by numerical derivatives of the profile log-likelihood."""
    gradient = approx_fprime(theta, variance, centered=True).ravel()
    spread = gradient @ np.linalg.solve(-approx_hess3(theta, profile), gradient)
    return 2 * variance(theta) ** 2 / spread


@dataclass
class TwoLevel:
    """theta is T's lower triangle, then σ²."""

    y: np.ndarray
    x: np.ndarray
    z: np.ndarray
    ids: np.ndarray

    def tau(self, theta):
        return symmetric(theta[:-1], self.z.shape[1])

    def v(self, theta):
        same = self.ids[:, None] == self.ids
        return same * (self.z @ self.tau(theta) @ self.z.T) + theta[-1] * np.eye(len(self.y))

    def profile(self, theta, reml=True):
        return loglike(self.y, self.x, self.v(theta), reml)

    def loglike(self, packed, reml):
        size = self.x.shape[1]
        return loglike(self.y, self.x, self.v(packed[size:]), reml, packed[:size])

    def forecast(self, theta, x, z, subject, history=None):
        """The best linear unbiased predictor of x'γ + z'u, and its error variance."""
        params, cov = gls(self.y, self.x, self.v(theta))
        source, tau = history or self, self.tau(theta)
        link = (source.ids == subject) * (source.z @ tau @ z)
        weights = np.linalg.solve(source.v(theta), link)
        rest = x - source.x.T @ weights
        mean = x @ params + weights @ (source.y - source.x @ params)
        return mean, z @ tau @ z - link @ weights + rest @ cov @ rest


def growth_model(data):
    """y ~ t + w, with x predicting the intercept and the slope in t, which both vary."""
    fixed = columns("x + t + t:x + w", data)
    return TwoLevel(data.y.to_numpy(), fixed, columns("t", data), data.id.to_numpy())
