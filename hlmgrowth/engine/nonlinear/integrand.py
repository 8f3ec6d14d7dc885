"""A subject's density given its nonlinear effects, with the linear ones integrated exactly.

A *cell* is one subject at one node. The last axis of every array runs over a block's cells, with
each subject's nodes together. The effects u are standard normal: the coefficients are their means
plus the triangular root of T times u.
"""

from functools import cached_property
from typing import Any

import numpy as np

from hlmgrowth.engine import stacks
from hlmgrowth.engine.arrays import Floats, einsum
from hlmgrowth.engine.nonlinear.algebra import ZERO, Evaluator
from hlmgrowth.engine.nonlinear.blocks import Block, at_each_node
from hlmgrowth.engine.nonlinear.curve import zero_for_undefined
from hlmgrowth.engine.nonlinear.problem import Local, NonlinearProblem

_LOG_2PI = float(np.log(2 * np.pi))


def _over_rows(left: Floats, right: Floats) -> Floats:
    return einsum("nc,nc->c", left, right)


class Integrand:
    """The log-density `value` (cells,) of a block's outcomes, at nonlinear effects (d, m, nodes).

    Floating-point warnings are the caller's to silence. Where the curve is not finite, the value is
    minus infinity.
    """

    def __init__(
        self, problem: NonlinearProblem, block: Block, local: Local, effects: Floats
    ) -> None:
        self._problem = problem
        self._block = block
        self._local = local
        d, m, self._n_nodes = effects.shape
        self._shape = (len(block.y), m * self._n_nodes)
        self._coefficients = np.repeat(local.means[:, block.subjects], self._n_nodes, axis=1)
        self._coefficients[problem.varying] += local.lower[:, :d] @ effects.reshape(
            d, m * self._n_nodes
        )
        inputs = at_each_node(block.inputs, self._n_nodes)
        self._evaluate = Evaluator(problem.curve.bind(self._coefficients, inputs))
        self._columns = [
            np.broadcast_to(self._evaluate(column), self._shape) for column in problem.split.columns
        ]
        self._residuals = at_each_node(block.y, self._n_nodes)
        if problem.split.constant is not ZERO:
            self._residuals = self._residuals - self._evaluate(problem.split.constant)
        for column, k in zip(self._columns, problem.linear, strict=True):
            self._residuals = self._residuals - column * self._coefficients[k]
        log_det = self._weigh_rows()
        log_det = log_det + self._integrate_linear(local.lower[d:, d:])
        self._weighted = self._weights * self._residuals
        squares = _over_rows(self._weighted, self._residuals)
        value = -(squares + np.square(self.linear_effects).sum(axis=0) + log_det) / 2
        self.value = np.where(np.isfinite(value), value, -np.inf)

    @cached_property
    def _present(self) -> Floats:
        return at_each_node(self._block.present, self._n_nodes)

    @cached_property
    def _curve(self) -> Floats:
        """The curve of a model with a power, in which no coefficient counts as linear."""
        return np.broadcast_to(self._evaluate(self._problem.split.constant), self._shape)

    @cached_property
    def _log_size(self) -> Floats:
        return np.log(np.abs(self._curve))

    def _weigh_rows(self) -> Floats:
        """Set each row's weight, and return each cell's sum of log(2π·variance)."""
        block, local = self._block, self._local
        logs = local.log_sigma2 + einsum("w,wnm->nm", local.alpha, block.variance_predictors)
        self._weights = at_each_node(block.present * np.exp(-logs), self._n_nodes)
        log_det = np.repeat(_over_rows(block.present, logs + _LOG_2PI), self._n_nodes)
        if self._problem.has_power:
            self._weights = self._weights * np.exp(-2 * local.power * self._log_size)
            log_det += 2 * local.power * _over_rows(self._present, self._log_size)
        return log_det

    def _integrate_linear(self, root: Floats) -> Floats:
        """Find the linear effects' posterior, take it from the residuals, and return a log|·|."""
        size = len(root)
        self._root = root
        self._weighted_columns = [self._weights * column for column in self._columns]
        self._gram = np.empty((size, size, self._shape[1]))
        totals = np.empty((size, self._shape[1]))
        for j, weighted in enumerate(self._weighted_columns):
            totals[j] = _over_rows(weighted, self._residuals)
            for k in range(j + 1):
                self._gram[j, k] = self._gram[k, j] = _over_rows(weighted, self._columns[k])
        self._gram_root = stacks.times(self._gram, root)
        inverse, log_det = stacks.ridge_root(stacks.times(stacks.transpose(self._gram_root), root))
        self.linear_root = stacks.transpose(inverse)  # of the linear effects' posterior covariance
        self.linear_effects = stacks.apply(self.linear_root, stacks.apply(inverse, root.T @ totals))
        self._shifts = root @ self.linear_effects
        for column, shift in zip(self._columns, self._shifts, strict=True):
            self._residuals = self._residuals - column * shift
        return log_det

    def slopes(self) -> tuple[Floats, Floats, Floats]:
        """Differentiate the value in three kinds of parameter.

        They are the coefficients (K, cells), the linear block of T's root (l, l, cells), and
        log σ², α and an estimated power (V, cells).
        """
        problem = self._problem
        covariance = stacks.gram(self.linear_root)
        half = stacks.transpose(stacks.times(covariance, self._root.T))
        in_coefficients = stacks.times(half, self._root.T)
        # What the linear coefficients' uncertainty adds to each column's weight, with its sign.
        doubts: list[Any] = [
            sum(column * row[k] for k, column in enumerate(self._weighted_columns))
            for row in in_coefficients
        ]
        by_coefficient = np.empty_like(self._coefficients)
        for column, k in zip(self._columns, problem.linear, strict=True):
            by_coefficient[k] = _over_rows(column, self._weighted)
        by_coefficient[problem.split.others] = self._slopes_in_others(doubts)
        by_root = by_coefficient[problem.linear][:, None] * self.linear_effects
        by_root -= stacks.product(self._gram_root, covariance)
        return by_coefficient, by_root, self._slopes_in_variances(doubts, in_coefficients)

    @cached_property
    def _excess(self) -> Floats:
        """Each row's squared residual over its variance, less one."""
        return self._weighted * self._residuals - self._present

    def _slopes_in_others(self, doubts: list[Floats]) -> Floats:
        """Differentiate in the coefficients that are not integrated exactly."""
        problem = self._problem
        weights = [self._weighted]
        if problem.has_power:
            weights = [self._weighted + self._local.power * self._excess / self._curve]
        for k, shift, doubt in zip(problem.linear, self._shifts, doubts, strict=True):
            weights.append(self._weighted * (self._coefficients[k] + shift) - doubt)
        self._evaluate.values.update(zip(problem.split.weight_names, weights, strict=True))
        slopes = np.empty((len(problem.split.pulled), self._shape[1]))
        for slope, term in zip(slopes, problem.split.pulled, strict=True):
            by_row = np.broadcast_to(self._evaluate(term), self._shape)
            slope[:] = by_row.sum(axis=0)
            if not np.isfinite(slope).all():
                slope[:] = zero_for_undefined(by_row).sum(axis=0)
        return slopes

    def _slopes_in_variances(self, doubts: list[Floats], covariance: Floats) -> Floats:
        block = self._block
        sizes = np.repeat(block.present.sum(axis=0), self._n_nodes)
        uncertain = (covariance * self._gram).sum(axis=(0, 1))
        slopes = [(_over_rows(self._weighted, self._residuals) + uncertain - sizes) / 2]
        if len(block.variance_predictors):
            excess = self._excess + sum(x * y for x, y in zip(doubts, self._columns, strict=True))
            for predictor in at_each_node(block.variance_predictors, self._n_nodes):
                slopes.append(_over_rows(predictor, excess) / 2)
        if self._problem.power is None:
            slopes.append(_over_rows(self._log_size, self._excess))
        return np.array(slopes)
